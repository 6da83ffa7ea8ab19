"""Declares the builtins and the dtypes of `normc.language`."""

from __future__ import annotations

import builtins
from typing import Any, TypeAlias

from normc._core._constants import dtype
from normc._core._errors import Error

_Value: TypeAlias = Any
"""A scalar, a tile or a pointer inside a kernel."""


def _outside_kernel(name: str) -> Error:
    return Error(f"nl.{name} can be used only inside a @normc.jit or @normc.rowwise function")


class tensor:
    """Annotates a scalar or a tile, for editors."""


class nonnegative:
    """Annotates a parameter, such as `eps`, for which a negative number or a NaN is refused."""


bool = dtype("bool")
int1 = bool
int8 = dtype("int8")
int16 = dtype("int16")
int32 = dtype("int32")
int64 = dtype("int64")
uint8 = dtype("uint8")
uint16 = dtype("uint16")
uint32 = dtype("uint32")
uint64 = dtype("uint64")
float8_e4m3fn = float8e4nv = dtype("float8_e4m3fn")
float8_e5m2 = float8e5 = dtype("float8_e5m2")
float16 = dtype("float16")
bfloat16 = dtype("bfloat16")
float32 = dtype("float32")
float64 = dtype("float64")


def program_id(axis: int) -> _Value:
    """Returns this program's index on axis 0, 1 or 2 of the grid."""
    raise _outside_kernel("program_id")


def num_programs(axis: int) -> _Value:
    """Returns the number of programs on axis 0, 1 or 2 of the grid."""
    raise _outside_kernel("num_programs")


def arange(start: _Value, end: _Value) -> _Value:
    """Returns the tile `start, ..., end - 1`. The bounds are constants, or 0 and the width."""
    raise _outside_kernel("arange")


def load(
    pointer: _Value,
    mask: _Value = None,
    other: _Value = None,
    boundary_check: tuple[int, ...] = (),
    padding_option: str = "",
    cache_modifier: str = "",
    eviction_policy: str = "",
) -> _Value:
    """Reads memory. Where `mask` is false it reads nothing and gives `other`, or else zero."""
    raise _outside_kernel("load")


def store(
    pointer: _Value,
    value: _Value,
    mask: _Value = None,
    boundary_check: tuple[int, ...] = (),
    cache_modifier: str = "",
    eviction_policy: str = "",
) -> None:
    """Writes `value`, converted to the pointer's element type, where `mask` is true."""
    raise _outside_kernel("store")


def zeros(shape: _Value, dtype: dtype) -> _Value:
    """Returns a tile of zeros. The shape is a list or tuple of constants."""
    raise _outside_kernel("zeros")


def full(shape: _Value, value: _Value, dtype: dtype) -> _Value:
    """Returns a tile filled with `value`. The shape is a list or tuple of constants."""
    raise _outside_kernel("full")


def cast(
    input: _Value,
    dtype: dtype,
    fp_downcast_rounding: str | None = None,
    bitcast: builtins.bool = False,
) -> _Value:
    """Converts to `dtype`, as `input.to(dtype)` does. Floats round to nearest even."""
    raise _outside_kernel("cast")


def widen(x: _Value) -> _Value:
    """Converts to float32, and leaves float64 alone."""
    raise _outside_kernel("widen")


def where(condition: _Value, x: _Value, y: _Value) -> _Value:
    """Picks `x` where `condition` is true, else `y`. Both are evaluated."""
    raise _outside_kernel("where")


def sum(
    input: _Value,
    axis: int | None = None,
    keep_dims: builtins.bool = False,
    dtype: dtype | None = None,
) -> _Value:
    """Adds up a tile. Floats accumulate in, and are returned as, at least float32."""
    raise _outside_kernel("sum")


def max(
    input: _Value,
    axis: int | None = None,
    return_indices: builtins.bool = False,
    return_indices_tie_break_left: builtins.bool = True,
    keep_dims: builtins.bool = False,
) -> _Value:
    """Returns the largest element of a tile, and with `return_indices` its index too.

    In a row function the parameters are `(input, axis, keep_dims)`, and a NaN is kept.
    """
    raise _outside_kernel("max")


def min(
    input: _Value,
    axis: int | None = None,
    return_indices: builtins.bool = False,
    return_indices_tie_break_left: builtins.bool = True,
    keep_dims: builtins.bool = False,
) -> _Value:
    """Returns the smallest element of a tile, and with `return_indices` its index too.

    In a row function the parameters are `(input, axis, keep_dims)`, and a NaN is kept.
    """
    raise _outside_kernel("min")


def mean(input: _Value, axis: int | None = None, keep_dims: builtins.bool = False) -> _Value:
    """Returns the mean of a tile, in at least float32."""
    raise _outside_kernel("mean")


def group_sum(input: _Value, size: int) -> _Value:
    """Returns a row in which each element has the sum of its group of `size` neighbours."""
    raise _outside_kernel("group_sum")


def group_max(input: _Value, size: int) -> _Value:
    """Returns a row in which each element has the largest of its group of `size` neighbours."""
    raise _outside_kernel("group_max")


def group_min(input: _Value, size: int) -> _Value:
    """Returns a row in which each element has the least of its group of `size` neighbours."""
    raise _outside_kernel("group_min")


def per_group(input: _Value, size: int) -> _Value:
    """Returns the first element of each group of `size`, for a row function to return."""
    raise _outside_kernel("per_group")


def swap(input: _Value, distance: int) -> _Value:
    """Cuts a row into runs of `distance`, and exchanges the first with the second, and so on."""
    raise _outside_kernel("swap")


def abs(x: _Value) -> _Value:
    """Returns the absolute value of each element."""
    raise _outside_kernel("abs")


def sqrt(x: _Value) -> _Value:
    """Returns the square root of each element."""
    raise _outside_kernel("sqrt")


def sqrt_rn(x: _Value) -> _Value:
    """Is `sqrt`, which rounds to nearest."""
    raise _outside_kernel("sqrt_rn")


def fdiv(x: _Value, y: _Value) -> _Value:
    """Returns `x / y`."""
    raise _outside_kernel("fdiv")


def fma(x: _Value, y: _Value, z: _Value) -> _Value:
    """Returns `x * y + z`, with the product unrounded."""
    raise _outside_kernel("fma")


def rsqrt(x: _Value) -> _Value:
    """Returns `1 / sqrt(x)` for each element."""
    raise _outside_kernel("rsqrt")


def exp(x: _Value) -> _Value:
    """Returns e to the power of each element."""
    raise _outside_kernel("exp")


def log(x: _Value) -> _Value:
    """Returns the natural logarithm of each element."""
    raise _outside_kernel("log")


def sigmoid(x: _Value) -> _Value:
    """Returns `1 / (1 + exp(-x))` for each element."""
    raise _outside_kernel("sigmoid")


def tanh(x: _Value) -> _Value:
    """Returns the hyperbolic tangent of each element."""
    raise _outside_kernel("tanh")


def maximum(x: _Value, y: _Value) -> _Value:
    """Returns the larger of each pair of elements."""
    raise _outside_kernel("maximum")


def minimum(x: _Value, y: _Value) -> _Value:
    """Returns the smaller of each pair of elements."""
    raise _outside_kernel("minimum")


def clamp(x: _Value, min: _Value, max: _Value) -> _Value:
    """Limits each element to the range from `min` to `max`."""
    raise _outside_kernel("clamp")


def cdiv(x: _Value, div: _Value) -> _Value:
    """Divides integers and rounds up."""
    raise _outside_kernel("cdiv")


def static_assert(cond: _Value, msg: str = "") -> None:
    """Fails the compile with `msg` unless the constant `cond` is true."""
    raise _outside_kernel("static_assert")


def zeros_like(input: _Value) -> _Value:
    """Returns zeros in the shape and dtype of `input`."""
    raise _outside_kernel("zeros_like")


def broadcast_to(input: _Value, *shape: _Value) -> _Value:
    """Repeats a tile along its axes of length 1."""
    raise _outside_kernel("broadcast_to")


def expand_dims(input: _Value, axis: int) -> _Value:
    """Adds an axis of length 1."""
    raise _outside_kernel("expand_dims")


def argmax(
    input: _Value, axis: int, tie_break_left: builtins.bool = True, keep_dims: builtins.bool = False
) -> _Value:
    """Returns the first index of the largest element."""
    raise _outside_kernel("argmax")


def argmin(
    input: _Value, axis: int, tie_break_left: builtins.bool = True, keep_dims: builtins.bool = False
) -> _Value:
    """Returns the first index of the smallest element."""
    raise _outside_kernel("argmin")


def erf(x: _Value) -> _Value:
    """Returns the error function of each element."""
    raise _outside_kernel("erf")


def floor(x: _Value) -> _Value:
    """Rounds each element down."""
    raise _outside_kernel("floor")


def ceil(x: _Value) -> _Value:
    """Rounds each element up."""
    raise _outside_kernel("ceil")


def round(x: _Value) -> _Value:
    """Rounds each element to the nearest whole number, and halves away from zero."""
    raise _outside_kernel("round")


def rint(x: _Value) -> _Value:
    """Rounds each element to the nearest whole number, and halves to an even one."""
    raise _outside_kernel("rint")


def rand(seed: _Value, offset: _Value, n_rounds: int = 10) -> _Value:
    """Returns a float32 in [0, 1) for each offset: Triton's Philox stream."""
    raise _outside_kernel("rand")


def randint(seed: _Value, offset: _Value, n_rounds: int = 10) -> _Value:
    """Returns a uint32 for each offset: Triton's Philox stream."""
    raise _outside_kernel("randint")


def make_block_ptr(
    base: _Value,
    shape: _Value,
    strides: _Value,
    offsets: _Value,
    block_shape: _Value,
    order: _Value,
) -> _Value:
    """Returns a pointer to one block of a tensor of one or two axes."""
    raise _outside_kernel("make_block_ptr")


def advance(base: _Value, offsets: _Value) -> _Value:
    """Returns a block pointer that has moved by `offsets`."""
    raise _outside_kernel("advance")


def atomic_add(
    pointer: _Value, val: _Value, mask: _Value = None, sem: str = "", scope: str = ""
) -> _Value:
    """Adds to memory, and returns what was there."""
    raise _outside_kernel("atomic_add")


def atomic_max(
    pointer: _Value, val: _Value, mask: _Value = None, sem: str = "", scope: str = ""
) -> _Value:
    """Raises memory to at least `val`, and returns what was there."""
    raise _outside_kernel("atomic_max")


def atomic_min(
    pointer: _Value, val: _Value, mask: _Value = None, sem: str = "", scope: str = ""
) -> _Value:
    """Lowers memory to at most `val`, and returns what was there."""
    raise _outside_kernel("atomic_min")


def atomic_xchg(
    pointer: _Value, val: _Value, mask: _Value = None, sem: str = "", scope: str = ""
) -> _Value:
    """Writes memory, and returns what was there."""
    raise _outside_kernel("atomic_xchg")


def atomic_cas(pointer: _Value, cmp: _Value, val: _Value, sem: str = "", scope: str = "") -> _Value:
    """Writes `val` where memory holds `cmp`, and returns what was there."""
    raise _outside_kernel("atomic_cas")


def debug_barrier() -> _Value:
    """Completes the program's accesses. The compiler already does so where it matters."""
    raise _outside_kernel("debug_barrier")


def range(arg1: _Value, arg2: _Value = None, step: _Value = None, **hints: _Value) -> _Value:
    """Is Python's `range`, for a loop. The hints have no effect."""
    raise _outside_kernel("range")


def static_range(arg1: int, arg2: int | None = None, step: int | None = None) -> _Value:
    """Is a `range` whose loop is unrolled, so that its variable is a constant."""
    raise _outside_kernel("static_range")


def multiple_of(input: _Value, values: _Value) -> _Value:
    """Returns `input`. The hint has no effect."""
    raise _outside_kernel("multiple_of")


def max_contiguous(input: _Value, values: _Value) -> _Value:
    """Returns `input`. The hint has no effect."""
    raise _outside_kernel("max_contiguous")


def device_assert(cond: _Value, msg: str = "", mask: _Value = None) -> _Value:
    """Has no effect, as in Triton without its debug mode."""
    raise _outside_kernel("device_assert")


def assume(cond: _Value) -> _Value:
    """Has no effect."""
    raise _outside_kernel("assume")
