"""RMSNorm with FlashInfer's names and signatures, so that a server can switch by import.

`enable_pdl=False` turns programmatic dependent launch off for a call: its kernel starts after the
one ahead has ended.
"""

from typing import Any

from normc import ops
from normc._core import _library, _operands
from normc._core._errors import ArgumentError
from normc.ops._axes import launch_norm

__all__ = ["fused_add_rmsnorm", "gemma_fused_add_rmsnorm", "gemma_rmsnorm", "rmsnorm"]


def rmsnorm(
    input: Any, weight: Any, eps: float = 1e-6, out: Any = None, enable_pdl: bool | None = None
) -> Any:
    """Returns `ops.rms_norm` of `input`, in `out` if that is given. It may be `input`."""
    return _normalise(input, weight, eps, False, out, enable_pdl)


def gemma_rmsnorm(
    input: Any, weight: Any, eps: float = 1e-6, out: Any = None, enable_pdl: bool | None = None
) -> Any:
    """Is `rmsnorm` with the scale `1 + weight`."""
    return _normalise(input, weight, eps, True, out, enable_pdl)


def fused_add_rmsnorm(
    input: Any,
    residual: Any,
    weight: Any,
    eps: float = 1e-6,
    enable_pdl: bool | None = None,
    *,
    round_sum: bool = False,
) -> None:
    """Adds `input` to `residual`, and writes the RMSNorm of that sum over `input`.

    Args:
        round_sum: The norm sees the sum as `residual` stores it, as if the two steps were
            separate. By default it sees the sum unrounded.
    """
    _add_and_normalise(input, residual, weight, eps, False, round_sum, enable_pdl)


def gemma_fused_add_rmsnorm(
    input: Any,
    residual: Any,
    weight: Any,
    eps: float = 1e-6,
    enable_pdl: bool | None = None,
    *,
    round_sum: bool = False,
) -> None:
    """Is `fused_add_rmsnorm` with the scale `1 + weight`."""
    _add_and_normalise(input, residual, weight, eps, True, round_sum, enable_pdl)


def _launch_options(enable_pdl: bool | None) -> dict[str, Any]:
    return {} if enable_pdl is None or enable_pdl else {"launch_pdl": False}


def _normalise(
    x: Any, weight: Any, eps: float, zero_centered: bool, out: Any, enable_pdl: bool | None
) -> Any:
    if getattr(weight, "ndim", None) != 1:  # This test spares most calls a slower one.
        _operands.check_vector(weight, "weight")
    if options := _launch_options(enable_pdl):
        options["zero_centered"] = zero_centered
        return launch_norm(_library.RMS_NORM, x, {}, {"weight": weight}, eps, out, **options)
    return ops.rms_norm(x, weight, eps, zero_centered=zero_centered, out=out)


def _add_and_normalise(
    x: Any,
    residual: Any,
    weight: Any,
    eps: float,
    zero_centered: bool,
    round_sum: bool,
    enable_pdl: bool | None,
) -> None:
    _operands.require(residual, "residual")
    _operands.check_vector(weight, "weight")
    if x is residual:
        raise ArgumentError("'input' and 'residual' are both written, so they must not overlap")
    if _operands.need_gradient(x, residual, weight):
        raise ArgumentError(
            "a fused add works in place, so it has no gradient; call it under torch.no_grad(), "
            "or use normc.ops.add_rms_norm"
        )
    launch_norm(
        _library.ADD_RMS_NORM,
        x,
        {"residual": residual},
        {"weight": weight},
        eps,
        (x, residual),
        zero_centered=zero_centered,
        round_sum=_operands.as_flag(round_sum, "round_sum"),
        **_launch_options(enable_pdl),
    )
