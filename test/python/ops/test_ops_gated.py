"""The options of the gated operators: activations, absent operands and the returned sum."""

import functools

import pytest
import torch
from harness import dtype_id, random
from ops_support import OPS, check, check_op, in_float64, saved_by

import normc

RMS, LAYER = OPS["rms_norm_gated"], OPS["layer_norm_gated"]
both_ops = pytest.mark.parametrize("op", [RMS, LAYER], ids=["rms", "layer"])


@pytest.mark.parametrize(("op", "activation"), [(RMS, "silu"), (LAYER, "sigmoid")])
def test_the_activation_is_chosen_by_name(backend, op, activation):
    check_op(op, op.operands(backend.device), activation=activation)


@both_ops
def test_an_unknown_activation_is_an_error_that_lists_the_known_ones(op):
    with pytest.raises(normc.ArgumentError, match=r"'gelu'.*'swish', 'silu', 'sigmoid'"):
        op.function(**op.operands("cpu"), activation="gelu")


def test_a_saturated_gate_has_finite_gradients(backend):
    operands = RMS.operands(backend.device)
    operands["g"].detach()[..., :2] = torch.tensor([-200.0, 200.0])
    check_op(RMS, operands)


@pytest.mark.parametrize("absent", ["weight", "bias residual", "weight bias residual"])
def test_weight_bias_and_residual_are_optional(backend, absent):
    check_op(RMS, RMS.operands(backend.device) | dict.fromkeys(absent.split()))


@both_ops
@pytest.mark.parametrize("through", [[0, 1], [0], [1]], ids=["both", "y", "sum"])
def test_gradients_flow_from_either_result(backend, op, through):
    check_op(op, op.operands(backend.device), through, prenorm=True)


@pytest.mark.parametrize(
    ("residual_dtype", "residual_in_fp32", "expected"),
    [
        (None, False, torch.bfloat16),
        (None, True, torch.float32),
        (torch.bfloat16, True, torch.bfloat16),
        (torch.float32, False, torch.float32),
    ],
    ids=dtype_id,
)
def test_the_sum_has_the_dtype_of_the_residual(backend, residual_dtype, residual_in_fp32, expected):
    operands = RMS.operands(backend.device, dtype=torch.bfloat16, residual=residual_dtype)
    if residual_dtype is None:
        operands["residual"] = None
    function = functools.partial(RMS.function, prenorm=True, residual_in_fp32=residual_in_fp32)
    y, s = check(function, functools.partial(RMS.formula, prenorm=True), operands)
    assert (y.dtype, s.dtype) == (torch.bfloat16, expected)


def test_a_narrow_residual_does_not_cost_the_gradients_precision(backend):
    operands = RMS.operands(backend.device, residual=torch.bfloat16)
    operands["x"] = random(2, 3, 72, device=backend.device, seed=7).requires_grad_()
    check_op(RMS, operands)


@both_ops
@pytest.mark.parametrize(("dtype", "level"), [(torch.float16, 60000), (torch.bfloat16, 300)])
def test_a_sum_that_is_not_returned_neither_overflows_nor_cancels(backend, op, dtype, level):
    operands = op.operands(backend.device, dtype=dtype)
    with torch.no_grad():
        operands["residual"].fill_(level)
        operands["x"].mul_(level / 30)
    wide = in_float64(operands)
    (actual,) = torch.autograd.grad(op.function(**operands).sum(), operands["g"])
    (right,) = torch.autograd.grad(op.formula(**wide).sum(), wide["g"])
    assert (actual - right).norm() <= torch.finfo(dtype).eps * right.norm()


def test_the_saved_sum_costs_a_gradient_one_more_rounding(backend):
    operands = RMS.operands(backend.device, dtype=torch.bfloat16)
    operands["x"] = random(2, 3, 72, seed=7).to(operands["g"]).requires_grad_()
    wide, dy = in_float64(operands), random(2, 3, 72, seed=8).to(operands["g"])
    gradients = torch.autograd.grad(RMS.function(**operands), list(operands.values()), dy)
    expected = torch.autograd.grad(RMS.formula(**wide), list(wide.values()), dy)
    for actual, right in zip(gradients, expected, strict=True):
        assert (actual - right).norm() <= torch.finfo(torch.bfloat16).eps * right.norm()


@pytest.mark.parametrize("residual_dtype", [torch.bfloat16, torch.float32], ids=dtype_id)
@pytest.mark.parametrize("prenorm", [False, True])
def test_the_sum_is_saved_in_place_of_its_addends(residual_dtype, prenorm):
    operands = RMS.operands("cpu", dtype=torch.bfloat16, residual=residual_dtype)
    saved = saved_by(RMS.function, **operands, prenorm=prenorm)
    (row,) = (t for t in saved if t.shape == (2, 3, 72) and t is not operands["g"])
    assert torch.equal(row, operands["x"] + operands["residual"])


def test_a_gate_may_have_the_same_rows_under_other_axes(backend):
    operands = RMS.operands(backend.device)
    operands["g"] = operands["g"].detach().view(6, 72).requires_grad_()
    check(RMS.function, lambda g, **rest: RMS.formula(g=g.view(2, 3, 72), **rest), operands)
