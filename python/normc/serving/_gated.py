"""FlashInfer's RMS norms with a gate, or with a gated residual stream."""

from collections.abc import Mapping
from typing import Any

from normc._core import _interop, _library, _operands
from normc._core._errors import ArgumentError
from normc.ops._axes import launch_norm
from normc.serving._options import check_backend, check_row, launch_options

_BACKENDS = ("auto", "cake", "cute")


def rmsnorm_sigmoid_gate(
    input: Any, gate: Any, eps: float = 1e-5, *, enable_pdl: bool = True, backend: str = "auto"
) -> None:
    """Writes the RMSNorm of `input`, times `sigmoid(gate)`, over `input`."""
    check_backend(backend, _BACKENDS)
    _operands.require(gate, "gate")
    launch_norm(
        _library.RMS_NORM_GATED,
        input,
        {"g": gate},
        {},
        eps,
        input,
        activation="sigmoid",
        **launch_options(enable_pdl),
    )


def gated_residual_rmsnorm(
    branch: Any,
    residual: Any,
    weight: Any,
    alpha: Any,
    beta: Any,
    eps: float = 1e-6,
    gain_center: float = 0.0,
    out: Any = None,
    *,
    enable_pdl: bool = True,
    backend: str = "auto",
) -> Any:
    """Returns `alpha * residual + beta * rms_norm(branch * (weight + gain_center))`.

    The result has the dtype of `residual`. `weight` may be None, and `alpha` a number.
    """
    check_backend(backend, _BACKENDS)
    return _library.BLEND_RMS_NORM(
        branch,
        residual,
        _check_blend(branch, residual, alpha, beta, {"weight": weight}),
        beta,
        weight,
        _operands.as_float(gain_center, "gain_center"),
        _operands.as_float(eps, "eps"),
        out=out,
        **launch_options(enable_pdl),
    )


def gated_residual_next_rmsnorm(
    branch: Any,
    residual: Any,
    next_weight: Any,
    alpha: Any,
    beta: Any,
    post_eps: float = 1e-6,
    next_eps: float = 1e-6,
    next_gain_center: float = 0.0,
    residual_out: Any = None,
    ffn_input: Any = None,
    *,
    post_weight: Any = None,
    post_gain_center: float = 0.0,
    enable_pdl: bool = True,
    backend: str = "auto",
) -> Any:
    """Returns `gated_residual_rmsnorm`, and its RMSNorm times `next_weight + next_gain_center`.

    The options of the first norm start with `post_`. The second has the dtype of `branch`.
    """
    check_backend(backend, _BACKENDS)
    _operands.require(next_weight, "next_weight")
    weights = {"post_weight": post_weight, "next_weight": next_weight}
    return _library.BLEND_RMS_NORM(
        branch,
        residual,
        _check_blend(branch, residual, alpha, beta, weights),
        beta,
        post_weight,
        _operands.as_float(post_gain_center, "post_gain_center"),
        _operands.as_float(post_eps, "post_eps"),
        next_weight,
        _operands.as_float(next_gain_center, "next_gain_center"),
        _operands.as_float(next_eps, "next_eps"),
        out=None if residual_out is None and ffn_input is None else (residual_out, ffn_input),
        **launch_options(enable_pdl),
    )


def supports_rmsnorm_sigmoid_gate(
    dtype: Any, head_dim: int, device: Any = None, *, backend: str = "auto", enable_pdl: bool = True
) -> bool:
    """Returns whether `rmsnorm_sigmoid_gate` accepts such heads. It does for any float dtype."""
    return (
        _interop.dtype_name(dtype) in ("float16", "bfloat16", "float32", "float64")
        and head_dim > 0
        and (device is None or str(device).partition(":")[0] in ("cpu", "cuda"))
        and backend in _BACKENDS
    )


def supports_gated_residual_rmsnorm(
    branch: Any,
    residual: Any,
    weight: Any,
    alpha: Any,
    beta: Any,
    *,
    enable_pdl: bool = True,
    backend: str = "auto",
) -> bool:
    """Returns whether `gated_residual_rmsnorm` accepts these arguments."""
    return backend in _BACKENDS and _fits(branch, residual, alpha, beta, {"weight": weight})


def supports_gated_residual_next_rmsnorm(
    branch: Any,
    residual: Any,
    next_weight: Any,
    alpha: Any,
    beta: Any,
    *,
    post_weight: Any = None,
    backend: str = "auto",
) -> bool:
    """Returns whether `gated_residual_next_rmsnorm` accepts these arguments."""
    weights = {"post_weight": post_weight, "next_weight": next_weight}
    fits = next_weight is not None and _fits(branch, residual, alpha, beta, weights)
    return backend in _BACKENDS and fits


def _check_blend(
    branch: Any, residual: Any, alpha: Any, beta: Any, weights: Mapping[str, Any]
) -> Any:
    """Returns `alpha` as the kernel takes it."""
    shape = _operands.shape_of_floats(branch, "branch")
    if (own := _operands.shape_of_floats(residual, "residual")) != shape:
        raise ArgumentError(f"'residual' has shape {own}, but 'branch' has shape {shape}")
    _operands.require(beta, "beta")
    for name, tensor in {"beta": beta, **weights}.items():
        check_row(tensor, name, shape[-1])
    if not hasattr(alpha, "shape") or _interop.unwrap_number(alpha) is not None:
        return _operands.as_float(alpha, "alpha")
    check_row(alpha, "alpha", shape[-1])
    return alpha


def _fits(branch: Any, residual: Any, alpha: Any, beta: Any, weights: Mapping[str, Any]) -> bool:
    try:
        _check_blend(branch, residual, alpha, beta, weights)
    except ArgumentError:
        return False
    tensors = branch, residual, alpha, beta, *weights.values()
    return len({str(tensor.device) for tensor in tensors if hasattr(tensor, "device")}) <= 1
