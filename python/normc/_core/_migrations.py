"""Gives what an earlier release stored the meaning that it had then."""

from normc._core import _native
from normc._core._resolvers import Parsed, Resolver, digest

# Programs of 0.1.0 hold the default eps as if it had been given, and count on this floor.
_SIMPLE_RMS_NORM = b"""
import normc
import normc.language as nl

@normc.rowwise
def simple_rms_norm(x, eps=1e-6):
    if x.dtype == nl.float16:
        eps = nl.maximum(eps, 1.6e-5)
    return x * nl.rsqrt(nl.mean(x * x) + eps)
"""


def find_earlier_builtins(name: str) -> list[Resolver]:
    """Returns the kernels that an exported program may mean by a built-in one's earlier key."""
    if name != "simple_rms_norm":
        return []
    return [Parsed(_native.parse(_SIMPLE_RMS_NORM, b"<0.1.0>")[name], digest("builtin", name))]
