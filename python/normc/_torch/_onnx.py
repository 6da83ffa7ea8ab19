"""The plain norms in operators that ONNX has. They are traced during an export, and never else.

Each function has the parameters of the kernel of its name, and rounds where that does.
"""

from collections.abc import Callable
from typing import Any

import torch

from normc._core import _native, _operands, _registry
from normc._core._errors import ArgumentError
from normc._torch._packing import Packed, unpack

_FLOAT16_EPS = 1.6e-5
# The exporter's optimiser drops the addition of such a scalar, but leaves a vector alone.
_TAKEN_FOR_ZERO = 1e-8
# Scaling the rows by this is exact, and lifts an eps of 1e-12 above that.
_LIFT = 128.0


def translate(call: Packed) -> list[torch.Tensor]:
    name = _registry.name_of(call.key)
    if name not in _FORMULAS or not _registry.is_builtin(call.key):
        raise ArgumentError(
            f"{name}() cannot be exported to ONNX; only normc's own {', '.join(_FORMULAS)} can"
        )
    template = unpack(call.key, call.arguments)
    args, kwargs = template.split(template.fill(call.tensors, call.integers, call.reals))
    parameters = template.kernel.arg_names  # The other keywords pin the schedule.
    named = dict(zip(parameters, args, strict=False)) | kwargs
    if named.get("eps") is not None:
        _operands.as_eps(named["eps"])
    results = _FORMULAS[name](*args, **{k: v for k, v in kwargs.items() if k in parameters})
    return list(results) if isinstance(results, tuple) else [results]


def _widen(x: torch.Tensor, *others: torch.Tensor | None) -> torch.Tensor:
    """ONNX's norms take operands of one dtype, so all get that of the widest, or float32."""
    is_double = any(tensor is not None and tensor.dtype == torch.float64 for tensor in (x, *others))
    return x.double() if is_double else x.float()


def _scale_for(v: torch.Tensor, weight: torch.Tensor | None, zero_centered: bool) -> torch.Tensor:
    if weight is None:
        return torch.ones(_width_of(v), dtype=v.dtype, device=v.device)
    # With a number here, the exporter fails in its pass that promotes types.
    return (
        torch.ones(1, dtype=v.dtype, device=v.device) + weight.to(v.dtype)
        if zero_centered
        else weight.to(v.dtype)
    )


def _width_of(v: torch.Tensor) -> int:
    return _native.inspect(v, "x")[0][-1]  # The legacy exporter makes `shape` a part of its trace.


def _rstd(v: torch.Tensor, eps: float) -> torch.Tensor:
    """ONNX Runtime would fuse a division by the root, and then lose an `eps` in float64."""
    vector = torch.full((1,), eps, dtype=v.dtype, device=v.device)
    return (v.pow(2).mean(-1, keepdim=True) + vector).sqrt().reciprocal()


def _normalise(v: torch.Tensor, scale: torch.Tensor, eps: float) -> torch.Tensor:
    """Becomes `RMSNormalization` from opset 23, which the legacy exporter does not reach."""
    if torch._C._is_tracing() or 0 < eps * _LIFT**2 <= _TAKEN_FOR_ZERO:
        return v * _rstd(v, eps) * scale
    if 0 < eps <= _TAKEN_FOR_ZERO:
        v, eps = v * _LIFT, eps * _LIFT**2
    return torch.nn.functional.rms_norm(v, [_width_of(v)], scale, eps)


def _rms_norm(
    x: torch.Tensor,
    weight: torch.Tensor | None = None,
    eps: float = 1e-6,
    zero_centered: bool = False,
    round_before_weight: bool = False,
    return_rstd: bool = False,
    dtype: torch.dtype | None = None,
) -> Any:
    v = _widen(x, weight)
    scale = _scale_for(v, weight, zero_centered)
    if scale.ndim > 1 or (weight is not None and round_before_weight and x.dtype != v.dtype):
        y = _normalise(v, _scale_for(v, None, False), eps)
        y = (y.to(x.dtype).to(v.dtype) if round_before_weight else y) * scale
    else:
        y = _normalise(v, scale, eps)
    y = y.to(dtype or x.dtype)
    return (y, _rstd(_widen(x), eps)) if return_rstd else y


def _layer_norm(
    x: torch.Tensor,
    weight: torch.Tensor | None = None,
    bias: torch.Tensor | None = None,
    eps: float = 1e-5,
    zero_centered: bool = False,
    dtype: torch.dtype | None = None,
) -> torch.Tensor:
    v = _widen(x, weight, bias)
    scale = _scale_for(v, weight, zero_centered)
    # Below opset 17, the legacy exporter needs a bias.
    shift = (
        torch.zeros(_width_of(v), dtype=v.dtype, device=v.device)
        if bias is None
        else bias.to(v.dtype)
    )
    if scale.ndim > 1 or shift.ndim > 1:  # One for each head.
        y = _layer_norm(v, eps=eps) * scale + shift
    else:
        y = torch.nn.functional.layer_norm(v, [_width_of(v)], scale, shift, eps)
    return y.to(dtype or x.dtype)


def _gemma_rmsnorm(x: torch.Tensor, weight: torch.Tensor, eps: float = 1e-6) -> Any:
    return _rms_norm(x, weight, eps, zero_centered=True)


def _simple_rms_norm(x: torch.Tensor, eps: float | None = None) -> Any:
    default = _FLOAT16_EPS if x.dtype == torch.float16 else 1e-6
    return _rms_norm(x, None, default if eps is None else eps)


_FORMULAS: dict[str, Callable[..., Any]] = {
    "rms_norm": _rms_norm,
    "layer_norm": _layer_norm,
    "gemma_rmsnorm": _gemma_rmsnorm,
    "simple_rms_norm": _simple_rms_norm,
}
