import normc
import normc.language as nl


@normc.rowwise
def simple_rms_norm(x, eps: nl.nonnegative = None):
    """RMSNorm with no weight. With no eps it takes 1e-6, or 1.6e-5 for float16."""
    if eps is None:
        eps = 1.6e-5 if x.dtype == nl.float16 else 1e-6
    v = nl.widen(x)
    return (v * nl.rsqrt(nl.mean(v * v) + eps)).to(x.dtype)
