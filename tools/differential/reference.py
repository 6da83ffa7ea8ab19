"""Runs a case as plain Python on intervals. It shares no code with normc, not even the parser."""

import dataclasses
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np

from tools.differential.cases import Case
from tools.differential.dtypes import FLOAT32, FLOAT64, INT32
from tools.differential.functions import BUILTINS
from tools.differential.memory import ACCESSES, Memory, Pointer
from tools.differential.values import RULES, Rules, Undefined, Value, convert

_MOST_ROUNDS = 100


@dataclasses.dataclass(frozen=True)
class Expected:
    memories: dict[str, Memory]
    results: list[Value]


def evaluate(case: Case, *, is_gpu: bool) -> Expected:
    memories = {name: Memory(*contents) for name, contents in case.contents().items()}
    dtypes = [operand.dtype for operand in case.operands if operand.name in case.parameters()]
    is_wide = case.is_row_function and "float64" in dtypes
    divides = any(word in case.source for word in ("rsqrt", "/", "log", "**"))
    has_halves = any("float16" in text for text in (case.source, *dtypes))
    default_float = FLOAT64 if is_wide else FLOAT32
    RULES.set(Rules(case.is_row_function, is_gpu, default_float, divides, has_halves))
    if case.is_row_function:
        return Expected(memories, _run_row_function(case, memories))
    for program in range(case.sizes["P"]):
        _run_program(case, memories, program)
    return Expected(memories, [])


def _call(case: Case, arguments: dict[str, Any], scope: dict[str, Any]) -> Any:
    exec(case.source, scope)
    function = scope["f"]
    function.__defaults__ = tuple(map(convert, function.__defaults__ or ()))
    return function(*(arguments[name] for name in case.parameters()))


def _run_row_function(case: Case, memories: dict[str, Memory]) -> list[Value]:
    inputs = {
        operand.name: memories[operand.memory].read(case.places(operand))
        for operand in case.operands
        if operand.name in case.parameters()
    }
    returned = _call(case, inputs, {"nl": SimpleNamespace(**BUILTINS)})
    batch = np.broadcast_shapes(*(value.shape[:-1] for value in inputs.values()))
    results = [
        value.to(value.dtype).map(
            lambda end: np.broadcast_to(end, (*batch, end.shape[-1] if end.ndim else 1))
        )
        for value in returned
    ]
    for operand in case.operands:
        if operand.name not in inputs:
            result = results[int(operand.name.removeprefix("out"))]
            if (result.shape, result.dtype.name) != (case.shape(operand), operand.dtype):
                raise Undefined(f"{operand.name} does not fit its result")
            memories[operand.memory].write(case.places(operand), result)
    return results


def _range(*bounds: Any) -> Iterator[Value]:
    if len(range(*bounds)) > _MOST_ROUNDS:
        raise Undefined("a loop is too long for the reference")
    return (Value.exactly(index, INT32) for index in range(*bounds))


def _run_program(case: Case, memories: dict[str, Memory], program: int) -> None:
    # An upper-case size is a constexpr, but for the stride.
    arguments: dict[str, Any] = {
        name: size if name in "MN" else Value.exactly(size, INT32)
        for name, size in case.sizes.items()
    }
    if case.left_out:
        arguments["N"] = 1 << (case.sizes["n"] - 1).bit_length()
    for operand in case.operands:
        places = case.places(operand)
        extent = range(places.min(), places.max() + 1)
        owner = None if operand.name == "total" else program
        arguments[operand.name] = Pointer(memories[operand.memory], extent, owner, places.min())
    language = SimpleNamespace(
        **BUILTINS,
        **ACCESSES,
        program_id=lambda axis: Value.exactly(program, INT32),
        num_programs=lambda axis: arguments["P"],
        static_range=range,
    )
    _call(case, arguments, {"nl": language, "range": _range})
