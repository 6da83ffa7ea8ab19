"""FlashInfer's RMS norms that can write float4."""

from typing import Any

from normc import language
from normc._core import _interop, _library, _native, _operands
from normc._core._errors import ArgumentError
from normc.ops._axes import launch_norm
from normc.ops._quantised import has_static_shape
from normc.serving._options import check_add, check_blocks, launch_options

_PACKED = "float4_e2m1fn_x2"


def rmsnorm_fp4quant(
    input: Any,
    weight: Any,
    y_fp4: Any = None,
    block_scale: Any = None,
    global_scale: Any = None,
    eps: float = 1e-6,
    block_size: int = 16,
    scale_format: str | None = None,
    is_sf_swizzled_layout: bool = False,
    enable_pdl: bool | None = None,
) -> Any:
    """Returns the RMSNorm as float4, and a scale for each `block_size` elements.

    Args:
        y_fp4, block_scale: Where the two go. They may be uint8.
        global_scale: Multiplies scales of the format "e4m3", so `y_fp4 * block_scale /
            global_scale` restores the norm. Those of "ue8m0" take no notice of it.
        scale_format: "e4m3" for float8_e4m3fn, or "ue8m0" for powers of two as uint8. By default
            blocks of 16 have the first, and blocks of 32 the second.
        is_sf_swizzled_layout: The scales have one axis, as block-scaled matrix products read them.
    """
    is_swizzled = _operands.as_flag(is_sf_swizzled_layout, "is_sf_swizzled_layout")
    layouts = {"swizzled_dtype" if is_swizzled else "plain_dtype": block_scale}
    options = global_scale, eps, block_size, scale_format, enable_pdl
    return _quantise(input, None, weight, y_fp4, layouts, None, *options)


def add_rmsnorm_fp4quant(
    input: Any,
    residual: Any,
    weight: Any,
    y_fp4: Any = None,
    block_scale: Any = None,
    global_scale: Any = None,
    eps: float = 1e-6,
    block_size: int = 16,
    scale_format: str | None = None,
    is_sf_swizzled_layout: bool = False,
    output_both_sf_layouts: bool = False,
    block_scale_unswizzled: Any = None,
    enable_pdl: bool | None = None,
    y_out: Any = None,
) -> Any:
    """Adds `input` to `residual`, and returns `rmsnorm_fp4quant` of that sum.

    The sum is divided as it is stored, by the root mean square that it had unrounded.

    Args:
        output_both_sf_layouts: Returns the swizzled scales, and then the plain ones.
        block_scale_unswizzled: Where those plain ones go.
        y_out: Gets the norm before it is quantised.
    """
    check_add(input, residual, weight)
    is_swizzled = _operands.as_flag(is_sf_swizzled_layout, "is_sf_swizzled_layout")
    layouts = {"swizzled_dtype" if is_swizzled else "plain_dtype": block_scale}
    if _operands.as_flag(output_both_sf_layouts, "output_both_sf_layouts"):
        layouts = {"swizzled_dtype": block_scale, "plain_dtype": block_scale_unswizzled}
    options = global_scale, eps, block_size, scale_format, enable_pdl
    return _quantise(input, residual, weight, y_fp4, layouts, y_out, *options)


def fused_rmsnorm_silu(
    input: Any, weight: Any, eps: float = 1e-6, out: Any = None, block_scale: Any = None
) -> Any:
    """Returns the SiLU of the RMSNorm, in `out` and in its dtype if that is given.

    With an `out` of float4_e2m1fn_x2 it returns that and the scales of NVFP4, which go to
    `block_scale` if that is given.
    """
    _operands.check_vector(weight, "weight")
    weights = {"weight": weight}
    name = None if out is None else _native.inspect(out, "out")[1]
    if name == _PACKED:
        check_blocks(input, 16, weight)
        return launch_norm(
            _library.RMS_NORM_SILU_FLOAT4, input, {}, weights, eps, (out, block_scale)
        )
    if name is not None and "float" not in name:
        raise ArgumentError(f"'out' must have a floating-point dtype, not {name}")
    dtype = None if out is None else out.dtype
    return launch_norm(_library.RMS_NORM_SILU, input, {}, weights, eps, out, dtype=dtype)


def _dtype_of(given: Any, name: str, default: Any) -> Any:
    if given is None:
        return default
    allowed = _interop.dtype_name(default), "uint8", "float8_e8m0fnu"
    own = _native.inspect(given, name)[1]
    if own not in allowed[: 3 if allowed[0] == "uint8" else 2]:
        raise ArgumentError(f"'{name}' must be {allowed[0]} or its bytes, not {own}")
    return given.dtype


def _quantise(
    x: Any,
    residual: Any,
    weight: Any,
    y_fp4: Any,
    layouts: dict[str, Any],
    y_out: Any,
    global_scale: Any,
    eps: float,
    block_size: int,
    scale_format: str | None,
    enable_pdl: bool | None,
) -> Any:
    """`layouts` has a tensor or None for the scales in each layout that is wanted."""
    _operands.check_vector(weight, "weight")
    block = _operands.as_int(block_size, "block_size")
    if block not in (16, 32):
        raise ArgumentError(f"'block_size' must be 16 or 32, not {block}")
    if scale_format not in (None, "e4m3", "ue8m0"):
        raise ArgumentError(f"'scale_format' must be 'e4m3' or 'ue8m0', not {scale_format!r}")
    check_blocks(x, block, residual, weight, global_scale)
    is_power = scale_format == "ue8m0" or (scale_format is None and block == 32)
    default = language.uint8 if is_power else language.float8_e4m3fn
    dtypes = {name: _dtype_of(given, "block_scale", default) for name, given in layouts.items()}
    out = (y_fp4, *layouts.values(), *(t for t in (y_out, residual) if t is not None))
    results = launch_norm(
        _library.RMS_NORM_FLOAT4,
        x,
        {"residual": residual},
        {"weight": weight},
        eps,
        None if all(tensor is None for tensor in out) else out,
        gain=None if global_scale is None else _operands.check_scale(global_scale, "global_scale"),
        block=block,
        is_power=is_power,
        dtype=_dtype_of(y_fp4, "y_fp4", language.float4_e2m1fn_x2),
        swizzled_dtype=dtypes.get("swizzled_dtype"),
        plain_dtype=dtypes.get("plain_dtype"),
        returns_norm=y_out is not None,
        static_shape="swizzled_dtype" in dtypes and has_static_shape(x),
        **launch_options(enable_pdl),
    )
    return results[: 1 + len(layouts)]
