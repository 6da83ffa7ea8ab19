"""Second and higher derivatives, forward mode and `torch.func` give PyTorch's values."""

import functools
import itertools

import numpy as np
import pytest
import torch
from derivative_cases import CASES, standardise
from harness import random
from tensor_support import as_tuple, assert_near, define, image, order_of
from torch import func
from torch.autograd import grad, gradcheck, gradgradcheck

import normc
from normc import ops

each_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)


def leaves(tensors):
    return tuple(t.detach().requires_grad_() for t in tensors)


def loss_of(function):
    def loss(*tensors):
        return sum((y.sin() * y).sum() for y in as_tuple(function(*tensors)))

    return loss


def assert_same(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=1e-9, atol=1e-9)


@each_case
def test_gradcheck(case):
    assert gradcheck(
        case.function,
        leaves(case.make()),
        check_forward_ad=True,
        check_batched_grad=True,
        check_batched_forward_grad=True,
    )


@each_case
def test_gradgradcheck(case):
    assert gradgradcheck(
        case.function, leaves(case.make()), check_fwd_over_rev=True, check_batched_grad=True
    )


def penalise(function, tensors, order):
    """Takes the gradient of the norm of a gradient, so many times."""
    tensors = leaves(tensors)
    loss = loss_of(function)(*tensors)
    for _ in range(order - 1):
        loss = sum(g.square().sum() for g in grad(loss, tensors, create_graph=True)).log()
    return grad(loss, tensors)


@pytest.mark.parametrize("name", ["add", "group"])
def test_a_gradient_penalty_on_every_backend(name, backend):
    case = CASES[name]
    tensors = case.make(backend.device, torch.float32)
    expected = penalise(case.formula, [t.double() for t in tensors], 2)
    for actual, right in zip(penalise(case.function, tensors, 2), expected, strict=True):
        assert_near(actual, right, units=512)


@pytest.mark.parametrize("name", ["add", "softmax", "statistic"])
def test_third_derivatives(name):
    case = CASES[name]
    assert_same(penalise(case.function, case.make(), 3), penalise(case.formula, case.make(), 3))


def test_a_gradient_has_the_same_bits_and_format_with_a_graph():
    x = image(2, 4, 2, 2, layout="channels_last").requires_grad_()
    y = ops.group_norm(x, 2)
    dy = torch.empty_like(y).normal_().requires_grad_()
    (plain,), (linked,) = grad(y, x, dy, retain_graph=True), grad(y, x, dy, create_graph=True)
    assert torch.equal(plain, linked)
    for second in grad(linked, (x, dy), x.detach()):
        assert second.dtype == x.dtype and order_of(second) == order_of(x)


def everything(count):
    return tuple(range(count))


TRANSFORMS = {
    "grad": lambda f, t: func.grad(loss_of(f), everything(len(t)))(*t),
    "vjp": lambda f, t: (pair := func.vjp(f, *t))[1](pair[0]),
    "jvp": lambda f, t: func.jvp(f, t, tuple(x.cos() for x in t)),
    "jacrev": lambda f, t: func.jacrev(f, everything(len(t)))(*t),
    "jacfwd": lambda f, t: func.jacfwd(f, everything(len(t)))(*t),
    "hessian": lambda f, t: func.hessian(loss_of(f))(*t),
    "forward twice": lambda f, t: func.jacfwd(func.jacfwd(loss_of(f)), len(t) - 1)(*t),
    "reverse twice": lambda f, t: func.jacrev(func.jacrev(loss_of(f), len(t) - 1))(*t),
    "reverse over forward": lambda f, t: func.jacrev(func.jacfwd(loss_of(f)))(*t),
    "per sample": lambda f, t: func.vmap(
        func.grad(loss_of(f), everything(len(t))), (1, *[None] * (len(t) - 1))
    )(torch.stack([t[0], t[0].sin(), 2 * t[0]], 1), *t[1:]),
    "ensemble": lambda f, t: func.vmap(f, (*[None] * (len(t) - 1), -1))(
        *t[:-1], torch.stack([t[-1], t[-1].cos()], -1)
    ),
}


@pytest.mark.parametrize(
    ("name", "transform"),
    [
        *itertools.product(["rms", "statistic"], TRANSFORMS),
        *itertools.product(["add", "group", "batch"], ["hessian", "per sample", "ensemble"]),
    ],
)
def test_transforms(name, transform):
    case = CASES[name]
    apply, tensors = TRANSFORMS[transform], case.make()
    if name == "batch" and transform == "per sample":
        with pytest.raises(normc.ArgumentError, match=r"under vmap.*running statistics"):
            apply(case.function, tensors)
    else:
        assert_same(apply(case.function, tensors), apply(case.formula, tensors))


@pytest.mark.parametrize(
    ("name", "transform"), [("rms", "hessian"), ("group", "jvp"), ("group", "per sample")]
)
def test_transforms_inside_torch_compile(name, transform):
    torch.compiler.reset()
    case, apply = CASES[name], TRANSFORMS[transform]
    compiled = torch.compile(
        functools.partial(apply, case.function), backend="aot_eager", fullgraph=True
    )
    assert_same(compiled(case.make()), apply(case.formula, case.make()))


@pytest.mark.parametrize("size", [0, 1, 3])
@pytest.mark.parametrize("name", ["rms", "statistic"])
def test_nested_batches_and_their_backward(name, size, backend):
    case = CASES[name]
    x, *rest = case.make(backend.device)
    x = x * random(2, size, *[1] * x.ndim, dtype=x.dtype).to(x.device)

    def run(function):
        tensors = leaves([x, *rest])
        dims = (0, *[None] * len(rest))
        y = func.vmap(func.vmap(function, dims), dims)(*tensors)
        return y, grad(y.sin().sum(), tensors)

    actual = run(case.function)
    if size:
        assert_same(actual, run(case.formula))
    else:
        assert actual[0].shape[:2] == x.shape[:2] and not any(g.any() for g in actual[1])


def test_batched_running_statistics_are_each_updated():
    x, mean, variance = random(3, 5, 4), torch.zeros(3, 4), torch.ones(3, 4)
    y = func.vmap(functools.partial(ops.batch_norm, training=True))(x, mean, variance)
    assert_near(y, standardise(x.double(), 1))
    assert_near(mean, 0.1 * x.double().mean(1))
    assert_near(variance, 0.9 + 0.1 * x.double().var(1))


def test_functional_call():
    ours, stock = normc.nn.GroupNorm(2, 4), torch.nn.GroupNorm(2, 4)
    x, weight, bias = CASES["group"].make()

    def gradients(module):
        def loss(parameters, sample):
            return func.functional_call(module, parameters, sample[None]).sin().sum()

        parameters = {"weight": weight, "bias": bias}
        return func.vmap(func.grad(loss), (None, 0))(parameters, x.contiguous())

    assert_same(gradients(ours), gradients(stock))


@pytest.mark.parametrize("transform", ["jvp", "hessian", "reverse twice"])
def test_nothing_goes_through_a_detached_value(transform):
    function, formula = define("return (x * x.square().mean(-1, True).detach().rsqrt()) ** 3")
    x = random(2, 4, dtype=torch.float64)
    assert_same(TRANSFORMS[transform](function, (x,)), TRANSFORMS[transform](formula, (x,)))
    assert_same(penalise(function, [x], 2), penalise(formula, [x], 2))


def test_a_statistic_that_is_only_compared_needs_no_input():
    function, formula = define("return w.exp() * (x.sum(0).log() > 0)", "x, w")
    tensors = random(3, 4, dtype=torch.float64).abs() / 2, random(4, dtype=torch.float64)

    def penalty(f):
        x, w = leaves(tensors)
        (dw,) = grad(f(x, w).square().sum(), w, create_graph=True)
        return grad(dw.square().sum(), w)

    assert_same(penalty(function), penalty(formula))


def test_results_of_integers_have_no_tangent():
    function, formula = define("return x.max(-1)[1], x * x")
    x = random(3, 4, dtype=torch.float64)

    def tangent(f):
        return func.jvp(lambda x: f(x)[::-1], (x,), (x.cos(),), has_aux=True)

    assert_same(tangent(function), tangent(formula))


def test_an_array_beside_the_tensors_is_a_constant():
    case = CASES["rms"]
    x, weight = case.make()
    actual = penalise(lambda x: case.function(x, np.asarray(weight)), [x], 2)
    assert_same(actual, penalise(lambda x: case.formula(x, weight), [x], 2))


def test_the_explicit_backward_is_differentiable():
    def function(dy, x, weight):
        rstd = (x.square().mean(-1, keepdim=True) + 0.25).rsqrt()
        return ops.rms_norm_backward(dy, x, weight, rstd)

    shapes = (3, 4), (3, 4), (4,)
    tensors = [random(*shape, dtype=torch.float64, seed=i) for i, shape in enumerate(shapes)]
    assert gradcheck(function, leaves(tensors), check_forward_ad=True)


@pytest.mark.parametrize("name", ["add", "statistic"])
def test_an_exported_program_has_them_too(name):
    case = CASES[name]

    class Calls(torch.nn.Module):
        def forward(self, *tensors):
            return case.function(*tensors)

    module = torch.export.export(Calls(), case.make(), strict=False).module()
    assert_same(penalise(module, case.make(), 2), penalise(case.formula, case.make(), 2))
    assert gradcheck(module, leaves(case.make()), check_batched_grad=True, fast_mode=True)


@each_case
def test_meta_tensors_give_meta_results(case):
    real, meta = leaves(case.make()), leaves(case.make("meta"))
    for tensors in real, meta:
        loss_of(case.function)(*tensors).backward()

    def describe(tensors):
        results = [*as_tuple(case.function(*tensors)), *(t.grad for t in tensors)]
        assert all(result.device == tensors[0].device for result in results)
        return [(result.shape, result.stride(), result.dtype) for result in results]

    assert describe(meta) == describe(real)


@pytest.mark.parametrize("name", ["rms", "group"])
def test_functionalize(name):
    case = CASES[name]
    actual = func.grad(func.functionalize(loss_of(case.function)))(*case.make())
    assert_same(actual, func.grad(loss_of(case.formula))(*case.make()))
