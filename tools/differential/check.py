"""Compares what normc computes for a case with what the reference allows."""

from collections.abc import Iterator

import numpy as np

import normc
from tools.differential.cases import Case
from tools.differential.dtypes import REAL, Array, DType
from tools.differential.gradients import expected_gradients
from tools.differential.launch import Actual, ScheduleRefused, launch
from tools.differential.reference import Expected, evaluate
from tools.differential.targets import Target
from tools.differential.tensors.cases import TensorCase
from tools.differential.tensors.check import check_tensor_function
from tools.differential.values import Undefined, Value
from tools.differential.verdicts import AnyCase, Verdict


def check(case: AnyCase, target: Target) -> Verdict:
    if isinstance(case, TensorCase):
        return check_tensor_function(case, target)
    with np.errstate(all="ignore"):
        try:
            expected = evaluate(case, is_gpu=target.is_gpu)
        except Undefined as reason:
            return Verdict(case, detail=str(reason), is_undefined=True)
        while True:
            try:
                return _compare(case, expected, launch(case, target))
            except ScheduleRefused as refusal:
                case = case.without_pin(refusal.field, [*getattr(case, refusal.field)][-1])
            except normc.Error as error:
                return Verdict.of_error(case, error)


def assert_agrees(case: AnyCase, target: str) -> None:
    verdict = check(case, Target(target))
    if verdict.fault or verdict.is_undefined:
        raise AssertionError(f"seed {case.seed} on {target}: {verdict.detail}\n{case.source}")


def _pairs(
    case: Case, expected: Expected, actual: Actual
) -> Iterator[tuple[str, tuple[Array, DType], Value, Array | bool]]:
    """Each name, what it holds, what it may hold, and which of its elements were computed."""
    for index, pair in enumerate(zip(actual.results, expected.results, strict=True)):
        yield f"result {index}", *pair, True
    for name, memory in expected.memories.items():
        found = actual.memories[name], memory.dtype
        written = memory.is_written & (not case.is_row_function)
        yield f"memory {name}", found, Value(memory.dtype, memory.bounds), written
    if case.differentiated:
        inputs = {
            x.name: expected.memories[x.memory].bounds.low[case.places(x)] for x in case.operands
        }
        for name, right in expected_gradients(case, inputs, actual.incoming).items():
            yield f"gradient {name}", actual.gradients[name], right, True


def _compare(case: Case, expected: Expected, actual: Actual) -> Verdict:
    elements = sharp = 0
    for name, (numbers, dtype), right, is_computed in _pairs(case, expected, actual):
        if (dtype, numbers.shape) != (right.dtype, right.shape):
            types = f"{dtype.name}{list(numbers.shape)}, not {right.dtype.name}{list(right.shape)}"
            return Verdict(case, "wrong type", f"{name} is {types}")
        low, high = right.bounds
        if (is_wrong := ~right.bounds.holds(numbers)).any():
            at = tuple(np.argwhere(is_wrong)[0].tolist())
            allowed = f"from {low[at]} to {high[at]}" if low[at] < high[at] else f"{low[at]}"
            detail = (
                f"{name} is {numbers[at]} at {list(at)}, and should be {allowed}; "
                f"{is_wrong.sum()} of {is_wrong.size} elements are wrong"
            )
            return Verdict(case, "wrong gradient" if "gradient" in name else "wrong value", detail)
        is_sharp = ~right.bounds.is_open()
        if dtype.kind == REAL:
            is_near = high - low <= np.maximum(abs(low) / 1000, dtype.spacing(low))
            is_sharp |= is_near & np.isfinite(low)
        elements += int(np.broadcast_to(is_computed, numbers.shape).sum())
        sharp += int((is_sharp & is_computed).sum())
    return Verdict(case, elements=elements, sharp_elements=sharp)
