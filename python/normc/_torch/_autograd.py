"""Joins the derivative of a row or tensor function to PyTorch's autograd."""

from collections.abc import Sequence
from typing import Any, NoReturn

import torch

from normc._core import _interop, _native
from normc._core._errors import ArgumentError, Error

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
        if backward.reached:
            constant = list_constant(backward.reached, results)
        if constant:
            ctx.mark_non_differentiable(*constant)
        return results

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor | None) -> _Gradients:
        backward = ctx.normc_backward
        outgoing = _launch(backward, ctx.saved_tensors, gradients)
        if backward.reached:
            outgoing = keep_reached(backward.reached, gradients, outgoing)
        return (None, None, *outgoing)


def list_constant(reached: list[list[int]], results: Sequence[torch.Tensor]) -> _Tensors:
    """As in PyTorch, a result that reaches no wanted gradient requires none."""
    return tuple(
        result
        for i, result in enumerate(results)
        if not _native.carries_gradient(result.dtype) or (i < len(reached) and not reached[i])
    )


def keep_reached(
    reached: list[list[int]], incoming: _Gradients, outgoing: _Gradients
) -> _Gradients:
    """The others are None and not zeros, so that an optimiser leaves their parameters alone."""
    live = {i for own, dy in zip(reached, incoming, strict=False) if dy is not None for i in own}
    return tuple(gradient if i in live else None for i, gradient in enumerate(outgoing))


# `Function.apply` first spends microseconds on functorch's tensors, which no launch accepts.
record = super(torch.autograd.Function, RowFunction).apply


class _NoSecondDerivative(torch.autograd.Function):
    """Links gradients to all that they depend on, so that differentiating them is an error.

    PyTorch's `once_differentiable` looks at the incoming gradients alone, and so would let a
    gradient penalty count as a constant.
    """

    @staticmethod
    def forward(ctx: Any, kernel: str, gradients: _Gradients, *sources: object) -> _Gradients:
        ctx.kernel = kernel
        return gradients

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> NoReturn:
        raise Error(f"{ctx.kernel}() has no second derivative; detach its gradients")


def forbid_derivative(kernel: str, gradients: _Gradients, sources: Sequence[object]) -> _Gradients:
    return _NoSecondDerivative.apply(kernel, gradients, *sources)  # type: ignore[no-any-return, no-untyped-call]


def _is_implicit(gradient: object) -> bool:
    """Returns whether this is one of autograd's gradients whose memory is not their values."""
    return isinstance(gradient, torch.Tensor) and (
        _interop.is_pending(gradient)
        or gradient.layout != torch.strided
        or gradient.is_neg()
        or gradient._is_zerotensor()
    )


def _make_explicit(gradient: Any) -> Any:
    if _interop.is_pending(gradient):
        return gradient.wait()
    return gradient.to_dense().clone() if _is_implicit(gradient) else gradient


def launch(
    backward: _native.Backward, saved: _Tensors, gradients: Sequence[Any]
) -> tuple[Any, ...]:
    """Launches a backward unseen by autograd."""
    try:
        return backward.launch(saved, tuple(gradients))
    except ArgumentError:
        # These are too rare to look for before every launch.
        if not any(map(_is_implicit, gradients)):
            raise
        return backward.launch(saved, tuple(map(_make_explicit, gradients)))


def _launch(backward: _native.Backward, saved: _Tensors, gradients: Sequence[Any]) -> _Gradients:
    results = launch(backward, saved, gradients)
    if torch.is_grad_enabled():
        return forbid_derivative(backward.name, results, (*saved, *gradients))
    return results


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
