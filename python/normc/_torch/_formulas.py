"""Computes a tensor function's formulas on a trace's symbolic sizes.

The library has found them for the sizes of the example. Each comparison here becomes a guard of
the graph, which so serves the same calls as that typing of the function.
"""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "floordiv": operator.floordiv,
    "mod": operator.mod,
    "min": lambda a, b: a if a <= b else b,
    "max": lambda a, b: a if a >= b else b,
    "lt": lambda a, b: int(bool(a < b)),
    "eq": lambda a, b: int(bool(a == b)),
    "require": lambda a, b: bool(a == b),
    "require_format": lambda a, b: bool(a == b),
}


def example_of(size: Any) -> int:
    """Adds no guard."""
    hint = size if isinstance(size, int) else size.node.hint
    return int(size if hint is None else hint)


def evaluate(formulas: Sequence[Sequence[Any]], arguments: Mapping[int, Any]) -> list[Any]:
    """`arguments` has the call's tensors and integers, by their parameters."""
    values: list[Any] = []
    for op, lhs, rhs, example in formulas:
        if op in _OPERATORS:
            values.append(_OPERATORS[op](values[lhs], values[rhs]))
        elif op in ("extent", "stride"):
            values.append(
                arguments[lhs].size(rhs) if op == "extent" else arguments[lhs].stride(rhs)
            )
        else:
            values.append(arguments.get(lhs, example) if op == "number" else example)
    return values


def find_order(tensor: torch.Tensor) -> list[int]:
    """Returns its dimensions from the outermost in, as the library orders a gradient's."""
    strides = [*map(example_of, tensor.stride())]
    placed = [i for i, n in enumerate(tensor.shape) if example_of(n) != 1 and strides[i]]
    moved = dict(zip(placed, sorted(placed, key=lambda i: -strides[i]), strict=True))
    return [moved.get(i, i) for i in range(tensor.ndim)]


def find_dense_strides(shape: Sequence[Any], order: Sequence[int]) -> tuple[Any, ...]:
    strides, step = [1] * len(shape), 1
    for dim in reversed(order):
        strides[dim], step = step, step * torch.sym_max(shape[dim], 1)  # type: ignore[no-untyped-call]
    return tuple(strides)
