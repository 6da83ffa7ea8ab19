"""Joins the derivative of a row or tensor function to PyTorch's autograd."""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch.autograd import forward_ad

from normc._core import _interop, _native
from normc._core._errors import ArgumentError
from normc._core._resolvers import Resolved
from normc._torch import _gradients, _layouts, _second_order
from normc._torch._packing import pack
from normc._torch._second_order import Saved

_is_transforming = torch._C._are_functorch_transforms_active
_Tensors = tuple[torch.Tensor, ...]
_Gradients = tuple[torch.Tensor | None, ...]


class RowFunction(torch.autograd.Function):
    """Records a forward launch that has already been made.

    The per-row scalars that only the backward needs are outputs too, though the caller never
    sees them. That keeps every saved tensor linked to the inputs which it depends on.
    """

    @staticmethod
    def forward(
        ctx: Any,
        backward: _native.Backward,
        launched: tuple[_Tensors, _Tensors, _Tensors],
        *inputs: torch.Tensor,
    ) -> _Tensors:
        # They come in a tuple, or autograd would take them for inputs and return views of them.
        results, saved, constant = launched
        ctx.normc_backward = backward
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*saved)
        if reached := backward.reached:
            constant = _gradients.list_constant(reached, results)
        if constant:
            ctx.mark_non_differentiable(*constant)
        return results

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor | None) -> _Gradients:
        backward = ctx.normc_backward
        outgoing = _launch(backward, ctx.saved_tensors, gradients)
        if reached := backward.reached:
            outgoing = _gradients.keep_reached(reached, gradients, outgoing)
        return (None, None, *outgoing)


# `Function.apply` first spends microseconds on functorch's tensors, which no launch accepts.
record = super(torch.autograd.Function, RowFunction).apply


def _describe(backward: _native.Backward, device: torch.device, saved: Sequence[Any]) -> Saved:
    handle, fingerprint, arguments, wanted, results = backward.describe_call(tuple(saved))
    kernel = _native.Kernel(backward.name, Resolved(handle, {}, (), fingerprint))
    for name, value in arguments.items():
        if isinstance(value, _interop.StandIn):
            arguments[name] = _layouts.fill_in(value, device, _native.is_of_tensors(kernel))
        elif _interop.is_array(value) and not isinstance(value, torch.Tensor):
            arguments[name] = torch.asarray(value, copy=True)
    tensors = [name for name, value in arguments.items() if isinstance(value, torch.Tensor)]
    dtypes = {tensors.index(name): dtype or arguments[name].dtype for name, dtype in wanted.items()}
    return Saved(pack(kernel, (), arguments), dtypes, list(dtypes), results)


def _launch(backward: _native.Backward, saved: _Tensors, incoming: Sequence[Any]) -> _Gradients:
    is_transformed = forward_ad._current_level >= 0 or _is_transforming()
    if is_transformed and _second_order.is_unusual(saved, incoming):
        return _transpose(backward, saved, incoming)
    try:
        outgoing = _gradients.launch(backward, saved, incoming)
    except ArgumentError:
        # These are too rare to look for before every launch.
        if not _second_order.is_unusual(saved, incoming, backward.result_count):
            raise
    else:
        if not torch.is_grad_enabled() or not _gradients.has_any(incoming):
            return outgoing
        describe = functools.partial(_describe, backward, _gradients.find_device(incoming))
        return _second_order.link(describe, saved, incoming, outgoing)
    return _transpose(backward, saved, incoming)


def _transpose(backward: _native.Backward, saved: _Tensors, incoming: Sequence[Any]) -> _Gradients:
    described = _describe(backward, _gradients.find_device(incoming), saved)
    return _second_order.transpose(described, incoming)


def backward_of(
    kernel: _native.Kernel,
    args: tuple[Any, ...],
    wanted: tuple[int, ...],
    saved_results: tuple[Any, ...],
    gradients: tuple[Any, ...],
    dtypes: tuple[torch.dtype, ...],
) -> tuple[Any, ...]:
    """Runs the backward of `kernel(*args)` outside autograd, and returns the wanted gradients.

    Args:
        kernel: A row function.
        args: The forward's positional arguments.
        wanted: The indices of the parameters whose gradients are returned, in that order.
        saved_results: A tensor or None for each of the forward's results. Leaving out one that
            the backward reads is an error.
        gradients: A tensor or None for each of the function's results.
        dtypes: The dtype of each wanted gradient.
    """
    dtype_of = dict(zip(wanted, dtypes, strict=True))
    backward, saved = _native.prepare_backward(kernel, args, (), dtype_of, saved_results)
    results = dict(zip(sorted(dtype_of), _launch(backward, saved, gradients), strict=True))
    return tuple(results[index] for index in wanted)
