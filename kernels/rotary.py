import normc
import normc.language as nl


@normc.rowwise
def rms_norm_rope(
    x, weight, cos, sin, distance: nl.constexpr, eps: nl.nonnegative = 1e-6, zero_centered=False
):
    """RMSNorm, then a rotation of each pair of elements that lie `distance` apart."""
    v = nl.widen(x)
    y = v * nl.rsqrt(nl.mean(v * v) + eps) * (1.0 + nl.widen(weight) if zero_centered else weight)
    is_first = nl.arange(0, x.shape[-1]) // distance % 2 == 0
    partner = nl.swap(y, distance)
    return (y * cos + nl.where(is_first, -partner, partner) * sin).to(x.dtype)
