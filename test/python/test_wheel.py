"""Installs normc in a clean environment, outside the checkout."""

import dataclasses
import functools
import os
import platform
import re
import shlex
import shutil
import sys
import textwrap
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from harness import CHECK_IN_CHILD, COMMON, assert_right, llvm_tool, reference_rms_norm
from old_linux import OldLinux, run

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "docs" / "examples"
UV = ROOT / ".venv" / "bin" / "uv"
PYTHON = os.environ.get("NORMC_TEST_PYTHON", sys.executable)
ARCH = platform.machine()

pytestmark = [
    pytest.mark.skipif(not UV.exists(), reason="needs a checkout that tools/dev has set up"),
    pytest.mark.xdist_group("wheel"),
]
slow = pytest.mark.skipif(
    not os.environ.get("NORMC_TEST_PACKAGES"),
    reason="builds all again; run tools/dev test packages",
)
cross = pytest.mark.skipif(
    not os.environ.get("NORMC_TEST_AARCH64"),
    reason="builds all again; run tools/dev test aarch64",
)
each_processor = pytest.mark.parametrize(
    "arch", [pytest.param(ARCH, id="native"), pytest.param("aarch64", marks=cross)]
)


def install_and_check(requirement, folder, base=PYTHON):
    run(base, "-m", "venv", folder / "venv")
    python = folder / "venv" / "bin" / "python"
    run(python, "-m", "pip", "install", "--quiet", requirement, cwd=folder)
    bare = {"cwd": folder, "env": {"PATH": "", "NORMC_CACHE_DIR": str(folder / "cache")}}
    script = """
        import importlib.util
        assert not importlib.util.find_spec("torch")
        check()
        report()
        assert "llvm" not in open("/proc/self/maps").read().lower()
    """
    (folder / "script.py").write_text("".join(map(textwrap.dedent, (CHECK_IN_CHILD, script))))
    assert run(python, "script.py", **bare) == "1 0\n"
    command = python.with_name("normc")
    run(command, *shlex.split("compile rms_norm x=f16[?,64] --target gfx942 -o k.hsaco"), **bare)
    prefix = Path(run(command, "prefix", **bare).strip())
    assert prefix.is_relative_to(folder)
    for name in [
        "include/normc/normc.hpp",
        "include/normc/dlpack.h",
        "lib/libnormc_rt.so",
        "lib/cmake/normc/normcConfig.cmake",
        "lib/pkgconfig/normc.pc",
        "share/doc/normc/licenses/LLVM.txt",
    ]:
        assert (prefix / name).is_file()


@functools.cache
def build_wheel(version, arch):
    if not shutil.which("micromamba"):
        pytest.skip("needs micromamba, for glibc 2.28")
    run(ROOT / "tools" / "dev", "wheel", "--python", version, "--arch", arch)
    return max((ROOT / "dist").glob("*.whl"), key=lambda path: path.stat().st_mtime)


@each_processor
def test_what_the_wheel_holds(arch):
    wheel = build_wheel("3.12", arch)
    assert wheel.name.endswith(f"-cp312-abi3-manylinux_2_28_{arch}.whl")
    assert wheel.stat().st_size <= 40_000_000
    names = zipfile.ZipFile(wheel).namelist()
    assert "normc/_native.abi3.so" in names
    assert any(name.endswith(".dist-info/licenses/LICENSE") for name in names)
    assert not any(".libs/" in name for name in names), "auditwheel has added a library"


@pytest.mark.parametrize(
    ("built_for", "version"),
    [
        ("3.12", "3.14"),
        pytest.param("3.12", "3.13", marks=slow),
        pytest.param("3.11", "3.11", marks=slow),
        pytest.param("3.10", "3.10", marks=slow),
    ],
)
def test_pip_installs_the_wheel(built_for, version, tmp_path):
    wheel, base = build_wheel(built_for, ARCH), tmp_path / "base"
    create = ["micromamba", "create", "--quiet", "--yes", "-c", "conda-forge"]
    run(*create, "-p", base, f"python={version}")
    install_and_check(wheel, tmp_path, base / "bin" / "python")


@slow
def test_the_stable_abi_serves_pytorch(tmp_path):
    """The extension in build/ is for one Python, so the other tests do not cover this one."""
    wheel, python = build_wheel("3.12", ARCH), tmp_path / "bin" / "python"
    run(
        "micromamba",
        "create",
        "--quiet",
        "--yes",
        "-c",
        "conda-forge",
        "-p",
        tmp_path,
        "python=3.13",
    )
    groups = ["--group=runners", "--group=formats", f"torch=={torch.__version__.partition('+')[0]}"]
    run(UV, "pip", "install", "--quiet", "--python", python, wheel, *groups, cwd=ROOT)
    tests = [
        "test/python/native",
        "test/python/ops/test_ops.py",
        "test/python/_torch/test_compile.py",
    ]
    run(python, "-m", "pytest", "--numprocesses=2", *tests, cwd=ROOT)


@slow
def test_the_source_archive(tmp_path):
    run(UV, "build", "--sdist", "--out-dir", tmp_path, ROOT)
    install_and_check(*tmp_path.glob("*.tar.gz"), tmp_path)


@slow
def test_a_git_url(tmp_path):
    install_and_check(f"git+{ROOT.as_uri()}", tmp_path)


@pytest.fixture(scope="module")
def old_linux(tmp_path_factory):
    @functools.cache
    def install(arch):
        wheel, old = build_wheel("3.12", arch), OldLinux(tmp_path_factory.mktemp(arch), arch)
        if arch != ARCH:
            compiler = (llvm_tool("clang"), f"--target={arch}-linux-gnu", "-fuse-ld=lld")
            # The least that the wheel may ask for: Armv8.0, with no SVE.
            emulator = (shutil.which(f"qemu-{arch}"), "-cpu", "cortex-a72")
            old = dataclasses.replace(old, compiler=compiler, emulator=emulator)
        old.install(UV, wheel, "3.12")
        shutil.copy(COMMON / "numpy_checks.py", old.folder)
        return old

    return install


@each_processor
def test_the_wheel_needs_only_glibc_and_libgcc(old_linux, arch):
    prefix = old_linux(arch).prefix
    for binary in [*prefix.glob("*.so"), *prefix.glob("lib/*.so*"), prefix / "bin" / "normc"]:
        needed = re.findall(r"NEEDED.*\[(.*?)\.so", run("readelf", "-d", binary))
        for name in needed:
            assert re.fullmatch(r"lib(c|m|dl|rt|pthread|gcc_s|normc|normc_rt)|ld-linux-.*", name)


@each_processor
@pytest.mark.parametrize("target", ["cpu", "sim:sm_90"])
def test_python_on_glibc_2_28(old_linux, arch, target):
    assert old_linux(arch).python("numpy_checks.py", NORMC_TARGET=target) == "glibc 2.28\n"


@each_processor
def test_the_command_on_glibc_2_28(old_linux, arch):
    old = old_linux(arch)
    x = np.random.default_rng(0).standard_normal((7, 100)).astype(np.float16)
    np.save(old.folder / "x.npy", x)
    old.normc("compile", "rms_norm", "x=f16[?,100]", "--target=cpu", "-o", "k.normc")
    for kernel in ("rms_norm", "k.normc:rms_norm"):
        (old.folder / "y.npy").unlink(missing_ok=True)
        old.normc("run", kernel, "x=x.npy", "-o", "y.npy")
        y = torch.from_numpy(np.load(old.folder / "y.npy"))
        assert_right(y, reference_rms_norm(torch.from_numpy(x)))


@each_processor
@pytest.mark.parametrize(("target", "form"), [("sm_90", "ptx"), ("gfx942", "hsaco")])
def test_gpu_code_is_the_same_on_every_host(old_linux, arch, sh, target, form):
    old = old_linux(arch)
    command = ["compile", "layer_norm", "x=bf16[?,4096]", "weight=bf16[4096]", "bias=bf16[4096]"]
    command += [f"--target={target}", "-o", f"k.{form}"]
    old.normc(*command)
    sh.succeeds(*command)
    assert (old.folder / f"k.{form}").read_bytes() == (sh / f"k.{form}").read_bytes()


@each_processor
def test_a_c_program_compiles_just_in_time_on_glibc_2_28(old_linux, arch):
    old = old_linux(arch)
    program = old.build(EXAMPLES / "embed.c", library="normc")
    assert "[libnormc.so.0]" in run("readelf", "-d", program)
    expected = reference_rms_norm(torch.tensor([[3, 4], [-1, 7]])).flatten().tolist()
    assert old.run(program).split() == [f"{value:.4f}" for value in expected]


def build_training_step(old, normc):
    """The example's program, with the kernels that the command `normc` compiles."""
    signature = ["rms_norm", "x=f32[?,1024]", "weight=f32[1024]", "--backward", "--target=cpu"]
    normc("compile", *signature, "-o", old.folder / "kernels.c")
    return old.build(EXAMPLES / "ahead_of_time.c", "kernels.c", library="normc_rt")


@each_processor
def test_generated_c_trains_on_glibc_2_28(old_linux, arch):
    old, rows, width = old_linux(arch), 300, 1024
    old.run(build_training_step(old, old.normc), "step")
    memory = torch.from_numpy(np.fromfile(old.folder / "step", np.float32)).view(-1)[:-rows]
    x, weight, dy, *results = memory.view(-1, width).split([rows, 1, rows, rows, rows, 1])
    x, weight = x.double().requires_grad_(), weight.double().requires_grad_()
    y = reference_rms_norm(x, weight)
    expected = (y, *torch.autograd.grad(y, (x, weight), dy.double()))
    for result, wide in zip(results, expected, strict=True):
        torch.testing.assert_close(result, wide.float(), rtol=1e-5, atol=1e-5)


# What Linux says of the CPU of GH200 and GB200, as far as LLVM reads it.
GRACE = """\
processor\t: 0
Features\t: fp asimd aes pmull sha1 sha2 crc32 atomics fphp asimdhp sve sve2 i8mm bf16
CPU implementer\t: 0x41
CPU part\t: 0xd4f
"""


@pytest.fixture
def grace(old_linux):
    old = old_linux("aarch64")
    (old.folder / "cpuinfo").write_text(GRACE)
    emulator, variables = (old.emulator[0], "-cpu", "max"), {"LLVM_CPUINFO": "cpuinfo"}
    return dataclasses.replace(old, emulator=emulator, variables=variables)


@cross
def test_aarch64_code_for_grace_is_right(grace):
    assert re.search(r"neoverse-v2, 2 threads, vectors of 4 floats", grace.normc("devices"))
    assert grace.python("numpy_checks.py", NORMC_TARGET="cpu") == "glibc 2.28\n"


@cross
@pytest.mark.parametrize("target", ["cpu", "armv8-a"])
def test_aarch64_code_uses_neon_and_no_sve(grace, target):
    grace.normc("compile", "rms_norm", "x=f16[?,4099]", f"--target={target}", "-o", "k.o")
    text = run(llvm_tool("llvm-objdump"), "-d", grace.folder / "k.o")
    assert re.search(r"fcvtl2?\s+v\d+\.4s", text)
    assert re.search(r"fmul\s+v\d+\.4s", text)
    assert not re.search(r"\bz\d+\.", text)


@cross
def test_aarch64_binaries_load_with_pages_of_64_kib(old_linux):
    """NVIDIA's kernels for Grace have those."""
    prefix = old_linux("aarch64").prefix
    for binary in [*prefix.glob("*.so"), *prefix.glob("lib/*.so*"), prefix / "bin" / "normc"]:
        assert set(re.findall(r"LOAD .* (0x\w+)\n", run("readelf", "-lW", binary))) == {"0x10000"}


@cross
def test_aarch64_and_x86_refuse_each_others_code(old_linux, sh):
    old = old_linux("aarch64")
    x86_on_arm = "its CPU code is for x86-64 and this processor is aarch64"
    assert x86_on_arm in old.run(build_training_step(old, sh.succeeds), fails=True)
    (sh / "f.py").write_text("import normc\n@normc.fuse\ndef f(x):\n    return x - x.mean(0)\n")
    for kernel, name in [("rms_norm", "rms_norm"), (f"{sh / 'f.py'}:f", "f")]:
        call = ["x=f32[8,64]", "-o", "y.npy"]
        signature = ["compile", kernel, call[0], "--target=cpu", "-o"]
        sh.succeeds(*signature, old.folder / "x86.normc")
        assert x86_on_arm in old.normc("run", f"x86.normc:{name}", *call, fails=True)
        old.normc(*signature, sh / "arm.normc")
        error = sh.fails("run", f"arm.normc:{name}", *call)
        assert "its CPU code is for aarch64 and this processor is x86-64" in error
    error = old.normc("compile", "rms_norm", "x=f32[?,64]", "--target=x86-64-v3", fails=True)
    assert "needs the x86-64 build of normc, and this one is for aarch64" in error
