"""The reference's memory and pointers, which refuse a race and an access outside an operand."""

import dataclasses
import functools
from typing import Any

import numpy as np

from tools.differential.dtypes import BOOL, DTYPES, INT64, REAL, Array, DType
from tools.differential.functions import extremum, where
from tools.differential.intervals import Function, Interval
from tools.differential.values import Number, Undefined, Value, convert

_NOBODY, _SEVERAL = -1, -2


class Memory:
    def __init__(self, numbers: Array, dtype: DType) -> None:
        self.dtype = dtype
        self.bounds = Interval(numbers.copy(), numbers.copy())
        self.is_written = np.zeros(numbers.shape, bool)
        self._users = np.full(numbers.shape, _NOBODY)

    def read(self, places: Array) -> Value:
        low, high = (np.asarray(end[places]) for end in self.bounds)
        return Value(self.dtype, Interval(low, low if np.array_equal(low, high) else high))

    def write(self, places: Array, value: Value) -> None:
        self.bounds.low[places], self.bounds.high[places] = value.bounds
        self.is_written[places] = True

    def claim(self, places: Array, program: int, *, writes: bool) -> None:
        is_shared = (self._users[places] != _NOBODY) & (self._users[places] != program)
        if (is_shared & (writes | self.is_written[places])).any():
            raise Undefined("one program uses what another writes")
        self._users[places] = np.where(is_shared, _SEVERAL, program)


@dataclasses.dataclass(frozen=True)
class Pointer:
    memory: Memory
    extent: range
    program: int | None
    """None for an operand that all the programs update, with atomics that commute."""
    places: Array

    def __add__(self, steps: Number) -> "Pointer":
        return dataclasses.replace(self, places=self.places + convert(steps, INT64).known())

    def select(self, mask: Number, *, writes: bool) -> tuple[Array, Array]:
        """Returns the mask in the shape of the access, and the places that it leaves."""
        places, is_on = np.broadcast_arrays(self.places, convert(mask).known())
        places = places[is_on]
        if places.size and (places.min() < self.extent.start or places.max() >= self.extent.stop):
            raise Undefined("an access lies outside its operand")
        if writes and np.unique(places).size < places.size:
            raise Undefined("a store has an address twice")
        if self.program is not None:
            self.memory.claim(places, self.program, writes=writes)
        return is_on, places


def _to_element(number: Number, dtype: DType) -> Value:
    """A bool in memory is a byte."""
    value = convert(number)
    return (value.to(DTYPES["int8"]) if dtype is BOOL else value).to(dtype)


def _load(pointer: Pointer, mask: Number = True, other: Number = 0) -> Value:
    is_on, _ = pointer.select(mask, writes=False)
    found = pointer.memory.read(np.where(is_on, pointer.places, 0))
    return where(mask, found, _to_element(other, found.dtype))


def _store(pointer: Pointer, value: Number, mask: Number = True) -> None:
    is_on, places = pointer.select(mask, writes=True)
    stored = _to_element(value, pointer.memory.dtype)
    pointer.memory.write(places, stored.map(lambda end: np.broadcast_to(end, is_on.shape)[is_on]))


def _atomic(combine: Function, pointer: Pointer, value: Number, mask: Number = True) -> Value:
    found = _load(pointer, mask)
    if pointer.program is None and found.dtype.kind == REAL:
        raise Undefined("a sum of floats depends on the order of the programs")
    _store(pointer, combine(found, convert(value, found.dtype)), mask)
    return found


ACCESSES: dict[str, Any] = {
    "load": _load,
    "store": _store,
    "atomic_add": functools.partial(_atomic, lambda found, value: found + value),
    "atomic_max": functools.partial(_atomic, functools.partial(extremum, np.fmax)),
    "atomic_min": functools.partial(_atomic, functools.partial(extremum, np.fmin)),
    "atomic_xchg": functools.partial(_atomic, lambda found, value: value),
}
