"""rms_norm_quant in MXFP8, MXFP4, NVFP4 and the formats around them."""

import ml_dtypes
import numpy as np
import pytest
import torch

import normc
from normc import ops

if not hasattr(torch, "float4_e2m1fn_x2"):
    pytest.skip("needs PyTorch 2.8", allow_module_level=True)

E4M3, E8M0, PAIR = torch.float8_e4m3fn, torch.float8_e8m0fnu, torch.float4_e2m1fn_x2
FORMATS = {
    "mxfp8": {"dtype": E4M3, "block_size": 32, "scale_dtype": E8M0},
    "mxfp4": {"dtype": PAIR, "block_size": 32, "scale_dtype": E8M0},
    "nvfp4": {"dtype": PAIR, "block_size": 16, "scale_dtype": E4M3},
    "powers": {"dtype": E4M3, "block_size": 128, "scale_dtype": E8M0},
    "fnuz": {"dtype": torch.float8_e4m3fnuz, "block_size": 64, "scale_dtype": E8M0},
    "float32": {"dtype": PAIR, "block_size": 16, "scale_dtype": torch.float32},
}
ENGINES = ["mxfp8", "mxfp4", "nvfp4"]


def quantise(x, weight, name, eps=1e-6, **options):
    return ops.rms_norm_quant(x, weight, eps, scale="block", **FORMATS[name], **options)


def bits(tensor):
    return tensor.cpu().view(torch.uint8)


def decode(q):
    if q.dtype != PAIR:
        return q.cpu().double()
    codes = torch.stack([bits(q) & 15, bits(q) >> 4], -1).flatten(-2).numpy()
    return torch.from_numpy(codes.view(ml_dtypes.float4_e2m1fn).astype(np.float64))


def check(results, y, name, unit=1.0):
    """Each scale and each element is a nearest one, but for the last bits of float32."""
    (q, scales), (dtype, size, scale_dtype) = results[:2], FORMATS[name].values()
    assert (q.dtype, scales.dtype) == (dtype, scale_dtype)
    every = torch.arange(256, dtype=torch.uint8)
    table = decode(every.view(dtype)).nan_to_num().unique()
    width, scales = y.shape[-1], scales.cpu().double()
    blocks = torch.nn.functional.pad(y, (0, -width % size)).unflatten(-1, (-1, size))
    wanted = blocks.abs().amax(-1) / table[-1] / unit
    assert scales.shape == wanted.shape
    if scale_dtype == E8M0:
        assert ((scales >= wanted * (1 - 1e-6)) & (scales < 2 * wanted * (1 + 1e-6))).all()
    elif scale_dtype == E4M3:
        torch.testing.assert_close(scales, wanted.clamp(2**-6, 448), rtol=2**-4, atol=0)
    else:
        torch.testing.assert_close(scales, wanted, rtol=1e-6, atol=0)
    exact = (blocks / scales[..., None] / unit).flatten(-2)[..., :width]
    least = (exact[..., None] - table).abs().amin(-1)
    assert ((decode(q) - exact).abs() <= least + 2e-6 * exact.abs()).all()


def norm(x, weight):
    x = x.cpu().double()
    return x * (x.square().mean(-1, keepdim=True) + 1e-6).rsqrt() * weight.cpu().double()


def draw(backend, *shape):
    x = torch.randn(shape) * 2 ** torch.randn(shape[-1] // 2).repeat_interleave(2)
    return x.to(backend.device, torch.bfloat16)


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("shape", [(2, 3, 1152), (200,)], ids=["whole", "ragged"])
def test_values(backend, name, shape):
    x, weight = draw(backend, *shape), draw(backend, shape[-1])
    out = tuple(
        torch.full_like(y.view(torch.uint8), 0x7F).view(y.dtype) for y in quantise(x, weight, name)
    )
    check(quantise(x, weight, name, out=out), norm(x, weight), name)


@pytest.mark.parametrize("name", ENGINES)
@pytest.mark.parametrize("round_sum", [False, True])
def test_an_add_in_place_with_scales_by_columns(backend, name, round_sum):
    x, residual, weight = draw(backend, 5, 256), draw(backend, 5, 256), draw(backend, 256)
    total = x.float() + residual.float()
    columns = 256 // FORMATS[name]["block_size"]
    scales = torch.zeros(columns, 5, dtype=torch.uint8, device=backend.device).T
    out = None, scales.view(FORMATS[name]["scale_dtype"]), residual
    options = {"round_sum": round_sum, "zero_centered": True, "global_scale": 0.03}
    results = quantise(x, weight, name, residual=residual, out=out, **options)
    assert torch.equal(residual, total.bfloat16())
    check(results, norm(residual if round_sum else total, 1 + weight.double()), name, 0.03)


@pytest.mark.parametrize("name", ENGINES)
@pytest.mark.parametrize("shape", [(2, 128, 256), (130, 96), (32,), (128,), (2, 65, 256)], ids=str)
def test_swizzled_scales(backend, name, shape):
    x, weight = draw(backend, *shape), draw(backend, shape[-1])
    q, plain = quantise(x, weight, name)
    plain = bits(plain).reshape(-1, plain.shape[-1])
    rows, columns = -(-len(plain) // 128) * 128, -(-plain.shape[1] // 4) * 4
    r, c = torch.arange(len(plain))[:, None], torch.arange(plain.shape[1])
    expected = torch.zeros(rows * columns, dtype=torch.uint8)
    expected[
        (r // 128 * (columns // 4) + c // 4) * 512 + r % 32 * 16 + r % 128 // 32 * 4 + c % 4
    ] = plain
    out = torch.full_like(expected, 0x7F, device=backend.device)
    results = quantise(
        x, weight, name, swizzle=True, out=(None, out.view(FORMATS[name]["scale_dtype"]))
    )
    assert torch.equal(bits(results[0]), bits(q))
    assert torch.equal(bits(out), expected)


@pytest.mark.parametrize("tokens", [1, 32, 128, 1000])
@pytest.mark.parametrize(
    "call",
    [
        ("rms_norm_block_quant", "swizzle=True"),
        ("rms_norm_float4", "swizzled_dtype=float8_e4m3fn", "plain_dtype=None"),
    ],
    ids=lambda call: call[0],
)
def test_padded_swizzled_scales_are_stored_by_the_norms_kernel(sh, call, tokens):
    tensors = f"x=bf16[{tokens},4096]", "weight=bf16[4096]", f"residual=bf16[{tokens},4096]"
    report = sh.succeeds("explain", *call, *tensors, "static_shape=True", "--target=sm_90")
    assert "step 1 of 1" in report.stdout


@pytest.mark.parametrize("name", ENGINES)
def test_the_bits_are_those_of_torchao(backend, name):
    mx = pytest.importorskip("torchao.prototype.mx_formats.mx_tensor")
    from torchao.prototype.mx_formats.nvfp4_tensor import nvfp4_quantize
    from torchao.prototype.mx_formats.utils import to_blocked

    # The norm of ones and minus ones is exact, so both round the same numbers.
    x = torch.randint(2, (130, 2048)) * 2.0 - 1
    weight = torch.randn(2048) * 2 ** torch.randint(-6, 4, (64,)).repeat_interleave(32).float()
    weight[:32], weight[32:64] = 0, torch.arange(32) % 13 / 2
    unit = torch.tensor(2.0**-7) if name == "nvfp4" else None
    if name == "nvfp4":
        scales, q = nvfp4_quantize(x * weight, 16, unit)
    else:
        scales, q = mx.to_mx(x * weight, FORMATS[name]["dtype"], 32, mx.ScaleCalculationMode.RCEIL)
    given = [None if each is None else each.to(backend.device) for each in (x, weight, unit)]
    actual = quantise(*given[:2], name, 0.0, global_scale=given[2], swizzle=True)
    assert torch.equal(bits(actual[0]), bits(q))
    assert torch.equal(bits(actual[1]), to_blocked(bits(scales).reshape(130, -1)).flatten())


@pytest.mark.parametrize("name", [*ENGINES, "float32"])
@pytest.mark.parametrize("unit", [None, 0.01])
def test_zeros_stay_zeros_and_a_nan_shows_in_the_scales(backend, name, unit):
    x = torch.zeros(2, 64, device=backend.device)
    x[1, 3] = torch.nan
    q, scales = quantise(x, torch.ones_like(x[0]), name, global_scale=unit)
    assert (decode(q)[0] == 0).all()
    assert (scales[0].double() > 0).all()
    assert scales[1].double().isnan().all()


@pytest.mark.parametrize("dtype", [PAIR, torch.float8_e4m3fnuz, torch.float8_e5m2fnuz])
def test_a_given_scale_and_a_scale_for_each_row(backend, dtype):
    x, weight = draw(backend, 4, 96), draw(backend, 96)
    y = norm(x, weight)
    table = decode(torch.arange(256, dtype=torch.uint8).view(dtype)).nan_to_num().unique()
    q, scales = ops.rms_norm_quant(x, weight, dtype=dtype)
    wanted = y.abs().amax(-1, keepdim=True) / table[-1]
    torch.testing.assert_close(scales.cpu().double(), wanted, rtol=1e-6, atol=0)
    for each, exact in (
        (q, y / wanted),
        (ops.rms_norm_quant(x, weight, dtype=dtype, scale=0.3), y / 0.3),
    ):
        least = (exact[..., None] - table).abs().amin(-1)
        assert ((decode(each) - exact).abs() <= least + 2e-6 * exact.abs()).all()


@pytest.mark.parametrize("swizzle", [False, True])
def test_an_empty_batch(swizzle):
    q, scales = quantise(torch.ones(0, 64), torch.ones(64), "nvfp4", swizzle=swizzle)
    assert (q.shape, scales.numel()) == ((0, 32), 0)


@pytest.mark.parametrize("swizzle", [False, True])
def test_it_traces_with_any_number_of_rows(swizzle):
    def run(x, weight):
        return quantise(x, weight, "nvfp4", swizzle=swizzle, global_scale=0.01)

    compiled = torch.compile(run, fullgraph=True, dynamic=True, backend="aot_eager")
    for rows in 3, 200, 256:
        x, weight = torch.randn(rows, 64), torch.randn(64)
        for actual, expected in zip(compiled(x, weight), run(x, weight), strict=True):
            assert actual.dtype == expected.dtype
            assert torch.equal(bits(actual), bits(expected))


def test_swizzled_scales_export_and_build_for_any_number_of_rows(sh):
    class Model(torch.nn.Module):
        def forward(self, x, weight):
            return quantise(x, weight, "mxfp8", swizzle=True)

    weight, rows = torch.randn(128), torch.export.Dim("rows", min=2)
    exported = torch.export.export(
        Model(), (torch.randn(256, 128), weight), dynamic_shapes=({0: rows}, None)
    ).module()
    signature = "x=f32[?,128]", "weight=f32[128]", "swizzle=True"
    sh.succeeds("compile", "rms_norm_block_quant", *signature, "--target=cpu", "-o", "k.normc")
    built = normc.load(sh / "k.normc").rms_norm_block_quant
    for count in 2, 127, 128, 300:
        x = torch.randn(count, 128)
        expected = bits(Model()(x, weight)[1])
        assert torch.equal(bits(exported(x, weight)[1]), expected)
        assert torch.equal(bits(built(x, weight, swizzle=True)[1]), expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dtype": E8M0}, "'dtype' must be one of"),
        ({"scale_dtype": torch.float16}, "'scale_dtype' must be one of"),
        ({"scale": 0.5, "swizzle": True}, "need scale='block'"),
        ({"global_scale": 0.0}, "'global_scale' must be positive"),
        ({"global_scale": torch.ones(2)}, "'global_scale' must have one element"),
        ({"dtype": PAIR}, "needs an even last axis"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(normc.ArgumentError, match=message):
        ops.rms_norm_quant(torch.ones(2, 33), torch.ones(33), **options)


def test_the_swizzle_is_that_of_torchao():
    to_blocked = pytest.importorskip("torchao.prototype.mx_formats.utils").to_blocked
    x, weight = torch.randn(130, 96, generator=torch.Generator().manual_seed(0)), torch.ones(96)
    name = next(iter(ENGINES))
    plain, swizzled = (bits(quantise(x, weight, name, swizzle=on)[1]) for on in (False, True))
    assert torch.equal(swizzled, to_blocked(plain).flatten())
