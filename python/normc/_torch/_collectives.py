"""Exchanges the ranks' partial results, with one collective each way."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.distributed._functional_collectives  # It registers the operators and their fakes.

_operators: Any = torch.ops._c10d_functional


class _Exchange(torch.autograd.Function):
    """An all-gather along the first dimension, or its transpose, which sums and scatters."""

    @staticmethod
    def forward(tensor: torch.Tensor, gathers: bool, size: int, name: str) -> Any:
        if gathers:
            result = _operators.all_gather_into_tensor(tensor.contiguous(), size, name)
        else:
            result = _operators.reduce_scatter_tensor(tensor.contiguous(), "sum", size, name)
        return _operators.wait_tensor(result)

    @staticmethod
    def setup_context(ctx: Any, inputs: Sequence[Any], output: torch.Tensor) -> None:
        _, ctx.gathers, *ctx.group = inputs

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[Any, ...]:
        return _exchange(gradient, not ctx.gathers, *ctx.group), None, None, None

    @staticmethod
    def vmap(info: Any, dims: Sequence[Any], tensor: torch.Tensor, *rest: Any) -> tuple[Any, int]:
        return _exchange(tensor.movedim(dims[0], 1), *rest), 1


class _ExchangeWithTangent(_Exchange):
    @staticmethod
    def jvp(ctx: Any, tangent: torch.Tensor, *_: None) -> torch.Tensor:
        return _exchange(tangent, ctx.gathers, *ctx.group)


def _exchange(tensor: torch.Tensor, gathers: bool, size: int, name: str) -> torch.Tensor:
    # Dynamo traces no Function that has a `jvp`.
    function: Any = _Exchange if torch.compiler.is_dynamo_compiling() else _ExchangeWithTangent
    return function.apply(tensor, gathers, size, name)  # type: ignore[no-any-return]


def gather(partials: Sequence[torch.Tensor], groups: Sequence[Any]) -> list[torch.Tensor]:
    """Gives each a first dimension, for the ranks of all the process groups.

    What a rank computes from the results counts as its own share of their gradients.
    """
    found = {}
    for dtype in dict.fromkeys(partial.dtype for partial in partials):
        alike = {i: partial for i, partial in enumerate(partials) if partial.dtype == dtype}
        packed = torch.cat([partial.reshape(1, partial.numel()) for partial in alike.values()], 1)
        for group in groups:
            packed = _exchange(packed, True, group.size(), group.group_name)
        parts = packed.split([partial.numel() for partial in alike.values()], 1)  # type: ignore[no-untyped-call]
        for (i, partial), part in zip(alike.items(), parts, strict=True):
            found[i] = part.reshape(len(packed), *partial.shape)
    return [found[i] for i in range(len(partials))]
