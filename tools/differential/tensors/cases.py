"""A tensor function and its call as plain data, whose `repr` is Python that makes it again."""

import dataclasses
import zlib
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

HEADER = "import torch\nimport torch.nn.functional as F\n"
MARGIN = 64
"""The elements before and after each tensor, which show a store outside it."""


@dataclasses.dataclass(frozen=True)
class Layout:
    order: tuple[int, ...]
    """The dimensions as they lie in memory, from the outermost in."""
    offset: int = 0
    """In elements, from an aligned address."""
    step: int = 1
    """Between the elements of the innermost dimension."""
    gap: int = 0
    """The elements between its runs."""

    def allocate(
        self, shape: tuple[int, ...], dtype: torch.dtype, device: str
    ) -> tuple[Tensor, Tensor]:
        """Returns memory that is full of NaN or of -7, and the tensor in it."""
        strides, stride = [0] * len(shape), self.step
        for dim in reversed(self.order):
            strides[dim] = stride
            stride = stride * max(shape[dim], 1) + self.gap * (dim == self.order[-1])
        poison = torch.nan if dtype.is_floating_point else -7
        memory = torch.full(
            (stride + self.offset + 2 * MARGIN,), poison, dtype=dtype, device=device
        )
        return memory, memory.as_strided(shape, strides, MARGIN + self.offset)


@dataclasses.dataclass(frozen=True)
class Argument:
    name: str
    dtype: str
    shape: tuple[int, ...]
    layout: Layout
    is_differentiated: bool = False
    centre: int = 0
    """The mean of floats. Integers lie between it and its negative."""
    expanded: int | None = None
    """A dimension that has the stride 0."""

    def make(self, seed: int, device: str = "cpu") -> Tensor:
        random = torch.Generator().manual_seed(zlib.crc32(f"{seed} {self.name}".encode()))
        dtype = getattr(torch, self.dtype)
        shape = tuple(1 if dim == self.expanded else n for dim, n in enumerate(self.shape))
        if dtype.is_floating_point:
            numbers = torch.randn(shape, generator=random, dtype=torch.float64) + self.centre
        else:
            numbers = torch.randint(-self.centre, self.centre, shape, generator=random)
        return self.layout.allocate(shape, dtype, device)[1].copy_(numbers).expand(self.shape)


@dataclasses.dataclass(frozen=True)
class TensorCase:
    source: str
    """A `def f`, which returns a tuple. Its parameters are the arguments."""
    arguments: tuple[Argument, ...]
    schedule: dict[str, int] = dataclasses.field(default_factory=dict)
    seed: int = 0

    def define(self, *, in_float64: bool = False) -> Callable[..., tuple[Tensor, ...]]:
        """The function as plain PyTorch."""
        source = self.source.replace(".float()", ".double()") if in_float64 else self.source
        scope: dict[str, Any] = {}
        exec(HEADER + source, scope)
        function: Callable[..., tuple[Tensor, ...]] = scope["f"]
        return function
