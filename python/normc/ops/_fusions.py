"""The norms that are fused with an add, a modulation or dropout."""

import math
import sys
from typing import Any

from normc._core import _interop, _library, _operands
from normc._core._errors import ArgumentError
from normc.ops._axes import launch_norm, reshape_rows


def add_rms_norm(
    x: Any,
    residual: Any,
    weight: Any = None,
    eps: float = 1e-6,
    *,
    zero_centered: bool = False,
    round_sum: bool = False,
    round_before_weight: bool = False,
) -> Any:
    """Returns `rms_norm` of `x + residual`, and that sum in the dtype of `residual`.

    Args:
        zero_centered: Scales by `1 + weight`.
        round_sum: Rounds the sum to that dtype before the norm, as two separate steps would.
        round_before_weight: Also rounds to the dtype of `x` before the weight is applied.
    """
    _operands.require(residual, "residual")
    if weight is not None:
        _operands.check_vector(weight, "weight")
    options = {
        "zero_centered": _operands.as_flag(zero_centered, "zero_centered"),
        "round_sum": _operands.as_flag(round_sum, "round_sum"),
        "round_before_weight": _operands.as_flag(round_before_weight, "round_before_weight"),
    }
    return launch_norm(
        _library.ADD_RMS_NORM, x, {"residual": residual}, {"weight": weight}, eps, **options
    )


def l2_norm(x: Any, eps: float = 1e-6) -> Any:
    """Returns `x / sqrt(sum(x * x) + eps)`, over the last axis."""
    _operands.check_is_no_axis(eps)
    return launch_norm(_library.L2_NORM, x, {}, {}, eps)


def adaptive_layer_norm(x: Any, scale: Any, shift: Any, eps: float = 1e-6) -> Any:
    """Returns `layer_norm(x) * (1 + scale) + shift`, over the last axis.

    Args:
        scale, shift: A row for each sample, as `[batch, dim]` for an `x` of `[batch, ..., dim]`.
            They may also have as many axes as `x`, and broadcast to it.
    """
    shape = _operands.shape_of_floats(x, "x")
    scale, shift = _per_sample(scale, "scale", shape), _per_sample(shift, "shift", shape)
    return _library.ADAPTIVE_LAYER_NORM(x, scale, shift, _operands.as_float(eps, "eps"))


def _per_sample(tensor: Any, name: str, shape: _operands.Shape) -> Any:
    own = _operands.shape_of_floats(tensor, name)
    if len(own) == 2 < len(shape) and own[0] in (1, shape[0]) and own[1] == shape[-1]:
        return tensor.reshape(own[0], *(1,) * (len(shape) - 2), own[1])
    _operands.check_broadcasts(tensor, name, shape)
    return tensor


def grouped_rms_norm(
    x: Any,
    weight: Any,
    group_size: int,
    eps: float = 1e-6,
    *,
    gate: Any = None,
    gate_first: bool = False,
) -> Any:
    """Returns the RMSNorm of each group of `group_size` along the last axis, times `weight`.

    Args:
        gate: A tensor in the shape of `x`. The result is multiplied by `silu(gate)`.
        gate_first: Multiplies `x` by `silu(gate)` instead, before the norm, as in Mamba 2.
    """
    _operands.check_vector(weight, "weight")
    shape, _ = _operands.check_shapes(x, {"gate": gate}, {"weight": weight})
    eps = _operands.as_float(eps, "eps")
    gate_first = _operands.as_flag(gate_first, "gate_first")
    group_size = _operands.as_int(group_size, "group_size")
    if group_size < 1 or shape[-1] % group_size:
        raise ArgumentError(
            f"'group_size' must divide the last axis of 'x', {shape[-1]}, but is {group_size!r}"
        )

    def split(tensor: Any) -> Any:
        return reshape_rows(tensor, 1, (shape[-1] // group_size, group_size))

    if gate is None:
        y = _library.RMS_NORM(split(x), split(weight), eps)
    else:
        kernel = _library.RMS_NORM_GATED_BEFORE if gate_first else _library.RMS_NORM_GATED
        y = kernel(split(x), split(gate), split(weight), eps=eps)
    return reshape_rows(y, 2, shape[-1:])


def dropout_add_rms_norm(
    x: Any, residual: Any, weight: Any, p: float, eps: float = 1e-6, *, seed: int | None = None
) -> Any:
    """Returns the RMSNorm of `dropout(x, p) + residual`, and that sum in the dtype of `residual`.

    No mask is stored: the backward computes it again.

    Args:
        p: The chance that an element of `x` is dropped. The others are divided by `1 - p`.
        seed: Fixes the mask, for any dtype and device. With None, each call draws on the random
            generator of the tensors' library.
    """
    return _launch_dropout(x, residual, weight, None, p, eps, seed, centres=False)


def dropout_add_layer_norm(
    x: Any,
    residual: Any,
    weight: Any,
    bias: Any,
    p: float,
    eps: float = 1e-5,
    *,
    seed: int | None = None,
) -> Any:
    """Returns the layer norm of `dropout(x, p) + residual`, and that sum.

    `bias` may be None. The other arguments are those of `dropout_add_rms_norm`.
    """
    return _launch_dropout(x, residual, weight, bias, p, eps, seed, centres=True)


def _launch_dropout(
    x: Any, residual: Any, weight: Any, bias: Any, p: float, eps: float, seed: Any, centres: bool
) -> Any:
    _operands.require(residual, "residual")
    _operands.check_vector(weight, "weight")
    if _interop.is_dtensor(x):
        raise ArgumentError("'x' is a DTensor, which dropout does not take; pass x.to_local()")
    p = _operands.as_float(p, "p")
    if not 0 <= p <= 1:
        raise ArgumentError(f"'p' must be from 0 to 1, not {p}")
    seed = None if seed is None else _operands.as_int(seed, "seed")
    if seed is not None and not -(2**63) <= seed < 2**64:
        raise ArgumentError(f"'seed' must be None or an integer of 64 bits, not {seed!r}")
    return launch_norm(
        _library.DROPOUT_ADD_NORM,
        x,
        {"residual": residual},
        {"weight": weight, "bias": bias},
        eps,
        row=_number_rows(x, at_random=seed is None),
        seed=0 if seed is None else (seed + 2**63) % 2**64 - 2**63,
        p=p,
        centres=centres,
    )


def _number_rows(x: Any, at_random: bool) -> Any:
    """Numbers from the library's own generator follow its seed, graphs and checkpoints."""
    shape = (*_operands.shape_of_floats(x, "x")[:-1], 1)
    if _interop.library_of(type(x)) == "torch":
        torch = sys.modules["torch"]
        if at_random:
            return torch.randint(2**62, shape, device=x.device)
        return torch.arange(math.prod(shape), device=x.device).reshape(shape)
    import numpy as np

    if at_random:
        return np.random.randint(2**62, size=shape)
    return np.arange(math.prod(shape)).reshape(shape)
