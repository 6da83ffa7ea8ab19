"""Conversions to and from the float8 formats."""

import ml_dtypes
import numpy as np
import pytest
import torch
from cli_support import Shell
from harness import dtype_id
from safetensors.torch import load_file, save_file

import normc
import normc.language as nl

SIGNED = [torch.float8_e4m3fn, torch.float8_e5m2, torch.float8_e4m3fnuz, torch.float8_e5m2fnuz]
FORMATS = pytest.mark.parametrize("dtype", SIGNED, ids=dtype_id)
POWERS = [torch.float8_e8m0fnu] if hasattr(torch, "float8_e8m0fnu") else []
NEEDS_POWERS = pytest.mark.skipif(not POWERS, reason="needs PyTorch 2.7")
WITH_POWERS = pytest.mark.parametrize("dtype", [*SIGNED, *POWERS], ids=dtype_id)


@normc.rowwise
def convert(x, dtype):
    return x.to(dtype)


def every_code(dtype):
    return torch.arange(256, dtype=torch.uint8).view(dtype)


def round_to_codes(values, dtype):
    """The nearest finite value by search, and of two the one with an even code."""
    table = every_code(dtype)[:128].double()
    table = table[table.isfinite()]
    distances = (values.double().abs().clamp(max=table[-1])[:, None] - table).abs()
    is_nearest = distances == distances.amin(1, keepdim=True)
    codes = (is_nearest * (2 - torch.arange(len(table)) % 2)).argmax(1)
    has_sign = (codes > 0) | ~every_code(dtype)[128].double().isnan()
    return (codes + 128 * (values.double().signbit() & has_sign)).to(torch.uint8)


@WITH_POWERS
@pytest.mark.parametrize("wide", [torch.bfloat16, torch.float16, torch.float64], ids=dtype_id)
def test_every_code_widens_exactly(backend, dtype, wide):
    actual = convert(every_code(dtype).to(backend.device), wide).cpu().double()
    expected = every_code(dtype).double().to(wide).double()
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)
    assert torch.equal(actual[~actual.isnan()].signbit(), expected[~actual.isnan()].signbit())


@FORMATS
@pytest.mark.parametrize("wide", [torch.float32, torch.float64], ids=dtype_id)
@pytest.mark.parametrize("step", [1, 2], ids=["vectors", "elements"])
def test_rounding_is_to_nearest_even_and_saturates(backend, dtype, wide, step):
    table = every_code(dtype)[:128].to(wide)
    table = table[table.isfinite()]
    ties = (table[1:] + table[:-1]) / 2
    beyond = torch.tensor(
        [1e-45, 1e-30, 248, 249, 464, 465, 61440, 1e5, 1e30, torch.inf], dtype=wide
    )
    sizes = torch.cat([table, ties, ties.nextafter(table[1:]), ties.nextafter(table[:-1]), beyond])
    values = torch.cat([sizes, -sizes, torch.full((-2 * len(sizes) % 16 + 16,), torch.nan)])
    spread = values.repeat_interleave(step).to(backend.device)
    out = torch.zeros(len(spread), dtype=torch.uint8, device=backend.device).view(dtype)
    actual = convert(spread[::step], dtype, out=out[::step]).cpu()
    count = 2 * len(sizes)
    assert torch.equal(actual[:count].view(torch.uint8), round_to_codes(values[:count], dtype))
    assert actual[count:].float().isnan().all()


@FORMATS
@pytest.mark.parametrize("target", ["cpu", "sim:gfx90a", "sim:gfx942", "sim:gfx950", "sim:gfx1201"])
def test_every_bfloat16_rounds_as_in_ml_dtypes(monkeypatch, target, dtype):
    monkeypatch.setenv("NORMC_TARGET", target)
    narrow = getattr(ml_dtypes, str(dtype).removeprefix("torch."))
    x = (np.arange(1 << 16, dtype=np.uint32) << 16).view(np.float32).reshape(-1, 512)
    largest = float(ml_dtypes.finfo(narrow).max)
    actual, is_nan = convert(x, narrow), np.isnan(x)
    expected = x[~is_nan].clip(-largest, largest).astype(narrow)
    assert np.array_equal(actual[~is_nan].view(np.uint8), expected.view(np.uint8))
    assert np.isnan(actual[is_nan].astype(np.float32)).all()


@NEEDS_POWERS
def test_a_power_of_two_rounds_as_in_pytorch_but_saturates(backend):
    fractions = torch.tensor([0, 1, 0x3FFFFF, 0x400000, 0x400001, 0x5FFFFF, 0x600000, 0x7FFFFF])
    sizes = ((torch.arange(255)[:, None] << 23) + fractions).int().view(torch.float32)
    x = torch.cat([sizes, -sizes, torch.tensor([[torch.inf, torch.nan] * 4])])
    actual = convert(x.to(backend.device), nl.float8_e8m0fnu).cpu().view(torch.uint8)
    fraction, exponent = x.double().abs().clamp(2.0**-127, 2.0**127).frexp()
    nearest = torch.where(x.isnan(), 255, exponent + 126 + (fraction >= 0.75))
    assert torch.equal(actual, nearest.byte())
    # PyTorch 2.11 rounds up all that lies between the two least powers.
    is_normal = x.abs() >= 2.0**-126
    stock = x.clamp(-(2.0**127), 2.0**127).to(torch.float8_e8m0fnu).view(torch.uint8)
    assert torch.equal(actual[is_normal], stock[is_normal])
    normal = sizes[1:254].numpy().astype(ml_dtypes.float8_e8m0fnu)
    assert np.array_equal(actual[1:254].numpy(), normal.view(np.uint8))


@normc.rowwise
def with_constants(x):
    return nl.sum(x), nl.cast(-4.0, x.dtype), nl.cast(0.0, x.dtype), -x


@normc.fuse
def add_up(x):
    return x.float().sum(-1)


@NEEDS_POWERS
def test_powers_have_no_zero_to_pad_with_and_no_sign(backend):
    x = torch.zeros(3, 40, dtype=torch.uint8, device=backend.device).view(torch.float8_e8m0fnu)
    total, *others = with_constants(x)
    assert total.flatten().tolist() == add_up(x).tolist() == [40 * 2.0**-127] * 3
    assert [y.float().unique().item() for y in others] == [4, 2.0**-127, 2.0**-127]


@normc.rowwise
def mixed(a, b, n):
    return a * b, a + a, a + 1000.0, n.to(nl.float8e4nv), nl.sum(a), nl.maximum(a, b)


def test_arithmetic_is_in_float32_and_rounds_back(backend):
    values = torch.tensor([1.5, -0.25, 448.0, 18.0], device=backend.device)
    a, b = values.to(torch.float8_e4m3fn), torch.full_like(values, 2).to(torch.float8_e5m2)
    results = mixed(a, b, torch.tensor([17, -19, 10**6, 0], device=backend.device))
    assert [(y.dtype, y.float().tolist()) for y in results] == [
        (torch.float32, [3, -0.5, 896, 36]),
        (a.dtype, [3, -0.5, 448, 36]),
        (a.dtype, [448, 448, 448, 448]),
        (a.dtype, [16, -20, 448, 0]),
        (torch.float32, [467.25]),
        (torch.float32, [2, 2, 448, 18]),
    ]


@FORMATS
def test_a_gradient_passes_through(backend, dtype):
    x = torch.tensor([1.1, -3.0, 0.3], device=backend.device, requires_grad=True)
    incoming = torch.tensor([2.0, -0.5, 1.5], device=backend.device)
    convert(x, dtype).backward(incoming.to(dtype))
    assert torch.equal(x.grad, incoming)


def test_numpy_has_them_through_ml_dtypes():
    narrow = convert(np.array([1.1, 500.0], np.float32), ml_dtypes.float8_e4m3fn)
    assert narrow.dtype == ml_dtypes.float8_e4m3fn
    assert convert(narrow, np.float32).tolist() == [1.125, 448]


@WITH_POWERS
def test_the_command_reads_and_writes_them(normc_cli, tmp_path, dtype):
    sh = Shell(normc_cli, tmp_path)
    save_file({"x": every_code(dtype)}, sh / "x.safetensors")
    sh.succeeds("run", "k.py:copy", "x=x.safetensors", "-o", "y.safetensors")
    result = load_file(sh / "y.safetensors")["result"]
    assert result.dtype == dtype
    assert result.view(torch.uint8).tolist() == list(range(256))
    assert ".safetensors" in sh.fails("run", "k.py:copy", "x=x.safetensors", "-o", "y.npy")


@normc.rowwise
def to_nearest(x, dtype):
    return nl.rint(x).to(dtype)


@pytest.mark.parametrize("dtype", [torch.int8, torch.int16], ids=dtype_id)
def test_narrow_integers_saturate_too(backend, dtype):
    x = torch.tensor(
        [0.5, 1.5, -2.5, 127.4, 1e10, -torch.inf, torch.nan, -0.7], device=backend.device
    )
    limits = torch.iinfo(dtype)
    assert to_nearest(x, dtype).tolist() == [0, 2, -2, 127, limits.max, limits.min, 0, -1]
