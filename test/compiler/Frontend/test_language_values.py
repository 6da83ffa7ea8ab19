"""What each operator and builtin computes, and in which dtype."""

import math

import pytest
import torch
from harness import FLOATS, dtype_id, random

import normc

f16, bf16, f32, f64 = FLOATS
i8, u8, i32, i64 = torch.int8, torch.uint8, torch.int32, torch.int64


def evaluate(expression, x, y=None):
    source = (
        "import normc\nimport normc.language as nl\n"
        f"@normc.rowwise\ndef f(x, y):\n    return {expression}\n"
    )
    return normc.parse(source).f(x, y)


@pytest.mark.parametrize(
    ("expression", "left", "right", "result"),
    [
        ("x + y", f16, f16, f16),
        ("x + y", f16, bf16, f16),
        ("x + y", bf16, f32, f32),
        ("x + y", f32, f64, f64),
        ("x * y", f16, i64, f16),
        ("x * y", bf16, i32, f32),
        ("x * 2.5", bf16, bf16, bf16),
        ("x * 2.5", i32, i32, f32),
        ("x * 2.5", i32, f64, f64),
        ("x + 1", i8, i8, i8),
        ("x + y", i8, u8, u8),
        ("x + y", u8, i32, i32),
        ("x + y", torch.bool, torch.bool, i32),
        ("x / y", f16, f16, f32),
        ("x / y", i32, i32, f32),
        ("x < y", f16, i32, torch.bool),
        ("nl.maximum(x, y)", f16, f16, f16),
        ("nl.maximum(x, y)", bf16, bf16, f32),
        ("nl.clamp(x, 0.0, 1.0)", f16, f16, f32),
        ("nl.sum(x)", bf16, bf16, f32),
        ("nl.max(x)", i8, i8, i32),
        ("nl.mean(x)", i32, i32, f32),
        ("nl.widen(x)", f64, f64, f64),
        ("nl.where(x > 0, y, 0)", f32, f16, f16),
        ("nl.sqrt(x)", bf16, bf16, bf16),
    ],
    ids=dtype_id,
)
def test_promotion(expression, left, right, result):
    ones = torch.ones(2, 4)
    assert evaluate(expression, ones.to(left), ones.to(right)).dtype == result


def test_operators_match_pytorch_on_integers(backend):
    x = (random(3, 50) * 1000).to(i32).to(backend.device)
    y = (random(3, 50, seed=1).abs() * 9 + 1).to(i32).to(backend.device)
    shared = "x + y, x - y * 3, -x, ~x, x & y, x | y, x ^ y, x << y, x >> y, x <= y, x ** 2, abs(x)"
    expected = eval(shared, {"x": x, "y": y})
    expected += (x.div(y, rounding_mode="trunc"), x.fmod(y), x.minimum(y), (x > 0) & (x < y))
    expected += (x.sum(-1, True).to(i32), x.amax(-1, True), x.amin(-1, True))
    actual = evaluate(
        f"{shared}, x // y, x % y, min(x, y), 0 < x < y, nl.sum(x), x.max(), nl.min(x, 0)", x, y
    )
    for index, (got, want) in enumerate(zip(actual, expected, strict=True)):
        assert torch.equal(got, want), index


def test_no_integer_operation_traps(backend):
    x = torch.tensor([[7, -(2**31), -5, 1]], dtype=i32, device=backend.device)
    y = torch.tensor([[0, -1, 40, 32]], dtype=i32, device=backend.device)
    results = [r[0].tolist() for r in evaluate("x // y, x % y, x << y, x >> y", x, y)]
    assert results == [[7, -(2**31), 0, 0], [0, 0, -5, 1], [7, 0, 0, 0], [7, -1, -1, 0]]


@pytest.mark.parametrize(
    "constant",
    ["-7 // 2", "-7 % 3", "7 / 2", "2 ** -2", "-2 ** 2", "1 << 4 | 3", "7.5 // -2", "1 < 2 < 2"],
)
def test_constants_fold_as_in_python(constant):
    assert evaluate(f"x + ({constant})", torch.zeros(1, 1)).item() == eval(constant)


@pytest.mark.parametrize("dtype", [f16, bf16], ids=dtype_id)
def test_every_16_bit_float_converts_exactly(backend, dtype):
    """Also the ties between neighbours, and the values just either side of them."""
    values = torch.arange(2**16, dtype=i32).to(torch.int16).view(dtype).view(64, -1)
    wide = evaluate("nl.widen(x)", values.to(backend.device)).cpu()
    torch.testing.assert_close(wide, values.float(), rtol=0, atol=0, equal_nan=True)

    finite = values[values.isfinite() & (values.view(torch.int16) >= 0)]
    low, high = finite[:-1].double(), finite[1:].double()
    tie = (low + high) / 2
    even = torch.where(finite[:-1].view(torch.int16) % 2 == 0, low, high)
    expected = torch.stack([low, even, high, -even])
    for source in (f32, f64):
        exact = tie.to(source)
        near = [exact.nextafter(low.to(source)), exact, exact.nextafter(high.to(source)), -exact]
        rounded = evaluate("x.to(y)", torch.stack(near).to(backend.device), dtype)
        assert torch.equal(rounded.cpu().double(), expected)
        edges = torch.tensor([[math.nan, math.inf, -torch.finfo(source).max]], dtype=source)
        rounded = evaluate("x.to(y)", edges.to(backend.device), dtype)[0].tolist()
        assert math.isnan(rounded[0]) and rounded[1:] == [math.inf, -math.inf]


def test_a_small_literal_is_not_rounded_away_in_a_comparison_or_a_maximum():
    floor, below = evaluate("nl.maximum(x, 1e-12), x < 1e-8", torch.zeros(1, 1, dtype=f16))
    assert floor.item() == pytest.approx(1e-12, rel=1e-7, abs=0)
    assert below.item()


def test_each_conversion_of_a_chain_rounds():
    x = torch.tensor([[2**24 + 2**16 + 1]])
    twice, once = evaluate("x.to(nl.float32).to(nl.bfloat16), x.to(nl.bfloat16)", x)
    assert (twice.item(), once.item()) == (2**24, 2**24 + 2**17)


def test_floats_saturate_into_integers(backend):
    x = torch.tensor([[-1e9, -1.9, 1.9, 300, math.nan]], device=backend.device)
    signed, unsigned, flags = evaluate("x.to(nl.int8), x.to(nl.uint8), x.to(nl.int1)", x)
    assert signed.tolist() == [[-128, -1, 1, 127, 0]]
    assert unsigned.tolist() == [[0, 0, 1, 255, 0]]
    assert flags.all()


@pytest.mark.parametrize("dtype", [f32, f64], ids=dtype_id)
def test_functions_are_accurate_over_their_whole_range(backend, dtype):
    info = torch.finfo(dtype)
    sizes = torch.logspace(math.log10(info.tiny) - 3, math.log10(info.max) - 1, 2000, dtype=f64)
    edge = -math.log(info.tiny * info.eps) + 5
    special = torch.tensor([0, math.inf, -math.inf, math.nan])
    x = torch.cat([sizes, -sizes, torch.linspace(-edge, edge, 2001), random(2000), special])
    x = x.to(dtype)[None]
    names = ["exp", "log", "tanh", "sigmoid", "sqrt", "rsqrt"]
    results = evaluate(", ".join(f"nl.{name}(x)" for name in names), x.to(backend.device))
    for name, result in zip(names, [r.cpu() for r in results], strict=True):
        expected = getattr(x.double(), name)()
        units = torch.full_like(expected, 3)
        if name in ("exp", "sigmoid") and dtype == f32 and backend.name != "cpu":
            units += x.abs().nan_to_num(0, 0, 0)  # the GPU's exponential rounds x * log2(e)
        floor = info.tiny if name == "sigmoid" else info.tiny * info.eps
        close = (result.double() - expected).abs() <= units * info.eps * expected.abs() + floor
        same = (result == expected.to(dtype)) | (result.isnan() & expected.isnan())
        assert (close | same).all(), (name, x[~(close | same)][:5])


def test_max_and_min_skip_padding(backend):
    x = -random(3, 37).abs() - 1
    top, bottom = (r.cpu()[:, 0] for r in evaluate("nl.max(x), nl.min(-x)", x.to(backend.device)))
    assert torch.equal(top, x.amax(-1))
    assert torch.equal(bottom, -top)


def test_a_row_function_can_see_its_columns(backend):
    x = random(2, 70, device=backend.device)
    columns, width = evaluate("nl.arange(0, x.shape[-1]) + nl.zeros(x.shape, x.dtype), len(x)", x)
    assert columns.tolist() == [list(range(70))] * 2
    assert width.tolist() == [[70]] * 2


def test_a_file_constant_has_the_value_that_python_would_give_it():
    module = normc.parse(
        "import math, normc\nA = 1\nB, C = A * 2, math.pi\nA += 10\n"
        "@normc.rowwise\ndef f(x, k=A):\n    return x + A + B + C + k\nA = 100\n"
    )
    assert module.f(torch.zeros(1, 1, dtype=f64)).item() == 100 + 2 + math.pi + 11


@pytest.mark.parametrize(
    ("dtype", "sign"), [(torch.int64, 1), (torch.int64, -1), (torch.uint64, 1)]
)
def test_a_long_integer_is_rounded_to_bfloat16_once(backend, dtype, sign):
    tie = 2**60 + 2**52
    nearest = {tie + 1: 2**60 + 2**53, tie: 2**60, tie + 2**53 - 1: 2**60 + 2**53, 259: 260, 1: 1}
    x = torch.tensor([sign * number for number in nearest], dtype=dtype).to(backend.device)
    y = evaluate("x.to(nl.bfloat16)", x)
    assert y.tolist() == [sign * number for number in nearest.values()]
