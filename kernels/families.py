# Norms of model families that round in an order of their own. normc.patch launches them.

import normc
import normc.language as nl


@normc.rowwise
def _unit_rms(v, eps):
    return v * nl.rsqrt(nl.mean(v * v) + nl.cast(eps, v.dtype))


@normc.rowwise
def _scale(y, weight):
    """Multiplies as PyTorch does, where two different dtypes give at least float32."""
    product = nl.widen(y) * weight
    return product.to(y.dtype) if y.dtype == weight.dtype else product


@normc.rowwise
def t5_rms_norm(x, weight, eps: nl.nonnegative = 1e-6):
    """RMSNorm that rounds to the dtype of a 16-bit weight, before that weight and after it."""
    y = _unit_rms(nl.widen(x), eps)
    if weight.dtype == nl.float16 or weight.dtype == nl.bfloat16:
        y = y.to(weight.dtype)
    return _scale(y, weight)


@normc.rowwise
def qwen_rms_norm_gated(x, g, weight, activation="silu", eps: nl.nonnegative = 1e-6):
    """RMSNorm times the activation of g. It rounds before the weight, after it, and at the end."""
    nl.static_assert(
        activation == "silu" or activation == "sigmoid",
        "the activation must be 'silu' or 'sigmoid'",
    )
    y = _scale(_unit_rms(nl.widen(x), eps).to(x.dtype), weight)
    gate = nl.widen(g)
    factor = nl.sigmoid(gate) if activation == "sigmoid" else gate * nl.sigmoid(gate)
    return (nl.widen(y) * factor).to(x.dtype)


@normc.rowwise
def mamba_rms_norm_gated(x, g, weight, eps: nl.nonnegative = 1e-6):
    """RMSNorm of x * silu(g). It rounds to the dtype of x before the weight."""
    gate = nl.widen(g)
    gated = nl.widen(x) * (gate * nl.sigmoid(gate))
    return _scale(_unit_rms(gated, eps).to(x.dtype), weight)
