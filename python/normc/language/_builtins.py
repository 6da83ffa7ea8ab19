"""Declares the builtins and the dtypes of `normc.language`."""

from __future__ import annotations

import builtins
from typing import Any, TypeAlias

from normc._core._constants import dtype
from normc.language._declarations import _seal

_Value: TypeAlias = Any
"""A scalar, a tile or a pointer inside a kernel."""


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
float8_e4m3fnuz = float8e4b8 = dtype("float8_e4m3fnuz")
float8_e5m2fnuz = float8e5b16 = dtype("float8_e5m2fnuz")
float8_e8m0fnu = dtype("float8_e8m0fnu")
float4_e2m1fn_x2 = dtype("float4_e2m1fn_x2")
float16 = dtype("float16")
bfloat16 = dtype("bfloat16")
float32 = dtype("float32")
float64 = dtype("float64")


def program_id(axis: int) -> _Value:
    """Returns this program's index on axis 0, 1 or 2 of the grid."""


def num_programs(axis: int) -> _Value:
    """Returns the number of programs on axis 0, 1 or 2 of the grid."""


def arange(start: _Value, end: _Value) -> _Value:
    """Returns the tile `start, ..., end - 1`. The bounds are constants, or 0 and the width."""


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


def store(
    pointer: _Value,
    value: _Value,
    mask: _Value = None,
    boundary_check: tuple[int, ...] = (),
    cache_modifier: str = "",
    eviction_policy: str = "",
) -> None:
    """Writes `value`, converted to the pointer's element type, where `mask` is true."""


def zeros(shape: _Value, dtype: dtype) -> _Value:
    """Returns a tile of zeros. The shape is a list or tuple of constants."""


def full(shape: _Value, value: _Value, dtype: dtype) -> _Value:
    """Returns a tile filled with `value`. The shape is a list or tuple of constants."""


def cast(
    input: _Value,
    dtype: dtype,
    fp_downcast_rounding: str | None = None,
    bitcast: builtins.bool = False,
) -> _Value:
    """Converts to `dtype`, as `input.to(dtype)` does. Floats round to nearest even."""


def widen(x: _Value) -> _Value:
    """Converts to float32, and leaves float64 alone."""


def where(condition: _Value, x: _Value, y: _Value) -> _Value:
    """Picks `x` where `condition` is true, else `y`. Both are evaluated."""


def sum(
    input: _Value,
    axis: int | None = None,
    keep_dims: builtins.bool = False,
    dtype: dtype | None = None,
) -> _Value:
    """Adds up a tile. Floats accumulate in, and are returned as, at least float32."""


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


def mean(input: _Value, axis: int | None = None, keep_dims: builtins.bool = False) -> _Value:
    """Returns the mean of a tile, in at least float32."""


def group_sum(input: _Value, size: int) -> _Value:
    """Returns a row in which each element has the sum of its group of `size` neighbours."""


def group_max(input: _Value, size: int) -> _Value:
    """Returns a row in which each element has the largest of its group of `size` neighbours."""


def group_min(input: _Value, size: int) -> _Value:
    """Returns a row in which each element has the least of its group of `size` neighbours."""


def per_group(input: _Value, size: int) -> _Value:
    """Returns the first element of each group of `size`, for a row function to return."""


def swap(input: _Value, distance: int) -> _Value:
    """Cuts a row into runs of `distance`, and exchanges the first with the second, and so on."""


def abs(x: _Value) -> _Value:
    """Returns the absolute value of each element."""


def sqrt(x: _Value) -> _Value:
    """Returns the square root of each element."""


def sqrt_rn(x: _Value) -> _Value:
    """Returns the square root of each element, rounded to nearest, as `sqrt` does."""


def fdiv(x: _Value, y: _Value, ieee_rounding: builtins.bool = False) -> _Value:
    """Returns `x / y`."""


def fma(x: _Value, y: _Value, z: _Value) -> _Value:
    """Returns `x * y + z`, with the product unrounded."""


def rsqrt(x: _Value) -> _Value:
    """Returns `1 / sqrt(x)` for each element."""


def exp(x: _Value) -> _Value:
    """Returns e to the power of each element."""


def log(x: _Value) -> _Value:
    """Returns the natural logarithm of each element."""


def sigmoid(x: _Value) -> _Value:
    """Returns `1 / (1 + exp(-x))` for each element."""


def exp2(x: _Value) -> _Value:
    """Returns 2 to the power of each element."""


def expm1(x: _Value) -> _Value:
    """Returns `exp(x) - 1`, which stays accurate near zero."""


def log2(x: _Value) -> _Value:
    """Returns the logarithm of each element to the base 2."""


def log1p(x: _Value) -> _Value:
    """Returns `log(1 + x)`, which stays accurate near zero."""


def sin(x: _Value) -> _Value:
    """Returns the sine of each element."""


def cos(x: _Value) -> _Value:
    """Returns the cosine of each element."""


def pow(x: _Value, y: _Value) -> _Value:
    """Returns `x` to the power of `y`, as a float."""


def square(x: _Value) -> _Value:
    """Returns `x * x`."""


def reciprocal(x: _Value) -> _Value:
    """Returns `1 / x`."""


def sign(x: _Value) -> _Value:
    """Returns -1, 0 or 1 for each element, and 0 for a NaN."""


def lerp(start: _Value, end: _Value, weight: _Value) -> _Value:
    """Returns `start + (end - start) * weight`."""


def relu(x: _Value) -> _Value:
    """Returns each element, or 0 if it is negative."""


def leaky_relu(x: _Value, negative_slope: _Value = 0.01) -> _Value:
    """Returns each element, times the slope if it is not positive."""


def silu(x: _Value) -> _Value:
    """Returns `x * sigmoid(x)`."""


def gelu(x: _Value, approximate: str = "none") -> _Value:
    """Returns the GELU of each element: exact, or with "tanh" its usual approximation."""


def softplus(x: _Value, beta: _Value = 1.0, threshold: _Value = 20.0) -> _Value:
    """Returns `log(1 + exp(beta * x)) / beta`, or `x` where `beta * x` is above the threshold."""


def mish(x: _Value) -> _Value:
    """Returns `x * tanh(softplus(x))`."""


def detach(x: _Value) -> _Value:
    """Returns `x`, through which no gradient then goes."""


def tanh(x: _Value) -> _Value:
    """Returns the hyperbolic tangent of each element."""


def maximum(x: _Value, y: _Value, propagate_nan: str = "NONE") -> _Value:
    """Returns the larger of each pair of elements."""


def minimum(x: _Value, y: _Value, propagate_nan: str = "NONE") -> _Value:
    """Returns the smaller of each pair of elements."""


def clamp(x: _Value, min: _Value, max: _Value, propagate_nan: str = "NONE") -> _Value:
    """Limits each element to the range from `min` to `max`."""


def cdiv(x: _Value, div: _Value) -> _Value:
    """Divides integers and rounds up."""


def static_assert(cond: _Value, msg: str = "") -> None:
    """Fails the compile with `msg` unless the constant `cond` is true."""


def zeros_like(input: _Value) -> _Value:
    """Returns zeros in the shape and dtype of `input`."""


def broadcast_to(input: _Value, *shape: _Value) -> _Value:
    """Repeats a tile along its axes of length 1."""


def expand_dims(input: _Value, axis: int) -> _Value:
    """Adds an axis of length 1."""


def argmax(
    input: _Value, axis: int, tie_break_left: builtins.bool = True, keep_dims: builtins.bool = False
) -> _Value:
    """Returns the first index of the largest element."""


def argmin(
    input: _Value, axis: int, tie_break_left: builtins.bool = True, keep_dims: builtins.bool = False
) -> _Value:
    """Returns the first index of the smallest element."""


def erf(x: _Value) -> _Value:
    """Returns the error function of each element."""


def floor(x: _Value) -> _Value:
    """Rounds each element down."""


def ceil(x: _Value) -> _Value:
    """Rounds each element up."""


def round(x: _Value) -> _Value:
    """Rounds each element to the nearest whole number, and halves away from zero."""


def rint(x: _Value) -> _Value:
    """Rounds each element to the nearest whole number, and halves to an even one."""


def rand(seed: _Value, offset: _Value, n_rounds: int = 10) -> _Value:
    """Returns a float32 in [0, 1) for each offset: Triton's Philox stream."""


def randint(seed: _Value, offset: _Value, n_rounds: int = 10) -> _Value:
    """Returns a uint32 for each offset: Triton's Philox stream."""


def make_block_ptr(
    base: _Value,
    shape: _Value,
    strides: _Value,
    offsets: _Value,
    block_shape: _Value,
    order: _Value,
) -> _Value:
    """Returns a pointer to one block of a tensor of one or two axes."""


def advance(base: _Value, offsets: _Value) -> _Value:
    """Returns a block pointer that has moved by `offsets`."""


def atomic_add(
    pointer: _Value, val: _Value, mask: _Value = None, sem: str = "", scope: str = ""
) -> _Value:
    """Adds `val` to memory atomically, and returns the old value."""


def atomic_max(
    pointer: _Value, val: _Value, mask: _Value = None, sem: str = "", scope: str = ""
) -> _Value:
    """Stores the maximum of `val` and memory atomically, and returns the old value."""


def atomic_min(
    pointer: _Value, val: _Value, mask: _Value = None, sem: str = "", scope: str = ""
) -> _Value:
    """Stores the minimum of `val` and memory atomically, and returns the old value."""


def atomic_xchg(
    pointer: _Value, val: _Value, mask: _Value = None, sem: str = "", scope: str = ""
) -> _Value:
    """Stores `val` atomically, and returns the old value."""


def atomic_cas(pointer: _Value, cmp: _Value, val: _Value, sem: str = "", scope: str = "") -> _Value:
    """Stores `val` atomically where memory holds `cmp`, and returns the old value."""


def debug_barrier() -> _Value:
    """Completes the program's accesses. The compiler already does so where it matters."""


def range(arg1: _Value, arg2: _Value = None, step: _Value = None, **hints: _Value) -> _Value:
    """Gives the indices of a loop, as Python's `range` does. The hints have no effect."""


def static_range(arg1: int, arg2: int | None = None, step: int | None = None) -> _Value:
    """Gives the indices of a loop that is unrolled, so that its variable is a constant."""


def multiple_of(input: _Value, values: _Value) -> _Value:
    """Returns `input`. The hint has no effect."""


def max_contiguous(input: _Value, values: _Value) -> _Value:
    """Returns `input`. The hint has no effect."""


def device_assert(cond: _Value, msg: str = "", mask: _Value = None) -> _Value:
    """Has no effect, as in Triton without its debug mode."""


def assume(cond: _Value) -> _Value:
    """Has no effect."""


_seal(globals())
