"""A program and its call as plain data, whose `repr` is Python that makes it again."""

import ast
import dataclasses
import functools
import zlib
from typing import Any, Literal

import numpy as np

from tools.differential.dtypes import BOOLEAN, DTYPES, INTEGER, Array, DType

Fill = Literal["coarse", "fine", "extreme", "poison"]

MARGIN = 64
"""The elements before and after each operand, which show a store outside it."""


@dataclasses.dataclass(frozen=True)
class Operand:
    name: str
    dtype: str
    axes: str
    """A letter of the case's `sizes`, or 1, for each axis."""
    memory: str
    """Operands that name the same memory overlap."""
    fill: Fill = "coarse"
    offset: int = 0
    """In elements, from an aligned address."""
    gap: int = 0
    """The elements between two rows."""
    step: int = 1
    is_transposed: bool = False


@dataclasses.dataclass(frozen=True)
class Case:
    source: str
    """A `def f`. A parameter is an operand or one of the sizes, or has a default."""
    operands: tuple[Operand, ...]
    """A row function writes its result i to the operand `out{i}`, if there is one."""
    sizes: dict[str, int]
    """A pointer-level kernel has `P` programs."""
    is_row_function: bool
    schedule: dict[str, int] = dataclasses.field(default_factory=dict)
    backward_schedule: dict[str, int] = dataclasses.field(default_factory=dict)
    differentiated: tuple[str, ...] = ()
    is_general: bool = False
    """Whether it runs in a variant that is not specialised on the width."""
    left_out: tuple[str, ...] = ()
    """The sizes that the runtime is to pick."""
    seed: int = 0

    @functools.cached_property
    def _function(self) -> ast.FunctionDef:
        function = ast.parse(self.source).body[0]
        assert isinstance(function, ast.FunctionDef)
        return function

    def parameters(self) -> list[str]:
        """Those with no default."""
        names = [parameter.arg for parameter in self._function.args.args]
        return names[: len(names) - len(self._function.args.defaults)]

    def count_results(self) -> int:
        """A row function ends by returning a tuple."""
        last = self._function.body[-1]
        assert isinstance(last, ast.Return) and isinstance(last.value, ast.Tuple)
        return len(last.value.elts)

    def without_pin(self, schedule: str, key: str) -> "Case":
        """`schedule` names either of the two."""
        rest: Any = {name: value for name, value in getattr(self, schedule).items() if name != key}
        return dataclasses.replace(self, **{schedule: rest})

    def shape(self, operand: Operand) -> tuple[int, ...]:
        return tuple(1 if axis == "1" else self.sizes[axis] for axis in operand.axes)

    def strides(self, operand: Operand) -> tuple[int, ...]:
        shape = self.shape(operand)
        order = range(len(shape)) if operand.is_transposed else range(len(shape))[::-1]
        strides, stride = [0] * len(shape), operand.step
        for axis in order:
            strides[axis] = stride
            stride = stride * shape[axis] + operand.gap * (axis == order[0])
        return tuple(strides)

    def places(self, operand: Operand) -> Array:
        """Where in its memory each element lies."""
        indices = np.indices(self.shape(operand), sparse=True)
        steps = (i * stride for i, stride in zip(indices, self.strides(operand), strict=True))
        return np.asarray(sum(steps, MARGIN + operand.offset))

    def contents(self) -> dict[str, tuple[Array, DType]]:
        """Each memory as it is before the call."""
        memories = {}
        for name in dict.fromkeys(operand.memory for operand in self.operands):
            users = [operand for operand in self.operands if operand.memory == name]
            count = max(int(self.places(user).max()) for user in users) + 1 + MARGIN
            dtype = DTYPES[users[0].dtype]
            memories[name] = self.numbers(name, count, dtype, users[0].fill), dtype
        return memories

    def numbers(self, name: str, count: int, dtype: DType, fill: Fill) -> Array:
        """Coarse numbers add up exactly, so that one wrong term shows in a sum of any length."""
        random = np.random.default_rng([self.seed, zlib.crc32(name.encode())])
        if dtype.kind == BOOLEAN:
            return random.random(count) < 0.5
        if dtype.kind == INTEGER and fill == "coarse":
            return random.integers(max(int(dtype.limits[0]), -9), 10, count).astype(dtype.holder)
        if dtype.kind == INTEGER:
            numbers = np.frombuffer(random.bytes(count * dtype.bits // 8), dtype.holder)
            # Each is just over a tie of some float, which shows if it is rounded twice.
            top = 2 ** (dtype.bits - 2)
            ties = [top + (top >> precision) + 1 for precision in (4, 8, 11, 24)]
            rare = np.array([*dtype.limits, 0, 1, *ties], dtype.holder)
            rare = np.concatenate([rare, ~rare])
        elif fill == "poison":
            return np.full(count, np.nan)
        else:
            numbers = random.standard_normal(count)
            numbers = dtype.round(np.rint(numbers * 8) / 4 if fill == "coarse" else numbers)
            tiny = 2.0**dtype.least_exponent
            rare = np.array([0, np.nan, np.inf, dtype.largest, tiny, tiny / 4, 0.5, 2.5, 300, 3e9])
            rare = dtype.round(np.concatenate([rare, -rare]))
        if fill != "extreme":
            return numbers
        share = random.choice([0.002, 0.02, 0.3])
        return np.where(random.random(count) < share, random.choice(rare, count), numbers)
