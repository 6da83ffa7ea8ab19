"""Triton's `tl.math`: the elementwise functions of `normc.language`, and libdevice's names."""

# ruff: noqa: F401
from normc.language._builtins import (
    abs,
    cdiv,
    ceil,
    clamp,
    erf,
    exp,
    fdiv,
    floor,
    fma,
    log,
    maximum,
    minimum,
    rint,
    round,
    rsqrt,
    sigmoid,
    sqrt,
    sqrt_rn,
    tanh,
)

max, min, nearbyint, fast_dividef = maximum, minimum, rint, fdiv
