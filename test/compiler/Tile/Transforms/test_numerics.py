"""The obvious row function is right: in 16 bits, with NaNs, far from zero and at any batch size."""

import functools
import math
import pickle

import numpy as np
import pytest
import torch
from harness import FLOATS, assert_right, dtype_id, random, reference_rms_norm

import normc
import normc.language as nl
from normc import nn, ops, serving

NARROW = [torch.float16, torch.bfloat16]


@normc.rowwise
def plain_rms_norm(x, weight):
    return x * nl.rsqrt(nl.mean(x * x) + 1e-6) * weight


@normc.rowwise
def plain_layer_norm(x, eps=1e-12):
    centred = x - x.sum() / x.shape[-1]
    return centred / nl.sqrt(nl.mean(centred**2) + eps)


@normc.rowwise
def roundings(x, y):
    product = x * y
    return product * 0.1 - x, product.to(x.dtype) - product, nl.where(x > 0, product, 1e-9) * 1e9


@pytest.mark.parametrize("dtype", NARROW, ids=dtype_id)
def test_narrow_arithmetic_is_rounded_only_at_a_cast_or_a_result(backend, dtype):
    x, y = (random(3, 200, dtype=dtype, device=backend.device, seed=s) for s in range(2))
    product = x.float() * y.float()
    expected = (
        product * 0.1 - x.float(),
        product.to(dtype).float() - product,
        torch.where(x > 0, product, 1e-9) * 1e9,
    )
    for actual, wide in zip(roundings(x, y), expected, strict=True):
        torch.testing.assert_close(actual, wide.to(dtype), rtol=0, atol=0)
    large = x * 2000
    assert_right(plain_rms_norm(large, y[0]), reference_rms_norm(large, y[0]))


@normc.rowwise
def extremes(x):
    pointwise = nl.maximum(x, 0.0), nl.minimum(1, x), nl.clamp(x, -1, 1), max(x, 0.5)
    groups = nl.group_max(x, 4), nl.group_min(x, 4)
    return pointwise[0], pointwise[1], pointwise[2], pointwise[3], groups[0], groups[1]


@normc.rowwise
def row_extremes(x):
    return nl.max(x, -1, True), x.min(), nl.argmax(x, 0), nl.clamp(0.0, nl.min(x), 9.0)


@pytest.mark.parametrize("width", [8, 1000, 70000])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64], ids=dtype_id)
def test_extremes_keep_a_nan(backend, dtype, width):
    x = random(4, width, dtype=dtype, device=backend.device)
    x[0, 0] = x[1, -1] = x[2, width // 2] = math.nan
    groups = x.unflatten(-1, (-1, 4))
    expected = (
        *(x.clamp(*limits) for limits in [(0, None), (None, 1), (-1, 1), (0.5, None)]),
        *(f(groups, -1).repeat_interleave(4, -1) for f in (torch.amax, torch.amin)),
        *(f(x, -1, keepdim=True) for f in (torch.amax, torch.amin, torch.argmax)),
        x.amin(-1, keepdim=True).clamp(min=0),
    )
    for actual, right in zip(extremes(x) + row_extremes(x), expected, strict=True):
        torch.testing.assert_close(actual.double(), right.double(), rtol=0, atol=0, equal_nan=True)


def test_the_gradient_of_an_extreme_keeps_a_nan(backend):
    x = torch.tensor([[1, math.nan, 2], [1, 3, 3]], device=backend.device, requires_grad=True)
    (actual,) = torch.autograd.grad(row_extremes(x)[0].sum(), x)
    (expected,) = torch.autograd.grad(x.amax(-1).sum(), x)
    torch.testing.assert_close(actual, expected, equal_nan=True)


@pytest.mark.parametrize("dtype", [torch.int8, torch.float8_e4m3fn], ids=dtype_id)
def test_a_nan_reaches_its_quantisation_scale(backend, dtype):
    x, weight = random(2, 256, device=backend.device), random(256, device=backend.device)
    weight[130] = math.nan
    assert ops.rms_norm_quant(x, weight, dtype=dtype)[1].isnan().all()
    blocks = ops.rms_norm_quant(x, weight, dtype=dtype, scale="block")[1]
    assert blocks.isnan().tolist() == [[False, True]] * 2


def layer_norms(width, like):
    ones, zeros = like.new_ones(width), like.new_zeros(width)
    return [
        plain_layer_norm,
        lambda x: ops.layer_norm(x, ones, zeros, 1e-12),
        lambda x: ops.adaptive_layer_norm(x, zeros[None], zeros[None], 1e-12),
        lambda x: ops.layer_norm_gated(x, x * 0 + 99, ones, None, "sigmoid", x * 0, eps=1e-12),
        lambda x: ops.dropout_add_layer_norm(x, x * 0, ones, zeros, 0.0, 1e-12)[0],
    ]


@pytest.mark.parametrize("width", [3, 768, 4099, 70001])
@pytest.mark.parametrize("dtype", FLOATS, ids=dtype_id)
def test_a_constant_rows_layer_norm_is_zero(backend, dtype, width):
    values = [1000.1, -3.3, 1e-3, 6e4 if dtype == torch.float16 else 1.7e30]
    x = torch.tensor(values, dtype=dtype, device=backend.device)[:, None].repeat(1, width)
    for norm in layer_norms(width, x)[: None if width == 768 else 2]:
        assert not norm(x).any()


@normc.rowwise
def centred_by_count(x, n):
    return x - nl.sum(x) / n, x - (1 / x.shape[-1]) * nl.sum(x)


def test_a_mean_is_refined_in_any_spelling_but_another_multiple_of_the_sum_is_not(backend):
    x = torch.full((2, 3000), 1000.1, device=backend.device)
    assert not any(result.any() for result in centred_by_count(x, 3000))
    assert_right(centred_by_count(x, 1500)[0], -x.double(), magnitude=3 * x.double())


@normc.rowwise
def centred_in_part(x, n):
    kept = nl.arange(0, x.shape[-1]) < n
    mask = kept.to(x.dtype)
    padded, masked = nl.sum(nl.where(kept, x, 0.0)) / n, nl.sum(mask * x) / nl.sum(mask)
    return x - padded, x - masked, -nl.mean(x) + x, nl.sum(x / x.shape[-1]) - x


def test_a_masked_or_negated_mean_is_refined_too(backend):
    x = torch.full((2, 3000), 1234.567, device=backend.device)
    assert not any(result.any() for result in centred_in_part(x, 2777))
    x = random(2, 3000, device=backend.device) + 5
    means = [x[:, :n].double().mean(-1, keepdim=True) for n in (2777, 2777, 3000, 3000)]
    for actual, mean, sign in zip(centred_in_part(x, 2777), means, [1, 1, 1, -1], strict=True):
        assert_right(actual, sign * (x - mean), magnitude=x + mean)


@pytest.mark.parametrize("width", [768, 5000])
def test_a_large_mean_costs_only_its_own_rounding(backend, width):
    x = random(16, width, device=backend.device) + 1000
    expected = torch.nn.functional.layer_norm(x.double(), [width], eps=1e-12)
    half_a_unit = 2.0**-15 / x.double().std(-1, correction=0).min()
    for norm in layer_norms(width, x):
        assert (norm(x) - expected).abs().max() < half_a_unit + 2e-6


def test_a_layer_norms_backward_does_not_centre_a_rounded_sum(backend):
    x = torch.full((2, 256), 1000.0, dtype=torch.bfloat16, device=backend.device)
    residual = (1 + 0.02 * random(2, 256, device=backend.device)).bfloat16()
    weight = x.new_ones(256, dtype=torch.float32).requires_grad_()
    y, _ = ops.layer_norm_gated(x, x, weight, None, "sigmoid", residual, prenorm=True)
    y.backward(torch.ones_like(y))
    normal = torch.nn.functional.layer_norm(x.double() + residual.double(), [256], eps=1e-6)
    assert (weight.grad - normal.sum(0)).abs().max() < 0.01


@normc.rowwise
def unit_length(x):
    return x / nl.maximum(nl.sqrt(nl.sum(x**2)), 1e-12)


@normc.rowwise
def unit_groups(x):
    return x * nl.rsqrt(nl.group_sum(x * x, 8))


@normc.rowwise
def root_of_reciprocal(x):
    return x * nl.sqrt(1 / nl.sum(x * x))


@normc.rowwise
def by_logarithm(x):
    return x * nl.exp(-0.5 * nl.log(nl.mean(x * x)))


@normc.rowwise
def clipped(x):
    return nl.where(length(x) > 1, x / length(x), x)


@normc.rowwise
def length(x):
    return nl.sqrt(nl.sum(x * x))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64], ids=dtype_id)
def test_squares_that_overflow_give_nan_and_not_zeros(backend, dtype):
    x = random(2, 8, dtype=dtype, device=backend.device)
    x[0] *= 1e200 if dtype == torch.float64 else 1e30
    weight = x.new_ones(8)
    norms = [unit_length, unit_groups, ops.rms_norm, ops.l2_norm, *layer_norms(8, x)]
    norms += [root_of_reciprocal, by_logarithm, clipped]
    norms += [lambda x: ops.add_rms_norm(x, x, weight)[0], lambda x: ops.gemma_rmsnorm(x, weight)]
    for norm in norms:
        assert norm(x).isnan().tolist() == [[True] * 8, [False] * 8]
    assert length(x)[0] == math.inf


def test_only_the_default_eps_is_raised_for_float16(backend):
    x = random(2, 8, dtype=torch.float16, device=backend.device) * 1e-3
    changed = nn.SimpleRMSNorm(8)
    changed.eps = 1e-6
    for norm in [lambda x: ops.simple_rms_norm(x, 1e-6), nn.SimpleRMSNorm(8, 1e-6), changed]:
        assert_right(norm(x), reference_rms_norm(x, eps=1e-6))
    for norm in [ops.simple_rms_norm, pickle.loads(pickle.dumps(nn.SimpleRMSNorm(8)))]:
        assert_right(norm(x), reference_rms_norm(x, eps=1.6e-5))
        assert_right(norm(x.float()), reference_rms_norm(x, eps=1e-6))


def test_a_simple_norm_from_the_first_release_keeps_its_default():
    state = {k: v for k, v in vars(nn.SimpleRMSNorm(8)).items() if "eps" not in k}
    module, x = nn.SimpleRMSNorm.__new__(nn.SimpleRMSNorm), random(2, 8, dtype=torch.float16) * 1e-3
    module.__setstate__(state | {"eps": 1e-6})
    assert_right(module(x), reference_rms_norm(x, eps=1.6e-5))


def test_a_program_from_the_first_release_keeps_its_floor():
    key, x = (
        "simple_rms_norm:a7745045d2c32761b8a38df2042fd47a:0",
        random(2, 8, dtype=torch.float16) * 1e-3,
    )
    (y,) = torch.ops.normc.call(key, "tensor, float", [x], [], [1e-6])
    assert_right(y, reference_rms_norm(x, eps=1.6e-5))


@pytest.mark.parametrize("eps", [-1e-6, -1, math.nan])
def test_a_negative_or_nan_eps_is_refused(sh, eps):
    x, w = np.ones((2, 8), np.float32), np.ones(8, np.float32)
    calls = [functools.partial(kind, 8) for kind in (nn.SimpleRMSNorm, nn.RMSNorm, nn.LayerNorm)]
    calls += [functools.partial(f, x, w) for f in (ops.rms_norm, ops.layer_norm, serving.rmsnorm)]
    calls += [
        functools.partial(f, x, x, w) for f in (ops.add_rms_norm, ops.gemma_fused_add_rmsnorm)
    ]
    calls += [functools.partial(ops.l2_norm, x), functools.partial(ops.rms_norm_quant, x, w)]
    for call in calls:
        with pytest.raises(normc.ArgumentError, match="'eps' must be at least 0"):
            call(eps=eps)
    assert "'eps' must be at least 0" in sh.fails(
        "run", "rms_norm", "x=f32[2,8]", f"eps={eps}", "-o", "y.npy"
    )


@normc.rowwise
def norm_then_skip(x, skip, weight):
    return plain_rms_norm(x, weight) + skip


@normc.rowwise
def bias_then_norm(x, bias, weight):
    return plain_rms_norm(x + bias, weight)


@normc.rowwise
def scale_then_norm(x, scale):
    return plain_layer_norm(x * nl.exp(scale))


# Each with the kinds of its operands: rows, a weight, a row for each sample, and one for each head.
BATCHED = {
    "rms": (ops.rms_norm, "rw"),
    "layer": (ops.layer_norm, "rww"),
    "bias": (lambda x, bias: ops.layer_norm(x, None, bias), "rw"),
    "add": (lambda *operands: sum(ops.add_rms_norm(*operands)), "rrw"),
    "gated": (lambda *operands: ops.rms_norm_gated(*operands, None), "rrw"),
    "adaptive": (ops.adaptive_layer_norm, "rss"),
    "heads": (plain_rms_norm, "rh"),
    "early bias": (bias_then_norm, "rww"),
    "early scale": (scale_then_norm, "rw"),
    "skip": (norm_then_skip, "rrw"),
}


@pytest.mark.parametrize("name", BATCHED)
@pytest.mark.parametrize(("dtype", "width"), [(torch.float32, 1152), (torch.bfloat16, 4096)])
def test_a_rows_gradient_has_the_same_bits_in_any_batch(backend, name, dtype, width):
    function, kinds = BATCHED[name]
    shapes = {"r": (2, 3), "w": (), "s": (2, 1), "h": (3,)}
    *operands, incoming = (
        random(*shapes[kind], width, dtype=dtype, device=backend.device, seed=seed)
        for seed, kind in enumerate(kinds + "r")
    )

    def first_row(index):
        def cut(tensor):
            return tensor[index[3 - tensor.ndim :]].clone()

        leaves = [cut(tensor).requires_grad_() for tensor in operands]
        function(*leaves).backward(cut(incoming))
        return leaves[0].grad.flatten()[:width]

    every, one = slice(None), slice(1)
    expected = first_row((every, every))
    for index in [(one, every), (every, one), (one, one), (0, every), (0, 0)]:
        assert torch.equal(first_row(index), expected), index
