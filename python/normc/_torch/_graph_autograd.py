"""Differentiates the operator `launch` into `launch_backward`, so that a graph can hold both."""

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch

from normc._core import _registry
from normc._core._errors import ArgumentError
from normc._core._interop import StandIn
from normc._torch import _autograd, _formulas, _shapes
from normc._torch._packing import Packed, name_dtype


class Operand(NamedTuple):
    """What a backward must know of a tensor that it may not have kept."""

    shape: tuple[Any, ...]
    dtype: torch.dtype
    gradient_dtype: torch.dtype | None
    """None if its gradient is not wanted."""
    order: Sequence[int] | None
    """That of its dimensions in memory, if its gradient is to have that too."""

    def stand_in(self) -> StandIn:
        if self.order is None:
            return StandIn(self.shape, self.dtype)
        return StandIn(self.shape, self.dtype, _formulas.find_dense_strides(self.shape, self.order))


def write_operands(
    tensors: Sequence[torch.Tensor],
    gradient_dtypes: Mapping[int, torch.dtype],
    has_formats: bool = False,
) -> tuple[str, list[Any]]:
    """Returns text such as "float16/2/float32 int64/1/", and the extents of all in one list.

    With `has_formats`, each word ends in the order of the dimensions, as in "/0,2,3,1".
    """
    words = []
    for i, tensor in enumerate(tensors):
        gradient = name_dtype(gradient_dtypes[i]) if i in gradient_dtypes else ""
        order = "/" + ",".join(map(str, _formulas.find_order(tensor))) if has_formats else ""
        words.append(f"{name_dtype(tensor.dtype)}/{tensor.ndim}/{gradient}{order}")
    return " ".join(words), [extent for tensor in tensors for extent in tensor.shape]


def read_operands(text: str, extents: Sequence[Any]) -> list[Operand]:
    remaining = iter(extents)
    return [
        Operand(tuple(itertools.islice(remaining, rank)), *rest)
        for rank, *rest in _parse_operands(text)
    ]


@functools.cache
def _parse_operands(text: str) -> list[tuple[Any, ...]]:
    return [
        (
            int(rank),
            getattr(torch, dtype),
            getattr(torch, gradient) if gradient else None,
            [int(dim) for dim in order[0].split(",") if dim] if order else None,
        )
        for dtype, rank, gradient, *order in (word.split("/") for word in text.split())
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
    own, _, updated = _shapes.describe(call)
    results: tuple[torch.Tensor, ...] = _Launch.apply(  # type: ignore[no-untyped-call]
        call._replace(tensors=()), wanted or tracked, (len(own), len(updated)), *call.tensors
    )
    return results if wanted else (*results[: len(own)], *results[len(results) - len(updated) :])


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
    """Its results are the function's own, those that only the backward needs, and its updates."""

    @staticmethod
    def forward(
        ctx: Any,
        constants: Packed,
        wanted: Sequence[int],
        counts: tuple[int, int],
        *tensors: torch.Tensor,
    ) -> tuple[torch.Tensor, ...]:
        call = constants._replace(tensors=tensors)
        results = torch.ops.normc.launch.default(*call, wanted)
        ctx.constants, (ctx.count, updates) = constants, counts
        ctx.kept = kept = _shapes.find_kept(call, wanted, len(results))
        ctx.operands = write_operands(
            tensors, {i: tensors[i].dtype for i in wanted}, _shapes.is_of_tensors(call)
        )
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(
            *(tensor if i in kept.tensors else None for i, tensor in enumerate(tensors)),
            *(result if i in kept.results else None for i, result in enumerate(results)),
        )
        constant = _autograd.list_constant(kept.reached or [], results)
        ctx.mark_non_differentiable(*constant, *results[len(results) - updates :])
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
        outgoing = tuple([gradients.get(gradient_of.get(i)) for i in range(len(tensors))])
        if ctx.kept.reached:
            outgoing = _autograd.keep_reached(ctx.kept.reached, incoming, outgoing)
        return None, None, None, *outgoing
