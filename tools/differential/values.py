"""The reference's scalars and tiles, with the language's conversions and operators."""

import contextvars
import dataclasses
import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from tools.differential import intervals
from tools.differential.dtypes import (
    BOOL,
    BOOLEAN,
    DTYPES,
    FLOAT32,
    INT32,
    PAIRS,
    POWER,
    REAL,
    Array,
    DType,
    promote,
    round_to_power,
)
from tools.differential.intervals import Interval


class Undefined(Exception):
    """The manual gives the program no meaning, or its path depends on a rounding error."""


@dataclasses.dataclass(frozen=True)
class Rules:
    """What the meaning of an operation depends on, apart from its operands."""

    is_row_function: bool
    is_gpu: bool
    default_float: DType
    divides: bool = False
    """Whether the program may divide by a sum, which is then NaN if it overflows."""
    has_halves: bool = False
    """Whether it may round to 16 bits, for which a row function has cheaper functions."""


RULES: contextvars.ContextVar[Rules] = contextvars.ContextVar("rules")

Number: TypeAlias = "Value | int | float"


def _operator(symbol: str, *, reflected: bool = False) -> Callable[["Value", Any], Any]:
    def apply(self: "Value", other: Any) -> Any:
        return binary(symbol, other, self) if reflected else binary(symbol, self, other)

    return apply


@dataclasses.dataclass(frozen=True, eq=False)
class Value:
    dtype: DType
    bounds: Interval
    is_unrounded: bool = False
    """A row function holds the results of arithmetic on narrow floats as float32."""

    @staticmethod
    def exactly(numbers: Any, dtype: DType) -> "Value":
        return Value(dtype, Interval.exactly(np.asarray(numbers, dtype.holder)))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.bounds.low.shape

    def known(self) -> Array:
        if self.bounds.is_open().any():
            raise Undefined("an address, a mask or a branch depends on a rounding error")
        return self.bounds.low

    def map(self, function: intervals.Function) -> "Value":
        return dataclasses.replace(self, bounds=self.bounds.map(function))

    def to(self, dtype: DType) -> "Value":
        source, bounds = FLOAT32 if self.is_unrounded else self.dtype, self.bounds
        if dtype is source:
            return Value(dtype, bounds)
        if dtype is BOOL:
            return binary("!=", self, Value.exactly(0, source))
        if dtype is POWER:
            return Value(dtype, _to_powers(bounds))
        if dtype is PAIRS:
            return Value(dtype, _to_pairs(bounds))
        if dtype.kind == REAL and source.kind == REAL:
            return rounded(bounds, dtype)
        if dtype.kind == REAL:
            wide = np.longdouble if source.bits == 64 else np.float64
            return Value(dtype, bounds.map(lambda end: dtype.round(end.astype(wide))))
        if source.kind == REAL:
            return Value(dtype, bounds.map(lambda end: _saturate(end, dtype)))
        if np.can_cast(source.holder, dtype.holder):
            return Value(dtype, bounds.map(lambda end: end.astype(dtype.holder)))
        return Value(dtype, intervals.erratic(lambda x: x.astype(dtype.holder), dtype, bounds))

    def __getitem__(self, index: Any) -> "Value":
        return self.map(lambda end: end[index])

    def __bool__(self) -> bool:
        return bool(self.known())

    def __index__(self) -> int:
        return int(self.known())

    def __neg__(self) -> "Value":
        if self.dtype.kind != REAL:
            return binary("-", False, self)
        return computed(intervals.monotonic(np.negative, self.bounds), self.dtype)

    def __invert__(self) -> "Value":
        return Value(self.dtype, Interval(*self.bounds.map(np.invert)[::-1]))

    def __pow__(self, exponent: int) -> "Value":
        result = base = self.to(self.dtype.working) if self.dtype.kind == REAL else self
        for _ in range(exponent - 1):
            result = binary("*", result, base)
        return computed(result.bounds, self.dtype) if self.dtype.kind == REAL else result

    __add__, __radd__ = _operator("+"), _operator("+", reflected=True)
    __sub__, __rsub__ = _operator("-"), _operator("-", reflected=True)
    __mul__, __rmul__ = _operator("*"), _operator("*", reflected=True)
    __truediv__, __rtruediv__ = _operator("/"), _operator("/", reflected=True)
    __floordiv__, __mod__ = _operator("//"), _operator("%")
    __lshift__, __rshift__ = _operator("<<"), _operator(">>")
    __and__, __or__, __xor__ = _operator("&"), _operator("|"), _operator("^")
    __lt__, __gt__ = _operator("<"), _operator("<", reflected=True)
    __le__, __ge__ = _operator("<="), _operator("<=", reflected=True)
    __eq__, __ne__ = _operator("=="), _operator("!=")


def _saturate(numbers: Array, dtype: DType) -> Array:
    least, most = dtype.limits
    is_above = numbers >= float(most + 1)
    inside = np.where(np.isnan(numbers) | is_above, 0, np.maximum(np.trunc(numbers), least))
    return np.where(is_above, np.array(most, dtype.holder), inside.astype(dtype.holder))


def _to_powers(bounds: Interval) -> Interval:
    least = np.maximum(np.maximum(bounds.low, -bounds.high), 0)
    magnitudes = Interval(least, np.maximum(abs(bounds.low), abs(bounds.high)))
    return magnitudes.map(round_to_power).forget(bounds.is_anything())


def _to_pairs(bounds: Interval) -> Interval:
    """Keeps the elements apart. An odd row gets a zero, and a NaN becomes either extreme."""
    low, high = bounds.map(PAIRS.round)
    ends = np.nan_to_num(low, nan=-PAIRS.largest), np.nan_to_num(high, nan=PAIRS.largest)
    widths = [(0, 0)] * (low.ndim - 1) + [(0, low.shape[-1] % 2)]
    return Interval(*ends).map(lambda end: np.pad(end, widths))


def rounded(bounds: Interval, dtype: DType) -> Value:
    result = bounds.map(dtype.round)
    return Value(dtype, result.forget(bounds.is_anything()) if dtype.bits == 8 else result)


def computed(bounds: Interval, dtype: DType) -> Value:
    """The result of a function of floats, which is rounded to at least 32 bits first."""
    if dtype.bits >= 32:
        return rounded(bounds, dtype)
    wide = bounds.map(FLOAT32.round)
    return Value(dtype, wide, True) if RULES.get().is_row_function else rounded(wide, dtype)


def natural_dtype(number: Number) -> DType:
    if isinstance(number, Value):
        return number.dtype
    if isinstance(number, float):
        return RULES.get().default_float
    return BOOL if isinstance(number, bool) else INT32


def convert(number: Number, dtype: DType | None = None) -> Value:
    if isinstance(number, Value):
        return number.to(dtype) if dtype else number
    dtype = dtype or natural_dtype(number)
    if dtype.kind == REAL:
        return rounded(Interval.exactly(float(number)), dtype)
    return Value.exactly(number, dtype)


def common_dtype(a: Number, b: Number) -> DType:
    for literal, other in [(a, b), (b, a)]:
        is_weak = isinstance(other, Value) and not isinstance(literal, Value)
        if is_weak and natural_dtype(literal).kind <= natural_dtype(other).kind:
            return natural_dtype(other)
    first, second = natural_dtype(a), natural_dtype(b)
    are_float8 = all(dtype.kind == REAL and dtype.bits == 8 for dtype in (first, second))
    if are_float8 and first is not second and not RULES.get().is_row_function:
        return DTYPES["float16"]
    return promote(first, second)


def unify(dtype: DType, *numbers: Number) -> list[Value]:
    """Brings the operands of an operation to one dtype, which in a row function rounds none."""
    are_rounded = all(
        isinstance(x, Value) and x.dtype is dtype and not x.is_unrounded for x in numbers
    )
    if are_rounded or dtype.kind != REAL or dtype.bits >= 32 or not RULES.get().is_row_function:
        return [convert(x, dtype) for x in numbers]
    return [Value(dtype, convert(x, FLOAT32).bounds, True) for x in numbers]


def binary(symbol: str, a: Number, b: Number) -> Value:
    is_comparison = symbol in ("<", "<=", "==", "!=")
    dtype = common_dtype(convert(a), convert(b)) if is_comparison else common_dtype(a, b)
    if is_comparison:
        a, b = convert(a), convert(b)
    if symbol == "/" and dtype.kind != REAL:
        dtype = RULES.get().default_float
    if dtype.kind == BOOLEAN and not RULES.get().is_row_function:
        symbol = {"+": "^", "-": "^", "*": "&"}.get(symbol, symbol)
    if (symbol in "/%" and dtype.kind == REAL) or (dtype.kind == BOOLEAN and symbol not in "&|^"):
        dtype = dtype.working
    x, y = (operand.bounds for operand in unify(dtype, a, b))
    if symbol in ("==", "!="):
        result = Value(BOOL, intervals.equal(x, y))
        return result if symbol == "==" else ~result
    if is_comparison:
        return Value(BOOL, intervals.less(x, y, np.less if symbol == "<" else np.less_equal))
    if dtype.kind == REAL:
        return computed(_real_operation(symbol, x, y, dtype), dtype)
    operation = _INTEGER_OPERATIONS[symbol]
    if symbol == ">>" and isinstance(a, Value):
        operation = functools.partial(_shift_right, a.dtype.holder.kind)
    return Value(dtype, intervals.erratic(operation, dtype, x, y))


def _real_operation(symbol: str, x: Interval, y: Interval, dtype: DType) -> Interval:
    rules = RULES.get()
    if symbol == "*" and not rules.is_row_function and dtype.bits >= 32:
        return intervals.product(x, y, dtype)
    if symbol == "%":
        return intervals.erratic(np.fmod, dtype, x, y)
    functions = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}
    result = intervals.monotonic(functions[symbol], x, y)
    if symbol != "/":
        return result
    if rules.is_gpu and dtype is FLOAT32:
        result = intervals.loosen(result, 2, dtype)
    # The sign of a zero is not tracked.
    return result.forget(y.holds_zero())


def _divisor(a: Array, b: Array) -> Array:
    overflows = (a == np.iinfo(a.dtype).min) & (b == -1)
    return np.where((b == 0) | overflows, a.dtype.type(1), b)


def _remainder(a: Array, b: Array) -> Any:
    return np.fmod(a, _divisor(a, b))


def _shift_right(kind: str, a: Array, b: Array) -> Any:
    """What is shifted has a sign if it had one before it was promoted."""
    holder = np.dtype(f"{'i' if kind == 'i' else 'u'}{a.itemsize}")
    return np.right_shift(a.astype(holder), b.astype(holder)).astype(a.dtype)


# NumPy, too, shifts every bit out if the count is negative or too large.
_INTEGER_OPERATIONS: dict[str, intervals.Function] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "//": lambda a, b: (a - _remainder(a, b)) // _divisor(a, b),
    "%": _remainder,
    "<<": np.left_shift,
    ">>": np.right_shift,
    "&": np.bitwise_and,
    "|": np.bitwise_or,
    "^": np.bitwise_xor,
}
