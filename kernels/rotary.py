import math

import torch
import torch.nn.functional as F

import normc
import normc.language as nl


@normc.rowwise
def rms_norm_rope(
    x, weight, cos, sin, distance: nl.constexpr, eps: nl.nonnegative = 1e-6, zero_centered=False
):
    """RMSNorm, then a rotation of each pair of elements that lie `distance` apart."""
    v = nl.widen(x)
    y = v * nl.rsqrt(nl.mean(v * v) + eps) * (1.0 + nl.widen(weight) if zero_centered else weight)
    is_first = nl.arange(0, x.shape[-1]) // distance % 2 == 0
    partner = nl.swap(y, distance)
    return (y * cos + nl.where(is_first, -partner, partner) * sin).to(x.dtype)


@normc.fuse
def _scale(y, weight, zero_centered):
    return y * (1.0 + weight if zero_centered else weight)


@normc.fuse
def _look_up(table, positions, rank):
    """Gives each of the leading axes that `positions` covers its row of the table."""
    if positions is None:
        return table
    return table[positions].reshape(
        *positions.shape, *(1,) * (rank - positions.ndim - 1), table.shape[-1]
    )


@normc.fuse
def _pad_to(part, dim):
    return F.pad(part, (0, dim - part.shape[-1]))


@normc.fuse
def _for_both(angles, distance):
    """From an entry for each pair, makes one for each element."""
    runs = angles.unflatten(-1, (-1, 1, distance))
    return runs.expand(*runs.shape[:-2], 2, distance).flatten(-3)


@normc.fuse
def _rotate(y, cos, sin, positions, distance):
    """Turns the pairs among the first elements. With no `sin`, it is the second half of `cos`."""
    cos = _look_up(cos, positions, y.ndim)
    width, dim = cos.shape[-1], y.shape[-1]
    assert width <= dim and width % (2 * distance) == 0, "the table must cover whole pairs"
    if sin is None:
        cos, sin = cos.chunk(2, -1)
        cos, sin = _for_both(cos, distance), _for_both(sin, distance)
    else:
        sin = _look_up(sin, positions, y.ndim)
    # Pairs of the whole head change places in the registers.
    paired = y if dim % (2 * distance) == 0 else y[..., :width]
    partner = paired.unflatten(-1, (-1, 2, distance)).flip(-2)
    is_first = torch.arange(2, device=y.device)[:, None] == 0
    partner = torch.where(is_first, -partner, partner).flatten(-3)
    if width == dim:
        return y * cos + partner * sin
    turned = y * _pad_to(cos, dim) + _pad_to(partner, dim) * _pad_to(sin, dim)
    return torch.where(torch.arange(dim, device=y.device) < width, turned, y)


@normc.fuse
def rms_norm_rope_at(
    x,
    weight,
    cos,
    sin,
    distance: nl.constexpr,
    positions=None,
    eps: nl.nonnegative = 1e-6,
    zero_centered=False,
):
    """RMSNorm, then a rotation of as much as the tables cover, by their rows at the positions."""
    y = _scale(F.rms_norm(x, x.shape[-1:], eps=eps), weight, zero_centered)
    return _rotate(y, cos, sin, positions, distance).to(x.dtype)


@normc.fuse
def _write(cache, slots, rows, scale):
    """A slot that the cache does not have is skipped. No gradient comes back from a cache."""
    if isinstance(scale, torch.Tensor):
        scale = scale.reshape(-1, 1)
    rows = (rows if scale is None else rows / scale).to(cache.dtype)
    slots = F.pad(slots, (0, rows.shape[0] - slots.shape[0]), value=-1)
    cache.view(-1, *rows.shape[1:]).index_copy_(0, slots, rows.detach())


@normc.fuse
def qk_norm_rope(
    qkv,
    q_weight,
    k_weight,
    cos,
    sin,
    heads: nl.constexpr,
    distance: nl.constexpr,
    positions=None,
    k_cache=None,
    v_cache=None,
    slots=None,
    k_scale=None,
    v_scale=None,
    eps: nl.nonnegative = 1e-6,
    zero_centered=False,
    inplace=False,
    return_k=True,
):
    """Normalises and rotates the q and k of [tokens, heads, dim], and caches k and v."""
    # All heads take one path, so that one kernel serves them. What v makes of it is not stored.
    kv_heads = (qkv.shape[1] - heads) // 2
    x = qkv[:, : heads + kv_heads] if slots is None and not inplace else qkv.clone()
    head = torch.arange(x.shape[1], device=qkv.device)[:, None]
    weight = torch.where(head < heads, q_weight, k_weight)
    y = _scale(F.rms_norm(x, x.shape[-1:], eps=eps), weight, zero_centered)
    y = _rotate(y, cos, sin, positions, distance).to(x.dtype)
    q, k = y[:, :heads], y[:, heads : heads + kv_heads]
    if slots is not None:
        _write(k_cache, slots, k, k_scale)
        _write(v_cache, slots, x[:, heads + kv_heads :], v_scale)
    if inplace:
        qkv.copy_(torch.where(head < heads + kv_heads, y, x))
        return None
    return (q, k) if return_k else q


@normc.fuse
def video_angles(
    like, grid, channels, distance: nl.constexpr, base=10000.0, factor=1.0, low=0.0, high=0.001
):
    """Returns cos and sin for each patch of a video. Each axis of the grid has some channels."""
    patch = torch.arange(math.prod(grid), device=like.device)[:, None]
    element = torch.arange(sum(channels), device=like.device)
    channel = element // (2 * distance) * (2 * distance) + element % distance * 2
    place, start, count = 0, 0, 1
    for axis in range(len(grid)):
        has_begun = channel >= sum(channels[:axis])
        place = torch.where(has_begun, patch // math.prod(grid[axis + 1 :]) % grid[axis], place)
        start = torch.where(has_begun, sum(channels[:axis]), start)
        count = torch.where(has_begun, channels[axis], count)
    pair = (channel - start).float() / 2
    # With a factor, YaRN slows the later pairs.
    ramp = ((pair - low) / (high - low)).clamp(0, 1)
    angle = place * (base ** (-2 * pair / count) * (1 - ramp + ramp / factor))
    return angle.cos(), angle.sin()


@normc.fuse
def _across_heads(x, weight, cos, sin, distance, eps, gain, dtype):
    y = x if weight is None else F.rms_norm(x, x.shape[2:], weight.reshape(x.shape[2:]), eps)
    y = _rotate(y.to(x.dtype) if dtype is None else y, cos[:, None], sin[:, None], None, distance)
    return (y * gain).to(x.dtype if dtype is None else dtype)


@normc.fuse
def video_qk_norm_rope(
    qkv,
    q_weight,
    k_weight,
    cos,
    sin,
    heads,
    distance: nl.constexpr,
    eps: nl.nonnegative = 1e-6,
    gain=1.0,
    v_gain=1.0,
    dtype=None,
):
    """Normalises q and k of [batch, patches, heads, dim] across heads, and rotates. Copies v."""
    q, k, v = qkv.split(heads, 2)
    q = _across_heads(q, q_weight, cos, sin, distance, eps, gain, dtype)
    k = _across_heads(k, k_weight, cos, sin, distance, eps, gain, dtype)
    return q, k, v if dtype is None else (v * v_gain).to(dtype)
