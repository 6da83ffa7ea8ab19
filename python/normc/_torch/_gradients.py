"""What every route to a backward does with the gradients that come in and go out."""

from collections.abc import Sequence
from typing import Any

import torch

from normc._core import _interop, _native
from normc._core._errors import ArgumentError

_Tensors = tuple[torch.Tensor, ...]
_Gradients = tuple[torch.Tensor | None, ...]


def has_any(gradients: Sequence[Any]) -> bool:
    return any(gradient is not None for gradient in gradients)


def find_device(gradients: Sequence[torch.Tensor | None]) -> torch.device:
    return next(gradient.device for gradient in gradients if gradient is not None)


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
    if has_any(incoming[len(reached) :]):  # Those of the statistics may reach any.
        return outgoing
    live = {i for own, dy in zip(reached, incoming, strict=False) if dy is not None for i in own}
    return tuple(gradient if i in live else None for i, gradient in enumerate(outgoing))


def _is_implicit(gradient: object) -> bool:
    """Returns whether this is one of autograd's gradients whose memory is not their values."""
    return isinstance(gradient, torch.Tensor) and (
        _interop.is_pending(gradient)
        or gradient.layout != torch.strided
        or gradient.is_neg()
        or gradient._is_zerotensor()
    )


def make_explicit(gradient: Any) -> Any:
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
        return backward.launch(saved, tuple(map(make_explicit, gradients)))
