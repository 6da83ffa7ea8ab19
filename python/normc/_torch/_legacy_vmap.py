"""The batches of `is_grads_batched=True` and of `gradcheck`, which are older than `torch.func`."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import torch

_internals: Any = torch
_Rule = Callable[[int, Sequence[int | None], Sequence[Any]], tuple[Sequence[Any], Sequence[Any]]]
"""Takes the batch's size, its dimension in each tensor, and those. Returns the last two again."""


def is_batched(tensor: Any) -> bool:
    return isinstance(tensor, torch.Tensor) and bool(
        _internals._C._functorch.is_legacy_batchedtensor(tensor)
    )


def _unwrap(tensor: Any, level: int) -> torch.Tensor | None:
    """Returns None if it has no batch of this level."""
    if not is_batched(tensor):
        return None
    # Only a tensor that lacks the level is given the size that is asked for.
    empty, single = (_internals._remove_batch_dim(tensor, level, size, 0) for size in (0, 1))
    return single if empty.shape == single.shape else None


def apply(rule: _Rule, tensors: Sequence[Any]) -> tuple[Any, ...]:
    """Takes one level of batches off, of which some tensor must have one."""
    for level in itertools.count(1):
        bare = [_unwrap(tensor, level) for tensor in tensors]
        if sizes := [len(tensor) for tensor in bare if tensor is not None]:
            break
    results, dims = rule(
        sizes[0],
        [None if tensor is None else 0 for tensor in bare],
        [old if new is None else new for old, new in zip(tensors, bare, strict=True)],
    )
    return tuple(
        result if dim is None else _internals._add_batch_dim(result, dim, level)
        for result, dim in zip(results, dims, strict=True)
    )
