"""Puts a matrix product before each call of an op, as decoding does."""

import functools

import torch
from torch import Tensor

from .operations.common import Function

# The product leaves the op's input in the cache, so more sets would change nothing.
INPUT_SETS = 64


@functools.cache
def _permutation(width: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    """A product with it is exact in every dtype, so the check of the op stays as strict."""
    return torch.eye(width, dtype=dtype, device=device).roll(1, 0)


def after_product(function: Function) -> Function:
    return lambda x, *others: function(x @ _permutation(x.shape[-1], x.dtype, x.device), *others)
