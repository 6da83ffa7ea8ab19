"""Widths, row counts, strides and alignment."""

import numpy as np
import pytest
import torch
from harness import (
    FLOATS,
    Poisoned,
    assert_right,
    check_rms_norm,
    dtype_id,
    operands,
    random,
    reference_rms_norm,
)
from user_kernels import new_rms_norm, unit_rows

import normc
from normc.ops import rms_norm

WIDTHS = [1, 2, 3, 8, 31, 64, 100, 128, 257, 1152, 2520, 4096, 4099, 5120, 16384, 32768, 65537]
WIDTHS += [131072, 2**20]
# The other dtypes get one width of each kind: a few lanes, a block, odd, and streamed.
FEW_WIDTHS = [24, 4096, 4099, 65544]


def rows_for(width):
    """Enough rows to fill several blocks and part of one more, while the test stays quick."""
    return 2 if width > 2**16 else min(2**17 // width, 300) | 1


@pytest.mark.parametrize(
    ("dtype", "width"),
    [(d, w) for d in FLOATS for w in (WIDTHS if d == torch.bfloat16 else FEW_WIDTHS)]
    + [(torch.float32, 2**20)],
    ids=dtype_id,
)
def test_any_width_is_right(backend, dtype, width):
    check_rms_norm(new_rms_norm(), *operands(backend, rows_for(width), width, dtype=dtype))


def test_ever_new_widths_share_general_variants(backend):
    kernel = new_rms_norm()
    for width in range(4, 68):
        check_rms_norm(kernel, *operands(backend, 3, width, dtype=torch.float16))
    before = normc.stats().compiles
    for width in range(520, 1000, 8):
        check_rms_norm(kernel, *operands(backend, 3, width, dtype=torch.float16))
    assert 1 <= normc.stats().compiles - before <= 4
    for width in [1, 3, 257, 4099, 5120, 65537, 2**17]:
        check_rms_norm(kernel, *operands(backend, rows_for(width), width, dtype=torch.float16))


@pytest.mark.parametrize("rows", [65535, 65536, 65537])
def test_row_counts_at_the_limit_of_a_grid_axis(backend, rows):
    check_rms_norm(rms_norm, *operands(backend, rows, 8, dtype=torch.bfloat16))


def test_a_new_row_count_compiles_nothing(backend):
    kernel = new_rms_norm()
    x, weight = operands(backend, 1025, 64)
    kernel(x[:5], weight)
    before = normc.stats()
    for rows in [1, 2, 3, 16, 17, 255, 256, 1025]:
        check_rms_norm(kernel, x[:rows], weight)
    assert normc.stats() == before


@pytest.mark.parametrize("shape", [(64,), (1, 1, 64), (2, 3, 1, 2, 2, 64)], ids=str)
def test_any_number_of_leading_axes(backend, shape):
    check_rms_norm(rms_norm, *operands(backend, *shape))


@pytest.mark.parametrize("shape", [(0, 64), (3, 0, 2520), (3, 0)], ids=str)
def test_an_empty_batch_gives_an_empty_result(backend, shape):
    x, weight = operands(backend, *shape, dtype=torch.bfloat16)
    y = rms_norm(x, weight)
    assert (y.shape, y.dtype, y.device) == (x.shape, x.dtype, x.device)


VIEWS = {
    "transposed": lambda make: make(128, 37).T,
    "every-other-column": lambda make: make(9, 256)[:, ::2],
    "every-other-row": lambda make: make(9, 128)[::2],
    "left-half": lambda make: make(9, 256)[:, :128],
    "odd-row-stride": lambda make: make(9, 131)[:, :128],
    "qkv-slice": lambda make: make(7, 3 * 4 * 128)[:, 512:1024].view(7, 4, 128),
    "permuted": lambda make: make(2, 3, 5, 128).permute(2, 0, 1, 3),
    "one-row-repeated": lambda make: make(1, 128).expand(9, 128),
    "one-column-repeated": lambda make: make(9, 1).expand(9, 128),
}


@pytest.mark.parametrize("view", VIEWS)
def test_a_strided_input_gives_a_contiguous_result(backend, view):
    x = VIEWS[view](lambda *shape: random(*shape, dtype=torch.bfloat16, device=backend.device))
    weight = random(128, dtype=torch.bfloat16, device=backend.device, seed=1)
    check_rms_norm(rms_norm, x, weight)
    y = rms_norm(x, weight)
    assert y.is_contiguous()
    assert_right(y, reference_rms_norm(x, weight))


def test_a_strided_weight(backend):
    x, _ = operands(backend, 9, 128)
    check_rms_norm(rms_norm, x, random(256, device=backend.device)[::2])


def test_a_strided_output_keeps_its_gaps(backend):
    x, weight = operands(backend, 9, 128)
    buffer = torch.full((256, 9), torch.nan, device=backend.device)
    rms_norm(x, weight, out=buffer[::2].T)
    assert_right(buffer[::2].T, reference_rms_norm(x, weight))
    assert buffer[1::2].isnan().all()


@pytest.mark.parametrize("shifted", ["x", "weight", "out"])
def test_a_misaligned_view_after_an_aligned_call(backend, shifted):
    x, weight = operands(backend, 5, 1024, dtype=torch.bfloat16)
    tensors = {"x": x, "weight": weight, "out": Poisoned(x).tensor}
    rms_norm(x, weight)
    aligned = tensors[shifted]
    tensors[shifted] = aligned.new_empty(aligned.numel() + 1)[1:].view(aligned.shape)
    tensors[shifted].copy_(aligned)
    assert_right(rms_norm(**tensors), reference_rms_norm(x, weight))


@pytest.mark.parametrize("target", ["cpu", "sim:sm_90"])
@pytest.mark.parametrize("axes", [(0,), (1,), (0, 1)], ids=str)
def test_negative_strides(monkeypatch, target, axes):
    # Only NumPy has them.
    monkeypatch.setenv("NORMC_TARGET", target)
    x, weight = random(9, 128), random(128, seed=1)
    y = rms_norm(np.flip(x.numpy(), axes), weight.numpy()[::-1])
    assert_right(torch.from_numpy(y), reference_rms_norm(x.flip(axes), weight.flip(0)))


@pytest.mark.parametrize("width", [128, 4099, 131072])
def test_out_may_be_the_input(backend, width):
    x, weight = operands(backend, 3, width, dtype=torch.bfloat16)
    expected = reference_rms_norm(x, weight)
    assert rms_norm(x, weight, out=x) is x
    assert_right(x, expected)


@pytest.mark.parametrize("form", ["row function", "pointers"])
def test_rows_more_than_32_bits_apart(backend, form):
    # The memory between the rows is never touched, so on the host it is never committed.
    stride = 2**30 + 128
    buffer = torch.empty(2 * stride + 256, dtype=torch.bfloat16, device=backend.device)
    x, y = (buffer.as_strided((3, 128), (stride, 1), offset) for offset in (0, 128))
    x.copy_(random(3, 128))
    y.fill_(torch.nan)
    if form == "pointers":
        unit_rows[(3,)](x, y, stride, 128, 1e-6)
    else:
        rms_norm(x, out=y)
    assert_right(y, reference_rms_norm(x))


def test_a_row_stride_that_needs_more_than_32_bits(backend):
    buffer = torch.empty(2**31 + 128, dtype=torch.bfloat16, device=backend.device)
    x = buffer.as_strided((2, 128), (2**31, 1))
    x.copy_(random(2, 128))
    check_rms_norm(rms_norm, x)


@pytest.mark.gpu
def test_more_than_2_to_the_31_elements():
    x = torch.randn(2**19 + 3, 4096, dtype=torch.bfloat16, device="cuda")
    weight = random(4096, dtype=torch.bfloat16, device="cuda")
    y = rms_norm(x, weight, out=torch.full_like(x, torch.nan))
    for part, result in zip(x.split(2**14), y.split(2**14), strict=True):
        assert_right(result, reference_rms_norm(part, weight))
