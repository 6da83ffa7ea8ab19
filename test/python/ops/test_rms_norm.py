"""The values, options and checks of `ops.rms_norm`."""

import itertools
import math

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
    reference_rstd,
)

import normc
from normc.ops import rms_norm

PAIRS = [
    *itertools.product(FLOATS[:3], repeat=2),
    (torch.float64, torch.float64),
    (torch.float64, torch.bfloat16),
    (torch.float16, torch.float64),
]


@pytest.mark.parametrize(("x_dtype", "weight_dtype"), PAIRS, ids=dtype_id)
def test_any_pair_of_dtypes_gives_the_dtype_of_x(backend, x_dtype, weight_dtype):
    x, _ = operands(backend, 5, 1024, dtype=x_dtype)
    weight = random(1024, dtype=weight_dtype, device=backend.device)
    check_rms_norm(rms_norm, x, weight)
    y = rms_norm(x, weight)
    assert (y.dtype, y.device) == (x.dtype, x.device)
    assert_right(y, reference_rms_norm(x, weight))


@pytest.mark.parametrize("eps", [0.0, 0.25, 3, np.float32(0.5)])
def test_eps_is_added_to_the_mean_square(backend, eps):
    x, _ = operands(backend, 5, 64)
    assert_right(rms_norm(x, eps=eps), reference_rms_norm(x, eps=float(eps)))


def test_eps_keeps_its_precision_in_float64(backend):
    x, _ = operands(backend, 5, 64, dtype=torch.float64)
    assert_right(rms_norm(x, eps=0.1), reference_rms_norm(x, eps=0.1))


@pytest.mark.parametrize("value", [300, 60000])
def test_float16_squares_do_not_overflow(backend, value):
    x = torch.full((2, 1024), value, dtype=torch.float16, device=backend.device)
    assert torch.equal(rms_norm(x), torch.ones_like(x))


def test_zero_centered_weight_is_not_rounded_after_adding_one(backend):
    x = torch.ones(2, 64, device=backend.device)
    weight = torch.full((64,), 2**-9, dtype=torch.bfloat16, device=backend.device)
    assert rms_norm(x, weight, 0.0, zero_centered=True).unique().tolist() == [1.001953125]


def test_round_before_weight_rounds_twice(backend):
    x, weight = operands(backend, 5, 1024, dtype=torch.bfloat16)
    y = rms_norm(x, weight, round_before_weight=True)
    normed = rms_norm(x)
    assert_right(normed, reference_rms_norm(x))
    assert torch.equal(y, normed * weight)
    assert not torch.equal(y, rms_norm(x, weight))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float64], ids=dtype_id)
def test_rstd_is_wide_and_has_a_trailing_one(backend, dtype):
    x, weight = operands(backend, 2, 3, 64, dtype=dtype)
    y, rstd = rms_norm(x, weight, return_rstd=True)
    assert rstd.dtype == torch.promote_types(dtype, torch.float32)
    assert_right(y, reference_rms_norm(x, weight))
    assert_right(rstd, reference_rstd(x), width=64)


def test_out_with_rstd_is_y_alone_or_a_pair():
    x = random(3, 64)
    y, rstd = torch.full_like(x, math.nan), torch.full((3, 1), math.nan)
    results = rms_norm(x, return_rstd=True, out=y)
    assert results[0] is y
    assert rms_norm(x, return_rstd=True, out=(y, rstd))[1] is rstd
    assert_right(y, reference_rms_norm(x))
    assert torch.equal(rstd, results[1])


def test_a_row_of_zeros_gives_zeros(backend):
    x = torch.zeros(3, 64, device=backend.device)
    assert torch.equal(rms_norm(x), x)


@pytest.mark.parametrize("value", [math.nan, math.inf])
@pytest.mark.parametrize("width", [64, 1024])
def test_a_bad_row_leaves_the_others_untouched(backend, value, width):
    x, weight = operands(backend, 9, width, dtype=torch.bfloat16)
    clean = rms_norm(x, weight)
    x[4, 7] = value
    y = rms_norm(x, weight)
    assert y[4].isnan().all()
    assert torch.equal(y[:4], clean[:4])
    assert torch.equal(y[5:], clean[5:])


@pytest.mark.parametrize("width", [64, 1024])
def test_a_row_has_the_same_bits_in_any_batch(backend, width):
    # Float32 results, because a narrower dtype would hide a change in the order of the sum.
    batches = [255, 256] if backend.name == "sim" and width > 64 else [255, 256, 4096]
    x, weight = operands(backend, batches[-1], width)
    alone = torch.stack([rms_norm(row, weight) for row in x[:16]])
    for rows in batches:
        assert torch.equal(rms_norm(x[:rows], weight)[:16], alone)


def test_a_weight_of_several_axes_normalises_them_together(backend):
    x = random(3, 5, 4, 16, device=backend.device)
    weight = random(4, 16, device=backend.device, seed=1)
    y, rstd = rms_norm(x, weight, return_rstd=True)
    assert_right(y, reference_rms_norm(x.flatten(2), weight.flatten()).view(x.shape), width=64)
    assert_right(rstd, reference_rstd(x.flatten(2)).view(3, 5, 1, 1), width=64)


@pytest.mark.parametrize("convert", [torch.asarray, np.asarray], ids=["torch", "numpy"])
@pytest.mark.parametrize("transposed", [False, True])
def test_a_weight_of_several_axes_fills_any_out(convert, transposed):
    x, weight = random(3, 8, 8).mT, random(8, 8, seed=1).T
    poisoned = Poisoned(x)
    target = poisoned.tensor.mT if transposed else poisoned.tensor
    out = convert(target)
    assert rms_norm(convert(x), convert(weight), out=out) is out
    poisoned.checked()
    assert_right(target.flatten(1), reference_rms_norm(x.flatten(1), weight.flatten()))


def test_flags_are_taken_by_their_truth():
    x, weight = random(3, 64), random(64, seed=1)
    y = rms_norm(x, weight, zero_centered=1, return_rstd=None)
    assert torch.equal(y, rms_norm(x, weight, zero_centered=True))


@pytest.mark.parametrize("shape", [(63,), (1,), (1, 64), (64, 1), (2, 64), (1, 2, 3, 64)], ids=str)
def test_a_weight_of_the_wrong_shape_is_an_error_that_names_both(shape):
    with pytest.raises(normc.ArgumentError) as error:
        rms_norm(random(2, 3, 64), random(*shape))
    assert str(shape) in str(error.value)
    assert "(2, 3, 64)" in str(error.value)


@pytest.mark.gpu
def test_a_weight_on_the_wrong_device_is_an_error_that_names_both():
    with pytest.raises(
        normc.ArgumentError, match=r"(?is)(?=.*(cuda|hip))(?=.*(cpu|host))(?=.*weight)"
    ):
        rms_norm(random(2, 64, device="cuda"), random(64))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"x": torch.ones(2, 4, dtype=torch.int32)}, "'x' must have a floating-point dtype"),
        ({"weight": torch.ones(4, dtype=torch.bool)}, "'weight' must have a floating-point dtype"),
        ({"x": torch.tensor(1.0)}, "'x' must have at least one axis"),
        ({"weight": torch.tensor(1.0)}, "'weight' must have at least one axis"),
        ({"x": None}, "'x' must be a tensor, not NoneType"),
        ({"weight": 1e-6}, "'weight' must be a tensor, not float"),
        ({"eps": None}, "'eps' must be a number"),
        ({"eps": torch.ones(4)}, "'eps' must be a number"),
        ({"weight": torch.ones(2, 4), "out": torch.ones(8)}, r"'out' has shape \(8,\)"),
    ],
)
def test_a_wrong_operand_is_named(arguments, message):
    with pytest.raises(normc.ArgumentError, match=message):
        rms_norm(**{"x": torch.ones(2, 4), **arguments})


def test_an_out_that_overlaps_itself_is_refused_for_several_axes_too():
    out = torch.empty(2, 1, 4).expand(2, 3, 4).numpy()
    with pytest.raises(normc.ArgumentError, match="overlap each other"):
        normc.ops.rms_norm(torch.ones(2, 3, 4).numpy(), torch.ones(3, 4).numpy(), out=out)
