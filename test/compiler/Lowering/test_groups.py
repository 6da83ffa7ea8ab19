"""The builtins that mix neighbouring elements of a row."""

import json

import pytest
import torch
from autograd_support import Formula, check_gradients, leaves
from cli_support import Shell
from harness import Poisoned, dtype_id, random

import normc
from normc import Schedule

GROUPS = Formula("""
    def f(x, size: nl.constexpr):
        least = nl.per_group(nl.group_min(x, size), size)
        return nl.group_sum(x, size), nl.group_max(x, size), least
""")
SWAP = Formula("""
    def f(x, distance: nl.constexpr):
        return nl.swap(x + 1, distance)
""")


def whole_numbers(backend, *shape, dtype=torch.float32):
    """Their sums are exact. All are of one sign, so that padding would show in an extreme."""
    numbers = (random(*shape) * 20).round().abs() + 1
    numbers[::2] *= -1
    return numbers.to(dtype).to(backend.device)


def check_exactly(formula, x, count, **options):
    expected = formula.reference(x.double(), count)
    expected = expected if isinstance(expected, tuple) else (expected,)
    outs = [Poisoned(y.to(torch.promote_types(x.dtype, torch.float32))) for y in expected]
    tensors = tuple(out.tensor for out in outs)
    formula.kernel(x, count, out=tensors if len(outs) > 1 else tensors[0], **options)
    for out, right in zip(outs, expected, strict=True):
        assert torch.equal(out.checked().double(), right)


@pytest.mark.parametrize(
    ("width", "size"),
    [(1, 2), (6, 4), (64, 8), (128, 128), (200, 128), (1001, 32), (4099, 512), (70000, 128)],
)
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float64], ids=dtype_id)
def test_groups_are_reduced(backend, width, size, dtype):
    check_exactly(GROUPS, whole_numbers(backend, 3, width, dtype=dtype), size)


@pytest.mark.parametrize(
    ("width", "distance"),
    [(1, 1), (7, 1), (128, 64), (96, 48), (100, 7), (300, 256), (4099, 2), (70000, 35000)],
)
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float64], ids=dtype_id)
def test_runs_are_swapped(backend, width, distance, dtype):
    check_exactly(SWAP, whole_numbers(backend, 3, width, dtype=dtype), distance)


@pytest.mark.parametrize(
    "fields",
    [
        {"threads_per_row": 2, "vector_width": 4},
        {"threads_per_row": 4, "vector_width": 4, "BLOCK_SIZE_N": 16},
        {"threads_per_row": 192, "vector_width": 2},
        {"threads_per_row": 64, "vector_width": 16},
    ],
    ids=str,
)
def test_any_schedule_keeps_groups_together(backend, fields):
    x = whole_numbers(backend, 5, 405)
    check_exactly(GROUPS, x, 64, schedule=Schedule(**fields))
    check_exactly(SWAP, x, 32, schedule=Schedule(**fields))


def test_widths_that_share_a_general_variant(backend, monkeypatch):
    groups, swap = Formula(GROUPS.source), Formula(SWAP.source)
    with monkeypatch.context() as patch:
        patch.setenv("NORMC_TARGET", "cpu")
        for width in range(1, 65):
            groups.kernel(torch.ones(width), 16), swap.kernel(torch.ones(width), 1)
    for width in (200, 203, 250):
        check_exactly(groups, whole_numbers(backend, 3, width), 16)
        for distance in (16, 24):
            check_exactly(swap, whole_numbers(backend, 3, width), distance)


@pytest.mark.parametrize(("width", "distance"), [(128, 64), (96, 48), (8000, 4000), (8192, 1)])
def test_a_swap_may_overwrite_its_row(backend, width, distance):
    x = whole_numbers(backend, 9, width)
    expected = SWAP.reference(x, distance)
    assert torch.equal(SWAP.kernel(x, distance, out=x), expected)


@pytest.mark.parametrize(
    "expression",
    [
        "v * nl.rsqrt(nl.group_sum(v * v, 16) + 1) * weight",
        "(v - nl.group_max(v, 64)) * nl.group_min(v * weight, 4)",
        "nl.swap(v * weight, 8) * v * nl.rsqrt(nl.mean(v * v) + 1)",
        "nl.swap(nl.swap(v * weight, 12) * v, 5) * nl.rsqrt(nl.mean(v * v) + 1)",
    ],
)
def test_gradients(backend, expression):
    formula = Formula(f"def f(x, weight):\n    v = nl.widen(x)\n    return {expression}")
    check_gradients(formula, *leaves(backend, (11, 200), (200,)))


def test_an_artifact_keeps_the_size_of_a_group(normc_cli, tmp_path):
    sh = Shell(normc_cli, tmp_path)
    signature = {"x": "f32[?,300]", "weight": "f32[300]", "block": 128}
    kernels = [{"kernel": "rms_norm_quant", "signatures": [signature]}]
    (sh / "m.json").write_text(json.dumps({"version": 1, "targets": ["cpu"], "kernels": kernels}))
    sh.succeeds("build", "m.json")
    x, weight = random(5, 300), random(300, seed=1)
    _, scales = normc.load(sh / "m.normc").rms_norm_quant(x, weight, block=128)
    assert scales.shape == (5, 3)
    assert torch.equal(scales, normc.ops.rms_norm_quant(x, weight, scale="block")[1])


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("nl.group_sum(x, 48)", "power of two from 2 to 512, not 48"),
        ("nl.group_sum(x, 1024)", "not 1024"),
        ("nl.group_sum(x, x.shape[-1])", "nl.constexpr"),
        ("nl.group_max(nl.sum(x), 4)", "expected a row"),
        ("nl.per_group(x, 4) + 1", "can only be returned"),
        ("nl.per_group(x, 4)", "has no derivative"),
        ("nl.swap(x, 0)", "from 1 to"),
        ("nl.swap(nl.group_sum(x, 4), 3)", "computes its row again"),
    ],
)
def test_mistakes_are_located(expression, cause):
    with pytest.raises(normc.CompileError, match=rf"(?s)<string>:5:\d+: error: .*{cause}"):
        Formula(f"def f(x):\n    return {expression}").kernel(random(2, 64).requires_grad_())


def test_a_vector_too_short_for_a_group_is_refused(monkeypatch):
    monkeypatch.setenv("NORMC_TARGET", "sim:sm_90")
    with pytest.raises(normc.ArgumentError, match="raise vector_width"):
        GROUPS.kernel(random(2, 512), 128, schedule=Schedule(vector_width=2))
