"""`--emit c`, compiled strictly and called through ctypes."""

import ctypes
import json
import re
import subprocess
from pathlib import Path

import pytest
import torch
from harness import assert_right, random, reference_rms_norm, run_python
from tensor_support import assert_near

import normc

PACKAGE = Path(normc.__file__).parent
STRICT = ["-Wall", "-Wextra", "-Werror", "-pedantic", f"-I{PACKAGE}/include"]


def build(sh, *arguments):
    """Returns a function that calls one of the output's, and returns its error's message."""
    sh.succeeds("compile", *arguments, "-o", "my-norm.c")
    link = [f"-L{PACKAGE}/lib", "-lnormc_rt", f"-Wl,-rpath,{PACKAGE}/lib,--no-undefined"]
    command = ["cc", "-std=c99", *STRICT, "-shared", "-fPIC", "my-norm.c", *link, "-o", "k.so"]
    subprocess.run(command, cwd=sh.folder, check=True)
    subprocess.run(
        ["c++", *STRICT, "-fsyntax-only", "-xc++", "my-norm.h"], cwd=sh.folder, check=True
    )
    library = ctypes.CDLL(str(sh / "k.so"))
    library.normc_error_message.restype = ctypes.c_char_p
    find = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )

    def call(name, *values):
        capsules = {id(v): v.__dlpack__() for v in values if isinstance(v, torch.Tensor)}
        numbers = {float: ctypes.c_double, int: ctypes.c_int64, bool: ctypes.c_int}
        converted = [
            ctypes.c_void_p(find(capsules[id(v)], b"dltensor"))
            if id(v) in capsules
            else numbers.get(type(v), ctypes.c_char_p)(v)
            for v in values
        ]
        function = library[f"my_norm_{name}"]
        function.restype = ctypes.c_void_p
        return library.normc_error_message(ctypes.c_void_p(function(*converted))).decode()

    return call


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_one_function_picks_among_signatures_and_targets(sh, device):
    call = build(
        sh,
        *["rms_norm", "x=f32[?,64]", "weight=f32[64]", "zero_centered=True"],
        *["rms_norm", "x=bf16[?,4096]"],
        *["k.py:unit_rows", "src=f32[?,64]", "dst=f32[?,64]", "stride=64", "N=64", "eps=1e-6"],
        *["--target=cpu", "--target=sm_75", "--target=sm_90", "--target=gfx942"],
    )
    x, weight = random(9, 64, device=device), random(64, device=device, seed=1)
    y = torch.full_like(x, torch.nan)
    assert call("rms_norm", x, weight, 1e-6, True, y, None) == ""
    assert torch.equal(y, normc.ops.rms_norm(x, weight, zero_centered=True))
    assert call("unit_rows", x, y, 64, 64, 1e-6, 9, 1, 1, None) == ""
    assert_right(y, reference_rms_norm(x))

    x = random(1, 4096, dtype=torch.bfloat16, device=device)
    y = torch.full_like(x, torch.nan)
    assert call("rms_norm", x, None, 0.5, False, y, None) == ""
    assert_right(y, reference_rms_norm(x, eps=0.5))
    assert "has zero_centered=False" in call("rms_norm", x, None, 0.5, True, y, None)
    assert "no memory was given" in call("rms_norm", x, None, 0.5, False, None, None)


def test_a_forward_works_in_place_on_what_the_backward_does_not_read(sh):
    signature = ["x=f32[?,8]", "residual=f32[?,8]", "weight=f32[8]", "out=@x,@residual"]
    call = build(sh, "k.py:add_rms_norm", *signature, "--backward", "--target=cpu")
    x, residual, weight = random(3, 8), random(3, 8, seed=1), random(8, seed=2)
    total, saved = x + residual, torch.empty(3, 1)
    assert call("add_rms_norm_forward", x, residual, weight, 1e-6, x, residual, saved, None) == ""
    assert torch.equal(residual, total)
    assert_right(x, reference_rms_norm(total, weight))


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32], ids=str)
def test_a_weights_gradient_is_in_its_dtype_or_float32(sh, device, dtype):
    targets = ["--target=x86-64-v2", "--target=sm_75", "--target=gfx942"]
    call = build(sh, "rms_norm", "x=bf16[?,64]", "weight=bf16[64]", "--backward", *targets)
    x, dy, (weight, *_) = random(3, 9, 64, dtype=torch.bfloat16, device=device)
    y, dx = torch.full_like(x, torch.nan), torch.full_like(x, torch.nan)
    saved, dweight = x.new_empty(9, 1, dtype=torch.float32), y[0].clone().to(dtype)
    assert "then 1 saved tensor" in call("rms_norm_forward", x, weight, 1e-6, y, None, None)
    assert call("rms_norm_forward", x, weight, 1e-6, y, saved, None) == ""
    arguments = ["rms_norm_backward", x, weight, 1e-6, None, saved, dy, dx]
    assert call(*arguments, dweight, None, None) == ""
    torch.testing.assert_close(dweight, (dy * reference_rms_norm(x)).sum(0).to(dtype))
    assert "with dtype of the gradient of weight=None;" in call(*arguments, None, None, None)


def test_only_a_generated_header_is_overwritten(sh):
    command = ["compile", "rms_norm", "x=f32[?,8]", "--target=sm_90", "-o", "app.c"]
    sh.succeeds(*command)
    sh.succeeds(*command)
    (sh / "app.h").write_text("int mine;\n")
    assert "would overwrite 'app.h'" in sh.fails(*command)
    assert (sh / "app.h").read_text() == "int mine;\n"


def test_code_for_a_gpu_refuses_host_tensors(sh):
    call, x = build(sh, "rms_norm", "x=f32[?,8]", "--target=sm_90"), random(2, 8)
    assert "no code for cpu; it was compiled for sm_90" in call(
        "rms_norm", x, 1e-6, x.clone(), None
    )


def test_text_from_the_source_stays_text(sh):
    (sh / "odd.py").write_text(
        "import normc\n@normc.rowwise\n"
        "def odd(int, größe, stream, mode, top=float('inf'), tag='*/ \"??/@\\n'):\n"
        "    return int * größe + stream if mode == 'a' else int - größe\n"
    )
    common = ["int=f32[?,4]", "größe=f32[4]", "stream=1"]
    call = build(
        sh, "odd.py:odd", *common, "mode=a", "odd.py:odd", *common, "mode=b", "--target=cpu"
    )
    x, y = random(2, 4), torch.empty(2, 4)
    assert call("odd", x, x[0], 0, b"b", 1.0, y, None) == ""
    assert torch.equal(y, x - x[0])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--emit", "c"], "give -o FILE"),
        (["--emit", "c", "-o", "k.txt"], "must end in .c"),
        (["-o", "k.so"], "writes no .so file"),
        (["-o", "9.c"], "must be a C name"),
        (["eps=1", "rms_norm", "x=f16[?,8]", "-o", "k.c"], "cannot take 'eps'"),
        (["x=f16[?,8]", "-o", "k.c"], "the kernel's name starts another signature"),
        (["--target=sm_80", "--target=sm_90"], "several targets are for --emit c"),
    ],
)
def test_what_cannot_be_c_is_refused(sh, arguments, message):
    assert message in sh.fails("compile", "rms_norm", "x=f32[?,8]", *arguments)


NORM = {"kernel": "rms_norm", "signatures": [{"x": "f32[?,8]", "weight": "f32[8]"}]}
UNIT = {"src": "f32[?,8]", "dst": "f32[?,8]", "stride": 8, "N": 8, "eps": 1e-6}


@pytest.mark.parametrize(
    ("kernels", "message"),
    [
        ([NORM | {"backward": True}, NORM | {"backward": ["x"]}], "the gradient of 'weight'"),
        (
            [{"kernel": "k.py:unit_rows", "signatures": [UNIT, UNIT | {"BLOCK_SIZE_N": 64}]}],
            "both take 'BLOCK_SIZE_N' of unit_rows and leave it to the runtime",
        ),
    ],
)
def test_signatures_that_one_function_cannot_reach_are_refused(sh, kernels, message):
    (sh / "m.json").write_text(json.dumps({"version": 1, "targets": ["sm_90"], "kernels": kernels}))
    assert message in sh.fails("build", "m.json", "-o", "k.c")
    sh.succeeds("build", "m.json")


def test_both_libraries_load_code_in_one_process(sh):
    sh.succeeds("compile", "rms_norm", "x=f32[?,16]", "--target=cpu", "-o", "k.normc")
    script = f"""
        import sys, torch, normc
        sys.path.append({str(Path(__file__).parent)!r})
        from cli_support import Shell
        from test_generated_c import build

        x = torch.full((1, 16), 2.0)
        normc.load({str(sh / "k.normc")!r}).rms_norm(x)
        sh = Shell({sh.command!r}, {str(sh.folder)!r})
        call = build(sh, "rms_norm", "x=f32[?,8]", "--target=cpu")
        y = torch.zeros(1, 16)
        print(call("rms_norm", x[:, :8], 0.0, y[:, :8], None), y.sum().item())
    """
    assert run_python(script) == "8.0"


def test_a_function_asks_for_the_margin_that_it_was_compiled_with(sh):
    targets = ["--target=cpu", "--target=sm_90"]
    call = build(sh, "rms_norm", "x=f32[?,64]", "--schedule=sm_margin=2", *targets)
    assert re.search(r'call\.schedule = "sm_margin\\0752";', (sh / "my-norm.c").read_text())
    x, y = random(3, 64), torch.full((3, 64), torch.nan)
    assert call("rms_norm", x, 1e-6, y, None) == ""
    assert_right(y, reference_rms_norm(x))


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_a_tensor_function_trains(sh, device):
    signature = ["group_norm", "x=f32[?,8,?]", "num_groups=2", "weight=f32[8]", "--backward"]
    call = build(sh, *signature, "--target=x86-64-v3", "--target=sm_90")
    x, dy = random(2, 3, 8, 50, device=device)
    weight = random(8, device=device, seed=1)
    wide = [x.double().requires_grad_(), weight.double().requires_grad_()]
    expected = torch.nn.functional.group_norm(wide[0], 2, wide[1])
    y, dx, dweight = (torch.full_like(like, torch.nan) for like in (x, x, weight))
    assert call("group_norm", x, 2, weight, 1e-5, y, None, None) == ""
    assert_near(y, expected)
    saved = [x.new_full((3, 2), torch.nan) for _ in range(2)]
    arguments = [x, 2, weight, 1e-5, y, *saved]
    assert call("group_norm_forward", *arguments, None, None) == ""
    assert call("group_norm_backward", *arguments, dy, dx, dweight, None, None) == ""
    for actual, right in zip((dx, dweight), torch.autograd.grad(expected, wide, dy), strict=True):
        assert_near(actual, right)


SHAPED = """
import torch
import normc

@normc.fuse
def pooled(flag, x, groups, pad):
    h = x.flatten(2).unflatten(1, (groups, -1))
    scaled = h * torch.rsqrt(h.square().mean((2, 3), keepdim=True))
    return scaled.flatten(1), x.new_zeros(x.shape[0] * (x.shape[1] - (pad - 1)), min(pad, 2))

@normc.fuse
def tangled(x):
    n = x.shape[0]
    for _ in range(60):
        n = (n + n) // 2
    return x.new_ones(n, x.shape[1])
"""


def test_the_header_gives_the_shapes_of_results_and_saved_tensors(sh):
    (sh / "shaped.py").write_text(SHAPED)
    signature = ["shaped.py:pooled", "flag=None", "x=f32[?,8,?,?]", "groups=2", "pad=4"]
    call = build(sh, *signature, "--backward", "--target=x86-64-v3")
    x = random(3, 8, 5, 7)
    lines = re.findall(r"(\w+ \d) has the shape (.*)", (sh / "my-norm.h").read_text())
    shapes = {name: eval(text, {"x": x, "groups": 2, "pad": 4}) for name, text in lines}
    assert " built for x=[?, 8, ?, ?], groups=2, pad=4\n" in (sh / "my-norm.h").read_text()
    assert shapes == {"result 0": [3, 280], "result 1": [15, 2], "saved 0": [3, 2]}
    y, zeros, saved = (torch.full(shape, torch.nan) for shape in shapes.values())
    assert call("pooled_forward", x, 2, 4, y, zeros, saved, None, None) == ""
    assert_near(y, reference_rms_norm(x.view(3, 2, -1), eps=0).flatten(1))


def test_an_extent_that_is_too_long_to_spell_is_left_out(sh):
    (sh / "shaped.py").write_text(SHAPED)
    build(sh, "shaped.py:tangled", "x=f32[?,8]", "--target=x86-64-v3")
    assert "result 0 has the shape [..., x.shape[1]]\n" in (sh / "my-norm.h").read_text()
