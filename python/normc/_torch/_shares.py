"""Goes between a DTensor and a rank's share of it, with derivatives of any order.

The backwards of DTensor's own conversions start new graphs, and so drop second derivatives.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any

import torch
from torch.distributed.tensor import DTensor, Placement, Replicate


@dataclasses.dataclass(frozen=True)
class Dealing:
    """How a tensor is dealt out."""

    placements: Sequence[Placement]
    of_gradient: Sequence[Placement]
    """It is partial where a tensor serves several ranks, and so gets a part from each."""

    def take(self, tensor: DTensor) -> torch.Tensor:
        if torch.compiler.is_dynamo_compiling():  # A compiled graph has no second derivative.
            return _move(tensor, self.placements).to_local(grad_placements=self.of_gradient)
        return _Take.apply(tensor, self)  # type: ignore[no-any-return, no-untyped-call]

    def join(self, share: Any, mesh: Any, shape: Any, strides: Any) -> DTensor:
        """The whole's shape cannot be told from that of an uneven share."""
        # Each rank gets the whole gradient of a copy, and the ranks' parts are added up later.
        copied = [i for i, placement in enumerate(self.of_gradient) if placement.is_partial()]
        if copied and share.requires_grad:
            counts = not any(mesh.get_coordinate()[i] for i in copied)
            share = share.where(share.new_full((), counts, dtype=torch.bool), share.detach())
        if torch.compiler.is_dynamo_compiling():
            return DTensor.from_local(share, mesh, self.placements, shape=shape, stride=strides)
        whole = _Whole(mesh, self.placements, torch.Size(shape), tuple(strides))
        return _Join.apply(share, self.placements, whole, self)  # type: ignore[no-any-return, no-untyped-call]


@dataclasses.dataclass(frozen=True)
class _Whole:
    mesh: Any
    placements: Sequence[Placement]
    shape: torch.Size
    strides: tuple[int, ...]


def _move(tensor: DTensor, placements: Sequence[Placement]) -> DTensor:
    is_there = tuple(tensor.placements) == tuple(placements)
    return tensor if is_there else tensor.redistribute(placements=placements)


class _Take(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, tensor: DTensor, dealing: Dealing) -> torch.Tensor:
        placements = [Replicate() if own.is_partial() else own for own in tensor.placements]
        ctx.whole = _Whole(tensor.device_mesh, placements, tensor.shape, tensor.stride())
        ctx.dealing = dealing
        return _move(tensor, dealing.placements).to_local().detach()

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[Any, ...]:
        return _Join.apply(gradient, ctx.dealing.of_gradient, ctx.whole, ctx.dealing), None  # type: ignore[no-untyped-call]


class _Join(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, share: torch.Tensor, placed: Sequence[Placement], whole: _Whole, dealing: Dealing
    ) -> DTensor:
        ctx.dealing = dealing
        tensor = DTensor.from_local(
            share.detach(), whole.mesh, placed, shape=whole.shape, stride=whole.strides
        )
        return _move(tensor, whole.placements)

    @staticmethod
    def backward(ctx: Any, gradient: DTensor) -> tuple[Any, ...]:
        return ctx.dealing.take(gradient), None, None, None
