"""Ready-made norms, for PyTorch tensors and NumPy arrays.

Operands are floating-point tensors with any strides, and their dtypes may differ. The arithmetic
is float32, or float64 for float64 operands, and each result is rounded once. The shape of a weight
or a bias is the trailing shape of `x`, and those axes are normalised together. With neither, the
last axis is. On PyTorch tensors every norm but `rms_norm_quant` is differentiable in all its
operands.
"""

from collections.abc import Sequence
from typing import Any

from normc._core import _library, _operands, publish
from normc._core._errors import ArgumentError
from normc._native import launch_plain_norm
from normc.ops._axes import launch_norm
from normc.ops._channels import batch_norm, group_norm, instance_norm, launch_over
from normc.ops._fusions import (
    adaptive_layer_norm,
    add_rms_norm,
    dropout_add_layer_norm,
    dropout_add_rms_norm,
    grouped_rms_norm,
    l2_norm,
)
from normc.ops._gated import launch_gated
from normc.ops._quantised import rms_norm_quant
from normc.ops._rotary import qk_norm_rope, rms_norm_rope

__all__ = [
    "adaptive_layer_norm",
    "add_rms_norm",
    "batch_norm",
    "dropout_add_layer_norm",
    "dropout_add_rms_norm",
    "gemma_fused_add_rmsnorm",
    "gemma_rmsnorm",
    "group_norm",
    "grouped_rms_norm",
    "instance_norm",
    "l2_norm",
    "layer_norm",
    "layer_norm_gated",
    "qk_norm_rope",
    "rms_norm",
    "rms_norm_backward",
    "rms_norm_gated",
    "rms_norm_quant",
    "rms_norm_rope",
    "simple_rms_norm",
]


def rms_norm(
    x: Any,
    weight: Any = None,
    eps: float = 1e-6,
    *,
    dim: int | Sequence[int] | None = None,
    activation: str | None = None,
    zero_centered: bool = False,
    round_before_weight: bool = False,
    return_rstd: bool = False,
    out: Any = None,
) -> Any:
    """Returns `x / sqrt(mean(x * x) + eps) * weight`, in the dtype of `x`.

    The arithmetic is float32, or float64 for float64 operands, and the result is rounded once.

    Args:
        x: A floating-point tensor with any strides.
        weight: A floating-point tensor whose shape is the trailing shape of `x`. Those axes are
            normalised together. With None, the last axis is.
        eps: Added to the mean square.
        dim: The dimensions to normalise instead of the trailing ones, such as 1 for channels first.
            `weight` then has their sizes, and the result has the memory format of `x`.
        activation: None, "relu", "silu", "gelu" or "gelu_tanh". It is applied last.
        zero_centered: Scales by `1 + weight`.
        round_before_weight: Also rounds to the dtype of `x` before the weight is applied, as
            Llama's reference code does.
        return_rstd: Returns `(y, rstd)`, where `rstd` is `1 / sqrt(mean(x * x) + eps)` in
            float32 (float64 for float64 `x`), with an extent of 1 on each normalised axis.
        out: The tensor to write `y` to, which may be `x`. With `return_rstd` it may also be a
            pair of tensors.
    """
    if out is not None and return_rstd and not isinstance(out, tuple):
        out = (out, None)
    if isinstance(weight, tuple):
        raise ArgumentError("'weight' must be a tensor; its shape stands for normalized_shape")
    is_plain = dim is None and activation is None
    if is_plain:
        flags = zero_centered, round_before_weight, return_rstd
        results = launch_plain_norm(_library.RMS_NORM, x, weight, eps, *flags, out=out)
        if results is not None:
            return results
    options = {
        "zero_centered": _operands.as_flag(zero_centered, "zero_centered"),
        "round_before_weight": _operands.as_flag(round_before_weight, "round_before_weight"),
        "return_rstd": _operands.as_flag(return_rstd, "return_rstd"),
    }
    if is_plain:
        return launch_norm(_library.RMS_NORM, x, {}, {"weight": weight}, eps, out, **options)
    return launch_over(
        _library.RMS_NORM_OVER, x, {"weight": weight}, eps, dim, activation, out=out, **options
    )


def rms_norm_backward(dy: Any, x: Any, weight: Any, rstd: Any) -> tuple[Any, Any]:
    """Returns the gradients `(dx, dweight)` of `rms_norm`, without autograd. It needs PyTorch.

    `dx` has the dtype of `x`. `dweight` is float32, float64 if `x` or `weight` is, and None if
    there is no weight.

    Args:
        dy: The gradient of the result, in the shape of `x`.
        x, weight: The operands of `rms_norm`, called with neither `zero_centered` nor
            `round_before_weight`.
        rstd: What that call returned for `return_rstd=True`.
    """
    from normc.ops._explicit_backward import launch_rms_norm_backward  # It imports PyTorch.

    return launch_rms_norm_backward(dy, x, weight, rstd)


def simple_rms_norm(x: Any, eps: float | None = None) -> Any:
    """Returns `x / sqrt(mean(x * x) + eps)`. The default `eps` is 1e-6, or 1.6e-5 for float16."""
    if eps is None:
        _operands.shape_of_floats(x, "x")
        return _library.SIMPLE_RMS_NORM(x)
    _operands.check_is_no_axis(eps)
    return launch_norm(_library.SIMPLE_RMS_NORM, x, {}, {}, eps)


def layer_norm(
    x: Any,
    weight: Any = None,
    bias: Any = None,
    eps: float = 1e-5,
    *,
    dim: int | Sequence[int] | None = None,
    activation: str | None = None,
    zero_centered: bool = False,
    out: Any = None,
) -> Any:
    """Returns `(x - mean(x)) / sqrt(var(x) + eps) * weight + bias`, in the dtype of `x`.

    Args:
        weight, bias: Tensors whose shape is the trailing shape of `x`, or None.
        dim, activation: As for `rms_norm`.
        zero_centered: Scales by `1 + weight`.
        out: The tensor to write the result to, which may be `x`.
    """
    parameters = {"weight": weight, "bias": bias}
    centred = _operands.as_flag(zero_centered, "zero_centered")
    if dim is None and activation is None:
        return launch_norm(_library.LAYER_NORM, x, {}, parameters, eps, out, zero_centered=centred)
    return launch_over(
        _library.LAYER_NORM_OVER,
        x,
        parameters,
        eps,
        dim,
        activation,
        out=out,
        zero_centered=centred,
    )


def gemma_rmsnorm(x: Any, weight: Any, eps: float = 1e-6) -> Any:
    """Returns `x / sqrt(mean(x * x) + eps) * (1 + weight)`, in the dtype of `x`."""
    _operands.require(weight, "weight")
    y = launch_plain_norm(_library.GEMMA_RMSNORM, x, weight, eps, out=None)
    return launch_norm(_library.GEMMA_RMSNORM, x, {}, {"weight": weight}, eps) if y is None else y


def gemma_fused_add_rmsnorm(x: Any, residual: Any, weight: Any, eps: float = 1e-6) -> Any:
    """Returns `gemma_rmsnorm` of `x + residual` in the dtype of `x`, and that sum.

    The norm is taken of the sum before it is rounded. If the dtypes of `x` and `residual` differ,
    the sum is returned in float32, or in float64 if one of them is.
    """
    _operands.require(residual, "residual")
    _operands.require(weight, "weight")
    return launch_norm(
        _library.GEMMA_FUSED_ADD_RMSNORM, x, {"residual": residual}, {"weight": weight}, eps
    )


def rms_norm_gated(
    x: Any,
    g: Any,
    weight: Any,
    bias: Any,
    activation: str = "swish",
    residual: Any = None,
    prenorm: bool = False,
    residual_in_fp32: bool = False,
    eps: float = 1e-6,
) -> Any:
    """Returns `(rms_norm(s) * weight + bias) * activation(g)` in the dtype of `x`.

    Args:
        g: The gate, with a row for each row of `x`.
        weight, bias: Either may be None.
        activation: "swish", its other name "silu", or "sigmoid".
        residual: Makes `s = x + residual`, which is not rounded first. With None, `s` is `x`.
        prenorm: Returns `(y, s)`. `s` has the dtype of `residual`, or with None that of `x`.
        residual_in_fp32: Makes that `s` float32 where there is no residual.
    """
    return launch_gated(
        _library.RMS_NORM_GATED,
        x,
        g,
        weight,
        bias,
        activation,
        residual,
        prenorm,
        residual_in_fp32,
        eps,
    )


def layer_norm_gated(
    x: Any,
    g: Any,
    weight: Any,
    bias: Any,
    activation: str = "swish",
    residual: Any = None,
    prenorm: bool = False,
    residual_in_fp32: bool = False,
    eps: float = 1e-6,
) -> Any:
    """Returns `(layer_norm(s) * weight + bias) * activation(g)` in the dtype of `x`.

    `s` and the arguments are those of `rms_norm_gated`.
    """
    options = activation, residual, prenorm, residual_in_fp32, eps
    return launch_gated(_library.LAYER_NORM_GATED, x, g, weight, bias, *options, centres=True)


publish(globals())
