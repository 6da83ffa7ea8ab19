"""Exchanges the ranks' partial results, with one collective each way."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.distributed._functional_collectives  # It registers the operators, for fake tensors too.

_operators: Any = torch.ops._c10d_functional


class _Gather(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, own: torch.Tensor, size: int, name: str) -> Any:
        ctx.group = size, name
        gathered = _operators.all_gather_into_tensor(own.contiguous(), size, name)
        return _operators.wait_tensor(gathered)

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[Any, ...]:
        return _SumAndScatter.apply(gradient, *ctx.group), None, None  # type: ignore[no-untyped-call]


class _SumAndScatter(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, parts: torch.Tensor, size: int, name: str) -> Any:
        ctx.group = size, name
        own = _operators.reduce_scatter_tensor(parts.contiguous(), "sum", size, name)
        return _operators.wait_tensor(own)

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[Any, ...]:
        return _Gather.apply(gradient, *ctx.group), None, None  # type: ignore[no-untyped-call]


def gather(partials: Sequence[torch.Tensor], groups: Sequence[Any]) -> list[torch.Tensor]:
    """Gives each a first dimension, for the ranks of all the process groups.

    What a rank computes from the results counts as its own share of their gradients.
    """
    found = {}
    for dtype in dict.fromkeys(partial.dtype for partial in partials):
        alike = {i: partial for i, partial in enumerate(partials) if partial.dtype == dtype}
        packed = torch.cat([partial.reshape(1, partial.numel()) for partial in alike.values()], 1)
        for group in groups:
            packed = _Gather.apply(packed, group.size(), group.group_name)  # type: ignore[no-untyped-call]
        parts = packed.split([partial.numel() for partial in alike.values()], 1)
        for (i, partial), part in zip(alike.items(), parts, strict=True):
            found[i] = part.reshape(len(packed), *partial.shape)
    return [found[i] for i in range(len(partials))]
