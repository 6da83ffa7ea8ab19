"""Checks the operands of a norm against each other.

A row function would broadcast most mistakes of shape, so the operators cannot leave this to it.
"""

import math
import sys
from collections.abc import Mapping
from typing import Any, TypeAlias

from normc._core import _interop, _native
from normc._core._errors import ArgumentError

Shape: TypeAlias = tuple[int, ...]
Operands: TypeAlias = Mapping[str, Any]
"""Tensors by the name of their parameter. None stands for one that is left out."""


def shape_of_floats(tensor: object, name: str) -> Shape:
    shape, dtype, _ = _native.inspect(tensor, name)
    if "float" not in dtype:
        raise ArgumentError(f"'{name}' must have a floating-point dtype, not {dtype}")
    if not shape:
        raise ArgumentError(f"'{name}' must have at least one axis")
    return shape


def as_float(value: object, name: str) -> float:
    if type(value) is float:
        return value
    number = value if isinstance(value, int | float) else _interop.unwrap_number(value)
    if number is None or isinstance(number, bool):
        raise ArgumentError(f"'{name}' must be a number, not {_interop.describe(value)}")
    try:
        return float(number)
    except OverflowError:
        raise ArgumentError(f"'{name}' is too large for a float") from None


def as_eps(value: object, hint: str = "") -> float:
    """For an `eps` that is not launched at once, which would refuse it too."""
    eps = as_float(value, "eps")
    if not eps >= 0:
        raise ArgumentError(f"'eps' must be at least 0, not {eps}{hint}")
    return eps


def check_is_no_axis(eps: object) -> None:
    """For an `eps` that stands where PyTorch's functions have `dim`."""
    as_eps(eps, "; there is no axis to give")


def as_int(value: object, name: str) -> int:
    number = value if isinstance(value, int) else _interop.unwrap_number(value)
    if not isinstance(number, int) or isinstance(number, bool):
        raise ArgumentError(f"'{name}' must be an integer, not {_interop.describe(value)}")
    return number


def as_flag(value: object, name: str) -> bool:
    if isinstance(value, str):
        raise ArgumentError(f"'{name}' is the string {value!r}; write True or False")
    return bool(value)


def require(tensor: object, name: str) -> None:
    """Refuses None for an operand that a norm cannot do without."""
    if tensor is None:
        raise ArgumentError(f"'{name}' must be a tensor, not NoneType")


def check_vector(tensor: object, name: str) -> None:
    if len(shape := shape_of_floats(tensor, name)) != 1:
        raise ArgumentError(f"'{name}' must have one axis, but has shape {shape}")


def check_broadcasts(
    tensor: object, name: str, shape: Shape, needs_every_axis: bool = True
) -> None:
    """Checks that `tensor` has whole rows, and broadcasts to `shape`, that of `x`.

    With fewer axes, one for the tokens could be taken for one for the heads.
    """
    own = shape_of_floats(tensor, name)
    has_rank = len(own) == len(shape) if needs_every_axis else len(own) <= len(shape)
    fits = has_rank and all(n == 1 or n == shape[i - len(own)] for i, n in enumerate(own))
    if not fits or own[-1] != shape[-1]:
        raise ArgumentError(
            f"'{name}' has shape {own}, but for 'x' of shape {shape} it needs the same last axis, "
            f"and {'each' if needs_every_axis else 'any'} other axis of that extent or of 1"
        )


def check_shapes(x: object, like_x: Operands, parameters: Operands) -> tuple[Shape, Shape]:
    """Returns the shape of `x`, and that of the trailing axes which `parameters` cover."""
    shape = shape_of_floats(x, "x")
    for name, tensor in like_x.items():
        if tensor is not None and (actual := shape_of_floats(tensor, name)) != shape:
            raise ArgumentError(f"'{name}' has shape {actual}, but 'x' has shape {shape}")

    row_shape, first = shape[-1:], None
    for name, tensor in parameters.items():
        if tensor is None:
            continue
        actual = shape_of_floats(tensor, name)
        if actual != shape[-len(actual) :]:
            raise ArgumentError(
                f"'{name}' has shape {actual}, which is not the trailing shape of 'x', {shape}"
            )
        if first is not None and actual != row_shape:
            raise ArgumentError(f"'{name}' has shape {actual}, but '{first}' has shape {row_shape}")
        row_shape, first = actual, name
    return shape, row_shape


def need_gradient(*operands: object) -> bool:
    """Whether autograd will record a call on these."""
    for operand in operands:
        if getattr(operand, "requires_grad", False):
            torch = sys.modules.get("torch")
            return torch is not None and bool(torch.is_grad_enabled())
    return False


def check_scale(scale: Any, name: str) -> Any:
    """Returns a positive number, or a tensor of one element that broadcasts with any."""
    if not hasattr(scale, "shape") or _interop.unwrap_number(scale) is not None:
        number = as_float(scale, name)
        if not 0 < number < math.inf:
            raise ArgumentError(f"'{name}' must be positive and finite, not {number}")
        return number
    if math.prod(scale.shape) != 1:
        raise ArgumentError(f"'{name}' must have one element, but has shape {tuple(scale.shape)}")
    return scale.reshape(1) if len(scale.shape) > 1 else scale
