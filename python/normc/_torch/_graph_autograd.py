"""Differentiates the operator `launch` into `launch_backward`, so that a graph can hold both."""

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch

from normc._core import _native, _registry
from normc._core._errors import ArgumentError
from normc._torch import _autograd, _shapes
from normc._torch._packing import Packed, name_dtype


class Operand(NamedTuple):
    """What a backward must know of a tensor that it may not have kept."""

    shape: tuple[Any, ...]
    dtype: torch.dtype
    gradient_dtype: torch.dtype | None
    """None if its gradient is not wanted."""


def write_operands(
    tensors: Sequence[torch.Tensor], gradient_dtypes: Mapping[int, torch.dtype]
) -> tuple[str, list[Any]]:
    """Returns text such as "float16/2/float32 int64/1/", and the extents of all in one list."""
    words = []
    for i, tensor in enumerate(tensors):
        gradient = name_dtype(gradient_dtypes[i]) if i in gradient_dtypes else ""
        words.append(f"{name_dtype(tensor.dtype)}/{tensor.ndim}/{gradient}")
    return " ".join(words), [extent for tensor in tensors for extent in tensor.shape]


def read_operands(text: str, extents: Sequence[Any]) -> list[Operand]:
    remaining = iter(extents)
    return [
        Operand(tuple(itertools.islice(remaining, rank)), dtype, gradient_dtype)
        for rank, dtype, gradient_dtype in _parse_operands(text)
    ]


@functools.cache
def _parse_operands(text: str) -> list[tuple[int, torch.dtype, torch.dtype | None]]:
    return [
        (int(rank), getattr(torch, dtype), getattr(torch, gradient) if gradient else None)
        for dtype, rank, gradient in (word.split("/") for word in text.split())
    ]


def record_launch(
    below: Callable[[], Sequence[torch.Tensor]], call: Packed, wanted: Sequence[int]
) -> Sequence[torch.Tensor]:
    """The autograd kernel of `launch`. `below` runs the operator untracked."""
    tracked = [i for i, tensor in enumerate(call.tensors) if tensor.requires_grad]
    if not tracked:
        return below()
    if wanted and (missing := set(tracked) - set(wanted)):
        raise ArgumentError(
            f"{_shapes.name_tensor(call, min(missing))} of {_registry.name_of(call.key)}() "
            "requires grad, but did not when the graph was traced"
        )
    count = len(_shapes.describe(call)[0])
    results: tuple[torch.Tensor, ...] = _Launch.apply(  # type: ignore[no-untyped-call]
        call._replace(tensors=()), wanted or tracked, count, *call.tensors
    )
    return results if wanted else results[:count]


def record_backward(
    below: Callable[[], Sequence[torch.Tensor]],
    call: Packed,
    operands: str,
    extents: Sequence[int],
    results: Sequence[torch.Tensor | None],
    incoming: Sequence[torch.Tensor | None],
    returned: Sequence[int],
) -> Sequence[torch.Tensor | None]:
    """The autograd kernel of `launch_backward`."""
    sources = *call.tensors, *results, *incoming
    with torch.no_grad():
        gradients = tuple(below())
    return _autograd.forbid_derivative(_registry.name_of(call.key), gradients, sources)


class _Launch(torch.autograd.Function):
    """Its results are the function's own `count`, and then those that only the backward needs."""

    @staticmethod
    def forward(
        ctx: Any, constants: Packed, wanted: Sequence[int], count: int, *tensors: torch.Tensor
    ) -> tuple[torch.Tensor, ...]:
        call = constants._replace(tensors=tensors)
        results = torch.ops.normc.launch.default(*call, wanted)
        ctx.constants, ctx.count = constants, count
        ctx.kept = kept = _shapes.find_kept(call, wanted, len(results))
        ctx.operands = write_operands(tensors, {i: tensors[i].dtype for i in wanted})
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(
            *(tensor if i in kept.tensors else None for i, tensor in enumerate(tensors)),
            *(result if i in kept.results else None for i, result in enumerate(results)),
        )
        ctx.mark_non_differentiable(*(r for r in results if not _native.carries_gradient(r.dtype)))
        return tuple(results)

    @staticmethod
    def backward(ctx: Any, *incoming: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        saved, gradient_of = ctx.saved_tensors, ctx.kept.gradient_of
        tensors, results = saved[: -len(incoming)], saved[-len(incoming) :]
        if all(gradient is None for gradient in incoming[: ctx.count]):
            return (None,) * (3 + len(tensors))
        returned = sorted(set(gradient_of.values()))
        launched = torch.ops.normc.launch_backward.default(
            *ctx.constants._replace(tensors=tensors),
            *ctx.operands,
            results,
            incoming[: ctx.count],
            returned,
        )
        gradients = dict(zip(returned, launched, strict=True))
        return None, None, None, *(gradients.get(gradient_of.get(i)) for i in range(len(tensors)))
