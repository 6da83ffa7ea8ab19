"""FlashInfer's RMS and layer norms that neither gate nor quantise."""

from typing import Any

from normc import ops
from normc._core import _library, _operands
from normc.ops._axes import launch_norm
from normc.serving._options import check_add, check_backend, launch_options


def rmsnorm(
    input: Any,
    weight: Any,
    eps: float = 1e-6,
    out: Any = None,
    enable_pdl: bool | None = None,
    *,
    backend: str = "auto",
) -> Any:
    """Returns `ops.rms_norm` of `input`, in `out` if that is given. It may be `input`."""
    if backend != "auto":
        check_backend(backend, ("auto", "specialized", "cuda", "cute-dsl"))
    return _normalise(input, weight, eps, False, out, enable_pdl)


def gemma_rmsnorm(
    input: Any, weight: Any, eps: float = 1e-6, out: Any = None, enable_pdl: bool | None = None
) -> Any:
    """Returns `rmsnorm` of `input`, scaled by `1 + weight` instead of `weight`."""
    return _normalise(input, weight, eps, True, out, enable_pdl)


def fused_add_rmsnorm(
    input: Any,
    residual: Any,
    weight: Any = None,
    eps: float = 1e-6,
    enable_pdl: bool | None = None,
    *,
    round_sum: bool = False,
    round_before_weight: bool = False,
) -> None:
    """Adds `input` to `residual`, and writes the RMSNorm of that sum over `input`.

    Args:
        round_sum: The norm sees the sum as `residual` stores it, as if the two steps were
            separate. By default it sees the sum unrounded.
        round_before_weight: Also rounds to the dtype of `input` before the weight is applied, as
            vLLM does.
    """
    _add_and_normalise(
        input, residual, weight, eps, False, round_sum, round_before_weight, enable_pdl
    )


def gemma_fused_add_rmsnorm(
    input: Any,
    residual: Any,
    weight: Any,
    eps: float = 1e-6,
    enable_pdl: bool | None = None,
    *,
    round_sum: bool = False,
    round_before_weight: bool = False,
) -> None:
    """Does what `fused_add_rmsnorm` does, but scales by `1 + weight` instead of `weight`."""
    _operands.require(weight, "weight")
    _add_and_normalise(
        input, residual, weight, eps, True, round_sum, round_before_weight, enable_pdl
    )


def layernorm(input: Any, gemma: Any, beta: Any, eps: float = 1e-6) -> Any:
    """Returns `ops.layer_norm` of `input`, with the weight `gemma` and the bias `beta`."""
    _operands.check_vector(gemma, "gemma")
    _operands.check_vector(beta, "beta")
    return ops.layer_norm(input, gemma, beta, eps)


def _normalise(
    x: Any, weight: Any, eps: float, zero_centered: bool, out: Any, enable_pdl: bool | None
) -> Any:
    if getattr(weight, "ndim", None) != 1:  # This test spares most calls a slower one.
        _operands.check_vector(weight, "weight")
    if options := launch_options(enable_pdl):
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
    round_before_weight: bool,
    enable_pdl: bool | None,
) -> None:
    check_add(x, residual, weight)
    if weight is not None:
        _operands.check_vector(weight, "weight")
    launch_norm(
        _library.ADD_RMS_NORM,
        x,
        {"residual": residual},
        {"weight": weight},
        eps,
        (x, residual),
        zero_centered=zero_centered,
        round_sum=_operands.as_flag(round_sum, "round_sum"),
        round_before_weight=_operands.as_flag(round_before_weight, "round_before_weight"),
        **launch_options(enable_pdl),
    )
