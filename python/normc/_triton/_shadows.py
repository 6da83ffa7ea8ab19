"""Copies of the memory that a launch would write, for a trial of `autotune` to run on.

Undoing a trial in place would also undo what another thread or stream has written meanwhile,
between a tensor's elements for example. Tensors that share memory share a copy.
"""

import ctypes
import dataclasses
import sys
from typing import Any, NamedTuple

from normc._core import _interop, _native

# A copy is aligned as its original is, so that a trial runs the variant that the launch will.
_ALIGNMENT = 256


class NoShadow(Exception):
    """There is no room for a copy, or no way to make one."""


class Span(NamedTuple):
    """A tensor's addresses, from its first byte to its last. A kernel may touch any of them."""

    tensor: Any
    begin: int
    end: int
    is_stored: bool
    is_on_host: bool


@dataclasses.dataclass
class _Region:
    """Allocations that overlap, and the indices of the spans in them."""

    begin: int
    end: int
    members: list[int]


class Shadows:
    def __init__(
        self, kernel: _native.Kernel, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> None:
        found = _native.find_spans(kernel, (*args, *kwargs.values()), tuple(kwargs))
        spans = [Span(*fields) for fields in found]
        self.offsets = [0] * len(spans)
        """For each tensor, the bytes from it to its copy. Zero if it has none."""
        self._stored: list[tuple[Any, Any]] = []
        for region in _find_regions(spans):
            if any(spans[i].is_stored for i in region.members):
                offset = self._copy(region, [spans[i] for i in region.members])
                for i in region.members:
                    self.offsets[i] = offset

    def copy_back(self) -> None:
        """Undoes a launch on the tensors themselves."""
        for original, copy in self._stored:
            original[:] = copy

    def _copy(self, region: _Region, spans: list[Span]) -> int:
        in_torch = all(_is_torch(span.tensor) for span in spans)
        if not in_torch and not all(span.is_on_host for span in spans):
            raise NoShadow
        originals = [_torch_bytes(span) if in_torch else _host_bytes(span) for span in spans]
        room, address = _allocate(originals[0], region.end - region.begin + _ALIGNMENT)
        start = (region.begin - address) % _ALIGNMENT
        for span, original in zip(spans, originals, strict=True):
            copy = room[start + span.begin - region.begin :][: len(original)]
            copy[:] = original
            if span.is_stored:
                self._stored.append((original, copy))
        return address + start - region.begin


def _is_torch(tensor: Any) -> bool:
    return _interop.library_of(type(tensor)) == "torch"


def _find_regions(spans: list[Span]) -> list[_Region]:
    regions: list[_Region] = []
    allocations = [(*_allocation_of(s), i) for i, s in enumerate(spans) if s.begin < s.end]
    for begin, end, index in sorted(allocations):
        if not regions or regions[-1].end <= begin:
            regions.append(_Region(begin, end, []))
        regions[-1].end = max(regions[-1].end, end)
        regions[-1].members.append(index)
    return regions


def _allocation_of(span: Span) -> tuple[int, int]:
    """A copy gets this much room, lest a kernel that strays from its view corrupt the heap."""
    begin, size, owner = span.begin, 0, span.tensor
    if _is_torch(owner):
        begin, size = owner.untyped_storage().data_ptr(), owner.untyped_storage().nbytes()
    elif _interop.library_of(type(owner)) == "numpy":
        while isinstance(owner.base, sys.modules["numpy"].ndarray):
            owner = owner.base
        if owner.flags.forc:
            begin, size = owner.ctypes.data, owner.nbytes
    return min(begin, span.begin), max(begin + size, span.end)


def _torch_bytes(span: Span) -> Any:
    torch, storage = sys.modules["torch"], span.tensor.untyped_storage()
    whole = torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage)
    return whole[span.begin - storage.data_ptr() : span.end - storage.data_ptr()]


def _host_bytes(span: Span) -> Any:
    import numpy as np

    memory: Any = (ctypes.c_char * (span.end - span.begin)).from_address(span.begin)
    return np.frombuffer(memory, np.uint8)


def _allocate(like: Any, size: int) -> tuple[Any, int]:
    """Returns bytes in the library and on the device of `like`, and their address."""
    try:
        room = like.new_empty(size) if _is_torch(like) else sys.modules["numpy"].empty(size, "u1")
    except (MemoryError, RuntimeError):  # PyTorch raises the latter.
        raise NoShadow from None
    return room, _native.inspect(room, "room")[2] or 0
