"""FlashInfer's layer norms for diffusion transformers, with a gated add before them."""

import math
import sys
from typing import Any

from normc._core import _interop, _library, _native, _operands
from normc._core._errors import ArgumentError
from normc.serving._options import check_blocks, check_row


def fused_dit_gate_residual_layernorm_gamma_beta(
    input: Any,
    residual: Any,
    gate: Any,
    gamma: Any,
    beta: Any,
    *,
    gate_bias: Any = None,
    epsilon: float = 1e-6,
    use_nvfp4: bool = False,
    use_mxfp8: bool = False,
    global_scaling_factor: Any = None,
    input_global_scaling_factor: Any = None,
    residual_out: Any = None,
    norm_out: Any = None,
    sf_out: Any = None,
) -> Any:
    """Returns `s = residual + input * (gate + gate_bias)`, and `layer_norm(s) * gamma + beta`.

    Args:
        input: `[batch, rows, width]`.
        gate: In that shape or one that broadcasts to it, or `[batch * rows, width]`.
        use_nvfp4, use_mxfp8: The second result is then quantised, and packed into int32. Its
            blocks' scales go to `sf_out`, swizzled for each sample.
        global_scaling_factor: Multiplies the scales of NVFP4.
        input_global_scaling_factor: Multiplies `input`.
    """
    shape = _check_input(input)
    _operands.require(residual, "residual")
    for name, tensor in ("gamma", gamma), ("beta", beta):
        _operands.require(tensor, name)
        check_row(tensor, name, shape[-1])
    terms = {"weight": gamma, "bias": beta, **_check_term("gate", gate, gate_bias, shape)}
    scales = global_scaling_factor, input_global_scaling_factor
    out = residual_out, norm_out, sf_out
    return _launch(input, residual, terms, epsilon, use_nvfp4, use_mxfp8, *scales, *out)


def fused_dit_gate_residual_layernorm_scale_shift(
    input: Any,
    residual: Any,
    gate: Any,
    scale: Any,
    shift: Any,
    *,
    gate_bias: Any = None,
    scale_bias: Any = None,
    shift_bias: Any = None,
    epsilon: float = 1e-6,
    use_nvfp4: bool = False,
    use_mxfp8: bool = False,
    global_scaling_factor: Any = None,
    input_global_scaling_factor: Any = None,
    residual_out: Any = None,
    norm_out: Any = None,
    sf_out: Any = None,
) -> Any:
    """Computes `fused_dit_gate_residual_layernorm_gamma_beta` with a weight and bias for each row.

    Those are `1 + scale + scale_bias` and `shift + shift_bias`.
    """
    shape = _check_input(input)
    _operands.require(residual, "residual")
    terms = {
        **_check_term("gate", gate, gate_bias, shape),
        **_check_term("scale", scale, scale_bias, shape),
        **_check_term("shift", shift, shift_bias, shape),
    }
    scales = global_scaling_factor, input_global_scaling_factor
    out = residual_out, norm_out, sf_out
    return _launch(input, residual, terms, epsilon, use_nvfp4, use_mxfp8, *scales, *out)


def fused_dit_residual_layernorm_scale_shift(
    input: Any,
    scale: Any,
    shift: Any,
    *,
    residual: Any = None,
    scale_bias: Any = None,
    shift_bias: Any = None,
    epsilon: float = 1e-6,
    use_nvfp4: bool = False,
    use_mxfp8: bool = False,
    global_scaling_factor: Any = None,
    input_global_scaling_factor: Any = None,
    residual_out: Any = None,
    norm_out: Any = None,
    sf_out: Any = None,
) -> Any:
    """Computes `fused_dit_gate_residual_layernorm_scale_shift` with no gate.

    `residual` may be None.
    """
    shape = _check_input(input)
    terms = {
        **_check_term("scale", scale, scale_bias, shape),
        **_check_term("shift", shift, shift_bias, shape),
    }
    scales = global_scaling_factor, input_global_scaling_factor
    out = residual_out, norm_out, sf_out
    return _launch(input, residual, terms, epsilon, use_nvfp4, use_mxfp8, *scales, *out)


def _check_input(x: Any) -> _operands.Shape:
    if len(shape := _operands.shape_of_floats(x, "input")) != 3:
        raise ArgumentError(f"'input' must be [batch, rows, width], but has shape {shape}")
    return shape


def _check_term(name: str, term: Any, bias: Any, shape: _operands.Shape) -> dict[str, Any]:
    """Returns the kernel's arguments for a gate, a scale or a shift."""
    if _operands.shape_of_floats(term, name) == (math.prod(shape[:2]), shape[2]):
        term = term.reshape(shape)
    _operands.check_broadcasts(term, name, shape)
    if bias is not None and _operands.shape_of_floats(bias, f"{name}_bias") != (1, shape[2]):
        check_row(bias, f"{name}_bias", shape[2])
    return {name: term, f"{name}_bias": bias}


def _launch(
    x: Any,
    residual: Any,
    terms: dict[str, Any],
    eps: float,
    use_nvfp4: bool,
    use_mxfp8: bool,
    global_scale: Any,
    input_scale: Any,
    residual_out: Any,
    norm_out: Any,
    sf_out: Any,
) -> Any:
    _operands.check_shapes(x, {"residual": residual}, {})
    if input_scale is not None:
        input_scale = _operands.check_scale(input_scale, "input_global_scaling_factor")
    terms = {**terms, "input_scale": input_scale, "eps": _operands.as_float(eps, "epsilon")}
    use_nvfp4 = _operands.as_flag(use_nvfp4, "use_nvfp4")
    if not (_operands.as_flag(use_mxfp8, "use_mxfp8") or use_nvfp4):
        return _library.MODULATED_LAYER_NORM(x, residual, out=_any(residual_out, norm_out), **terms)

    if use_nvfp4 and use_mxfp8:
        raise ArgumentError("'use_nvfp4' and 'use_mxfp8' cannot both be set")
    if use_nvfp4 and global_scale is None:
        raise ArgumentError("'use_nvfp4' needs a 'global_scaling_factor'")
    check_blocks(x, 16 if use_nvfp4 else 32, residual, *terms.values())
    if norm_out is not None:
        shape = (*x.shape[:2], x.shape[2] // (8 if use_nvfp4 else 4))
        if (own := _native.inspect(norm_out, "norm_out")[:2]) != (shape, "int32"):
            raise ArgumentError(
                f"'norm_out' must be int32 of shape {shape}, not {own[1]} of {own[0]}"
            )
    total, packed, _ = _library.MODULATED_LAYER_NORM_QUANT(
        x,
        residual,
        gain=_operands.check_scale(global_scale, "global_scaling_factor") if use_nvfp4 else None,
        out=_any(residual_out, None if norm_out is None else _view(norm_out, "uint8"), sf_out),
        **terms,
    )
    return total, _view(packed, "int32") if norm_out is None else norm_out


def _any(*out: Any) -> Any:
    """A call is differentiable only with no `out` at all."""
    return None if all(tensor is None for tensor in out) else out


def _view(tensor: Any, dtype: str) -> Any:
    is_torch = _interop.library_of(type(tensor)) == "torch"
    return tensor.view(getattr(sys.modules["torch"], dtype) if is_torch else dtype)
