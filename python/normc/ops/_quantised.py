"""RMSNorm that is fused with a quantisation."""

import math
import sys
from typing import Any

from normc import language
from normc._core import _interop, _library, _operands
from normc._core._errors import ArgumentError
from normc.ops._axes import launch_norm

_PACKED = "float4_e2m1fn_x2"
_DTYPES = ("float8_e4m3fn", "float8_e5m2", "int8", "float8_e4m3fnuz", "float8_e5m2fnuz", _PACKED)
_SCALE_DTYPES = ("float32", "float8_e8m0fnu", "float8_e4m3fn")


def rms_norm_quant(
    x: Any,
    weight: Any,
    eps: float = 1e-6,
    *,
    dtype: Any = language.float8_e4m3fn,
    scale: Any = "row",
    block_size: int | None = None,
    scale_dtype: Any = language.float32,
    global_scale: Any = None,
    swizzle: bool = False,
    residual: Any = None,
    round_sum: bool = False,
    zero_centered: bool = False,
    out: Any = None,
) -> Any:
    """Computes an RMSNorm and quantises it: `q` is the norm divided by a scale.

    Returns `q`, then the scales if it computed them, then the sum if there is a `residual`. `q` is
    rounded once, and saturates. The operator has no gradient.

    Args:
        dtype: The dtype of `q`: int8, a signed float8, or float4_e2m1fn_x2. The last packs two
            numbers in a byte, and so halves the last axis.
        scale: A number or a tensor of one element gives a static scale. "row" computes a scale for
            each row, and "block" one for each block. A computed scale is the largest magnitude of
            its elements, divided by the largest value of `dtype`.
        block_size: The elements in a block: a power of two from 2 to 512. The default is 128.
        scale_dtype: The dtype of computed scales: float32, float8_e4m3fn or float8_e8m0fnu. The
            last rounds a scale up to a power of two.
        global_scale: A number, or a tensor of one element. `q * scale * global_scale` restores the
            norm.
        swizzle: Returns the scales flat, in the layout that block-scaled matrix products read.
        residual: A tensor that is added to `x` before the norm. The sum is returned in its dtype.
        round_sum: Rounds the sum to that dtype before the norm.
        zero_centered: Scales by `1 + weight`.
        out: A tensor or None for each result. The tensor for the sum may be `residual`.
    """
    _operands.check_vector(weight, "weight")
    is_packed = _check_dtype(dtype, "dtype", _DTYPES) == _PACKED
    swizzle = _operands.as_flag(swizzle, "swizzle")
    has_format = _check_dtype(scale_dtype, "scale_dtype", _SCALE_DTYPES) != "float32"
    has_format |= swizzle or global_scale is not None
    is_found = isinstance(scale, str)
    if is_found and scale not in ("row", "block"):
        raise ArgumentError(f"unknown scale {scale!r}; give 'row', 'block', a number or a tensor")
    has_blocks = is_found and scale == "block"
    if block_size is not None and not has_blocks:
        raise ArgumentError("'block_size' needs scale='block'")
    if has_format and not is_found:
        raise ArgumentError(
            "'scale_dtype', 'global_scale' and 'swizzle' need scale='block' or scale='row'"
        )
    if _operands.need_gradient(x, weight, residual, scale, global_scale):
        raise ArgumentError("rms_norm_quant() has no gradient; call it under torch.no_grad()")
    if is_packed and (shape := _operands.shape_of_floats(x, "x")) and shape[-1] % 2:
        raise ArgumentError(f"{_PACKED} needs an even last axis, but 'x' has shape {shape}")
    options = {
        "dtype": dtype,
        "block": _check_block(block_size) if has_blocks else None,
        "zero_centered": _operands.as_flag(zero_centered, "zero_centered"),
        "round_sum": _operands.as_flag(round_sum, "round_sum"),
    }
    if is_found and (has_format or is_packed):
        kernel = _library.RMS_NORM_BLOCK_QUANT
        options.update({"scale_dtype": scale_dtype, "swizzle": swizzle})
        options["static_shape"] = swizzle and has_static_shape(x)
        if global_scale is not None:
            options["global_scale"] = _operands.check_scale(global_scale, "global_scale")
    else:
        kernel = _library.RMS_NORM_QUANT
        options["scale"] = None if is_found else _operands.check_scale(scale, "scale")
    return launch_norm(kernel, x, {"residual": residual}, {"weight": weight}, eps, out, **options)


def has_static_shape(x: Any) -> bool:
    """Whether the padding of its swizzled scales is known. A symbolic size gets no guard."""
    shape = _operands.shape_of_floats(x, "x")
    rests = math.prod(shape[:-1]) % 128, shape[-1] % 128
    torch = sys.modules.get("torch")
    if torch and (torch.compiler.is_compiling() or _interop.is_symbolic(sum(rests))):
        if torch.__version__ < "2.8":  # Its Dynamo cannot tell a symbolic size from an integer.
            return False
        from torch.fx.experimental.symbolic_shapes import statically_known_true as is_known

        return all(is_known(rest == 0) or is_known(rest != 0) for rest in rests)
    return True


def _check_dtype(dtype: object, role: str, allowed: tuple[str, ...]) -> str:
    name = _interop.dtype_name(dtype)
    if name is None or name not in allowed:
        raise ArgumentError(f"'{role}' must be one of {', '.join(allowed)}, not {dtype!r}")
    return name


def _check_block(given: object) -> int:
    size = 128 if given is None else _operands.as_int(given, "block_size")
    if not 2 <= size <= 512 or size & (size - 1):
        raise ArgumentError(f"'block_size' must be a power of two from 2 to 512, not {size!r}")
    return size
