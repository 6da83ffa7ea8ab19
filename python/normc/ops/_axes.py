"""Runs a norm over any number of trailing axes, by merging them into the one of a row function."""

import dataclasses
import math
from typing import Any

from normc._core import _interop, _native
from normc._core._errors import ArgumentError
from normc._core._operands import Operands, Shape, as_float, check_shapes


@dataclasses.dataclass(frozen=True)
class Axes:
    """A shape, and its trailing part that is normalised."""

    shape: Shape
    row_shape: Shape

    @property
    def scalar_shape(self) -> Shape:
        """The shape of one number for each row."""
        return self.shape[: -len(self.row_shape)] + (1,) * len(self.row_shape)

    def merge(self, tensor: Any) -> Any:
        """Makes one axis of the normalised ones. That copies only if the strides allow no view."""
        if tensor is None or len(self.row_shape) == 1:
            return tensor
        count = len(self.row_shape)
        return reshape_rows(tensor, count, (math.prod(tensor.shape[-count:]),))

    def split(self, merged: Any) -> Any:
        """Undoes `merge`, for rows or for one number a row."""
        is_scalar = _native.inspect(merged, "out")[0][-1] == 1
        return reshape_rows(merged, 1, (1,) * len(self.row_shape) if is_scalar else self.row_shape)


def reshape_rows(tensor: Any, count: int, row_shape: Shape) -> Any:
    """Gives the last `count` axes of a tensor the shape `row_shape`."""
    if _interop.is_dtensor(tensor):
        from normc._torch import _dtensor  # It imports PyTorch.

        return _dtensor.reshape_rows(tensor, count, row_shape)
    # The legacy ONNX exporter keeps only those extents dynamic that come from the tensor.
    return tensor.reshape(*tensor.shape[:-count], *row_shape)


def launch_norm(
    kernel: _native.Kernel,
    x: Any,
    like_x: Operands,
    parameters: Operands,
    eps: object,
    out: Any = None,
    **options: object,
) -> Any:
    """Checks the operands and calls `kernel`, over the axes that `parameters` cover.

    `out` is for a kernel that returns `y`, or `y` followed by one number for each row.
    """
    shape, row_shape = check_shapes(x, like_x, parameters)
    eps = as_float(eps, "eps")
    if len(row_shape) == 1:
        return kernel(x, **like_x, **parameters, eps=eps, out=out, **options)

    axes = Axes(shape, row_shape)
    outs = () if out is None else out if isinstance(out, tuple) else (out,)
    for tensor in (x, *like_x.values(), *parameters.values(), *outs):
        if hasattr(tensor, "__dlpack__") and not hasattr(tensor, "reshape"):
            raise ArgumentError(
                f"a norm over several axes must reshape {_interop.describe(tensor)}, and cannot"
            )
    for index, tensor in enumerate(outs):
        if tensor is not None:
            _check_out(tensor, axes.scalar_shape if index else shape)
    merged_outs = tuple(map(axes.merge, outs))
    results = kernel(
        axes.merge(x),
        **{name: axes.merge(tensor) for name, tensor in {**like_x, **parameters}.items()},
        eps=eps,
        out=merged_outs[0] if len(outs) == 1 else None if out is None else merged_outs,
        **options,
    )

    def deliver(index: int, merged: Any) -> Any:
        given = outs[index] if outs else None
        if given is None:
            return axes.split(merged)
        if _address(given) is None or _address(given) != _address(merged):
            given[...] = axes.split(merged)
        return given

    if isinstance(results, tuple):
        return tuple(deliver(index, merged) for index, merged in enumerate(results))
    return deliver(0, results)


def _address(out: object) -> int | None:
    return _native.inspect(out, "out")[2]


def _check_out(out: Any, expected: Shape) -> None:
    """Makes the launch's own checks, which a merged copy of `out` would pass."""
    if (shape := _native.inspect(out, "out")[0]) != expected:
        raise ArgumentError(f"'out' has shape {shape}, not {expected}")
    strides = out.stride() if _interop.library_of(type(out)) == "torch" else out.strides
    repeats = any(n > 1 and not stride for n, stride in zip(shape, strides, strict=True))
    if repeats and 0 not in shape:
        raise ArgumentError("'out' has a stride of 0, so its elements overlap each other")
