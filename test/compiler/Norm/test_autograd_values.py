"""The derived gradients of the row functions that users write."""

import itertools
import math
from random import Random

import pytest
import torch
from autograd_support import (
    ADD_RMS_NORM,
    LAYER_NORM,
    RMS_NORM,
    Formula,
    as_tuple,
    check_gradients,
    gradients_of,
    leaves,
    random_gradients,
    reference_gradients,
)
from harness import FLOATS, assert_right, dtype_id, random

EXPRESSIONS = {
    "arithmetic": "(x - y) * -x / (y * y + 1) + 3 / (2 + x * x)",
    "powers": "x**3 + (y * y + 1) ** -2 + (x * x + 1) ** 0.5 * (y * y + 1) ** -0.5",
    "roots": "nl.sqrt(x * x + 1) * nl.rsqrt(y * y + 1)",
    "exp and log": "nl.exp(x / 2) * nl.log(y * y + 1)",
    "tanh and sigmoid": "nl.tanh(x) * nl.sigmoid(y)",
    "abs": "nl.abs(x) * abs(y)",
    "maximum and minimum": "nl.maximum(x, y) + 2 * nl.minimum(x, -y) + nl.maximum(x, 0.5)",
    "clamp": "nl.clamp(x, -0.5, 0.5) + nl.clamp(2 * x, y - 1, y + 1)",
    "where": "nl.where(x > y, x * y, -x) + nl.where(y > 0, 1.5, y)",
    "sum and mean": "x * nl.sum(x * y) / 8 + nl.mean(y)",
    "max and min": "x * nl.max(x * y) + nl.min(x + y)",
    "conversions": "nl.cast(nl.widen(x) * y, x.dtype) * (y > 0).to(x.dtype)",
    "tiles": "x * nl.arange(0, x.shape[-1]) / x.shape[-1] + nl.zeros([x.shape[-1]], x.dtype)"
    " + y * nl.full([x.shape[-1]], 2.0, y.dtype)",
}


@pytest.mark.parametrize("name", EXPRESSIONS)
def test_each_builtin_has_its_derivative(backend, name):
    formula = Formula(f"def f(x, y): return {EXPRESSIONS[name]}")
    check_gradients(formula, *leaves(backend, (5, 37), (5, 37)))


SOFTMAX = Formula("""
    def f(x, temperature):
        z = x * nl.sigmoid(temperature)
        top = nl.max(z)
        e = nl.exp(z - top)
        total = nl.sum(e)
        p = e / total
        return p, top + nl.log(total), nl.sum(p * (z - nl.sum(p * z)) ** 2)
""")


@pytest.mark.parametrize("used", [(0, 1, 2), (0,), (2,)], ids=str)
def test_chained_reductions_with_row_and_scalar_results(backend, used):
    args = leaves(backend, (6, 100), (6, 1), dtype=torch.float64)
    incoming = random_gradients(SOFTMAX.kernel(*args))
    check_gradients(
        SOFTMAX, *args, incoming=[dy if i in used else None for i, dy in enumerate(incoming)]
    )


def test_tracking_changes_no_result(backend):
    args = leaves(backend, (6, 100), (6, 1), dtype=torch.float64)
    plain = SOFTMAX.kernel(*(arg.detach() for arg in args))
    for result, expected in zip(SOFTMAX.kernel(*args), plain, strict=True):
        assert torch.equal(result, expected)


def test_equal_maxima_share_one_gradient(backend):
    x = torch.tensor([[1.0, 3, 3, 0, 3, 3]], device=backend.device, requires_grad=True)
    Formula("def f(x): return nl.max(x)").kernel(x).backward(x.new_ones(1, 1))
    assert x.grad.sum() == 1
    assert not x.grad[x < 3].any()


def test_a_value_at_the_limit_of_a_clamp_keeps_its_gradient(backend):
    x = torch.tensor([0.0, 6, 3, -1, 7], device=backend.device, requires_grad=True)
    Formula("def f(x): return nl.clamp(x, 0, 6)").kernel(x).sum().backward()
    assert x.grad.tolist() == [1, 1, 1, 0, 0]


@pytest.mark.parametrize(
    ("first", "dtype"),
    [
        ("nl.where(s >= nl.max(s), s, 0.0)", "x.dtype"),
        ("nl.exp(s - nl.max(s))", "x.dtype"),
        ("nl.log(s - 90)", "x.dtype"),
        ("(s - 100) * (s - 100)", "nl.float16"),
    ],
)
def test_a_returned_sum_is_not_saved_where_its_rounding_would_show(backend, first, dtype):
    formula = Formula(f"""
        def f(x, r):
            s = nl.widen(x) + r
            return {first}, s.to({dtype})
    """)
    (x,) = leaves(backend, (9, 64), dtype=torch.bfloat16)
    args = x, torch.full_like(x, 100)
    check_gradients(formula, *args, incoming=[random_gradients(x.float())[0], None])


def test_a_rounded_result_does_not_stand_in_for_a_function(backend):
    formula = Formula("def f(x, b): return nl.tanh(nl.widen(x) + b).to(x.dtype)")
    (x,) = leaves(backend, (9, 64), dtype=torch.bfloat16)
    b = torch.full_like(x, 4)
    formula.kernel(x, b).sum().backward()
    expected = torch.cosh(x.double() + 4) ** -2
    torch.testing.assert_close(x.grad.double(), expected, rtol=2**-8, atol=1e-6)


@pytest.mark.parametrize("shapes", [(None, None), ((64,), None), (None, (64,))], ids=str)
def test_optional_operands(backend, shapes):
    check_gradients(LAYER_NORM, *leaves(backend, (5, 64), *shapes))


@pytest.mark.parametrize("index", range(3), ids=["x", "residual", "weight"])
def test_only_one_operand_requires_grad(backend, index):
    args = [arg.detach() for arg in leaves(backend, (5, 64), (5, 64), (64,))]
    args[index].requires_grad_()
    check_gradients(ADD_RMS_NORM, *args)


def test_an_unused_operand_has_a_zero_gradient(backend):
    formula = Formula("def f(x, unused, gate): return nl.where(gate > 0, x, 0.0)")
    _, *others = check_gradients(formula, *leaves(backend, (5, 8), (8,), (5, 8)))
    assert not any(gradient.any() for gradient in others)


def test_the_width_is_known_though_no_row_is_saved(backend):
    formula = Formula("def f(x, s): return s * nl.mean(x) + s * x.shape[-1]")
    x, s = leaves(backend, (5, 12), (5, 1))
    check_gradients(formula, x, s)
    check_gradients(formula, x.detach(), s)


def test_arguments_that_are_no_floats_reach_the_backward(backend):
    formula = Formula("""
        def f(x, keep, count, mode, factor):
            y = nl.tanh(x * factor) if mode == "tanh" else x
            return nl.where(keep, y * count, 0.0)
    """)
    (x,) = leaves(backend, (5, 16))
    check_gradients(formula, x, random(5, 16, device=backend.device, seed=7) > 0, 3, "tanh", 0.5)


@pytest.mark.parametrize(
    ("x_dtype", "weight_dtype"), list(itertools.product(FLOATS[:3], repeat=2)), ids=dtype_id
)
def test_each_gradient_has_the_dtype_of_its_operand(backend, x_dtype, weight_dtype):
    x = random(9, 64, dtype=x_dtype, device=backend.device)
    weight = random(64, dtype=weight_dtype, device=backend.device, seed=1)
    check_gradients(RMS_NORM, x.requires_grad_(), weight.requires_grad_())


def test_a_row_of_zeros_or_nans_leaves_the_other_rows_alone(backend):
    x, weight = leaves(backend, (5, 64), (64,))
    incoming = random_gradients(x)
    clean, _ = gradients_of(RMS_NORM.kernel(x, weight, 1e-6), [x, weight], incoming)
    with torch.no_grad():
        x[1], x[2, 5], x[3, 7] = 0, math.nan, math.inf
    dx, _ = gradients_of(RMS_NORM.kernel(x, weight, 1e-6), [x, weight], incoming)
    assert dx[1].isfinite().all()
    assert torch.equal(dx[::4], clean[::4])


def test_a_sum_over_many_bfloat16_rows_is_rounded_once_and_always_alike(backend):
    rows = 2048 if backend.name == "sim" else 32768
    args = leaves(backend, (rows, 8), (8,), dtype=torch.bfloat16)
    y = RMS_NORM.kernel(*args)
    incoming = random_gradients(y)
    first, *others = (gradients_of(y, args, incoming, retain_graph=True) for _ in range(3))
    expected = reference_gradients(RMS_NORM, args, incoming)[1]
    assert_right(first[1].cpu(), expected, width=rows, magnitude=math.sqrt(rows))
    assert all(all(map(torch.equal, first, again)) for again in others)


@pytest.mark.parametrize("formula", [ADD_RMS_NORM, LAYER_NORM], ids=["add_rms", "layer"])
def test_gradcheck(backend, formula):
    args = leaves(backend, (2, 2, 3), (2, 1, 3), (3,), dtype=torch.float64)
    assert torch.autograd.gradcheck(formula.kernel, args)


STEPS = [
    "{a} + {b}",
    "{a} - {b}",
    "{a} * {b}",
    "{a} / ({b} * {b} + 1)",
    "nl.tanh({a}) + {b}",
    "nl.sigmoid({a}) * {b}",
    "nl.exp(-nl.abs({a})) - {b}",
    "nl.log({a} * {a} + 1) * {b}",
    "{a} * nl.rsqrt(nl.mean({b} * {b}) + 0.5)",
    "{a} - nl.mean({b})",
    "nl.sum({a} * {b}) / 4",
    "nl.max({a} + x) * {b}",
    "nl.min({a} * x) + {b}",
    "nl.maximum({a}, {b} + 0.125)",
    "nl.where({a} > 0.25, {b}, {a} * 2)",
]


def random_formula(seed):
    """Each step uses the one before it, so the last result depends on all of them."""
    choose = Random(seed).choice
    names, lines = ["w", "s", "x"], ["def f(x, w, s):"]
    for step in range(7):
        lines.append(f"    v{step} = " + choose(STEPS).format(a=names[-1], b=choose(names[:-1])))
        names.append(f"v{step}")
    return Formula("\n".join([*lines, f"    return v6 * w + s, {choose(names[3:-1])}"]))


@pytest.mark.parametrize("seed", range(8))
def test_random_row_functions(backend, seed):
    formula = random_formula(seed)
    shapes = [(5,), (3, 5), (2, 1, 5)][seed % 3], [(2, 3, 1), (3, 1), (1,)][seed // 3 % 3]
    args = leaves(backend, (2, 3, 5), *shapes, dtype=torch.float64)
    print(formula.source)
    expected = formula.reference(*(arg.cpu() for arg in args))
    for result, right in zip(as_tuple(formula.kernel(*args)), expected, strict=True):
        torch.testing.assert_close(result.cpu(), right.expand(result.shape), rtol=1e-12, atol=1e-12)
    check_gradients(formula, *args)
    assert torch.autograd.gradcheck(formula.kernel, args, fast_mode=True)
