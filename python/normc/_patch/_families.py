"""The norms that `patch` knows: what each computes, and the launch that computes it.

A formula only serves to recognise a module. It works in float64 over the last axis, and rounds
where the family does. A patched module runs the launch, which Dynamo must be able to trace.
"""

import dataclasses
import math
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import torch
from torch import Tensor

from normc import ops
from normc._core import _library, _operands
from normc._torch import _tensors
from normc.ops._axes import launch_norm, reshape_rows

Norm: TypeAlias = Callable[[Tensor, Any, Any, Any, float], Any]
"""Takes `x`, the gate, the weight, the bias and `eps`. The middle three may be None."""


@dataclasses.dataclass(frozen=True)
class Family:
    formula: Norm
    launch: Norm
    needs_weight: bool = True
    takes_bias: bool = False
    gated: bool = False
    needs_gate: bool = False
    per_head: bool = False
    """It normalises the last axis alone, under a weight of several axes."""
    in_groups: Callable[[int], Norm] | None = None
    """Returns a launch that normalises each so many elements of the last axis apart."""
    widens: bool = False
    """Under a GPU's autocast, its result is at least float32."""


def _unit_rms(x: Tensor, eps: float) -> Tensor:
    v = x.double()
    return v / (v.square().mean(-1, keepdim=True) + eps).sqrt()


def _activate(gate: Tensor, activation: str) -> Tensor:
    v = gate.double()
    return v.sigmoid() if activation == "sigmoid" else v * v.sigmoid()


def is_under_gpu_autocast(x: Tensor) -> bool:
    return x.is_cuda and torch.is_autocast_enabled("cuda") and x.dtype != torch.float64


def _rms_formula(x: Tensor, gate: None, weight: Any, bias: None, eps: float) -> Tensor:
    y = _unit_rms(x, eps)
    return (y if weight is None else y * weight).to(x.dtype)


def _rms(x: Tensor, gate: None, weight: Any, bias: None, eps: float) -> Any:
    return ops.rms_norm(x, weight, eps)


def _torch_rms(x: Tensor, gate: None, weight: Any, bias: None, eps: float) -> Any:
    if is_under_gpu_autocast(x):
        return launch_norm(_library.RMS_NORM, x, {}, {"weight": weight}, eps, dtype=torch.float32)
    return ops.rms_norm(x, weight, eps)


def _llama_formula(x: Tensor, gate: None, weight: Tensor, bias: None, eps: float) -> Tensor:
    return _unit_rms(x, eps).to(x.dtype) * weight


def _llama(x: Tensor, gate: None, weight: Tensor, bias: None, eps: float) -> Any:
    if x.dtype == weight.dtype:
        return ops.rms_norm(x, weight, eps, round_before_weight=True)
    dtype = _tensors.promote(x.dtype, weight.dtype)
    return launch_norm(
        _library.RMS_NORM, x, {}, {"weight": weight}, eps, round_before_weight=True, dtype=dtype
    )


def _gemma_formula(x: Tensor, gate: None, weight: Tensor, bias: None, eps: float) -> Tensor:
    return (_unit_rms(x, eps) * (1 + weight.double())).to(x.dtype)


def _gemma(x: Tensor, gate: None, weight: Tensor, bias: None, eps: float) -> Any:
    return ops.gemma_rmsnorm(x, weight, eps)


def _t5_formula(x: Tensor, gate: None, weight: Tensor, bias: None, eps: float) -> Tensor:
    dtype = weight.dtype if weight.itemsize == 2 else torch.promote_types(x.dtype, torch.float32)
    return _unit_rms(x, eps).to(dtype) * weight


def _t5(x: Tensor, gate: None, weight: Tensor, bias: None, eps: float) -> Any:
    if x.dtype == weight.dtype:  # The same result, for less time on the host.
        return ops.rms_norm(x, weight, eps, round_before_weight=True)
    return launch_norm(_library.T5_RMS_NORM, x, {}, {"weight": weight}, eps)


def _layer_formula(x: Tensor, gate: None, weight: Any, bias: Any, eps: float) -> Tensor:
    y = _unit_rms(x.double() - x.double().mean(-1, keepdim=True), eps)
    y = y if weight is None else y * weight
    return (y if bias is None else y + bias).to(x.dtype)


def _layer(x: Tensor, gate: None, weight: Any, bias: Any, eps: float) -> Any:
    if (
        weight is not None
        and weight.shape == x.shape[-1:]
        and (bias is None or bias.shape == weight.shape)
        and x.is_floating_point()
        and x.ndim > 0
    ):  # The operator's own checks would take longer than the launch.
        return _library.LAYER_NORM(x, weight, bias, float(eps))
    return ops.layer_norm(x, weight, bias, eps)


def _torch_layer(x: Tensor, gate: None, weight: Any, bias: Any, eps: float) -> Any:
    if is_under_gpu_autocast(x):
        parameters = {"weight": weight, "bias": bias}
        return launch_norm(_library.LAYER_NORM, x, {}, parameters, eps, dtype=torch.float32)
    return _layer(x, None, weight, bias, eps)


def _layer_per_head(x: Tensor, gate: None, weight: Tensor, bias: Any, eps: float) -> Any:
    # The operator would normalise every axis of the weight, where the row function broadcasts.
    _operands.check_shapes(x, {}, {"weight": weight, "bias": bias})
    return _library.LAYER_NORM(x, weight, bias, eps)


def _gated_formula(
    activation: str, x: Tensor, gate: Tensor, weight: Tensor, bias: None, eps: float
) -> Tensor:
    return (_unit_rms(x, eps) * weight * _activate(gate, activation)).to(x.dtype)


def _gated(activation: str, x: Tensor, gate: Tensor, weight: Tensor, bias: None, eps: float) -> Any:
    return ops.rms_norm_gated(x, gate, weight, None, activation, eps=eps)


def _qwen_formula(
    activation: str, x: Tensor, gate: Tensor, weight: Tensor, bias: None, eps: float
) -> Tensor:
    return (_llama_formula(x, None, weight, None, eps) * _activate(gate, activation)).to(x.dtype)


def _qwen(activation: str, x: Tensor, gate: Tensor, weight: Tensor, bias: None, eps: float) -> Any:
    _operands.require(gate, "g")
    return launch_norm(
        _library.QWEN_RMS_NORM_GATED, x, {"g": gate}, {"weight": weight}, eps, activation=activation
    )


def _mamba_formula(x: Tensor, gate: Any, weight: Tensor, bias: None, eps: float) -> Tensor:
    gated = x if gate is None else x * _activate(gate, "silu")
    return _unit_rms(gated, eps).to(x.dtype) * weight


def _mamba(x: Tensor, gate: Any, weight: Tensor, bias: None, eps: float) -> Any:
    if gate is None:
        return _llama(x, None, weight, None, eps)
    return launch_norm(_library.MAMBA_RMS_NORM_GATED, x, {"g": gate}, {"weight": weight}, eps)


def _mamba_in_groups(size: int) -> Norm:
    def split(tensor: Tensor) -> Any:
        return reshape_rows(tensor, 1, (tensor.shape[-1] // size, size))

    def launch(x: Tensor, gate: Any, weight: Tensor, bias: None, eps: float) -> Any:
        shape, _ = _operands.check_shapes(x, {"g": gate}, {"weight": weight})
        eps = _operands.as_float(eps, "eps")
        if gate is None:
            options = {
                "round_before_weight": True,
                "dtype": _tensors.promote(x.dtype, weight.dtype),
            }
            y = _library.RMS_NORM(split(x), split(weight), eps, **options)
        else:
            y = _library.MAMBA_RMS_NORM_GATED(split(x), split(gate), split(weight), eps)
        return reshape_rows(y, 2, shape[-1:])

    return launch


def _gated_after(
    formula: Callable[..., Tensor], launch: Callable[..., Any], activation: str
) -> Family:
    return Family(
        partial(formula, activation), partial(launch, activation), gated=True, needs_gate=True
    )


FAMILIES = {
    "rms": Family(_rms_formula, _rms, needs_weight=False),
    "torch rms": Family(_rms_formula, _torch_rms, needs_weight=False, widens=True),
    "llama": Family(_llama_formula, _llama),
    "gemma": Family(_gemma_formula, _gemma),
    "t5": Family(_t5_formula, _t5),
    "layer": Family(_layer_formula, _layer, needs_weight=False, takes_bias=True),
    "torch layer": Family(
        _layer_formula, _torch_layer, needs_weight=False, takes_bias=True, widens=True
    ),
    "layer per head": Family(_layer_formula, _layer_per_head, takes_bias=True, per_head=True),
    "silu gated": _gated_after(_gated_formula, _gated, "silu"),
    "sigmoid gated": _gated_after(_gated_formula, _gated, "sigmoid"),
    "qwen silu gated": _gated_after(_qwen_formula, _qwen, "silu"),
    "qwen sigmoid gated": _gated_after(_qwen_formula, _qwen, "sigmoid"),
    "mamba gated": Family(_mamba_formula, _mamba, gated=True, in_groups=_mamba_in_groups),
}


def _wide_eps(eps: Any, x: Tensor) -> Any:
    return eps if eps is not None else 2.0**-52 if x.dtype == torch.float64 else 2.0**-23


def _rounded_eps(eps: Any, x: Tensor) -> Any:
    limits = torch.finfo(x.dtype)
    if eps is None or x.itemsize > 2 or not 0 < eps < math.inf:
        return limits.eps if eps is None else eps
    step = limits.eps * max(2.0 ** math.floor(math.log2(eps)), limits.smallest_normal)
    return round(eps / step) * step


EPS_RULES = {"wide": _wide_eps, "rounded": _rounded_eps}
"""What `torch.nn.RMSNorm` makes of its `eps`, in one version of PyTorch or another.

None stands for the machine epsilon of the arithmetic. In PyTorch 2.6 it stands for that of the
dtype of `x`, to which a given `eps` is rounded.
"""


@dataclasses.dataclass(frozen=True)
class Form:
    """All that the probe has learnt about a module. Pickles hold these fields, by name."""

    family: str
    eps: str | float
    """The attribute that holds it, or the value that the class has built in."""
    has_weight: bool
    has_bias: bool
    shape: tuple[int, ...] | None
    """The normalised axes, where the module fixes them and has no weight to say so."""
    group_size: int | None = None
    """The elements that are normalised together, where that is not the whole last axis."""
    eps_rule: str = "wide"
    """One of `EPS_RULES`."""
