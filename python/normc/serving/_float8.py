"""FlashInfer's norms that write float8."""

from typing import Any

from normc._core import _library, _operands
from normc._core._errors import ArgumentError
from normc.ops._axes import launch_norm
from normc.serving._options import check_add, check_float8, launch_options

_BLOCK = 128


def rmsnorm_quant(
    out: Any, input: Any, weight: Any, scale: Any, eps: float = 1e-6, enable_pdl: bool | None = None
) -> None:
    """Writes the RMSNorm, divided by `scale`, to `out`, which is float8. It saturates."""
    _quantise(out, input, None, weight, scale, eps, enable_pdl)


def fused_add_rmsnorm_quant(
    out: Any,
    input: Any,
    residual: Any,
    weight: Any,
    scale: Any,
    eps: float = 1e-6,
    enable_pdl: bool | None = None,
) -> None:
    """Adds `input` to `residual`, and writes `rmsnorm_quant` of that sum to `out`."""
    check_add(input, residual, weight)
    _quantise(out, input, residual, weight, scale, eps, enable_pdl)


def fused_add_rmsnorm_fp8_block_quant(
    out: Any,
    block_scale: Any,
    normed_out: Any,
    input: Any,
    residual: Any,
    weight: Any,
    eps: float = 1e-6,
    enable_pdl: bool | None = None,
) -> None:
    """Adds `input` to `residual`, and writes the RMSNorm of that sum both plain and quantised.

    Args:
        out: Float8. It gets `normed_out`, as that is rounded, over its blocks' scales.
        block_scale: Float32, of `[width / 128, rows]`, where the rows may be padded. It gets each
            block's largest magnitude, or 1e-4 if that is more, over 448.
    """
    check_add(input, residual, weight)
    _operands.check_vector(weight, "weight")
    _operands.require(normed_out, "normed_out")
    shape = _operands.shape_of_floats(input, "input")
    if len(shape) != 2 or shape[1] % _BLOCK:
        raise ArgumentError(f"'input' must be [rows, a multiple of {_BLOCK}], not {shape}")
    rows, blocks = shape[0], shape[1] // _BLOCK
    own = _operands.shape_of_floats(block_scale, "block_scale")
    if len(own) != 2 or own[0] != blocks or own[1] < rows:
        raise ArgumentError(f"'block_scale' must be [{blocks}, {rows} or more], not {own}")
    launch_norm(
        _library.ADD_RMS_NORM_BLOCK_FLOAT8,
        input,
        {"residual": residual},
        {"weight": weight},
        eps,
        (out, block_scale.T[:rows], normed_out, residual),
        dtype=check_float8(out),
        **launch_options(enable_pdl),
    )


def layernorm_quant(
    out: Any,
    input: Any,
    gemma: Any,
    beta: Any,
    scale: Any,
    eps: float = 1e-6,
    enable_pdl: bool | None = None,
) -> None:
    """Writes `layernorm`, divided by `scale`, to `out`, which is float8. It saturates."""
    _operands.check_vector(gemma, "gemma")
    _operands.check_vector(beta, "beta")
    launch_norm(
        _library.LAYER_NORM_QUANT,
        input,
        {},
        {"weight": gemma, "bias": beta},
        eps,
        out,
        scale=_operands.check_scale(scale, "scale"),
        dtype=check_float8(out),
        **launch_options(enable_pdl),
    )


def _quantise(
    out: Any, x: Any, residual: Any, weight: Any, scale: Any, eps: float, enable_pdl: bool | None
) -> None:
    _operands.check_vector(weight, "weight")
    launch_norm(
        _library.RMS_NORM_QUANT,
        x,
        {"residual": residual},
        {"weight": weight},
        eps,
        out if residual is None else (out, residual),
        scale=_operands.check_scale(scale, "scale"),
        dtype=check_float8(out),
        **launch_options(enable_pdl),
    )
