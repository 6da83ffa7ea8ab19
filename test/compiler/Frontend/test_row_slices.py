"""Slices of a row, in a row function."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from harness import random
from tensor_support import assert_near, check_training

import normc
import normc.language as nl

HEADER = "import normc\nimport normc.language as nl\n"


def define(body, parameters="x"):
    return normc.parse(f"{HEADER}@normc.rowwise\ndef f({parameters}):\n    {body}\n").f


@normc.rowwise
def halves(x):
    half = x.shape[-1] // 2
    return x[:half], x[half:]


@normc.rowwise
def gated_norm(x, weight):
    gate, value = halves(nl.widen(x))
    y = nl.silu(gate) * value
    return (y * nl.rsqrt(nl.mean(y * y) + 1e-6) * weight).to(x.dtype)


def formula(x, weight):
    gate, value = x.chunk(2, -1)
    return F.rms_norm(F.silu(gate) * value, weight.shape, weight, 1e-6)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32], ids=str)
@pytest.mark.parametrize("width", [6, 70, 256])
def test_a_helper_halves_a_row_for_a_narrower_weight(backend, width, dtype):
    x = random(3, 5, width, dtype=dtype, device=backend.device)
    weight = random(width // 2, dtype=dtype, device=backend.device, seed=1)
    check_training(gated_norm, formula, x, weight)


@pytest.mark.parametrize(
    "index",
    ["1:", ":-1", "::2", "1::3", "-5:", "4:100", "3:4", "7:2", "k:", ":k * 2 - 1", "-(k // 3):"],
)
def test_bounds_are_pythons(backend, index):
    x, k = random(4, 20, device=backend.device), 7
    assert torch.equal(define(f"return x[{index}]", "x, k")(x, k), eval(f"x[:, {index}]"))


def test_a_slice_has_a_width_of_its_own():
    function = define(
        "part = x[2:7]; return nl.mean(part), part * nl.arange(0, part.shape[-1]), x - x[:1]"
    )
    x = random(4, 20)
    expected = x[:, 2:7].mean(-1, True), x[:, 2:7] * torch.arange(5), x - x[:, :1]
    for actual, right in zip(function(x.numpy()), expected, strict=True):
        assert_near(torch.from_numpy(actual), right.double())


def test_the_mean_of_a_constant_slice_is_exact(backend):
    x = torch.full((2, 1001), 1000.1, device=backend.device)
    assert not define("return x[1:] - nl.mean(x[1:])")(x).any()


def test_an_integer_is_both_a_bound_and_a_value(backend):
    x = random(4, 20, device=backend.device)
    partial = define("return nl.sum(x[:n] * x[:n]) / n", "x, n")
    assert_near(partial(x, 6), x.double()[:, :6].square().mean(-1, True))


def test_an_artifact_gives_an_empty_batch_zero_gradients(sh):
    (sh / "k.py").write_text(f"{HEADER}@normc.rowwise\ndef f(x, w): return x[2:] / nl.sum(x) * w")
    signature = ["x=f32[?,64]", "w=f32[62]", "--target=cpu", "--backward"]
    sh.succeeds("compile", "k.py:f", *signature, "-o", "k.normc")
    function, weight = normc.load(sh / "k.normc").f, torch.ones(62, requires_grad=True)
    # The first call leaves its partial sums in the memory that the second gets.
    for rows in (50, 0):
        y = function(random(rows, 64).requires_grad_(), weight)
        (gradient,) = torch.autograd.grad(y.sum(), weight)
    assert not gradient.any()


def test_it_is_traced_whole():
    compiled = torch.compile(gated_norm, fullgraph=True, dynamic=True, backend="aot_eager")
    for width in (8, 20):
        check_training(compiled, formula, random(3, width), random(width // 2, seed=1))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return x[1:] + x", "these rows have different lengths, 7 and 8"),
        ("return x[:, :4]", "write x.:n. for"),
        ("return x[::-1]", "step must be positive"),
        ("return x[: nl.argmax(x, 0)]", "must come from widths and integers"),
        ("return x[: x.shape[-1] // 0]", "by a positive number"),
        ("return x[:1.5]", "must be an integer"),
        ("return nl.sum(x)[1:]", "only a row has slices"),
        ("return nl.group_sum(x[:4], 2)", "cannot work on groups"),
    ],
)
def test_a_mistake_is_named_at_its_line(body, message):
    with pytest.raises(normc.Error, match=f"(?s):5:.*{message}"):
        define(body)(np.ones((2, 8), np.float32))
