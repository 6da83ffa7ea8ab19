"""Says when two runs of a launch agree."""

import numpy as np

from .memory import Array, Results, finfo

_FLOAT32_UNITS, _NARROW_UNITS = 64, 2
_TIPPED_SHARE = 0.002


def _compare(actual: Array, expected: Array, epsilon: float, share: float) -> str:
    """`epsilon` is that of the coarsest float of 16 or more bits that the kernel rounds to.

    A float may be off by a few of those, relative to its size plus the tensor's typical size.
    Integers and float8 must be equal, but for the few that a last bit tips to a neighbour.
    """
    ours, theirs = actual.astype(np.float64), expected.astype(np.float64)
    if actual.dtype.kind in "iub" or actual.itemsize == 1:
        wrong = ours != theirs
        allowed = int(_TIPPED_SHARE * wrong.size)
    else:
        epsilon = max(epsilon, float(finfo(actual.dtype).eps))
        units = share * _FLOAT32_UNITS if epsilon < 2**-20 else _NARROW_UNITS
        size = np.abs(theirs) + np.sqrt(np.mean(theirs**2))
        wrong, allowed = ~(np.abs(ours - theirs) <= units * epsilon * size), 0
    if wrong.sum() <= allowed:
        return ""
    first = wrong.argmax()
    return (
        f"{wrong.sum()} of {wrong.size} {actual.dtype} differ: "
        f"element {first} is {ours[first]}, not {theirs[first]}"
    )


def find_fault(
    actual: Array, expected: Array, results: Results, epsilon: float, share: float = 1
) -> str:
    """Compares two copies of the memory. Only a `share` of float32's tolerance is allowed."""
    faults = (
        _compare(actual[places].view(dtype), expected[places].view(dtype), epsilon, share)
        for dtype, places in results
        if places.size
    )
    return next(filter(None, faults), "")
