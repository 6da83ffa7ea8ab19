"""Kernels of the kinds that users write, shared by several test files."""

import itertools

import normc
import normc.language as nl


@normc.jit
def unit_rows(src, dst, stride, N, eps, BLOCK_SIZE_N: nl.constexpr):
    start = nl.program_id(0) * stride
    lanes = nl.arange(0, BLOCK_SIZE_N)
    v = nl.load(src + start + lanes, mask=lanes < N, other=0.0).to(nl.float32)
    nl.store(dst + start + lanes, v * nl.rsqrt(nl.sum(v * v) / N + eps), mask=lanes < N)


@normc.rowwise
def add_rms_norm(x, residual, weight, eps=1e-6):
    s = nl.widen(x) + residual
    y = s * nl.rsqrt(nl.mean(s * s) + eps) * weight
    return y.to(x.dtype), s.to(residual.dtype)


@normc.rowwise
def layer_norm(x, eps=1e-5):
    centred = nl.widen(x) - nl.mean(x)
    return (centred * nl.rsqrt(nl.mean(centred * centred) + eps)).to(x.dtype)


@normc.rowwise
def scale(x, factor=2.0):
    """Multiplies by a factor."""
    return x * factor


SERIAL_NUMBERS = itertools.count(1)


def new_rms_norm():
    """Returns a kernel that has seen no width, and for which nothing has been compiled."""
    # Kernels with the same code share their variants. This sets one apart and changes no value.
    mark = next(SERIAL_NUMBERS) * 1e-30

    @normc.rowwise
    def rms_norm(x, weight=None, eps=1e-6):
        v = nl.widen(x)
        y = v * nl.rsqrt(nl.mean(v * v) + eps + mark)
        return (y if weight is None else y * weight).to(x.dtype)

    return rms_norm
