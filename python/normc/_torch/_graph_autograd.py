"""Differentiates the operator `launch` into `launch_backward`, so that a graph can hold both."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from normc._core import _registry
from normc._core._errors import ArgumentError
from normc._torch import _gradients, _layouts, _second_order, _shapes
from normc._torch._packing import Packed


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
    own, _, updated, _ = _shapes.describe(call)
    results: tuple[torch.Tensor, ...] = _Launch.apply(  # type: ignore[no-untyped-call]
        call._replace(tensors=()), wanted or tracked, (len(own), len(updated)), *call.tensors
    )
    return results if wanted else (*results[: len(own)], *results[len(results) - len(updated) :])


def _describe(
    constants: Packed,
    operands: Sequence[_layouts.Operand],
    returned: Sequence[int],
    device: torch.device,
    saved: Sequence[Any],
) -> _second_order.Saved:
    """`saved` has the call's tensors and then its results, or None for each."""
    tensors = [
        _layouts.fill_in(operand.stand_in(), device, operand.order is not None) if t is None else t
        for t, operand in zip(saved, operands, strict=False)
    ]
    dtypes = {i: each.gradient_dtype for i, each in enumerate(operands) if each.gradient_dtype}
    call = constants._replace(tensors=tensors)
    return _second_order.Saved(call, dtypes, returned, saved[len(tensors) :])


def _prepare(
    call: Packed,
    operands: str,
    extents: Sequence[int],
    results: Sequence[torch.Tensor | None],
    incoming: Sequence[torch.Tensor | None],
    returned: Sequence[int],
) -> tuple[_second_order.Describe, Sequence[Any], Sequence[Any]]:
    """Takes the arguments of `launch_backward`, and returns those of `_second_order.link`."""
    constants, device = call._replace(tensors=()), _gradients.find_device(incoming)
    described = _layouts.read_operands(operands, extents)
    describe = functools.partial(_describe, constants, described, returned, device)
    return describe, (*call.tensors, *results), incoming


def record_backward(below: Callable[[], Sequence[torch.Tensor]], *args: Any) -> Sequence[Any]:
    """The autograd kernel of `launch_backward`."""
    with torch.no_grad():
        gradients = below()
    return _second_order.link(*_prepare(*args), gradients)


def transform_backward(*args: Any) -> Sequence[Any]:
    """Is `launch_backward`, for the gradients that a launch cannot take."""
    describe, saved, incoming = _prepare(*args)
    return _second_order.transpose(describe(saved), incoming)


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
        ctx.operands = _layouts.write_operands(
            tensors, {i: tensors[i].dtype for i in wanted}, _shapes.is_of_tensors(call)
        )
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(
            *(tensor if i in kept.tensors else None for i, tensor in enumerate(tensors)),
            *(result if i in kept.results else None for i, result in enumerate(results)),
        )
        constant = _gradients.list_constant(kept.reached or [], results)
        ctx.mark_non_differentiable(*constant, *results[len(results) - updates :])
        return tuple(results)

    @staticmethod
    def backward(ctx: Any, *incoming: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        saved, gradient_of = ctx.saved_tensors, ctx.kept.gradient_of
        tensors, results = saved[: -len(incoming)], saved[-len(incoming) :]
        if not _gradients.has_any(incoming):
            return (None,) * (3 + len(tensors))
        call = ctx.constants._replace(tensors=tensors)
        if _second_order.is_unusual(saved, incoming, ctx.count):
            # Equal gradients need not stay so where the statistics have some too.
            gradient_of = {i: i for i in gradient_of}
            returned = sorted(gradient_of)
            launched = transform_backward(call, *ctx.operands, results, incoming, returned)
        else:
            returned = sorted(set(gradient_of.values()))
            launched = torch.ops.normc.launch_backward.default(
                *call, *ctx.operands, results, incoming[: ctx.count], returned
            )
        gradients = dict(zip(returned, launched, strict=True))
        outgoing = tuple([gradients.get(gradient_of.get(i)) for i in range(len(tensors))])
        if ctx.kept.reached:
            outgoing = _gradients.keep_reached(ctx.kept.reached, incoming, outgoing)
        return None, None, None, *outgoing
