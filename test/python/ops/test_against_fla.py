"""The gated norms agree with flash-linear-attention, whose signatures they take."""

import pytest
import torch
from harness import dtype_id, random

from normc import ops

pytestmark = pytest.mark.gpu

NORMS = ["rms_norm_gated", "layer_norm_gated"]
# Relative to the largest element of a row. In bfloat16 that is two units in the last place: each
# side rounds its result, and each may take its gradients from a rounded sum.
TOLERANCES = {torch.float32: 2e-5, torch.bfloat16: 2.0**-6}


@pytest.fixture(scope="module")
def fla():
    return pytest.importorskip("fla.modules.norm.fused_norm_gate")


def operands(width, dtype, *, weight=True, bias=False, residual_dtype=None):
    # More rows than multiprocessors, so that both sum a weight gradient in and across blocks.
    shape = (3, 101, width)
    x = (random(*shape) + 0.5) * random(*shape[:-1], 1, seed=1).exp()
    return {
        "x": x.to("cuda", dtype),
        "g": random(*shape, dtype=dtype, device="cuda", seed=2),
        "weight": random(width, dtype=dtype, device="cuda", seed=3) if weight else None,
        "bias": random(width, dtype=dtype, device="cuda", seed=4) if bias else None,
        "residual": residual_dtype and random(*shape, dtype=residual_dtype, device="cuda", seed=5),
    }


def values_and_gradients(norm, tensors, options):
    leaves = {name: t.clone().requires_grad_() for name, t in tensors.items() if t is not None}
    results = norm(**(tensors | leaves), **options)
    results = results if options.get("prenorm") else (results,)
    incoming = [
        random(*result.shape, dtype=result.dtype, device="cuda", seed=seed)
        for seed, result in enumerate(results, 6)
    ]
    gradients = torch.autograd.grad(results, list(leaves.values()), incoming)
    names = ["y", "sum"][: len(results)] + [f"d{name}" for name in leaves]
    return dict(zip(names, [*(result.detach() for result in results), *gradients], strict=True))


def assert_agree(fla, norm, tensors, **options):
    ours = values_and_gradients(getattr(ops, norm), tensors, options)
    theirs = values_and_gradients(getattr(fla, norm), tensors, options)
    for name, expected in theirs.items():
        actual = ours[name]
        assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype), name
        error = (actual.double() - expected).abs() / expected.abs().amax(-1, keepdim=True)
        assert error.max().item() <= TOLERANCES[expected.dtype], name


# fla tunes each variant on first use. It has four schedules to try for rows wider than 512, and
# nine for narrower ones, so the many combinations use a wide row.
@pytest.mark.parametrize("activation", ["swish", "sigmoid"])
@pytest.mark.parametrize("bias", [False, True], ids=["no bias", "bias"])
@pytest.mark.parametrize("prenorm", [False, True], ids=["no prenorm", "prenorm"])
@pytest.mark.parametrize("residual_dtype", [None, torch.float32], ids=["no residual", "residual"])
@pytest.mark.parametrize("norm", NORMS)
def test_every_combination_of_options(fla, norm, residual_dtype, prenorm, bias, activation):
    tensors = operands(600, torch.float32, bias=bias, residual_dtype=residual_dtype)
    # An eps that is large enough to show.
    assert_agree(fla, norm, tensors, activation=activation, prenorm=prenorm, eps=1e-2)


@pytest.mark.parametrize("norm", NORMS)
def test_the_defaults_on_narrow_rows_with_no_weight(fla, norm):
    assert_agree(fla, norm, operands(64, torch.bfloat16, weight=False))


@pytest.mark.parametrize(
    ("residual_dtype", "residual_in_fp32"),
    [(None, True), (torch.bfloat16, True), (torch.float32, False)],
    ids=dtype_id,
)
@pytest.mark.parametrize("norm", NORMS)
def test_the_dtype_of_the_sum(fla, norm, residual_dtype, residual_in_fp32):
    tensors = operands(1024, torch.bfloat16, bias=True, residual_dtype=residual_dtype)
    assert_agree(fla, norm, tensors, prenorm=True, residual_in_fp32=residual_in_fp32)
