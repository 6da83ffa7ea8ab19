import normc
import normc.language as nl


@normc.rowwise
def _draw(x, seed, row):
    """32 random bits for each element: a hash of its column, under two keys from Philox."""
    bits = nl.arange(0, x.shape[-1]).to(nl.uint32) + nl.randint(seed, 2 * row)
    bits = (bits ^ (bits >> 16)) * 0x7FEB352D
    bits = bits ^ nl.randint(seed, 2 * row + 1)
    return (bits ^ (bits >> 15)) * 0x846CA68B


@normc.rowwise
def dropout_add_norm(
    x, residual, weight, bias, row, seed, p, eps: nl.nonnegative = 1e-6, centres=False
):
    """Returns the norm of dropout(x) + residual, and that sum. `row` numbers the rows."""
    is_kept = _draw(x, seed, row) >> 8 >= (p * 2.0**24).to(nl.uint32)
    s = nl.where(is_kept, nl.widen(x), 0.0) * nl.where(p < 1, 1 / (1 - p), 0.0) + residual
    v = s - nl.mean(s) if centres else s
    y = v * nl.rsqrt(nl.mean(v * v) + eps) * weight
    return (y if bias is None else y + bias).to(x.dtype), s.to(residual.dtype)
