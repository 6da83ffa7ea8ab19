"""FlashInfer's functions that write NVFP4, MXFP4 and MXFP8."""

import ml_dtypes
import numpy as np
import pytest
import torch
from harness import Poisoned, assert_right, operands, random
from harness import reference_rms_norm as rms
from ops_support import assert_rows_right
from serving_support import assert_quantised

import normc
from normc import serving

if not hasattr(torch, "float4_e2m1fn_x2"):
    pytest.skip("needs PyTorch 2.8", allow_module_level=True)

BF16, E4M3, PAIR = torch.bfloat16, torch.float8_e4m3fn, torch.float4_e2m1fn_x2
FLOAT4 = torch.from_numpy(
    np.arange(16, dtype=np.uint8).view(ml_dtypes.float4_e2m1fn).astype(np.float64)
)


def bits(tensor):
    return tensor.cpu().view(torch.uint8)


def assert_float4(q, exact):
    """Each element is a nearest one, but for the last bits of float32."""
    codes = torch.stack([bits(q) & 15, bits(q) >> 4], -1).flatten(-2)
    least = (exact[..., None] - FLOAT4).abs().amin(-1)
    assert ((FLOAT4[codes.long()] - exact).abs() <= least + 1e-5).all()


def check_scales(scales, y, block, gain, largest=6):
    """Returns `y` over its scales. With no gain those are powers of two."""
    wanted = y.cpu().unflatten(-1, (-1, block)).abs().amax(-1) / largest
    if gain is None:
        steps = 2.0 ** (bits(scales).double() - 127)
        assert ((steps >= wanted * (1 - 1e-6)) & (steps < 2 * wanted * (1 + 1e-6) + 2**-126)).all()
    else:
        assert_quantised(bits(scales).view(E4M3), wanted * gain)
        steps = bits(scales).view(E4M3).double() / gain
    steps = steps.repeat_interleave(block, -1)
    return torch.where(steps == 0, 0, y.cpu() / steps)


def unswizzle(flat, rows, columns):
    """Also checks that the padding is zero."""
    r, c, tiles = torch.arange(rows)[:, None], torch.arange(columns), -(-columns // 4)
    assert flat.shape == (-(-rows // 128) * tiles * 512,)
    plain = bits(flat)[(r // 128 * tiles + c // 4) * 512 + r % 32 * 16 + r % 128 // 32 * 4 + c % 4]
    assert plain.sum() == bits(flat).sum()
    return plain


def junk(*shape, device, dtype=torch.uint8):
    return torch.full(shape, 0x7F, dtype=torch.uint8, device=device).view(dtype)


@pytest.mark.parametrize(
    ("block", "scale_format", "swizzles"),
    [(16, None, False), (16, None, True), (32, None, True), (32, "e4m3", False)],
)
def test_rms_norm_as_float4(backend, block, scale_format, swizzles):
    x, weight = operands(backend, 2, 3, 160, dtype=BF16)
    weight[32:64] *= 2.0**-20
    gain, is_power = torch.tensor([24.0], device=x.device), block == 32 and scale_format is None
    q, scales = serving.rmsnorm_fp4quant(
        x, weight, None, None, gain, 0.1, block, scale_format, swizzles, enable_pdl=False
    )
    assert (q.dtype, q.shape) == (PAIR, (2, 3, 80))
    assert scales.dtype == (torch.uint8 if is_power else E4M3)
    scales = unswizzle(scales, 6, 160 // block).view(2, 3, -1) if swizzles else scales
    assert_float4(q, check_scales(scales, rms(x, weight, 0.1), block, None if is_power else 24))


def test_an_add_as_float4_with_all_its_outputs(backend):
    x, weight = operands(backend, 130, 96, dtype=BF16)
    residual, y = random(130, 96, dtype=BF16, device=x.device, seed=5), Poisoned(x)
    total = x.double() + residual
    out = junk(130, 48, device=x.device), junk(2048, device=x.device, dtype=E4M3)
    q, swizzled, plain = serving.add_rmsnorm_fp4quant(
        x, residual, weight, *out, output_both_sf_layouts=True, y_out=y.tensor
    )
    assert q is out[0] and swizzled is out[1]
    assert_right(residual, total)
    exact = residual.double() * (total.square().mean(-1, keepdim=True) + 1e-6).rsqrt() * weight
    assert_right(y.checked(), exact)
    assert torch.equal(unswizzle(swizzled, 130, 6), bits(plain))
    assert_float4(q, check_scales(plain, exact, 16, 1))


@pytest.mark.parametrize("tokens", [1, 32])
def test_an_add_with_padded_swizzled_scales(backend, tokens):
    x, weight = operands(backend, tokens, 256, dtype=BF16)
    residual = random(tokens, 256, dtype=BF16, device=x.device, seed=5)
    total, out = x.double() + residual, junk(128 * 16, device=x.device, dtype=E4M3)
    q, _ = serving.add_rmsnorm_fp4quant(x, residual, weight, None, out, is_sf_swizzled_layout=True)
    assert_right(residual, total)
    exact = residual.double() * (total.square().mean(-1, keepdim=True) + 1e-6).rsqrt() * weight
    assert_float4(q, check_scales(unswizzle(out, tokens, 16), exact, 16, 1))


def test_swizzled_scales_export_and_build_for_any_number_of_rows(sh):
    class Model(torch.nn.Module):
        def forward(self, x, weight):
            return serving.rmsnorm_fp4quant(x, weight, is_sf_swizzled_layout=True)[1]

    weight, shapes = random(96, seed=1), ({0: torch.export.Dim("rows", min=2)}, None)
    exported = torch.export.export(Model(), (random(256, 96), weight), dynamic_shapes=shapes)
    signature = "x=f32[?,96]", "weight=f32[96]", "swizzled_dtype=uint8"
    sh.succeeds("compile", "rms_norm_float4", *signature, "--target=cpu", "-o", "k.normc")
    built = normc.load(sh / "k.normc").rms_norm_float4
    for rows in 2, 127, 128, 300:
        x = random(rows, 96)
        plain = bits(serving.rmsnorm_fp4quant(x, weight)[1])
        for scales in exported.module()(x, weight), built(x, weight, swizzled_dtype=torch.uint8)[1]:
            assert torch.equal(unswizzle(scales, rows, 6), plain)


def test_an_artifact_for_a_static_shape_refuses_rows_that_are_padded_otherwise(sh):
    options = {"swizzled_dtype": torch.uint8, "static_shape": True}
    signature = "x=f32[?,64]", "weight=f32[64]", "swizzled_dtype=uint8", "static_shape=True"
    sh.succeeds("compile", "rms_norm_float4", *signature, "--target=cpu", "-o", "k.normc")
    built, weight = normc.load(sh / "k.normc").rms_norm_float4, random(64, seed=1)
    for rows in 2, 45, 127:
        _, swizzled, plain = built(random(rows, 64), weight, **options)
        assert torch.equal(unswizzle(swizzled, rows, 4), bits(plain))
    for rows in 128, 200:
        with pytest.raises(normc.ArgumentError, match="has no code for"):
            built(random(rows, 64), weight, **options)


def test_the_silu_of_a_norm_takes_the_dtype_of_its_output(backend):
    x, weight = operands(backend, 5, 160, dtype=BF16)
    exact = torch.nn.functional.silu(rms(x, weight, 0.1))
    assert_rows_right(serving.fused_rmsnorm_silu(x, weight, 0.1), exact)
    out = junk(5, 160, device=x.device, dtype=E4M3)
    assert serving.fused_rmsnorm_silu(x, weight, 0.1, out) is out
    assert_quantised(out, exact)

    out = junk(5, 80, device=x.device, dtype=PAIR)
    q, scales = serving.fused_rmsnorm_silu(x, weight, 0.1, out)
    blocks = exact.cpu().view(5, 10, 16)
    steps = blocks.abs().amax(-1, keepdim=True) / 6
    assert q is out
    assert_quantised(scales.cpu(), steps[..., 0])
    assert_float4(q, (blocks / steps).flatten(1))


@pytest.mark.parametrize("name", ["nvfp4", "mxfp8"])
def test_diffusion_norms_quantise_what_they_would_return(backend, name):
    x, gamma = operands(backend, 2, 3, 160, dtype=BF16)
    residual, gate, shift = random(3, 2, 3, 160, dtype=BF16, device=x.device, seed=5)
    is_float4, gain = name == "nvfp4", torch.tensor([50.0], device=x.device)
    if is_float4:
        function, given = serving.fused_dit_gate_residual_layernorm_gamma_beta, (gamma, gamma)
    else:
        function, given = serving.fused_dit_gate_residual_layernorm_scale_shift, (residual, shift)
    total, y = function(x, residual, gate, *given)
    block, out = 16 if is_float4 else 32, junk(2, 3, 80, device=x.device, dtype=torch.int32)
    scales = junk(2, 1, 3 if is_float4 else 2, 32, 4, 4, device=x.device)
    options = {"global_scaling_factor": gain, "norm_out": out} if is_float4 else {}
    kept, q = function(x, residual, gate, *given, sf_out=scales, **{f"use_{name}": True}, **options)
    assert torch.equal(kept, total)
    assert (q.dtype, q.shape) == (torch.int32, (2, 3, 20 if is_float4 else 40))
    plain = torch.stack([unswizzle(each.flatten(), 3, 160 // block) for each in scales])
    if is_float4:
        assert q is out
        assert_float4(q, check_scales(plain, y.double(), block, 50))
    else:
        assert_quantised(bits(q).view(E4M3), check_scales(plain, y.double(), block, None, 448))


def call_all(x, weight):
    residual, gain = x * 2, torch.full((1,), 9.0, device=x.device)
    out = torch.empty(1, 4, 8, dtype=torch.int32, device=x.device)
    options = {"use_nvfp4": True, "global_scaling_factor": gain, "norm_out": out}
    return (
        *serving.rmsnorm_fp4quant(x, weight, global_scale=gain, is_sf_swizzled_layout=True),
        *serving.add_rmsnorm_fp4quant(x, residual, weight, block_size=32),
        residual,
        *serving.fused_dit_residual_layernorm_scale_shift(x[None], x, x, **options),
        *serving.fused_dit_residual_layernorm_scale_shift(x[None], x, x, use_mxfp8=True),
    )


def test_the_calls_trace_as_one_graph():
    x, weight = random(4, 64, dtype=BF16), random(64, dtype=BF16, seed=1)
    compiled = torch.compile(call_all, fullgraph=True, backend="aot_eager")
    for actual, expected in zip(compiled(x, weight), call_all(x, weight), strict=True):
        assert torch.equal(bits(actual), bits(expected))


X, W = torch.ones(2, 32), torch.ones(32)


def dit(**options):
    return serving.fused_dit_residual_layernorm_scale_shift(X[None], X, X, **options)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: serving.rmsnorm_fp4quant(X, W, block_size=8), "16 or 32"),
        (lambda: serving.rmsnorm_fp4quant(X, W, scale_format="e5m2"), "'e4m3' or 'ue8m0'"),
        (lambda: serving.rmsnorm_fp4quant(X[:, :24], W[:24]), "a multiple of 16"),
        (lambda: serving.rmsnorm_fp4quant(X, W, X[:, :16]), "'y_fp4' must be float4"),
        (lambda: serving.rmsnorm_fp4quant(X, W, None, X[:, :2]), "'block_scale' must be float8"),
        (lambda: serving.rmsnorm_fp4quant(X, torch.nn.Parameter(W)), "no gradient"),
        (lambda: serving.add_rmsnorm_fp4quant(X, X, W), "must not overlap"),
        (lambda: serving.fused_rmsnorm_silu(X, W, out=X.int()), "floating-point"),
        (lambda: dit(use_nvfp4=True), "needs a 'global_scaling_factor'"),
        (lambda: dit(use_nvfp4=True, use_mxfp8=True), "cannot both"),
        (lambda: dit(use_mxfp8=True, norm_out=X[None]), "must be int32"),
    ],
)
def test_mistakes_are_named(call, cause):
    with pytest.raises(normc.ArgumentError, match=cause):
        call()
