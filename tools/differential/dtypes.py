"""The language's dtypes, with its rules for promotion and rounding."""

import dataclasses
from typing import Any

import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]

BOOLEAN, INTEGER, REAL = range(3)


@dataclasses.dataclass(frozen=True, eq=False)
class DType:
    name: str
    kind: int
    bits: int
    precision: int = 0
    """The significant bits of a float."""
    least_exponent: int = 0
    """That of the smallest normal float."""
    largest: float = 0

    @property
    def holder(self) -> np.dtype[Any]:
        """The NumPy dtype in which the reference keeps such values."""
        return np.dtype("float64" if self.kind == REAL else self.name)

    @property
    def limits(self) -> tuple[float, float]:
        if self.kind == INTEGER:
            return np.iinfo(self.holder).min, np.iinfo(self.holder).max
        return (-np.inf, np.inf) if self.kind == REAL else (False, True)

    @property
    def working(self) -> "DType":
        """What a function of floats is computed in, and what a reduction accumulates in."""
        if self.bits >= 32:
            return self
        if self.kind == REAL:
            return FLOAT32
        return DTYPES["uint32"] if self.name.startswith("u") else INT32

    def spacing(self, numbers: Array) -> Array:
        """A unit in the last place of each number."""
        exponent = np.maximum(np.frexp(numbers)[1] - 1, self.least_exponent)
        return np.asarray(np.ldexp(numbers.dtype.type(1), exponent + 1 - self.precision))

    def round(self, numbers: Array, direction: np.ufunc = np.rint) -> Array:
        if direction is np.rint and self.bits >= 32:
            return np.asarray(numbers.astype(self.name), np.float64)
        unit = self.spacing(numbers)
        rounded = np.asarray(direction(numbers / unit) * unit, np.float64)
        if self.bits <= 8:
            return np.asarray(np.clip(rounded, -self.largest, self.largest))
        return np.where(abs(rounded) > self.largest, np.copysign(np.inf, rounded), rounded)


DTYPES = {
    dtype.name: dtype
    for dtype in [
        DType("bool", BOOLEAN, 1),
        *(DType(f"{u}int{bits}", INTEGER, bits) for u in ["", "u"] for bits in [8, 16, 32, 64]),
        DType("float8_e4m3fn", REAL, 8, 4, -6, 448),
        DType("float8_e5m2", REAL, 8, 3, -14, 57344),
        DType("float8_e4m3fnuz", REAL, 8, 4, -7, 240),
        DType("float8_e5m2fnuz", REAL, 8, 3, -15, 57344),
        DType("float16", REAL, 16, 11, -14, 65504),
        DType("bfloat16", REAL, 16, 8, -126, (2 - 2**-7) * 2.0**127),
        DType("float32", REAL, 32, 24, -126, (2 - 2**-23) * 2.0**127),
        DType("float64", REAL, 64, 53, -1022, (2 - 2**-52) * 2.0**1023),
    ]
}
BOOL, INT32, INT64 = DTYPES["bool"], DTYPES["int32"], DTYPES["int64"]
FLOAT32, FLOAT64 = DTYPES["float32"], DTYPES["float64"]
# A program only converts to these two. It widens the first again at once, and returns the second.
POWER = DType("float8_e8m0fnu", REAL, 8, 1, -127, 2.0**127)
PAIRS = DType("float4_e2m1fn_x2", REAL, 4, 2, 0, 6)


def round_to_power(magnitudes: Array) -> Array:
    """A tie goes up, and so does all above the least power that is subnormal in float32."""
    least = 2.0**POWER.least_exponent
    fraction, exponent = np.frexp(np.clip(magnitudes, 2 * least, POWER.largest))
    nearest = np.ldexp(np.floor(2 * fraction + 0.5), exponent - 1)
    return np.where(magnitudes <= least, least, nearest)


def promote(a: DType, b: DType) -> DType:
    if a is b:
        return a
    if REAL in (a.kind, b.kind):
        winners = [DTYPES[name] for name in ["float64", "float32", "float16"]]
        return next((dtype for dtype in winners if dtype in (a, b)), FLOAT32)
    return max(a, b, key=lambda dtype: (dtype.bits, dtype.name.startswith("u")))
