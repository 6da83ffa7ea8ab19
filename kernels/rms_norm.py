import normc
import normc.language as nl


@normc.rowwise
def rms_norm(
    x,
    weight=None,
    eps: nl.nonnegative = 1e-6,
    zero_centered=False,
    round_before_weight=False,
    return_rstd=False,
    dtype=None,
):
    """Divides each row by its root mean square, then scales it by the weight."""
    v = nl.widen(x)
    rstd = nl.rsqrt(nl.mean(v * v) + nl.cast(eps, v.dtype))
    y = v * rstd
    if weight is not None:
        if round_before_weight:
            y = nl.widen(y.to(x.dtype))
        y = y * (1.0 + nl.widen(weight) if zero_centered else weight)
    y = y.to(x.dtype if dtype is None else dtype)
    return (y, rstd) if return_rstd else y
