"""Runs the derived backward of RMSNorm on tensors that the caller has kept, without autograd."""

from typing import Any

import torch

from normc._core import _interop, _library, _operands
from normc._core._errors import ArgumentError
from normc._torch import _autograd, _tensors, _tracing
from normc.ops._axes import Axes


def launch_rms_norm_backward(dy: Any, x: Any, weight: Any, rstd: Any) -> tuple[Any, Any]:
    for name, tensor in {"dy": dy, "x": x, "weight": weight, "rstd": rstd}.items():
        if not isinstance(tensor, torch.Tensor) and (name != "weight" or tensor is not None):
            raise ArgumentError(
                f"'{name}' must be a PyTorch tensor, not {_interop.describe(tensor)}"
            )
        if _interop.is_dtensor(tensor):
            raise ArgumentError(f"'{name}' is a DTensor; take its gradient with autograd")
        # The launch would name these by their place in the derived kernel.
        if tensor is not None and isinstance(x, torch.Tensor) and tensor.device != x.device:
            raise ArgumentError(f"'{name}' is on {tensor.device}, but 'x' is on {x.device}")
    axes = Axes(*_operands.check_shapes(x, {"dy": dy}, {"weight": weight}))
    wide = _tensors.promote(x.dtype, torch.float32)
    if rstd.shape != axes.scalar_shape or rstd.dtype != wide:
        raise ArgumentError(
            f"'rstd' is {rstd.dtype} of shape {tuple(rstd.shape)}, but for 'x', {x.dtype} of "
            f"shape {axes.shape}, it must be {wide} of shape {axes.scalar_shape}"
        )

    dtypes = [x.dtype] if weight is None else [x.dtype, _tensors.promote(weight.dtype, wide)]
    # The backward reads rstd and not eps, so any eps will do.
    arguments = axes.merge(x), axes.merge(weight), 0.0, False, False, True
    is_traced = torch.compiler.is_dynamo_compiling() or _tensors.is_building_graph()
    dx, *dweight = (_tracing.call_backward if is_traced else _autograd.backward_of)(
        _library.RMS_NORM,
        arguments,
        tuple(range(len(dtypes))),
        (None, axes.merge(rstd)),
        (axes.merge(dy), None),
        tuple(dtypes),
    )
    return dx.reshape(axes.shape), dweight[0].reshape(axes.row_shape) if dweight else None
