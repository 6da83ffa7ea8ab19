"""A tangent gets through a kernel on every route, or is an error where PyTorch would drop it."""

import pytest
import torch
from harness import random
from ops_support import formula
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from user_kernels import unit_rows

import normc
from normc import nn, ops

# Dynamo wraps the error in one of its own.
REFUSAL = "forward-mode differentiation"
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
    return by_jvp(lambda x: by_jvp(lambda other: other * function(x), torch.ones_like(x)), x)


WAYS = [by_jvp, by_jacfwd, by_dual, by_the_outer_of_two_levels]
ROWS = random(3, 8, seed=5)


def rms(x, weight=None):
    return formula(x, weight=weight)


def overwritten(x):
    y = x + 1
    ops.rms_norm(ROWS, out=y)
    return y + x


def explicit_backward(dy):
    rstd = ROWS[:, :1].abs()
    return rstd * (dy - ROWS * rstd**2 * (dy * ROWS).mean(-1, keepdim=True))


FUNCTIONS = {
    "rows": (
        lambda x: ops.layer_norm(x + 1) + x,
        lambda x: formula(x + 1, centre=True, eps=1e-5) + x,
    ),
    "weight": (lambda x: ops.rms_norm(ROWS, x[0]) + x, lambda x: rms(ROWS, x[0]) + x),
    "into out": (lambda x: ops.rms_norm(x + 1, out=x * 0) + x, lambda x: rms(x + 1) + x),
    "over out": (overwritten, lambda x: rms(ROWS) + x),
    "gradient": (
        lambda x: ops.rms_norm_backward(x, ROWS, None, ROWS[:, :1].abs())[0] + x,
        lambda x: explicit_backward(x) + x,
    ),
}


def assert_tangent(actual, way, name, x):
    expected = way(FUNCTIONS[name][1], x.double())
    torch.testing.assert_close(actual.double(), expected, rtol=0, atol=1e-5 * expected.abs().max())


@with_and_without_grad
@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_eager(name, way, mode):
    x = random(3, 8)
    with mode():
        assert_tangent(way(FUNCTIONS[name][0], x), way, name, x)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_graphs(name, tmp_path):
    x, function = random(3, 8), FUNCTIONS[name][0]
    program = torch.export.export(Calls(function), (x,), strict=False)
    torch.export.save(program, tmp_path / "saved.pt2")
    programs = [program, torch.export.load(tmp_path / "saved.pt2")]
    # PyTorch has no transform of an operator that it has functionalised.
    programs += [] if name.endswith("out") else [program.run_decompositions()]
    for graph in [*(p.module() for p in programs), make_fx(function)(x)]:
        for way in WAYS:
            for mode in (torch.enable_grad, torch.no_grad):
                with mode():
                    assert_tangent(way(graph, x), way, name, x)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    ("backend", "mode"), [("eager", torch.no_grad), ("aot_eager", torch.enable_grad)]
)
def test_inside_torch_compile(way, backend, mode):
    module, x = nn.LayerNorm(8), random(3, 8)
    with mode():
        function = torch.compile(lambda x: way(lambda x: module(x + 1) + x, x), backend=backend)
        assert_tangent(function(x).detach(), way, "rows", x)


def test_inside_inductor():
    x = random(3, 8)
    function = torch.compile(lambda x: by_jvp(FUNCTIONS["rows"][0], x), fullgraph=True)
    assert_tangent(function(x), by_jvp, "rows", x)


@with_and_without_grad
@pytest.mark.parametrize("backend", ["eager", "aot_eager", "inductor"])
def test_around_a_function_that_is_already_compiled(backend, mode):
    function, x = torch.compile(FUNCTIONS["rows"][0], backend=backend), random(3, 8)
    with mode():
        function(x)
        if backend == "inductor":
            with pytest.raises(Exception, match=REFUSAL):
                by_dual(function, x)
        else:
            assert_tangent(by_dual(function, x), by_dual, "rows", x)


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
