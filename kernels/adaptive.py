import normc
import normc.language as nl


@normc.rowwise
def adaptive_layer_norm(x, scale, shift, eps: nl.nonnegative = 1e-6):
    """LayerNorm, times 1 + scale, plus shift."""
    v = nl.widen(x)
    centred = v - nl.mean(v)
    y = centred * nl.rsqrt(nl.mean(centred * centred) + eps)
    return (y * (1.0 + nl.widen(scale)) + shift).to(x.dtype)
