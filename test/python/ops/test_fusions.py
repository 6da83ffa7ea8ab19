"""The norms that are fused with an add, a quantisation, a rotation, a gate or dropout."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from autograd_support import check_gradients, leaves
from harness import Poisoned, assert_right, dtype_id, operands, random
from harness import reference_rms_norm as rms
from torch.nn import functional

import normc
from normc import ops, serving

DTYPES = pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32], ids=dtype_id)


def check_op(function, reference, *args):
    """Checks the first result against float64, then the gradients of all."""
    actual, right = function(*args), reference(*(a.detach().double() for a in args))
    if isinstance(right, tuple):
        actual, right = actual[0], right[0]
    assert_right(actual.detach(), right, magnitude=right.abs().amax(-1, keepdim=True))
    check_gradients(SimpleNamespace(kernel=function, reference=reference), *args)


@pytest.mark.parametrize("offset", [0, 1], ids=["llama", "gemma"])
def test_serving_norms_write_where_they_are_told(backend, offset):
    function = serving.gemma_rmsnorm if offset else serving.rmsnorm
    x, weight = operands(backend, 5, 3, 128, dtype=torch.float16)
    expected, out = rms(x, offset + weight.double(), 1e-3), Poisoned(x)
    assert function(input=x, weight=weight, eps=1e-3, out=out.tensor, enable_pdl=True) is out.tensor
    assert_right(out.checked(), expected)
    assert_right(function(x, weight, 1e-3), expected)
    assert_right(function(x, weight, 1e-3, enable_pdl=False), expected)
    function(x, weight, 1e-3, x)
    assert_right(x, expected)


@pytest.mark.parametrize("offset", [0, 1], ids=["llama", "gemma"])
@pytest.mark.parametrize("round_sum", [False, True])
@pytest.mark.parametrize("width", [1000, 4099])
def test_a_fused_add_overwrites_both_operands(backend, offset, round_sum, width):
    function = serving.gemma_fused_add_rmsnorm if offset else serving.fused_add_rmsnorm
    x, weight = operands(backend, 7, width, dtype=torch.bfloat16)
    residual = random(7, width, dtype=x.dtype, device=x.device, seed=5)
    total = x.double() + residual.double()
    assert function(x, residual, weight, round_sum=round_sum) is None
    assert_right(residual, total)
    assert_right(x, rms(residual if round_sum else total, offset + weight.double()))


LARGEST = {torch.float8_e4m3fn: 448, torch.float8_e5m2: 57344, torch.int8: 127}


def assert_quantised(q, exact):
    """Checks that `q` is `exact` saturated and rounded, but for float32's own error."""
    if q.dtype == torch.int8:
        exact = exact.clamp(-128, 127)
        half_step = 0.5
    else:
        exact, info = exact.clamp(-LARGEST[q.dtype], LARGEST[q.dtype]), torch.finfo(q.dtype)
        half_step = exact.abs().clamp(min=info.smallest_normal).log2().floor().exp2() * info.eps / 2
    assert q.shape == exact.shape
    assert ((q.double() - exact).abs() <= half_step + 2**-19 * exact.abs()).all()


@pytest.mark.parametrize("dtype", LARGEST, ids=dtype_id)
@pytest.mark.parametrize("scale", ["row", "block"])
@pytest.mark.parametrize(("width", "adds"), [(1024, False), (1024, True), (333, True)])
def test_quantising_with_scales_that_are_found(backend, dtype, scale, width, adds):
    x, weight = operands(backend, 2, 5, width, dtype=torch.bfloat16)
    residual = random(2, 5, width, dtype=x.dtype, device=x.device, seed=5) if adds else None
    total = x.double() + (residual.double() if adds else 0)
    q, scales, *kept = ops.rms_norm_quant(x, weight, dtype=dtype, scale=scale, residual=residual)
    y, size = rms(total, weight), 128 if scale == "block" else width
    steps = torch.stack([part.abs().amax(-1) for part in y.split(size, -1)], -1) / LARGEST[dtype]
    assert (q.dtype, scales.dtype, len(kept)) == (dtype, torch.float32, adds)
    assert_right(scales, steps, width=width)
    assert_quantised(q, y / steps.repeat_interleave(size, -1)[..., :width])
    if adds:
        assert_right(kept[0], total)


@pytest.mark.parametrize("dtype", LARGEST, ids=dtype_id)
@pytest.mark.parametrize("shape", [None, (), (1, 1, 1)], ids=["number", "scalar", "tensor"])
def test_a_static_scale_saturates(backend, dtype, shape):
    x, weight = operands(backend, 5, 256, dtype=torch.float16)
    step = 2.0 ** -math.ceil(math.log2(LARGEST[dtype]))
    scale = step if shape is None else torch.full(shape, step, device=x.device)
    exact = rms(x, 1 + weight.double()) / step
    assert exact.max() > 2 * LARGEST[dtype] < -exact.min()
    assert_quantised(
        ops.rms_norm_quant(x, weight, dtype=dtype, scale=scale, zero_centered=True), exact
    )


def test_quantising_into_given_buffers(backend):
    x, weight = operands(backend, 6, 512, dtype=torch.bfloat16)
    residual = random(6, 512, dtype=x.dtype, device=x.device, seed=5)
    total, by_column = x + residual, torch.full((8, 6), torch.nan, device=x.device).T
    options = {"scale": "block", "block_size": 64}
    q, _, _ = ops.rms_norm_quant(
        x, weight, residual=residual, round_sum=True, out=(None, by_column, residual), **options
    )
    expected, scales = ops.rms_norm_quant(total, weight, **options)
    assert torch.equal(residual, total)
    assert_right(by_column, scales.double())
    assert_quantised(q, rms(total, weight) / scales.double().repeat_interleave(64, -1))
    assert expected.dtype == q.dtype


@pytest.mark.parametrize("scale", ["row", "block"])
@pytest.mark.parametrize("dtype", [torch.int8, torch.float8_e5m2], ids=dtype_id)
def test_a_row_of_zeros_or_with_a_nan_stays_so(backend, scale, dtype):
    x, weight = operands(backend, 3, 256)
    x[0], x[1, 7] = 0, torch.nan
    q, scales = ops.rms_norm_quant(x, weight, 1e-30, dtype=dtype, scale=scale)
    restored = q.float().unflatten(-1, (scales.shape[-1], -1)) * scales[..., None]
    assert (restored[0] == 0).all()
    assert restored[1].isnan().all()
    assert restored[2].isfinite().all()


def rotate(y, cos, sin, interleaved):
    """As a product of complex numbers, from one angle for each pair."""
    pairs = y.unflatten(-1, (-1, 2)) if interleaved else y.unflatten(-1, (2, -1)).mT
    turned = torch.view_as_real(torch.complex(*pairs.unbind(-1)) * torch.complex(cos, sin))
    return (turned if interleaved else turned.mT).flatten(-2)


def tables(tokens, dim, interleaved, device):
    """Returns a cosine and a sine for each pair, and for each element."""
    angles = random(tokens, 1, dim // 2, seed=8) * 3
    pairs = angles.cos().double(), angles.sin().double()
    repeat = (
        (lambda t: t.repeat_interleave(2, -1)) if interleaved else (lambda t: t.repeat(1, 1, 2))
    )
    return pairs, [repeat(table).float().to(device) for table in pairs]


@pytest.mark.parametrize("interleaved", [False, True])
@pytest.mark.parametrize("dim", [2, 80, 128, 256])
def test_q_and_k_are_rotated_inside_a_qkv_buffer(backend, interleaved, dim):
    qkv = random(7, (4 + 2 + 2) * dim, dtype=torch.bfloat16, device=backend.device)
    before, qk = qkv.cpu().clone(), qkv[:, : 6 * dim].view(7, 6, dim)
    weight = random(6, dim, dtype=qkv.dtype, device=qkv.device, seed=1)
    pairs, (cos, sin) = tables(7, dim, interleaved, qkv.device)
    y = rms(qk.cpu(), weight.cpu())
    assert ops.rms_norm_rope(qk, weight, cos, sin, interleaved=interleaved, out=qk) is qk
    size = y.abs().amax(-1, keepdim=True)
    assert_right(qk.cpu(), rotate(y, *pairs, interleaved), magnitude=size)
    assert torch.equal(qkv[:, 6 * dim :].cpu(), before[:, 6 * dim :])


@pytest.mark.parametrize(("interleaved", "dim"), [(False, 64), (False, 96), (True, 64)])
def test_a_rotation_is_differentiable(backend, interleaved, dim):
    pairs, full = tables(9, dim, interleaved, backend.device)
    check_op(
        lambda x, w: ops.rms_norm_rope(x, w, *full, interleaved=interleaved, zero_centered=True),
        lambda x, w: rotate(rms(x, 1 + w), *(t.to(x.device) for t in pairs), interleaved),
        *leaves(backend, (9, 3, dim), (dim,)),
    )


@pytest.mark.parametrize("round_sum", [False, True])
def test_an_add_that_returns_its_results_is_differentiable(backend, round_sum):
    check_op(
        lambda x, r, w: ops.add_rms_norm(x, r, w, zero_centered=True, round_sum=round_sum),
        lambda x, r, w: (rms(x + r, 1 + w), x + r),
        *leaves(backend, (7, 96), (7, 96), (96,)),
    )


@DTYPES
def test_l2_norm(backend, dtype):
    check_op(
        lambda x: ops.l2_norm(x, 0.5),
        lambda x: x / (x.square().sum(-1, keepdim=True) + 0.5).sqrt(),
        *leaves(backend, (5, 3, 96), dtype=dtype),
    )


@DTYPES
@pytest.mark.parametrize("shape", [(3, 72), (3, 1, 72), (1, 72)], ids=str)
def test_adaptive_layer_norm(backend, dtype, shape):
    def reference(x, scale, shift):
        y = functional.layer_norm(x, (72,), eps=1e-6)
        return y * (1 + scale.reshape(-1, 1, 72)) + shift.reshape(-1, 1, 72)

    # As many tokens as samples, so that broadcasting along the wrong axis would go unrefused.
    args = leaves(backend, (3, 3, 72), shape, shape, dtype=dtype)
    check_op(ops.adaptive_layer_norm, reference, *args)


@DTYPES
@pytest.mark.parametrize("gate", ["none", "before", "after"])
def test_grouped_norm(backend, dtype, gate):
    def function(x, weight, g=None):
        return ops.grouped_rms_norm(x, weight, np.int64(48), gate=g, gate_first=gate == "before")

    def reference(x, weight, g=None):
        x = x * functional.silu(g) if gate == "before" else x
        y = torch.cat([rms(part) for part in x.split(48, -1)], -1) * weight
        return y * functional.silu(g) if gate == "after" else y

    shapes = [(2, 5, 192), (192,), (2, 5, 192)][: 2 if gate == "none" else 3]
    check_op(function, reference, *leaves(backend, *shapes, dtype=dtype))


def find_mask(shape, p, device="cpu", **options):
    ones = torch.ones(shape, device=device)
    return ops.dropout_add_rms_norm(ones, 0 * ones, ones.flatten(0, -2)[0], p, **options)[1] != 0


@pytest.mark.parametrize("centres", [False, True])
@pytest.mark.parametrize("width", [256, 1001])
def test_dropout_uses_one_mask_forward_and_backward(backend, centres, width):
    mask = find_mask((2, 6, width), 0.25, backend.device, seed=3)

    def function(x, residual, weight, *bias):
        op = ops.dropout_add_layer_norm if centres else ops.dropout_add_rms_norm
        return op(x, residual, weight, *bias, 0.25, 1e-3, seed=3)

    def reference(x, residual, weight, bias=0):
        s = x * mask.to(x.device) / 0.75 + residual
        return rms(s - s.mean(-1, keepdim=True) * centres, weight, 1e-3) + bias, s

    shapes = [(2, 6, width)] * 2 + [(width,)] * (1 + centres)
    check_op(function, reference, *leaves(backend, *shapes))


def test_a_seed_gives_one_mask_on_every_device(backend, monkeypatch):
    mask = find_mask((9, 300), 0.5, backend.device, seed=2**64 - 1).cpu()
    monkeypatch.setenv("NORMC_TARGET", "cpu")
    assert torch.equal(mask, find_mask((9, 300), 0.5, seed=-1))


@pytest.mark.parametrize("seed", [0, None])
def test_dropped_elements_are_independent(seed):
    torch.manual_seed(0)
    p, count = 0.3, 1024
    masks = [find_mask((count, count), p, seed=s).double() for s in (seed, 1)]
    a, b = ((mask - (1 - p)) / math.sqrt(p * (1 - p)) for mask in masks)
    shifted = [a.roll(lag, axis) for lag in (1, 2, 3, 16, 256) for axis in (0, 1)]
    # Each of these has a standard deviation of 1.
    assert max(abs((a * other).sum()) / count for other in [1, b, *shifted]) < 4.5
    for axis in (0, 1):
        assert 0.9 < (a.sum(axis) / math.sqrt(count)).std() < 1.1


def test_dropout_follows_the_global_seed_and_keeps_no_mask():
    torch.manual_seed(5)
    first, second = find_mask((4, 64), 0.5), find_mask((4, 64), 0.5)
    torch.manual_seed(5)
    assert torch.equal(find_mask((4, 64), 0.5), first)
    assert not torch.equal(first, second)

    saved = []
    x, residual = (random(4, 64, dtype=torch.bfloat16).requires_grad_() for _ in range(2))
    with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t) or t, lambda t: t):
        ops.dropout_add_rms_norm(x, residual, torch.ones(64, dtype=x.dtype), 0.5)
    assert [t.dtype for t in saved if t.shape == x.shape] == [torch.bfloat16]


@pytest.mark.parametrize("p", [0, 1])
def test_dropping_nothing_or_everything(p):
    x, residual = random(4, 64).requires_grad_(), random(4, 64, seed=1)
    _, total = ops.dropout_add_rms_norm(x, residual, torch.ones(64), p)
    total.sum().backward()
    assert torch.equal(total, residual + x * (1 - p))
    assert (x.grad == 1 - p).all()


def test_numpy_arrays_are_dropped_alike():
    ones = np.ones((9, 300), np.float32)
    _, total = ops.dropout_add_rms_norm(ones, 0 * ones, ones[0], 0.5, seed=4)
    assert np.array_equal(total != 0, find_mask((9, 300), 0.5, seed=4))


X, W = torch.ones(3, 3, 8), torch.ones(8)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: serving.fused_add_rmsnorm(X, X, W), "must not overlap"),
        (lambda: serving.fused_add_rmsnorm(X, X[:], W), "overlaps"),
        (lambda: serving.fused_add_rmsnorm(X, X + 1, torch.nn.Parameter(W)), "torch.no_grad"),
        (lambda: ops.rms_norm_quant(X, W, block_size=4), "needs scale='block'"),
        (lambda: ops.l2_norm(X, -1), "no axis to give"),
        (lambda: serving.fused_add_rmsnorm(X, X[0].clone(), W), "'residual' has shape"),
        (lambda: serving.rmsnorm(X, None), "'weight' must be a tensor"),
        (lambda: ops.rms_norm_quant(X, X[0]), "one axis"),
        (lambda: ops.rms_norm_quant(X, W, dtype=torch.int16), "'dtype' must be one of"),
        (lambda: ops.rms_norm_quant(X, W, scale="tensor"), "unknown scale"),
        (lambda: ops.rms_norm_quant(X, W, scale=0), "positive"),
        (lambda: ops.rms_norm_quant(X, W, scale=W), "one element"),
        (lambda: ops.rms_norm_quant(X, W, scale="block", block_size=96), "power of two"),
        (lambda: ops.rms_norm_quant(X, torch.nn.Parameter(W)), "no gradient"),
        (lambda: ops.rms_norm_rope(X[..., :7], W[:7], X, X), "even"),
        (lambda: ops.rms_norm_rope(X, W, X[0], X[0]), r"'cos' has shape \(3, 8\)"),
        (lambda: ops.rms_norm_rope(X, W, X, X[..., :4]), "'sin' has shape"),
        (lambda: ops.adaptive_layer_norm(X, X[0, :2], X[0]), r"'scale' has shape \(2, 8\)"),
        (lambda: ops.grouped_rms_norm(X, W, 3), "must divide"),
        (lambda: ops.dropout_add_rms_norm(X, X, W, 1.5), "from 0 to 1"),
        (lambda: ops.dropout_add_rms_norm(X, X, W, 0.5, seed=0.5), "'seed' must be"),
    ],
)
def test_mistakes_are_named(call, cause):
    with pytest.raises(normc.ArgumentError, match=cause):
        call()


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda x: ops.rms_norm_quant(x, x[0, 0], scale=np.float32(-1)), "positive and finite"),
        (lambda x: ops.add_rms_norm(x, x, x[0]), "must have one axis"),
        (lambda x: serving.rmsnorm(x, x[0]), "must have one axis"),
        (lambda x: ops.simple_rms_norm(x, -1), "no axis to give"),
        (lambda x: ops.rms_norm(x, x[0, 0], zero_centered="False"), "write True or False"),
        (lambda x: ops.rms_norm_gated(x, x, None, None, prenorm="no"), "write True or False"),
        (lambda x: normc.nn.RMSNorm(8, dtype="float16"), "must be a torch.dtype"),
        (lambda x: ops.l2_norm(x, 10**400), "too large"),
        (lambda x: ops.rms_norm(x, x[0], out=()), "'out'"),
    ],
)
def test_arguments_that_would_be_misread_are_refused(call, cause):
    with pytest.raises(normc.ArgumentError, match=cause):
        call(random(2, 3, 8))


@pytest.mark.parametrize("dynamic", [False, True])
def test_swizzled_float8_scales_compile(dynamic):
    def run(x, weight):
        e4m3 = torch.float8_e4m3fn
        return ops.rms_norm_quant(
            x, weight, dtype=e4m3, scale="block", block_size=16, scale_dtype=e4m3, swizzle=True
        )

    torch.compiler.reset()
    compiled = torch.compile(run, fullgraph=True, dynamic=dynamic, backend="aot_eager")
    for rows in 3, 128:
        x, weight = random(rows, 64), random(64, seed=1)
        for actual, expected in zip(compiled(x, weight), run(x, weight), strict=True):
            assert torch.equal(actual.view(torch.uint8), expected.view(torch.uint8))
