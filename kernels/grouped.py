import normc
import normc.language as nl


@normc.rowwise
def rms_norm_gated_before(x, g, weight, eps: nl.nonnegative = 1e-6):
    """RMSNorm of x times the swish of g."""
    gate = nl.widen(g)
    v = x * (gate * nl.sigmoid(gate))
    return (v * nl.rsqrt(nl.mean(v * v) + eps) * weight).to(x.dtype)
