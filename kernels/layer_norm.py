import normc
import normc.language as nl


@normc.rowwise
def layer_norm(
    x, weight=None, bias=None, eps: nl.nonnegative = 1e-5, zero_centered=False, dtype=None
):
    """Gives each row a mean of 0 and a variance of 1, then applies the weight and the bias."""
    # Centring first keeps the variance of a row that lies far from zero.
    v = nl.widen(x)
    centred = v - nl.mean(v)
    y = centred * nl.rsqrt(nl.mean(centred * centred) + eps)
    if weight is not None:
        y = y * (1.0 + nl.widen(weight) if zero_centered else weight)
    if bias is not None:
        y = y + bias
    return y.to(x.dtype if dtype is None else dtype)
