"""The functions that the lowering expands, and those that the language writes with them."""

import math

import pytest
import torch
import torch.nn.functional as F
from harness import dtype_id, random
from tensor_support import check_training

import normc


def row_function(expression, parameters="x"):
    header = "import normc\nimport normc.language as nl\n@normc.rowwise\n"
    return normc.parse(f"{header}def f({parameters}):\n    return {expression}").f


SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, -2.0, 3.0, 1e-40, math.inf, -math.inf, math.nan]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=dtype_id)
@pytest.mark.parametrize("name", ["exp2", "expm1", "log2", "log1p", "sin", "cos"])
def test_a_function_is_within_four_units(backend, name, dtype):
    x = random(4, 512, dtype=torch.float64) * torch.tensor([[1e-6], [1.0], [20.0], [1e4]])
    x = torch.cat([x.flatten(), torch.tensor(SPECIAL)]).to(dtype)
    y = row_function(f"nl.{name}(x)")(x.to(backend.device)).cpu()
    info, expected = torch.finfo(dtype), getattr(torch, name)(x.double()).to(dtype)
    torch.testing.assert_close(y, expected, rtol=4 * info.eps, atol=info.tiny, equal_nan=True)


def spread_widely(count=4096):
    """Of every size and sign, and densely where the functions change their formulas."""
    sizes = torch.cat([torch.logspace(-12, 3, count // 2), torch.linspace(0, 4.5, count // 2)])
    return torch.cat([sizes, -sizes, 1 + sizes, 1 - sizes, torch.tensor(SPECIAL)])


@pytest.mark.parametrize(
    ("name", "units"), [("erf", 3), ("tanh", 3), ("log", 3), ("log1p", 3), ("expm1", 3)]
)
def test_a_float32_result_keeps_its_bound_over_the_whole_range(backend, name, units):
    x = spread_widely()
    y = row_function(f"nl.{name}(x)")(x.to(backend.device)).cpu()
    expected = getattr(torch, name)(x.double())
    is_finite = expected.float().isfinite()
    torch.testing.assert_close(y[~is_finite], expected.float()[~is_finite], equal_nan=True)
    unit = 2.0 ** (torch.frexp(expected).exponent.clamp(min=-125) - 24).double()
    assert ((y - expected).abs() / unit)[is_finite].max() <= units


@pytest.mark.parametrize("name", ["sin", "cos"])
def test_a_sine_is_accurate_near_its_zeros_whatever_lies_beside_it(backend, name):
    x = (torch.arange(0, 2**17, 37, dtype=torch.float64) * (math.pi / 2)).float()
    function = row_function(f"nl.{name}(x)")
    y = function(x.to(backend.device)).cpu()
    torch.testing.assert_close(y.double(), getattr(torch, name)(x.double()), rtol=2**-22, atol=0)
    x[1::2] = 1e30
    assert torch.equal(function(x.to(backend.device)).cpu()[::2], y[::2])


NARROW = {
    **{f"nl.{n}(x)": getattr(torch, n) for n in ["erf", "tanh", "expm1", "log", "log2", "log1p"]},
    "nl.pow(x, -0.75)": lambda x: x**-0.75,
}


@pytest.mark.parametrize("expression", NARROW)
def test_a_function_for_a_narrow_result_keeps_its_bounds(backend, expression):
    # Taking the right value off shows the error, which the result would round away.
    x = spread_widely()
    expected = NARROW[expression](x.double())
    right = expected.float().nan_to_num(0, 0, 0)
    function = row_function(f"({expression} - right).to(nl.bfloat16)", "x, right")
    y = function(x.to(backend.device), right.to(backend.device)).cpu().double() + right
    is_finite = expected.float().isfinite()
    torch.testing.assert_close(y[~is_finite].float(), expected.float()[~is_finite], equal_nan=True)
    error, size = (y - expected).abs()[is_finite], expected.abs()[is_finite]
    assert (error <= 2**-14 * size + 2**-133).all()
    assert (error <= 2**-21)[size <= 1].all()


def test_a_difference_that_cancels_gets_the_full_function(backend):
    x = torch.logspace(-2.5, -1, 256).bfloat16()
    y = row_function("((x - nl.tanh(nl.widen(x))) * 1000).to(x.dtype)")(x.to(backend.device))
    expected = (x.double() - x.double().tanh()) * 1000
    torch.testing.assert_close(y.cpu().double(), expected, rtol=2**-5, atol=0)


def test_a_float32_gradient_gets_the_full_function(backend):
    x = torch.logspace(-3, 0, 256).bfloat16().to(backend.device)
    weight = torch.ones(256, device=backend.device, requires_grad=True)
    y = row_function("(nl.erf(nl.widen(x)) * w).to(x.dtype)", "x, w")(x, weight)
    y.backward(torch.ones_like(y))
    torch.testing.assert_close(weight.grad.double(), x.double().erf(), rtol=3 * 2**-23, atol=0)


def test_a_power_has_cs_special_cases(backend):
    x, y = torch.cartesian_prod(*[torch.tensor(SPECIAL)] * 2).T
    found = row_function("nl.pow(x, y)", "x, y")(x.to(backend.device), y.to(backend.device)).cpu()
    expected = x.double().pow(y.double()).float()
    torch.testing.assert_close(found, expected, rtol=2**-21, atol=1e-38, equal_nan=True)


@pytest.mark.parametrize(
    ("expression", "formula"),
    [
        ("nl.relu(x) + nl.leaky_relu(x, 0.2)", lambda x: F.relu(x) + F.leaky_relu(x, 0.2)),
        (
            "nl.silu(x) + nl.mish(x) + nl.softplus(x)",
            lambda x: F.silu(x) + F.mish(x) + F.softplus(x),
        ),
        ("nl.gelu(x) * nl.gelu(x, 'tanh')", lambda x: F.gelu(x) * F.gelu(x, approximate="tanh")),
        ("nl.lerp(x, nl.square(x), 0.3) * nl.sign(x)", lambda x: x.lerp(x * x, 0.3) * x.sign()),
        ("nl.reciprocal(x * x + 1) * nl.detach(x)", lambda x: x.detach() / (x * x + 1)),
        ("nl.sin(x) * nl.cos(x) + nl.exp2(x)", lambda x: x.sin() * x.cos() + x.exp2()),
        ("nl.pow(x * x + 1, x) + nl.expm1(x)", lambda x: (x * x + 1) ** x + x.expm1()),
        ("nl.log2(x * x + 1) + nl.log1p(x * x)", lambda x: (x * x + 1).log2() + (x * x).log1p()),
    ],
)
def test_a_row_function_has_pytorchs_gradient(backend, expression, formula):
    check_training(row_function(expression), formula, random(3, 40, device=backend.device))
