"""The reference's builtins that compute: functions, reductions and groups."""

import dataclasses
import functools
from typing import Any

import numpy as np
import torch

from tools.differential import intervals
from tools.differential.dtypes import (
    BOOL,
    DTYPES,
    FLOAT32,
    FLOAT64,
    INT32,
    INT64,
    PAIRS,
    POWER,
    REAL,
    Array,
)
from tools.differential.intervals import Function, Interval
from tools.differential.values import (
    RULES,
    Number,
    Undefined,
    Value,
    common_dtype,
    computed,
    convert,
    unify,
)


def _real(x: Value) -> Value:
    return x if x.dtype.kind == REAL else x.to(RULES.get().default_float)


def _erf(x: Array) -> Any:
    return torch.erf(torch.tensor(np.asarray(x, np.float64))).numpy()


def _round_away(x: Array) -> Any:
    return np.trunc(x) + np.sign(x) * (abs(x - np.trunc(x)) >= 0.5)


_EXACT: dict[str, Function] = {
    "sqrt": np.sqrt,
    "floor": np.floor,
    "ceil": np.ceil,
    "rint": np.rint,
    "round": _round_away,
}
_APPROXIMATE: dict[str, Function] = {
    "exp": np.exp,
    "log": np.log,
    "tanh": np.tanh,
    "erf": _erf,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "rsqrt": lambda x: 1 / np.sqrt(x),
}


def _exact(name: str, x: Value) -> Value:
    x = _real(x)
    return computed(intervals.monotonic(_EXACT[name], x.bounds), x.dtype)


def _approximate(name: str, x: Value) -> Value:
    x = _real(x)
    working = x.dtype.working
    bounds = x.bounds.map(np.longdouble) if working is FLOAT64 else x.bounds
    is_fast = RULES.get().is_gpu and working is FLOAT32 and name in ("exp", "sigmoid")
    # The reference's own erf has only float64's precision.
    units: Any = 4 if name == "erf" and working is FLOAT64 else 3
    if is_fast:
        units += np.fmin(np.maximum(abs(bounds.low), abs(bounds.high)), 200)
    exact, rules = intervals.monotonic(_APPROXIMATE[name], bounds), RULES.get()
    is_narrow = rules.is_row_function and rules.has_halves and working is FLOAT32
    if is_narrow and name in ("log", "tanh", "erf"):
        # The less of a relative error of 2^-14 and an absolute one of 2^-21.
        size = np.maximum(abs(exact.low), abs(exact.high))
        units += np.fmin(2**10, 8 / np.maximum(size, 2**-20))
    result = intervals.loosen(exact, units, working)
    if is_fast and name == "sigmoid":
        is_flushed = abs(result.low) < 2.0**working.least_exponent
        result = Interval(np.where(is_flushed, 0, result.low), result.high)
    if name == "rsqrt":
        result = result.forget(bounds.holds_zero())
    return computed(result, x.dtype)


def _absolute(x: Value) -> Value:
    if x.dtype.kind == REAL:
        return computed(intervals.absolute(x.bounds), x.dtype)
    return Value(x.dtype, intervals.erratic(np.abs, x.dtype, x.bounds))


def widen(x: Value) -> Value:
    return x if x.dtype is FLOAT64 else x.to(FLOAT32)


def where(condition: Number, yes: Number, no: Number) -> Value:
    dtype = common_dtype(yes, no)
    first, second = unify(dtype, yes, no)
    bounds = intervals.choose(convert(condition, BOOL).bounds, first.bounds, second.bounds)
    return dataclasses.replace(first, bounds=bounds)


def _with_rule_for_nan(function: np.ufunc) -> np.ufunc:
    """A row function's extremes keep a NaN, and a pointer-level kernel's skip it."""
    keeping: dict[np.ufunc, np.ufunc] = {np.fmax: np.maximum, np.fmin: np.minimum}
    return keeping.get(function, function) if RULES.get().is_row_function else function


def extremum(function: np.ufunc, *operands: Number) -> Value:
    x, y = (widen(v) if v.dtype.name == "bfloat16" else v for v in map(convert, operands))
    dtype = common_dtype(x, y)
    x, y = unify(dtype, x, y)
    pairs = zip(x.bounds, y.bounds, strict=True)
    bounds = Interval(*(np.asarray(_with_rule_for_nan(function)(*pair)) for pair in pairs))
    if RULES.get().is_row_function and dtype.kind == REAL:
        bounds = bounds.forget(x.bounds.is_anything() | y.bounds.is_anything())
    return computed(bounds, dtype) if dtype.kind == REAL else Value(dtype, bounds)


def _fma(x: Value, y: Value, z: Value) -> Value:
    dtype = x.dtype
    if y.dtype is not dtype or z.dtype is not dtype or dtype not in (FLOAT32, FLOAT64):
        raise Undefined("the reference has fma for one dtype of 32 or 64 bits")
    product = intervals.product(x.bounds, y.bounds, dtype)
    return computed(intervals.monotonic(np.add, product, z.bounds), dtype)


def _fold(function: np.ufunc, x: Value, axis: int | None) -> Value:
    """Reduces, and keeps the axes."""
    rules, working = RULES.get(), x.dtype.working
    if not rules.is_row_function and x.dtype.kind != REAL and x.dtype.bits < 32:
        is_unsigned_sum = function is np.add and x.dtype.holder.kind != "i"
        working = DTYPES["uint32"] if is_unsigned_sum else INT32
    x = x.to(working)
    combine = _with_rule_for_nan(function)

    def reduce(array: Array, step: np.ufunc = combine) -> Any:
        return step.reduce(array, axis if array.ndim else None, keepdims=True)

    bounds = (
        intervals.total(x.bounds, working, reduce) if function is np.add else x.bounds.map(reduce)
    )
    if rules.is_row_function and working.kind == REAL:
        may_be_nan = reduce(x.bounds.is_anything(), np.logical_or)
        bounds = bounds.forget(may_be_nan | (rules.divides & (bounds.high == np.inf)))
    return Value(working, bounds)


def _reduce(
    function: np.ufunc, x: Value, axis: int | None = None, keep_dims: bool = False
) -> Value:
    if RULES.get().is_row_function:
        return _fold(function, x, -1)
    result = _fold(function, x, axis)
    return result if keep_dims else result.map(lambda end: np.squeeze(end, axis))


def _sum(x: Value, axis: int | None = None, keep_dims: bool = False) -> Value:
    total = _reduce(np.add, x, axis, keep_dims)
    is_kept = x.dtype.kind == REAL and x.dtype.bits == 16 and not RULES.get().is_row_function
    return total.to(x.dtype) if is_kept else total


def _mean(x: Value, axis: int | None = None, keep_dims: bool = False) -> Any:
    x = _real(x)
    total = _reduce(np.add, x, axis, keep_dims)
    mean = total / (x.bounds.low.size // total.bounds.low.size)
    if not RULES.get().is_row_function:
        return mean
    # One that is subtracted from its row is corrected by the mean of the rounded differences.
    sizes = np.fmax(abs(x.bounds.low), abs(x.bounds.high))
    size = np.where(np.isfinite(sizes), sizes, 0).mean(-1, keepdims=True) if sizes.ndim else 0
    error = size * (4 + sizes.shape[-1] ** 0.5 if sizes.ndim else 0) * 2.0**-mean.dtype.precision
    low, high = mean.bounds
    return computed(Interval(low - error, high + error), mean.dtype)


def _first_extreme(function: np.ufunc, x: Value, axis: int) -> Value:
    hits = x == _fold(function, x, axis)
    first = Interval.exactly(np.argmax(hits.bounds.low, axis).astype(np.int32))
    return Value(INT32, first.forget(hits.bounds.is_open().any(axis), INT32))


def _in_runs(x: Value, shape: tuple[int, ...], padding: str) -> Value:
    """Splits the last axis, after filling it up as `np.pad` does."""
    missing = [(0, 0)] * (len(x.shape) - 1) + [(0, -x.shape[-1] % int(np.prod(shape)))]
    pad: Function = np.pad
    return x.map(lambda end: pad(end, missing, padding).reshape(*x.shape[:-1], -1, *shape))


def _as_row(runs: Value, like: Value) -> Value:
    return runs.map(lambda end: end.reshape(*like.shape[:-1], -1)[..., : like.shape[-1]])


def _reduce_groups(function: np.ufunc, x: Value, size: int) -> Value:
    groups = _in_runs(x, (size,), "constant" if function is np.add else "edge")
    return _as_row(_fold(function, groups, -1).map(lambda end: end.repeat(size, -1)), x)


def _swap(x: Value, distance: int) -> Value:
    runs = _in_runs(x.to(x.dtype.working), (2, distance), "constant")
    return _as_row(runs[..., ::-1, :], x)


def _arange(start: int, end: int) -> Value:
    return Value.exactly(np.arange(start, end), INT64 if RULES.get().is_row_function else INT32)


_REDUCTIONS = {"sum": np.add, "max": np.fmax, "min": np.fmin}

BUILTINS: dict[str, Any] = {
    **DTYPES,
    POWER.name: POWER,
    PAIRS.name: PAIRS,
    **{name: functools.partial(_exact, name) for name in _EXACT},
    **{name: functools.partial(_approximate, name) for name in _APPROXIMATE},
    **{name: functools.partial(_reduce, f) for name, f in _REDUCTIONS.items()},
    "sum": _sum,
    **{f"group_{name}": functools.partial(_reduce_groups, f) for name, f in _REDUCTIONS.items()},
    "abs": _absolute,
    "arange": _arange,
    "argmax": functools.partial(_first_extreme, np.fmax),
    "argmin": functools.partial(_first_extreme, np.fmin),
    "clamp": lambda x, low, high: extremum(np.fmin, extremum(np.fmax, x, low), high),
    "constexpr": None,
    "fma": _fma,
    "full": lambda shape, x, dtype: convert(x, dtype).map(lambda end: np.broadcast_to(end, shape)),
    "maximum": functools.partial(extremum, np.fmax),
    "mean": _mean,
    "minimum": functools.partial(extremum, np.fmin),
    "per_group": lambda x, size: x[..., ::size],
    "swap": _swap,
    "where": where,
    "widen": widen,
}
