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
