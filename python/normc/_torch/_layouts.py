"""Describes the tensors of a call for its backward, which may not have kept them."""

import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch

from normc._core._interop import StandIn
from normc._torch import _formulas
from normc._torch._packing import name_dtype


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


def fill_in(layout: StandIn, device: torch.device, has_format: bool) -> torch.Tensor:
    """Returns a tensor to pass for one that is never read."""
    if has_format and layout.strides is not None:
        return torch.empty_strided(layout.shape, layout.strides, dtype=layout.dtype, device=device)  # type: ignore[arg-type]
    return torch.empty((), dtype=layout.dtype, device=device).expand(layout.shape)  # type: ignore[call-overload, no-any-return]
