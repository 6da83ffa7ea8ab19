"""What the gated operators and the gated module do before they launch."""

import math
from typing import Any

from normc import language
from normc._core import _native, _operands
from normc._core._errors import ArgumentError
from normc.ops._axes import launch_norm

_ACTIVATIONS = ("swish", "silu", "sigmoid")


def check_activation(activation: object) -> None:
    if not isinstance(activation, str) or activation not in _ACTIVATIONS:
        known = ", ".join(map(repr, _ACTIVATIONS))
        raise ArgumentError(f"unknown activation {activation!r}; the known ones are {known}")


def launch_gated(
    kernel: _native.Kernel,
    x: Any,
    g: Any,
    weight: Any,
    bias: Any,
    activation: str,
    residual: Any,
    prenorm: bool,
    residual_in_fp32: bool,
    eps: float,
    *,
    centres: bool = False,
    **options: object,
) -> Any:
    check_activation(activation)
    prenorm = _operands.as_flag(prenorm, "prenorm")
    # The backward can keep a returned sum in place of both addends.
    only_to_save = (
        not prenorm and residual is not None and _operands.need_gradient(x, residual, g, weight)
    )
    if only_to_save:
        options["sum_dtype"] = _dtype_to_save(x, residual, centres)
    results = launch_norm(
        kernel,
        x,
        {"g": _regroup_rows(g, x), "residual": residual},
        {"weight": weight, "bias": bias},
        eps,
        activation=activation,
        prenorm=prenorm or only_to_save,
        residual_in_fp32=_operands.as_flag(residual_in_fp32, "residual_in_fp32"),
        **options,
    )
    return results[0] if only_to_save else results


def _regroup_rows(g: Any, x: Any) -> Any:
    """Gives the shape of `x` to a gate that has the same rows under more or fewer axes."""
    _operands.require(g, "g")
    if getattr(g, "ndim", None) == getattr(x, "ndim", None):
        return g
    shape, given = _operands.shape_of_floats(x, "x"), _operands.shape_of_floats(g, "g")
    same_rows = given[-1] == shape[-1] and math.prod(given) == math.prod(shape)
    return g.reshape(shape) if same_rows else g


def _dtype_to_save(x: Any, residual: Any, centres: bool) -> language.dtype:
    """The narrowest dtype in which the sum costs the gradients no more than one rounding."""
    dtypes = {_native.inspect(x, "x")[1], _native.inspect(residual, "residual")[1]}
    if "float64" in dtypes:
        return language.float64
    # A float16 sum can overflow, and taking off the mean would magnify a rounding.
    return language.bfloat16 if dtypes == {"bfloat16"} and not centres else language.float32
