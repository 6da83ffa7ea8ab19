"""The standard formulas again, as row functions."""

from typing import Any

import normc
import normc.language as nl

EPS = 1e-6


@normc.jit
def _rms(x: Any) -> Any:
    return x * nl.rsqrt(nl.mean(x * x) + EPS)


@normc.rowwise
def sandwich(x: Any, skip: Any, u: Any, v: Any) -> Any:
    h = _rms(nl.widen(x)) * u + skip
    return (_rms(h) * v).to(x.dtype), h.to(x.dtype)


@normc.rowwise
def dynamic_erf(x: Any, a: Any, weight: Any, bias: Any) -> Any:
    return (nl.erf(nl.widen(x) * a) * weight + bias).to(x.dtype)


@normc.rowwise
def poly_norm(x: Any, a: Any, b: Any, c: Any) -> Any:
    v = nl.widen(x)
    return (a * _rms(v) + b * _rms(v * v) + c * _rms(v * v * v)).to(x.dtype)


@normc.rowwise
def log_softmax(x: Any) -> Any:
    shifted = nl.widen(x) - nl.max(x)
    return (shifted - nl.log(nl.sum(nl.exp(shifted)))).to(x.dtype)


@normc.rowwise
def head_rms(x: Any, weight: Any) -> Any:
    return (_rms(nl.widen(x)) * weight).to(x.dtype)


@normc.rowwise
def gated_modulation(x: Any, skip: Any, gate: Any, scale: Any, shift: Any) -> Any:
    h = nl.widen(x) * gate + skip
    return (_rms(h - nl.mean(h)) * (1 + nl.widen(scale)) + shift).to(x.dtype), h.to(x.dtype)


@normc.rowwise
def layer_gelu(x: Any, weight: Any, bias: Any) -> Any:
    v = nl.widen(x)
    y = _rms(v - nl.mean(v)) * weight + bias
    return (0.5 * y * (1 + nl.erf(y * 0.7071067811865476))).to(x.dtype)
