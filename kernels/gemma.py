import normc
import normc.language as nl


@normc.rowwise
def _normalise(v, weight, eps):
    return v * nl.rsqrt(nl.mean(v * v) + eps) * (1.0 + nl.widen(weight))


@normc.rowwise
def gemma_rmsnorm(x, weight, eps: nl.nonnegative = 1e-6):
    """RMSNorm that scales by 1 + weight."""
    return _normalise(nl.widen(x), weight, eps).to(x.dtype)


@normc.rowwise
def gemma_fused_add_rmsnorm(x, residual, weight, eps: nl.nonnegative = 1e-6):
    """Returns Gemma's RMSNorm of x + residual, and that sum."""
    s = nl.widen(x) + residual
    # Where the dtypes differ, the sum narrows neither of them.
    sum_dtype = x.dtype if x.dtype == residual.dtype else s.dtype
    return _normalise(s, weight, eps).to(x.dtype), s.to(sum_dtype)
