"""A tangent that reaches a kernel is an error on every route, and one that does not is kept."""

import pytest
import torch
from harness import random
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from user_kernels import unit_rows

import normc
from normc import nn, ops

# Dynamo wraps the error in one of its own.
REFUSAL = r"forward-mode differentiation|transform of torch\.func"
with_and_without_grad = pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad])


@pytest.fixture(autouse=True)
def fresh_dynamo():
    torch.compiler.reset()


class Calls(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def by_jvp(function, x):
    return torch.func.jvp(function, (x,), (x.cos(),))[1]


def by_jacfwd(function, x):
    return torch.func.jacfwd(function)(x)


def by_dual(function, x):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(function(forward_ad.make_dual(x, x.cos()))).tangent


def by_the_outer_of_two_levels(function, x):
    return by_jvp(lambda x: by_jvp(lambda other: other * function(x), torch.ones(3, 8)), x)


WAYS = [by_jvp, by_jacfwd, by_dual, by_the_outer_of_two_levels]
ROWS = random(3, 8, seed=5)


def overwritten(x):
    y = x + 1
    ops.rms_norm(ROWS, out=y)
    return y


FUNCTIONS = {
    "rows": lambda x: ops.layer_norm(x + 1) + x,
    "weight": lambda x: ops.rms_norm(ROWS, x[0]) + x,
    "into out": lambda x: ops.rms_norm(x + 1, out=torch.zeros(3, 8)) + x,
    "over out": overwritten,
    "gradient": lambda x: ops.rms_norm_backward(x, ROWS, None, ROWS[:, :1].abs())[0] + x,
}


@with_and_without_grad
@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_eager(name, way, mode):
    with mode(), pytest.raises(normc.ArgumentError, match=REFUSAL):
        way(FUNCTIONS[name], random(3, 8))


@pytest.mark.parametrize("name", FUNCTIONS)
def test_graphs(name, tmp_path):
    x = random(3, 8)
    program = torch.export.export(Calls(FUNCTIONS[name]), (x,), strict=False)
    torch.export.save(program, tmp_path / "saved.pt2")
    programs = program, program.run_decompositions(), torch.export.load(tmp_path / "saved.pt2")
    for graph in [*(p.module() for p in programs), make_fx(FUNCTIONS[name])(x)]:
        for way in WAYS:
            for mode in (torch.enable_grad, torch.no_grad):
                # PyTorch 2.6 has no transform of a functionalised operator, which is a KeyError.
                with mode(), pytest.raises((normc.Error, KeyError), match=f"{REFUSAL}|Jvp"):
                    way(graph, x)


@with_and_without_grad
@pytest.mark.parametrize("backend", ["eager", "aot_eager", "inductor"])
@pytest.mark.parametrize("way", WAYS)
def test_inside_torch_compile(way, backend, mode):
    module = nn.LayerNorm(8)
    with mode(), pytest.raises(Exception, match=REFUSAL):
        torch.compile(lambda x: way(lambda x: module(x + 1) + x, x), backend=backend)(random(3, 8))


@with_and_without_grad
@pytest.mark.parametrize("backend", ["eager", "aot_eager", "inductor"])
@pytest.mark.parametrize("name", ["rows", "into out"])
def test_around_a_function_that_is_already_compiled(name, backend, mode):
    function, x = torch.compile(FUNCTIONS[name], backend=backend), random(3, 8)
    with mode():
        function(x)
        with pytest.raises(Exception, match=REFUSAL):
            by_dual(function, x)


@pytest.mark.parametrize("route", ["eager", "compile", "export"])
def test_a_norm_that_no_tangent_reaches_is_a_constant(route):
    def function(x):
        return x * ops.rms_norm(ROWS)

    x = random(3, 8)
    if route == "compile":
        tangent = torch.compile(by_jvp, backend="aot_eager", fullgraph=True)(function, x)
    elif route == "export":
        tangent = by_jvp(torch.export.export(Calls(function), (x,), strict=False).module(), x)
    else:
        tangent = by_dual(function, x)
    assert torch.equal(tangent, x.cos() * ops.rms_norm(ROWS))


def test_a_pointer_level_kernel_takes_a_tangent_only_inside_a_function_that_has_a_jvp():
    def launch(x):
        y = torch.empty(3, 8)
        unit_rows[(3,)](x, y, 8, 8, 0.0)
        return y

    class Own(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: launch(x))
        jvp = staticmethod(lambda ctx, tangent: tangent * 2)

    x = random(3, 8)
    with pytest.raises(normc.ArgumentError, match=REFUSAL):
        by_dual(launch, x)
    assert torch.equal(by_dual(Own.apply, x), x.cos() * 2)
