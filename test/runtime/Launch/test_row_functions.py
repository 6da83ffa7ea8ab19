"""Row functions that a user writes: their values, broadcasting and results."""

import pytest
import torch
from harness import Poisoned, assert_right, operands, random, reference_rms_norm
from user_kernels import add_rms_norm, layer_norm, new_rms_norm, scale

import normc
import normc.language as nl


def check_add_rms_norm(results, x, residual, weight):
    total = x.double() + residual.double()
    assert [result.dtype for result in results] == [x.dtype, residual.dtype]
    assert_right(results[0], reference_rms_norm(total, weight))
    assert_right(results[1], total)


@pytest.mark.parametrize("residual_dtype", [torch.bfloat16, torch.float32])
def test_each_result_has_its_own_dtype(backend, residual_dtype):
    x, weight = operands(backend, 7, 1152, dtype=torch.bfloat16)
    residual = random(7, 1152, dtype=residual_dtype, device=backend.device, seed=3)
    results = add_rms_norm(x, residual, weight)
    assert isinstance(results, tuple)
    check_add_rms_norm(results, x, residual, weight)


@pytest.mark.parametrize("width", [1152, 131072])
def test_both_results_may_overwrite_their_inputs(backend, width):
    x, weight = operands(backend, 3, width, dtype=torch.bfloat16)
    residual = random(3, width, dtype=torch.bfloat16, device=backend.device, seed=3)
    out = x.clone(), residual.clone()
    add_rms_norm(*out, weight, out=out)
    check_add_rms_norm(out, x, residual, weight)


def test_a_result_left_as_none_is_allocated(backend):
    x, weight = operands(backend, 7, 1152, dtype=torch.bfloat16)
    total = Poisoned(x)
    results = add_rms_norm(x, x, weight, out=(None, total.tensor))
    assert results[1] is total.checked()
    check_add_rms_norm(results, x, x, weight)


def test_a_sum_is_rounded_to_nearest(backend):
    x = torch.ones(7, 1152, dtype=torch.bfloat16, device=backend.device)
    _, total = add_rms_norm(x, torch.full_like(x, 3 * 2**-9), x[0])
    assert total.unique().tolist() == [1.0078125]


@pytest.mark.parametrize("row", [[40000, 40001, 40002, 40003], [1, 2, 3]], ids=["offset", "odd"])
def test_layer_norm_takes_the_variance_of_the_row_alone(backend, row):
    x = torch.tensor(row, dtype=torch.float32, device=backend.device)
    expected = reference_rms_norm(x.double() - x.double().mean(), eps=1e-5)
    assert_right(layer_norm(x), expected, magnitude=1)


@pytest.mark.parametrize("width", [100, 4099, 65544])
def test_one_reduction_feeds_the_next(backend, width):
    x = random(5, width, device=backend.device) + 1
    expected = reference_rms_norm(x.double() - x.double().mean(-1, keepdim=True), eps=1e-5)
    assert_right(layer_norm(x), expected, magnitude=expected.abs() + 1)


@pytest.mark.parametrize("width", [3, 1000])
def test_padding_is_neither_the_largest_nor_the_smallest(backend, width):
    @normc.rowwise
    def extremes(x):
        return nl.max(-x), nl.min(x)

    x = random(5, width, device=backend.device).abs() + 1
    largest, smallest = extremes(x)
    assert torch.equal(largest, (-x).amax(-1, keepdim=True))
    assert torch.equal(smallest, x.amin(-1, keepdim=True))


def test_a_gated_norm_with_a_helper_and_a_string_option(backend):
    @normc.jit
    def activate(g, activation):
        return g * nl.sigmoid(g) if activation == "swish" else nl.sigmoid(g)

    @normc.rowwise
    def gated(x, g, activation):
        v = nl.widen(x)
        return (v * nl.rsqrt(nl.mean(v * v) + 1e-6) * activate(nl.widen(g), activation)).to(x.dtype)

    x, g = (random(9, 128, dtype=torch.bfloat16, device=backend.device, seed=s) for s in (0, 1))
    sigmoid = g.double().sigmoid()
    assert_right(gated(x, g, "swish"), reference_rms_norm(x, g.double() * sigmoid))
    assert_right(gated(x, g, "sigmoid"), reference_rms_norm(x, sigmoid))


@pytest.mark.parametrize(
    "shape",
    [(5, 64), (3, 1, 64), (3, 5, 64), (3, 5, 1), (5, 1), (1,), ()],
    ids=["per-head", "per-sample", "full", "per-row", "per-head-scalar", "one", "no-axes"],
)
def test_operands_broadcast_as_in_numpy(backend, shape):
    x, _ = operands(backend, 3, 5, 64)
    weight = random(*shape, device=backend.device, seed=2)
    assert_right(new_rms_norm()(x, weight), reference_rms_norm(x, weight))


def test_the_result_may_be_larger_than_every_operand(backend):
    x, factor = random(3, 1, 64, device=backend.device), random(5, 1, device=backend.device)
    assert torch.equal(scale(x, factor), x * factor)


def test_integer_and_bool_tensors(backend):
    @normc.rowwise
    def pick(x, keep):
        return nl.where(keep, x, -x), x > 0

    x = (random(5, 100, device=backend.device) * 1000).int()
    keep = random(100, device=backend.device, seed=1) > 0
    picked, positive = pick(x, keep)
    assert (picked.dtype, positive.dtype) == (torch.int32, torch.bool)
    assert torch.equal(picked, torch.where(keep, x, -x))
    assert torch.equal(positive, x > 0)


def test_a_tuple_of_one_result_stays_a_tuple():
    @normc.rowwise
    def boxed(x):
        return (x + x,)

    x = random(2, 8)
    (y,) = boxed(x)
    assert torch.equal(y, x + x)


def test_a_new_scalar_value_compiles_nothing():
    x = random(2, 8)
    scale(x, 0.5)
    before = normc.stats()
    assert torch.equal(scale(x, 0.25), x * 0.25)
    assert normc.stats() == before
