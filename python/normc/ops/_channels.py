"""The norms that have a channel dimension, and RMS and layer norm over any dimensions."""

from collections.abc import Sequence
from typing import Any

from normc._core import _library, _native, _operands
from normc._core._errors import ArgumentError
from normc._core._operands import Operands, Shape

_ACTIVATIONS = ("relu", "silu", "gelu", "gelu_tanh")


def check_activation(activation: object) -> None:
    if activation is not None and activation not in _ACTIVATIONS:
        known = ", ".join(map(repr, _ACTIVATIONS))
        raise ArgumentError(f"'activation' must be None or one of {known}, not {activation!r}")


def _check_each(operands: Operands, expected: Shape, shape: Shape) -> None:
    for name, tensor in operands.items():
        if tensor is not None and (actual := _operands.shape_of_floats(tensor, name)) != expected:
            raise ArgumentError(
                f"'{name}' has shape {actual}, but 'x' of shape {shape} needs {expected}"
            )


def _check_channels(x: Any, activation: object, **per_channel: Any) -> None:
    check_activation(activation)
    shape = _operands.shape_of_floats(x, "x")
    if len(shape) < 2:
        raise ArgumentError(f"'x' needs a batch and a channel dimension, but has shape {shape}")
    _check_each(per_channel, shape[1:2], shape)


def group_norm(
    x: Any,
    num_groups: int,
    weight: Any = None,
    bias: Any = None,
    eps: float = 1e-5,
    *,
    activation: str | None = None,
    out: Any = None,
) -> Any:
    """Computes `torch.nn.functional.group_norm`, in the dtype and the memory format of `x`.

    Args:
        x: A floating-point tensor of shape `(N, C, ...)`, with any strides.
        num_groups: The number of groups, which must divide `C`.
        weight, bias: Of shape `(C,)`, or None.
        activation: None, "relu", "silu", "gelu" or "gelu_tanh". It is applied last.
        out: The tensor to write the result to, which may be `x`.
    """
    _check_channels(x, activation, weight=weight, bias=bias)
    groups, eps = _operands.as_int(num_groups, "num_groups"), _operands.as_float(eps, "eps")
    return _library.GROUP_NORM(x, groups, weight, bias, eps, activation, out=out)


def instance_norm(
    x: Any,
    running_mean: Any = None,
    running_var: Any = None,
    weight: Any = None,
    bias: Any = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
    *,
    activation: str | None = None,
    out: Any = None,
) -> Any:
    """Computes `torch.nn.functional.instance_norm`, in the dtype and the memory format of `x`.

    With `use_input_stats`, any running statistics are updated in place, on their device.

    Args:
        activation, out: As for `group_norm`.
    """
    statistics = {"running_mean": running_mean, "running_var": running_var}
    _check_channels(x, activation, weight=weight, bias=bias, **statistics)
    return _library.INSTANCE_NORM(
        x,
        running_mean,
        running_var,
        weight,
        bias,
        _operands.as_flag(use_input_stats, "use_input_stats"),
        _operands.as_float(momentum, "momentum"),
        _operands.as_float(eps, "eps"),
        activation,
        out=out,
    )


def check_batch_norm(
    x: Any,
    running_mean: Any,
    running_var: Any,
    weight: Any,
    bias: Any,
    activation: object,
    residual: Any,
) -> None:
    statistics = {"running_mean": running_mean, "running_var": running_var}
    shape = _operands.shape_of_floats(x, "x")
    if shape != (0,):  # PyTorch takes that for an empty batch.
        _check_channels(x, activation, weight=weight, bias=bias, **statistics)
    _check_each({"residual": residual}, shape, shape)


def batch_norm(
    x: Any,
    running_mean: Any,
    running_var: Any,
    weight: Any = None,
    bias: Any = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
    *,
    activation: str | None = None,
    residual: Any = None,
    out: Any = None,
) -> Any:
    """Computes `torch.nn.functional.batch_norm`, in the dtype and the memory format of `x`.

    In training, any running statistics are updated in place, on their device.

    Args:
        activation, out: As for `group_norm`.
        residual: A tensor in the shape of `x`, which is added before the activation.
    """
    check_batch_norm(x, running_mean, running_var, weight, bias, activation, residual)
    return _library.BATCH_NORM(
        x,
        running_mean,
        running_var,
        weight,
        bias,
        _operands.as_flag(training, "training"),
        _operands.as_float(momentum, "momentum"),
        _operands.as_float(eps, "eps"),
        activation,
        residual,
        out=out,
    )


def launch_over(
    kernel: _native.Kernel,
    x: Any,
    parameters: Operands,
    eps: object,
    dim: int | Sequence[int] | None,
    activation: str | None,
    **options: object,
) -> Any:
    """Checks the operands, and calls `kernel` over `dim`, or the dimensions that they cover."""
    check_activation(activation)
    if dim is None:
        dims = tuple(range(-len(_operands.check_shapes(x, {}, parameters)[1]), 0))
    else:
        shape = _operands.shape_of_floats(x, "x")
        listed = dim if isinstance(dim, (tuple, list)) else (dim,)
        dims = tuple([_operands.as_int(each, "dim") for each in listed])
        if not dims or not all(-len(shape) <= each < len(shape) for each in dims):
            raise ArgumentError(f"'dim' is {dim}, but 'x' has shape {shape}")
        _check_each(parameters, tuple([shape[each] for each in dims]), shape)
    eps = _operands.as_float(eps, "eps")
    return kernel(x, **parameters, eps=eps, dim=dims, activation=activation, **options)
