"""Readies the operands of a module: quantised or jagged ones, and parameters with no memory."""

from collections.abc import Callable
from typing import Any

import torch

from normc._core._errors import ArgumentError

_HOOKS = ("_backward_hooks", "_post_accumulate_grad_hooks")


def dequantised(value: Any) -> Any:
    """Returns plain floats for what is quantised, and anything else as it is."""
    if isinstance(value, torch.Tensor):
        # Every tensor has the method, and the inherited one would copy bfloat16 to float32.
        if value.is_quantized or type(value).dequantize is not torch.Tensor.dequantize:
            return value.dequantize()
        return value.float() if value.itemsize == 1 and value.is_floating_point() else value
    return value.dequantize() if hasattr(value, "dequantize") else value


def is_jagged(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.is_nested and value.layout is torch.jagged


def map_values(norm: Callable[[Any], Any], x: Any, axes: int) -> Any:
    """Applies a norm of the last `axes` to the rows of a jagged tensor."""
    ragged = x._ragged_idx
    if ragged >= x.ndim - axes:
        raise ArgumentError("a jagged tensor cannot be normalised over its ragged dimension")
    return torch.nested.nested_tensor_from_jagged(
        norm(x.values()), x.offsets(), x.lengths(), ragged
    )


def materialise(parameter: torch.nn.Parameter, value: float, device: torch.device) -> None:
    """Gives memory to a meta parameter. It stays the same object, which an optimiser may hold."""
    # A parameter made in inference mode could never be trained.
    with torch.inference_mode(False):
        data = torch.full(parameter.shape, value, dtype=parameter.dtype, device=device)
        filled = torch.nn.Parameter(data, parameter.requires_grad)
    vars(filled).update(vars(parameter))
    hooks = {name: getattr(parameter, name) for name in _HOOKS}
    torch.utils.swap_tensors(parameter, filled)  # type: ignore[no-untyped-call]
    # Setting these registers them with the new tensor.
    for name, registered in hooks.items():
        if registered is not None:
            setattr(parameter, name, registered)
