"""What is particular to each of the operators that have no gate."""

import functools

import pytest
import torch
from harness import Poisoned, assert_right, dtype_id, random, reference_rms_norm
from ops_support import OPS, assert_rows_right, check, check_op, formula, in_float64

import normc
from normc import ops


@pytest.mark.parametrize(
    ("dtype", "eps", "used"),
    [(torch.float16, None, 1.6e-5), (torch.float16, 1e-6, 1e-6), (torch.bfloat16, None, 1e-6)],
    ids=dtype_id,
)
def test_simple_rms_norm_raises_its_default_eps_for_float16_alone(backend, dtype, eps, used):
    x = (random(2, 3, 72, device=backend.device) / 256).to(dtype).requires_grad_()
    function = functools.partial(ops.simple_rms_norm, eps=eps)
    check(function, functools.partial(formula, eps=used), {"x": x})


def test_simple_rms_norm_has_no_cap_on_width(backend):
    op = OPS["simple_rms_norm"]
    check_op(op, op.operands(backend.device, (2, 65537)))


@pytest.mark.parametrize("key", ["rms_norm", "layer_norm"])
def test_a_zero_centered_weight_scales_by_one_more(backend, key):
    check_op(OPS[key], OPS[key].operands(backend.device), zero_centered=True)


def test_gradients_pass_through_round_before_weight(backend):
    operands = OPS["rms_norm"].operands(backend.device, dtype=torch.bfloat16, weight=torch.float32)
    x, weight = operands.values()
    dy = random(*x.shape, seed=5).to(x)
    dx, dweight = torch.autograd.grad(
        ops.rms_norm(x, weight, round_before_weight=True), (x, weight), dy
    )
    wide = in_float64(operands)
    assert_rows_right(dx, torch.autograd.grad(formula(**wide), wide["x"], dy)[0])
    assert_rows_right(dweight, (dy.double() * ops.rms_norm(x.detach()).double()).sum((0, 1)))


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ([40000, 40001, 40002, 40003], [-1.3416, -0.4472, 0.4472, 1.3416]),
        ([1, 2, 3], [-1.2247, 0, 1.2247]),
    ],
    ids=["far from zero", "padded"],
)
def test_layer_norm_keeps_the_variance_of_a_row(backend, row, expected):
    y = ops.layer_norm(torch.tensor(row, dtype=torch.float32, device=backend.device))
    assert y.tolist() == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("absent", ["weight", "bias"])
def test_layer_norm_takes_its_axes_from_either_parameter(backend, absent):
    op = OPS["layer_norm"]
    check_op(op, {**op.operands(backend.device, (2, 3, 2, 36), axes=2), absent: None})


def test_layer_norm_fills_out_which_may_be_x(backend):
    x = random(3, 72, device=backend.device)
    expected, out = formula(x.double(), centre=True, eps=1e-5), Poisoned(x)
    assert ops.layer_norm(x, out=out.tensor) is out.tensor
    assert_rows_right(out.checked(), expected)
    assert ops.layer_norm(x, out=x) is x
    assert_rows_right(x, expected)


def test_a_weight_and_a_bias_must_cover_the_same_axes():
    with pytest.raises(normc.ArgumentError, match=r"'bias' .* \(3, 8\), but 'weight' .* \(8,\)"):
        ops.layer_norm(random(2, 3, 8), random(8), random(3, 8))


def test_gemma_does_not_round_one_plus_the_weight(backend):
    x = torch.ones(2, 64, device=backend.device)
    weight = torch.full((64,), 2**-9, dtype=torch.bfloat16, device=backend.device)
    assert ops.gemma_rmsnorm(x, weight, 0.0).unique().tolist() == [1.001953125]
    y, _ = ops.gemma_fused_add_rmsnorm(x, x, weight, 0.0)
    assert y.unique().tolist() == [1.001953125]


def test_gemma_rounds_the_sum_to_nearest(backend):
    x = torch.ones(2, 3, 72, dtype=torch.bfloat16, device=backend.device)
    _, s = ops.gemma_fused_add_rmsnorm(x, x * 3 * 2**-9, x[0, 0])
    assert s.unique().tolist() == [1.0078125]


def test_gemma_normalises_the_sum_before_it_is_rounded(backend):
    x, residual = random(2, 2, 3, 72, dtype=torch.bfloat16, device=backend.device)
    y, _ = ops.gemma_fused_add_rmsnorm(x, residual, torch.zeros_like(x[0, 0]))
    assert_right(y, reference_rms_norm(x.double() + residual.double()))


@pytest.mark.parametrize(
    ("x_dtype", "residual_dtype"),
    [
        (torch.bfloat16, torch.bfloat16),
        (torch.bfloat16, torch.float32),
        (torch.float32, torch.bfloat16),
    ],
    ids=dtype_id,
)
def test_gemma_returns_a_sum_that_narrows_neither_addend(backend, x_dtype, residual_dtype):
    op = OPS["gemma_fused_add_rmsnorm"]
    _, s = check_op(op, op.operands(backend.device, dtype=x_dtype, residual=residual_dtype))
    assert s.dtype == torch.promote_types(x_dtype, residual_dtype)


@pytest.mark.parametrize("result", [0, 1], ids=["normed", "sum"])
def test_gemma_takes_a_gradient_on_one_result_alone(backend, result):
    op = OPS["gemma_fused_add_rmsnorm"]
    check_op(op, op.operands(backend.device), through=[result])


@pytest.mark.parametrize(
    ("dtype", "shape", "axes"),
    [(torch.bfloat16, (2, 3, 72), 1), (torch.bfloat16, (6, 2, 36), 2), (torch.float64, (72,), 1)],
    ids=dtype_id,
)
def test_rms_norm_backward_gives_a_wide_weight_gradient(backend, dtype, shape, axes):
    operands = OPS["rms_norm"].operands(backend.device, shape, dtype, axes)
    x, weight = (tensor.detach() for tensor in operands.values())
    dy, wide = random(*shape, seed=5).to(x), in_float64(operands)
    # A large eps shows that the backward reads rstd, and does not compute it again.
    _, rstd = ops.rms_norm(x, weight, 0.5, return_rstd=True)
    gradients = ops.rms_norm_backward(dy, x, weight, rstd)
    assert [g.dtype for g in gradients] == [dtype, torch.promote_types(dtype, torch.float32)]
    expected = torch.autograd.grad(formula(**wide, eps=0.5), list(wide.values()), dy)
    for actual, right in zip(gradients, expected, strict=True):
        assert_rows_right(actual, right)


def test_rms_norm_backward_takes_a_weight_that_is_wider_than_x(backend):
    x, dy = random(2, 5, 16, device=backend.device)
    weight = random(16, dtype=torch.float64, device=backend.device, seed=1)
    _, rstd = ops.rms_norm(x, weight, return_rstd=True)
    _, dweight = ops.rms_norm_backward(dy, x, weight, rstd)
    torch.testing.assert_close(dweight, (dy.double() * (x * rstd)).sum(0))


def test_rms_norm_backward_without_a_weight_gives_none_for_it(backend):
    x, dy = random(2, 3, 72, device=backend.device)
    dx, dweight = ops.rms_norm_backward(dy, x, None, ops.rms_norm(x, return_rstd=True)[1])
    wide = x.double().requires_grad_()
    assert_rows_right(dx, torch.autograd.grad(formula(wide), wide, dy)[0])
    assert dweight is None


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"dy": torch.ones(1, 8)}, r"'dy' has shape \(1, 8\), but 'x' has shape \(3, 8\)"),
        ({"weight": torch.ones(4)}, r"'weight' has shape \(4,\).* 'x', \(3, 8\)"),
        ({"rstd": torch.ones(3)}, r"'rstd' .* \(3,\).* 'x'.* must be .* \(3, 1\)"),
        ({"rstd": torch.ones(3, 1).half()}, r"'rstd' is torch.float16.* must be torch.float32"),
        ({"rstd": torch.ones(3, 1, device="meta")}, "'rstd' is on meta, but 'x' is on cpu"),
        ({"dy": None}, "'dy' must be a PyTorch tensor"),
        ({"x": torch.ones(3, 8).numpy()}, "'x' must be a PyTorch tensor"),
    ],
)
def test_rms_norm_backward_names_a_wrong_operand(arguments, message):
    x = torch.ones(3, 8)
    with pytest.raises(normc.ArgumentError, match=message):
        ops.rms_norm_backward(**{"dy": x, "x": x, "weight": x[0], "rstd": x[:, :1], **arguments})
