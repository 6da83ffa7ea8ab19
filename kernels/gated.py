import normc
import normc.language as nl


@normc.rowwise
def _add(x, residual, residual_in_fp32, sum_dtype):
    """Returns the sum twice: unrounded, and in the dtype of the residual stream."""
    if residual is None:
        return nl.widen(x), x.to(nl.float32 if residual_in_fp32 else x.dtype)
    s = nl.widen(x) + residual
    return s, s.to(residual.dtype if sum_dtype is None else sum_dtype)


@normc.rowwise
def _normalise_and_gate(v, g, weight, bias, activation, eps, zero_centered):
    nl.static_assert(
        activation == "swish" or activation == "silu" or activation == "sigmoid",
        "the activation must be 'swish', 'silu' or 'sigmoid'",
    )
    y = v * nl.rsqrt(nl.mean(v * v) + eps)
    if weight is not None:
        y = y * (1.0 + nl.widen(weight) if zero_centered else weight)
    if bias is not None:
        y = y + bias
    gate = nl.widen(g)
    return y * (nl.sigmoid(gate) if activation == "sigmoid" else gate * nl.sigmoid(gate))


@normc.rowwise
def rms_norm_gated(
    x,
    g,
    weight=None,
    bias=None,
    activation="swish",
    residual=None,
    prenorm=False,
    residual_in_fp32=False,
    eps: nl.nonnegative = 1e-6,
    zero_centered=False,
    dtype=None,
    sum_dtype=None,
):
    """RMSNorm of x + residual, times the activation of g. With prenorm, also that sum."""
    s, stream = _add(x, residual, residual_in_fp32, sum_dtype)
    y = _normalise_and_gate(s, g, weight, bias, activation, eps, zero_centered)
    y = y.to(x.dtype if dtype is None else dtype)
    return (y, stream) if prenorm else y


@normc.rowwise
def layer_norm_gated(
    x,
    g,
    weight=None,
    bias=None,
    activation="swish",
    residual=None,
    prenorm=False,
    residual_in_fp32=False,
    eps: nl.nonnegative = 1e-6,
    zero_centered=False,
    dtype=None,
    sum_dtype=None,
):
    """LayerNorm of x + residual, times the activation of g. With prenorm, also that sum."""
    s, stream = _add(x, residual, residual_in_fp32, sum_dtype)
    y = _normalise_and_gate(s - nl.mean(s), g, weight, bias, activation, eps, zero_centered)
    y = y.to(x.dtype if dtype is None else dtype)
    return (y, stream) if prenorm else y
