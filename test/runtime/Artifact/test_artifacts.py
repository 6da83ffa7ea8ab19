"""Artifacts: building them, running them, preloading them, and refusing damaged ones."""

import json
import re
import shutil
import struct
import subprocess
import zlib
from pathlib import Path

import pytest
import torch
from cli_support import Shell
from harness import assert_right, check_rms_norm, random, reference_rms_norm, run_python

import normc

FIXTURES = Path(__file__).parents[2] / "fixtures"
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
RMS = {"x": "f32[?,{N}]", "weight": "f32[{N}]"}
ADD = {"x": "f32[?,64]", "residual": "f32[?,64]", "weight": "f32[64]"}
MANIFEST = {
    "version": 1,
    "targets": ["cpu", "sm_80", "gfx942"],
    "kernels": [
        {"kernel": "rms_norm", "backward": True, "for": {"N": [64, 1000]}, "signatures": [RMS]},
        {"kernel": "rms_norm", "backward": True, "for": {"N": [131]}, "signatures": [RMS]},
        {"kernel": "rms_norm", "backward": ["x"], "for": {"N": [64]}, "signatures": [RMS]},
        {
            "kernel": "rms_norm",
            "name": "per_head",
            "signatures": [{"x": "f32[?,4,32]:[384,32,1]", "weight": "f32[4,32]"}],
        },
        {"kernel": "k.py:add_rms_norm", "backward": True, "signatures": [ADD]},
        {"kernel": "k.py:add_rms_norm", "signatures": [ADD | {"out": "@x,@residual"}]},
        {"kernel": "rms_norm", "signatures": [{"x": "f32[?,?,64]:[1024,64,1]"}]},
        {
            "kernel": "k.py:unit_rows",
            "signatures": [
                {"src": "f32[?,64]", "dst": "f32[?,64]", "stride": 64, "N": 64, "eps": 1e-6}
            ],
        },
    ],
}


@pytest.fixture(scope="module")
def built(normc_cli, tmp_path_factory):
    sh = Shell(normc_cli, tmp_path_factory.mktemp("artifact"))
    (sh / "model.json").write_text(json.dumps(MANIFEST))
    sh.progress = sh.succeeds("build", "model.json", "-j3").stderr
    return sh


@pytest.fixture
def model(built):
    before = normc.stats().compiles
    yield normc.load(built / "model.normc")
    assert normc.stats().compiles == before


def check_training(function, *inputs, reference=reference_rms_norm):
    wide = [value.detach().double().requires_grad_(value.requires_grad) for value in inputs]
    y, expected = function(*inputs), reference(*wide)
    dy = random(*y.shape, device=y.device, seed=9)
    y.backward(dy)
    expected.backward(dy.double())
    for actual, right in [
        (y, expected),
        *((a.grad, b.grad) for a, b in zip(inputs, wide, strict=True) if a.requires_grad),
    ]:
        torch.testing.assert_close(actual, right.float())


def trained(device, *shapes):
    return [
        random(*shape, device=device, seed=i).requires_grad_() for i, shape in enumerate(shapes)
    ]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("rows", [(1,), (37,), (2, 3, 5), (0,)], ids=str)
def test_any_number_of_rows_runs_forward_and_backward(model, device, rows):
    for width in (64, 1000):
        x, weight = trained(device, (*rows, width), (width,))
        check_training(model.rms_norm, x, weight)
        if x.numel():
            check_rms_norm(model.rms_norm, x.detach(), weight.detach())
    check_training(model.rms_norm, *trained(device, (*rows, 64)), random(64, device=device))
    check_training(
        lambda *inputs: model.add_rms_norm(*inputs)[0],
        *trained(device, (*rows, 64), (*rows, 64), (64,)),
        reference=lambda x, residual, weight: reference_rms_norm(x + residual, weight),
    )


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("tokens", [1, 7])
def test_strided_and_in_place_signatures(model, device, tokens):
    q, weight = random(tokens, 12, 32, device=device)[:, :4], random(4, 32, device=device, seed=1)
    assert_right(model.per_head(q, weight), reference_rms_norm(q, weight))

    x, residual, weight = (t.detach() for t in trained(device, (tokens, 64), (tokens, 64), (64,)))
    total = x + residual
    model.add_rms_norm(x, residual, weight, out=(x, residual))
    assert torch.equal(residual, total)
    assert_right(x, reference_rms_norm(total, weight))

    model.unit_rows[(tokens,)](total, x, 64, 64, 1e-6)
    assert_right(x, reference_rms_norm(total))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("offset", [0, 1])
def test_rows_of_an_odd_width_may_start_anywhere(model, device, offset):
    x = random(9 * 131 + offset, device=device)[offset:].view(9, 131).requires_grad_()
    check_training(model.rms_norm, x, *trained(device, (131,)))


@pytest.mark.parametrize("heads", [1, 2, 7, 16])
def test_an_open_axis_takes_any_extent_that_its_strides_allow(model, heads):
    check_rms_norm(model.rms_norm, random(3, 16, 64)[:, :heads])


def test_a_broadcast_gradient_comes_in(model):
    x, weight = trained("cpu", (5, 64), (64,))
    actual = torch.autograd.grad(model.rms_norm(x, weight).sum(), (x, weight))
    right = torch.autograd.grad(reference_rms_norm(x, weight).sum(), (x, weight))
    torch.testing.assert_close(actual, right)


def test_what_the_code_assumes_is_checked(model):
    x, weight = random(3, 64), random(64)
    for call, message in [
        (
            lambda: model.rms_norm(random(3, 65), random(65)),
            "rows of 65; it was compiled for 64, 131, 1000",
        ),
        (
            lambda: model.rms_norm(x.half(), weight),
            "no code for rms_norm with x: float16 row; the closest has x: float32 row$",
        ),
        (lambda: model.rms_norm(random(3, 128)[:, ::2], weight), "last stride of 'x' to be 1"),
        (lambda: model.rms_norm(x, random(3, 64)), "'weight' to be the same for every row"),
        (lambda: model.rms_norm(random(3, 4, 64)[:, :2], weight), "leading axes"),
        (lambda: model.rms_norm(x[0], weight), "give it a leading axis of 1"),
        (lambda: model.rms_norm(x, weight, out=x), "'out' to share memory"),
        (
            lambda: model.rms_norm(x, weight, schedule=normc.Schedule(num_warps=2)),
            "schedule num_warps=2",
        ),
        (lambda: model.rms_norm(x, random(64).requires_grad_()), r'"backward": \["weight"\]'),
        (lambda: model.unit_rows[(3,)](x, x.clone(), 64, 60, 1e-6), "needs 'N' to be 64"),
    ]:
        with pytest.raises(normc.ArgumentError, match=message):
            call()


@pytest.mark.gpu
def test_a_gpus_code_needs_its_alignment(model):
    x = random(3 * 64 + 1, device="cuda")[1:].view(3, 64)
    with pytest.raises(normc.ArgumentError, match="each row of 'x' to start at a multiple of 16"):
        model.rms_norm(x, x[0].clone())


@pytest.mark.gpu
@pytest.mark.skipif(not shutil.which("ptxas") or bool(torch.version.hip), reason="needs ptxas")
def test_a_cubin_gives_the_bits_of_the_jit(sh):
    sh.succeeds(
        "compile", "rms_norm", "x=bf16[?,4096]", "--target=cuda", "--cubin", "-o", "k.normc"
    )
    x = random(9, 4096, dtype=torch.bfloat16, device="cuda")
    assert torch.equal(normc.load(sh / "k.normc").rms_norm(x), normc.ops.rms_norm(x))


@pytest.mark.parametrize("level", [2, 3])
def test_each_level_of_x86_converts_half_floats(sh, level):
    signatures = ["rms_norm", "x=f16[?,100]", "rms_norm", "x=bf16[?,100]"]
    sh.succeeds("compile", *signatures, f"--target=x86-64-v{level}", "-o", "k.normc")
    for dtype in (torch.float16, torch.bfloat16):
        check_rms_norm(normc.load(sh / "k.normc").rms_norm, random(5, 100, dtype=dtype))


@pytest.mark.parametrize("device", DEVICES)
def test_a_preloaded_server_never_compiles(built, cache_dir, device):
    script = f"""
        import sys, torch, normc
        sys.path.append({str(built.folder)!r})
        from k import add_rms_norm

        def step(width):
            x = torch.randn(9, width, device={device!r}, requires_grad=True)
            layer = normc.nn.RMSNorm(width, device={device!r})
            layer(x).backward(torch.ones_like(x))
            with torch.no_grad():
                torch.testing.assert_close(layer(x), torch.rms_norm(x, [width], eps=1e-5))
            return x, layer.weight

        normc.preload({str(built / "model.normc")!r})
        x, weight = step(64)
        torch.autograd.backward(add_rms_norm(x, x + 1, weight), [x, x])
        print(normc.stats().compiles)
        # Other widths still compile, and cannot use up a preloaded one's place.
        for width in range(20, 37):
            step(width)
        before = normc.stats().compiles
        step(1000)
        print(before > 0, normc.stats().compiles - before)
    """
    assert run_python(script, PYTHONDONTWRITEBYTECODE=1).split() == ["0", "True", "0"]


def test_a_preload_keeps_the_schedule_that_a_call_asks_for(sh):
    pin = ["--target=cpu", "--schedule=vector_width=1"]
    sh.succeeds("compile", "rms_norm", "x=f32[?,1000]", *pin, "-o", "k.normc")
    script = f"""
        import numpy, normc
        normc.preload({str(sh / "k.normc")!r})
        x = numpy.ones((3, 1000), numpy.float32)
        normc.ops.rms_norm(x)
        print(normc.stats().compiles)
    """
    assert run_python(script, NORMC_CACHE_DIR=sh / "cache") == "1"


def test_machine_code_is_not_taken_for_source(sh):
    shutil.copy(FIXTURES / "format-1.normc", sh / "norms.py")
    with pytest.raises(OSError, match="is an artifact, not source"):
        normc.load(sh / "norms.py")
    assert "is an artifact, not source" in sh.fails("list", "norms.py")


def test_a_number_that_the_artifact_does_not_keep_gives_a_warning(sh):
    command = ["compile", "--target=sm_80", "--target=sm_90", "-o", "k.normc"]
    command += ["rms_norm", "x=f32[?,8]"]
    assert not sh.succeeds(*command, "eps=1e-6").stderr
    (warning,) = sh.succeeds(*command, "eps=0.5").stderr.splitlines()
    assert "eps=0.5 only makes 'eps' of rms_norm a float; pass its value in each call" in warning


def test_two_kernels_cannot_share_a_name(sh):
    for name in "ab":
        (sh / f"{name}.py").write_text(
            f"import normc\n@normc.rowwise\ndef f(x):\n    return x * {ord(name)}\n"
        )
    first = ["compile", "--target=sm_90", "-o", "k.normc", "a.py:f", "x=f32[?,8]"]
    assert "two different kernels are named 'f'" in sh.fails(*first, "b.py:f", "x=f16[?,8]")
    sh.succeeds(*first, "./a.py:f", "x=f16[?,8]")


def test_the_same_input_gives_the_same_bytes_wherever_it_is(built, sh):
    (sh / "a folder").mkdir()
    shutil.move(sh / "k.py", sh / "a folder")
    text = "\ufeff// As an editor saves it.\n" + json.dumps(MANIFEST, indent="\t")
    (sh / "a folder" / "m.json").write_text(text, newline="\r\n")
    assert not sh.succeeds("build", "a folder/m.json", "-qj1", "-o", "k.normc").stderr
    assert (sh / "k.normc").read_bytes() == (built / "model.normc").read_bytes()


def test_the_commands_show_progress_and_contents_and_run_an_artifact(built):
    *steps, last = built.progress.splitlines()
    assert steps[-1].startswith(f"[{len(steps)}/{len(steps)}] ")
    assert last == "wrote model.normc"
    text = built.succeeds("inspect", "model.normc").stdout
    assert (
        f"format 2, built by normc {normc.__version__}: 4 kernel(s), {len(steps)} variant" in text
    )
    assert "  width 1000: x86-64-v2, x86-64-v3, x86-64-v4, sm_80, gfx942\n" in text
    assert "  backward for x, weight; it reads x, weight, saved 0" in text
    x, weight = built.random("x.npy", (3, 64)), built.random("w.npy", 64)
    command = ["run", "model.normc:rms_norm", "x=x.npy", "weight=w.npy", "-o", "y.npy"]
    assert "(compiled ahead of time)" in built.succeeds(*command).stderr
    assert_right(
        *[torch.from_numpy(built.load("y.npy"))],
        reference_rms_norm(torch.tensor(x), torch.tensor(weight)),
    )
    assert "has no code for sim:sm_90" in built.fails(*command, "--target", "sim:sm_90")
    assert "no source" in built.fails("explain", "model.normc:rms_norm", "x=x.npy", "weight=w.npy")


@pytest.mark.parametrize("device", DEVICES)
def test_format_1_still_runs_whole(device):
    old = normc.load(FIXTURES / "format-1.normc")
    x, weight = trained(device, (300, 96), (96,))
    check_training(old.rms_norm, x, weight)
    check_rms_norm(old.rms_norm, x.detach(), weight.detach())
    y = torch.full_like(x, torch.nan)
    old.unit_rows[(300,)](x.detach(), y, 96, 96, 1e-6)
    assert_right(y, reference_rms_norm(x.detach()))


def test_a_manifest_of_format_1_still_builds(sh):
    sh.succeeds("build", FIXTURES / "format-1.json", "-o", "again.normc")
    assert list(vars(normc.load(sh / "again.normc"))) == ["rms_norm", "unit_rows"]


def signed(body):
    return body + struct.pack("<I", zlib.crc32(body))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda b: b"", "is truncated: it has only 0 bytes"),
        (lambda b: b[:20], "is truncated"),
        (lambda b: b[:-1], "is truncated: it has .* bytes, and should have"),
        (lambda b: b + b"\n", "is damaged: it has"),
        (lambda b: b[:-99] + bytes([b[-99] ^ 4]) + b[-98:], "its checksum is wrong"),
        (lambda b: b.replace(b"\r\n", b"\n"), "copied as text"),
        (lambda b: b"import normc\n", "is not a normc artifact"),
        (
            lambda b: b[:8] + b"\3" + b[9:],
            "format 3, and this normc reads up to 2; install a newer",
        ),
        (lambda b: signed(b[:-4].replace(b'"roles"', b'"rules"')), "malformed index.*roles"),
        (lambda b: signed(b[:-4].replace(b'"own_results":1', b'"own_results":7')), "does not fit"),
        (lambda b: signed(b[:-4].replace(b'"code":[0,', b'"code":[9]]')), "malformed|damaged"),
    ],
)
def test_a_damaged_or_newer_artifact_is_refused(sh, change, message):
    (sh / "bad.normc").write_bytes(change((FIXTURES / "format-1.normc").read_bytes()))
    for load in (normc.load, normc.preload):
        with pytest.raises(OSError, match=rf"bad\.normc .*({message})") as caught:
            load(sh / "bad.normc")
    assert str(caught.value).split("bad.normc")[1] in sh.fails("inspect", "bad.normc")


def manifest_with(**changes):
    kernel = {"kernel": "rms_norm", "signatures": [{"x": "f32[?,8]"}]} | changes
    return json.dumps({"version": 1, "targets": ["sm_90"], "kernels": [kernel]})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"version": 1,\n "kernels": [}', "m.json is not JSON: parse error at line 2, column 14"),
        ("[" * 9999, "nested too deeply"),
        ("[]", "m.json must be an object"),
        ("{}", "m.json: version must be 1"),
        ('{"version": 2, "new": 0}', "version is 2, and this normc reads up to 1"),
        ('{"version": 1, "version": 1}', "'version' twice"),
        ('{"version": 1}', "kernels must be a list that is not empty"),
        (manifest_with(backwards=True), "kernels[0] has the unknown key 'backwards'; the keys are"),
        (manifest_with(backward="yes"), "kernels[0].backward must be true or false"),
        (manifest_with(backward=["w"]), "\"backward\" names 'w'"),
        (manifest_with(targets=["sm_9"]), "unknown target 'sm_9'"),
        (manifest_with(targets=["sim:sm_90"]), "cannot hold code for the simulator"),
        (manifest_with(kernel="absent.py:f"), "cannot read absent.py"),
        (manifest_with(schedule="threads_per_row=33"), "note: in rms_norm, width 8, sm_90"),
        (manifest_with(signatures=[{"x": [8]}]), "signatures[0].x must be a string, a number"),
        (
            manifest_with(signatures=[{"x": "f32[8,?]"}]),
            "note: in m.json: kernels[0].signatures[0]",
        ),
        (manifest_with(signatures=[{"x": "f32[?,{N}]"}]), "'{N}' is not an extent"),
        (manifest_with(signatures=[{"x": "f32[8]", "out": "x"}]), "'x' is not @NAME"),
    ],
)
def test_a_wrong_manifest_is_refused_with_its_place(sh, text, message):
    (sh / "m.json").write_text(text)
    assert message in sh.fails("build", "m.json")


def test_a_build_does_not_overwrite_its_input(sh):
    (sh / "m.json").write_text(manifest_with(kernel="k.py:copy"))
    assert "would overwrite an input" in sh.fails("build", "m.json", "-o", "k.py")


def test_the_runtime_library_is_small_and_has_no_compiler():
    library = Path(normc.__file__).parent / "lib" / "libnormc_rt.so"
    assert library.stat().st_size < 1_000_000
    needed = subprocess.check_output(["ldd", library], text=True)
    compiler = re.compile(rb"4llvm|4mlir|LLVM")
    assert compiler.search(library.with_name("libnormc.so").read_bytes())
    assert not compiler.search(library.read_bytes())
    assert "libnormc" not in needed


def test_a_margin_does_not_keep_an_unpinned_call_from_the_cpus_code(sh):
    signature = ["rms_norm", "x=f32[?,8]", "--target=cpu", "--schedule=sm_margin=4"]
    sh.succeeds("compile", *signature, "-o", "k.normc")
    x = torch.randn(3, 8)
    assert torch.equal(normc.load(sh / "k.normc").rms_norm(x), normc.ops.rms_norm(x))


def test_an_artifact_of_format_1_does_not_bring_its_faults_into_the_jit():
    with pytest.warns(RuntimeWarning, match="is not preloaded; build it again"):
        normc.preload(FIXTURES / "format-1.normc")
    assert normc.ops.rms_norm(torch.full((2, 96), 1e30), torch.ones(96)).isnan().all()
