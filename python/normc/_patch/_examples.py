"""Describes the class of a call, and draws small random calls of that class."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

# Extents above these are replaced by them in turn, so that two that differ mostly still do.
_SMALL = (6, 4, 8, 5, 7, 3)
_DEVICES = ("cpu", "cuda")


@dataclasses.dataclass(frozen=True)
class Kind:
    """All of a tensor that a trace takes to be fixed."""

    dtype: torch.dtype
    device: torch.device
    order: tuple[int, ...]
    """Its dimensions in memory, the innermost first."""
    marks: tuple[str, ...]
    """For each dimension, "one", "expanded", "gap" if memory is skipped before it, or ""."""

    @classmethod
    def of(cls, tensor: Tensor) -> "Kind":
        order, marks, dense = order_of(tensor), [""] * tensor.ndim, 1
        for dim in order:
            extent, stride = tensor.shape[dim], tensor.stride(dim)
            if extent == 1 or stride == 0:
                marks[dim] = "one" if extent == 1 else "expanded"
            else:
                marks[dim], dense = "" if stride == dense else "gap", stride * extent
        return cls(tensor.dtype, tensor.device, order, tuple(marks))

    def draw(self, shape: Sequence[int], generator: torch.Generator) -> Tensor:
        strides, dense = [0] * len(shape), 1
        for dim in self.order:
            if self.marks[dim] != "expanded":
                strides[dim] = dense * (2 if self.marks[dim] == "gap" else 1)
                dense = strides[dim] * shape[dim]
        # The offset tells a norm that centres from one that does not.
        values = 2 * torch.randn(dense, generator=generator, dtype=torch.float32) + 0.5
        return values.to(self.device, self.dtype).as_strided(tuple(shape), strides)


def order_of(tensor: Tensor) -> tuple[int, ...]:
    def place(dim: int) -> tuple[int, bool, int]:
        return tensor.stride(dim), tensor.shape[dim] > 1, -dim

    return tuple(sorted(range(tensor.ndim), key=place))


def autocast_state() -> tuple[tuple[str, torch.dtype], ...]:
    return tuple(
        (device, torch.get_autocast_dtype(device))
        for device in _DEVICES
        if torch.is_autocast_enabled(device)
    )


@dataclasses.dataclass(frozen=True)
class CallClass:
    """The calls that one trace can serve, as far as their arguments and PyTorch's state go."""

    arguments: tuple[Any, ...]
    """A `Kind` for each tensor, and any other argument as it is."""
    keywords: tuple[str, ...]
    """Those of the last arguments."""
    autocast: tuple[tuple[str, torch.dtype], ...]
    needs_gradients: bool

    @property
    def kinds(self) -> list[Kind]:
        return [each for each in self.arguments if isinstance(each, Kind)]

    def fill(self, tensors: Sequence[Any]) -> tuple[list[Any], dict[str, Any]]:
        remaining = iter(tensors)
        values = [next(remaining) if isinstance(each, Kind) else each for each in self.arguments]
        cut = len(values) - len(self.keywords)
        return values[:cut], dict(zip(self.keywords, values[cut:], strict=True))


def shrink(shapes: Sequence[Sequence[int]]) -> Iterator[list[tuple[int, ...]]]:
    """Yields smaller shapes that a forward may take in place of these, and at last these."""
    seen = []
    for kept in (-1,), (1,), (1, -1), (-2, -1), (-3, -2, -1), None:
        small: dict[int, int] = {}
        candidate = [
            tuple(
                extent
                if kept is None or extent <= max(_SMALL) or {dim, dim - len(shape)} & {*kept}
                else small.setdefault(extent, _SMALL[len(small) % len(_SMALL)])
                for dim, extent in enumerate(shape)
            )
            for shape in shapes
        ]
        if candidate not in seen:
            seen.append(candidate)
            yield candidate


def draw_like(tensor: Tensor, dtype: torch.dtype, generator: torch.Generator) -> Tensor:
    """Draws a parameter or a buffer. It is positive, as it may be a variance."""
    if not dtype.is_floating_point:
        return torch.full(tensor.shape, 3).to(dtype)
    return (torch.rand(tensor.shape, generator=generator, dtype=torch.float32) + 0.5).to(dtype)
