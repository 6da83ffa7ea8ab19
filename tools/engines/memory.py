"""The tensors of a launch, and a record of what Triton's interpreter does to them."""

import dataclasses
from functools import cache
from typing import Any

import ml_dtypes
import numpy as np
import torch
from numpy.typing import NDArray

Array = NDArray[Any]
Results = list[tuple[np.dtype[Any], Array]]
finfo: Any = ml_dtypes.finfo
_SLOT_BYTES = 1 << 20
_SLOTS = 64


class Rejected(Exception):
    """The launch is not one that means something under Triton."""


def find_dtype(name: str) -> np.dtype[Any]:
    return np.dtype(getattr(ml_dtypes, name, name))


@cache
def _make_data(name: str, kind: str) -> Array:
    """Twice what a tensor holds, so that each can start elsewhere."""
    dtype, random = find_dtype(name), np.random.default_rng(0)
    count = 2 * _SLOT_BYTES // dtype.itemsize
    makers = {
        "normal": lambda: random.standard_normal(count, np.float32),
        "positive": lambda: random.uniform(0.5, 2, count),
        "rising": lambda: np.arange(count) % 64 + 1,
        "small": lambda: random.integers(0, 4, count),
        "zero": lambda: np.zeros(count),
        "any": lambda: random.integers(0, 2 if name == "bool" else 120, count),
    }
    return np.asarray(makers[kind]()).astype(dtype).view(np.uint8)  # type: ignore[no-untyped-call]


@dataclasses.dataclass
class Access:
    program: tuple[int, ...]
    offsets: Array
    """Of each element's first byte, from the start of the memory."""
    dtype: np.dtype[Any]
    is_store: bool
    is_atomic: bool = False

    def list_bytes(self) -> Array:
        return (self.offsets[:, None] + np.arange(self.dtype.itemsize)).ravel()


class Memory:
    """Each tensor has a slot. A table of addresses points into the first."""

    def __init__(self) -> None:
        self._tensor = torch.zeros(_SLOTS * _SLOT_BYTES, dtype=torch.uint8)
        self.bytes = self._tensor.numpy()
        self._start = self._tensor.data_ptr()
        self._contents = [""] * _SLOTS
        self._used = 0
        self._overwritten: list[tuple[Array, Array]] = []
        self.accesses: list[Access] = []

    @property
    def used(self) -> Array:
        return self.bytes[: self._used * _SLOT_BYTES]

    def reset(self) -> None:
        """Undoes the recorded stores, and frees the slots."""
        while self._overwritten:
            places, old = self._overwritten.pop()
            self.bytes[places] = old
        self.accesses, self._used = [], 0
        self.allocate("*bfloat16 normal")

    def allocate(self, text: str) -> torch.Tensor:
        name, kind = text[1:].split()
        slot, self._used = self._used, self._used + 1
        if slot == _SLOTS:
            raise Rejected("too many tensors")
        own = self._tensor[slot * _SLOT_BYTES : self._used * _SLOT_BYTES]
        if self._contents[slot] != text:
            self._contents[slot] = text
            if kind == "addresses":
                steps = np.arange(_SLOT_BYTES // 8) + 3 * slot
                own.numpy().view(np.int64)[:] = self._start + steps % 16 * (_SLOT_BYTES // 32)
            else:
                own.numpy()[:] = _make_data(name, kind)[slot * 4096 :][:_SLOT_BYTES]
        return own.view(getattr(torch, name))

    def record(self, access: Access, addresses: Array, origin: int | None) -> None:
        """`origin` is the address of the tensor that the pointers were made from, if known."""
        access.offsets = offsets = addresses.astype(np.int64) - self._start
        first = 0 if origin is None else origin - self._start
        if offsets.size and (offsets.min() < first or offsets.max() >= first + _SLOT_BYTES):
            raise Rejected("out of bounds")
        if (offsets % access.dtype.itemsize).any():
            raise Rejected("misaligned")
        if access.is_store:
            places = access.list_bytes()
            self._overwritten.append((places, self.bytes[places]))
        self.accesses.append(access)

    def check_for_races(self) -> None:
        for program in {access.program for access in self.accesses}:
            stores = [a for a in self.accesses if a.program == program and a.is_store]
            for is_atomic in {store.is_atomic for store in stores}:
                own = [a.offsets for a in stores if a.is_atomic == is_atomic]
                others = [
                    a.offsets
                    for a in self.accesses
                    if a.program != program and not (is_atomic and a.is_atomic)
                ]
                if others and np.isin(np.concatenate(own), np.concatenate(others)).any():
                    raise Rejected("two programs race")

    def list_results(self) -> Results:
        """Returns the places of the bytes that were stored, for each tensor and dtype."""
        taken = np.zeros(self.used.size, bool)
        groups: dict[tuple[int, np.dtype[Any]], list[Array]] = {}
        for access in reversed(self.accesses):
            if access.is_store and access.offsets.size:
                places = access.list_bytes().reshape(-1, access.dtype.itemsize)
                key = access.offsets[0] // _SLOT_BYTES, access.dtype
                groups.setdefault(key, []).append(places[~taken[places].any(1)].ravel())
                taken[places] = True
        return [(dtype, np.concatenate(parts)) for (_, dtype), parts in groups.items()]
