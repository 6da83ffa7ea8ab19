# Norms whose results have a scale for each block, as NVFP4, MXFP4 and MXFP8 do.

import math

import torch
import torch.nn.functional as F

import normc
import normc.language as nl


@normc.fuse
def _tile(scales):
    """From [..., rows, columns] to [..., rows / 128, columns / 4, 32, 4, 4], padded with zeros."""
    rows, columns = scales.shape[-2:]
    scales = F.pad(scales, (0, -columns % 4, 0, -rows % 128))
    return scales.unflatten(-1, (-1, 4)).unflatten(-3, (-1, 4, 32)).transpose(-4, -2)


@normc.fuse
def _swizzle(scales, static_shape):
    """Lays them out in tiles of 128 rows and 4 columns, as block-scaled products read them.

    With `static_shape` that can be done by the norm's own kernel. The function then serves only
    shapes that are padded alike, so a graph would get guards on the number of rows.
    """
    rows, columns = math.prod(scales.shape[:-1]), scales.shape[-1]
    if static_shape:
        bits = scales if scales.dtype == torch.float32 else scales.view(torch.uint8)
        return _tile(bits.reshape(rows, columns)).flatten().view(scales.dtype)
    # By their numbers, so that nothing depends on how many rows are padding.
    across = (columns + 3) // 4
    line = torch.arange((rows + 127) // 128 * across * 32)[:, None].int()
    place = torch.arange(16)
    row = (line >> 5) // across * 128 + (place >> 2) * 32 + (line & 31)
    column = (line >> 5) % across * 4 + (place & 3)
    found = scales.flatten()[row * columns + column].float()
    return torch.where((row < rows) & (column < columns), found, 0).to(scales.dtype).flatten()


@normc.fuse
def _find_scales(peak, largest, dtype):
    """Returns scales of this dtype that bring each peak down to `largest`, and their inverses."""
    if dtype != torch.float8_e8m0fnu:
        scales = (peak / largest).clamp(min=torch.finfo(dtype).tiny).to(dtype)
        return scales, 1 / scales.float()
    # The bits give ceil(log2(peak / largest)) exactly, where a quotient would be rounded.
    distance = peak.view(torch.int32) - torch.tensor(largest).view(torch.int32)
    codes = ((distance + (128 * 2**23 - 1)) >> 23).clamp(min=0)
    scales = torch.where(peak < torch.inf, codes, 255).to(torch.uint8).view(dtype)
    return scales, ((254 - codes) << 23).view(torch.float32)


@normc.fuse
def rms_norm_block_quant(
    x,
    weight,
    residual=None,
    global_scale=None,
    eps: nl.nonnegative = 1e-6,
    dtype=torch.float8_e4m3fn,
    scale_dtype=torch.float8_e8m0fnu,
    block: nl.constexpr = 32,
    swizzle=False,
    zero_centered=False,
    round_sum=False,
    static_shape=False,
):
    """RMSNorm of x + residual in MXFP8, MXFP4, NVFP4 and the like, its scales, and that sum."""
    s = x.float() if residual is None else x.float() + residual.float()
    kept = None if residual is None else s.to(residual.dtype)
    if round_sum and residual is not None:
        s = kept.float()
    y = s * torch.rsqrt(s.square().mean(-1, keepdim=True) + eps)
    y = y * (1 + weight.float() if zero_centered else weight.float())

    width = x.shape[-1]
    size = max(width, 1) if block is None else block
    blocks = (F.pad(y, (0, -width % size)) if width % size else y).unflatten(-1, (-1, size))
    largest = 127.0 if dtype == torch.int8 else torch.finfo(dtype).max
    peak = blocks.abs().amax(-1, keepdim=True)
    if global_scale is None:
        scales, inverse = _find_scales(peak, largest, scale_dtype)
    else:
        unit = global_scale
        unit = unit.float().reshape(()) if torch.is_tensor(unit) else torch.tensor(unit)
        scales, inverse = _find_scales(peak * (1 / unit), largest, scale_dtype)
        # That of a block of zeros would overflow.
        inverse = (inverse * (1 / unit)).clamp(max=torch.finfo(torch.float32).max)
    q = (blocks * inverse).flatten(-2)
    if width % size:
        q = q[..., :width]
    q = (q.round() if dtype == torch.int8 else q).to(dtype)
    scales = _swizzle(scales.squeeze(-1), static_shape) if swizzle else scales.squeeze(-1)
    return (q, scales) if residual is None else (q, scales, kept)


# The rest are FlashInfer's, which normc.serving launches. Its global scale multiplies the blocks'
# scales, and a block too small for a scale becomes zeros.


@normc.fuse
def _unit_rms(v, eps):
    return torch.rsqrt(v.square().mean(-1, keepdim=True) + eps)


@normc.fuse
def _quantise(y, dtype, block, is_power, gain):
    """Returns the bytes of the elements and of their blocks' scales."""
    blocks = y.unflatten(-1, (-1, block))
    wanted = blocks.abs().amax(-1, keepdim=True) / torch.finfo(dtype).max
    if is_power:
        codes = (wanted.view(torch.int32) + (2**23 - 1)) >> 23
        scales = torch.where(wanted < torch.inf, codes, 255).to(torch.uint8)
        inverse = ((254 - codes) << 23).view(torch.float32)
    else:
        gain = 1.0 if gain is None else gain
        rounded = (wanted * gain).to(torch.float8_e4m3fn)
        scales = rounded.view(torch.uint8)
        inverse = torch.where(rounded.float() == 0, 0, gain / rounded.float())
    return (blocks * inverse).flatten(-2).to(dtype).view(torch.uint8), scales.squeeze(-1)


@normc.fuse
def rms_norm_float4(
    x,
    weight,
    residual=None,
    gain=None,
    eps: nl.nonnegative = 1e-6,
    block: nl.constexpr = 16,
    is_power=False,
    dtype=torch.float4_e2m1fn_x2,
    swizzled_dtype=None,
    plain_dtype=torch.float8_e4m3fn,
    returns_norm=False,
    static_shape=False,
):
    """Returns RMSNorm of x + residual, its scales in each layout that has a dtype, and the rest."""
    s = x.float() if residual is None else x.float() + residual
    kept = s if residual is None else s.to(residual.dtype)
    y = kept.float() * _unit_rms(s, eps) * weight.float()
    q, scales = _quantise(y, torch.float4_e2m1fn_x2, block, is_power, gain)
    results = (q.view(dtype),)
    if swizzled_dtype is not None:
        results += (_swizzle(scales, static_shape).view(swizzled_dtype),)
    results += () if plain_dtype is None else (scales.view(plain_dtype),)
    results += (y.to(x.dtype),) if returns_norm else ()
    return results if residual is None else (*results, kept)


@normc.fuse
def rms_norm_silu_float4(x, weight, eps: nl.nonnegative = 1e-6):
    """SiLU of RMSNorm as NVFP4. The elements are divided by their scale before that is rounded."""
    y = F.silu(x.float() * _unit_rms(x.float(), eps) * weight.float()).unflatten(-1, (-1, 16))
    scales = (y.abs().amax(-1, keepdim=True) / 6).clamp(min=torch.finfo(torch.float32).tiny)
    q = (y / scales).flatten(-2).to(torch.float4_e2m1fn_x2)
    return q, scales.squeeze(-1).to(torch.float8_e4m3fn)


@normc.fuse
def _biased(term, bias):
    return term.float() if bias is None else term.float() + bias


@normc.fuse
def modulated_layer_norm_quant(
    x,
    residual=None,
    gate=None,
    gate_bias=None,
    input_scale=None,
    weight=None,
    bias=None,
    scale=None,
    scale_bias=None,
    shift=None,
    shift_bias=None,
    eps: nl.nonnegative = 1e-6,
    gain=None,
):
    """Is modulated_layer_norm, whose rounded norm becomes NVFP4 with a gain, and else MXFP8."""
    s = x.float() if gate is None else x * _biased(gate, gate_bias)
    s = _biased(s if input_scale is None else s * input_scale, residual)
    y = F.layer_norm(s, s.shape[-1:], eps=eps)
    if weight is not None:
        y = y * weight + bias
    if scale is not None:
        y = y * (1 + _biased(scale, scale_bias)) + _biased(shift, shift_bias)
    dtype, block = (torch.float8_e4m3fn, 32) if gain is None else (torch.float4_e2m1fn_x2, 16)
    q, scales = _quantise(y.to(x.dtype).float(), dtype, block, gain is None, gain)
    return s.to(x.dtype), q, _tile(scales).contiguous()
