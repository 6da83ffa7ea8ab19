import normc
import normc.language as nl


@normc.rowwise
def l2_norm(x, eps: nl.nonnegative = 1e-6):
    """Gives each row a length of 1."""
    v = nl.widen(x)
    return (v * nl.rsqrt(nl.sum(v * v) + eps)).to(x.dtype)
