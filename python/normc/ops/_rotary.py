"""RMSNorm of attention heads that is fused with the rotary embedding, and with the KV cache."""

import math
from typing import Any

from normc._core import _interop, _library, _native, _operands
from normc._core._errors import ArgumentError
from normc._core._operands import Shape


def rms_norm_rope(
    x: Any,
    weight: Any,
    cos: Any,
    sin: Any,
    eps: float = 1e-6,
    *,
    positions: Any = None,
    interleaved: bool = False,
    zero_centered: bool = False,
    out: Any = None,
) -> Any:
    """Normalises each head of `x`, then applies the rotary embedding.

    Args:
        x: Heads along the last axis. It may be a slice of a qkv buffer.
        weight: One head's, or with more axes, such as `[heads, dim]`, each head's own.
        cos, sin: With as many axes as `x`, each of its extent or of 1: `[tokens, 1, dim]` for
            `[tokens, heads, dim]`. Both elements of a pair have an entry. If they are narrower
            than the head, only its first elements are rotated. With None for `sin`, `cos` has a
            cosine for each pair and then a sine for each, as vLLM's `cos_sin_cache` does.
        positions: Integers for the first axes of `x`, such as `[tokens]`. They pick rows of `cos`
            and `sin`, which are then `[rows, width]`. A row that is not there gives NaN.
        interleaved: Pairs element `2 * i` with `2 * i + 1`, and not `i` with `i + width / 2`.
        zero_centered: Scales by `1 + weight`.
        out: The tensor to write the result to, which may be `x`.
    """
    shape = _operands.shape_of_floats(x, "x")
    _operands.check_broadcasts(weight, "weight", shape, needs_every_axis=False)
    cos, sin, positions = _check_tables(shape, cos, sin, positions)
    width = _operands.shape_of_floats(cos, "cos")[-1]
    distance = _find_distance(width, interleaved)
    eps = _operands.as_float(eps, "eps")
    centred = _operands.as_flag(zero_centered, "zero_centered")
    if positions is None and sin is not None and width == shape[-1]:
        return _library.RMS_NORM_ROPE(x, weight, cos, sin, distance, eps, centred, out=out)
    return _library.RMS_NORM_ROPE_AT(
        x, weight, cos, sin, distance, positions, eps, centred, out=out
    )


def qk_norm_rope(
    qkv: Any,
    q_weight: Any,
    k_weight: Any,
    cos: Any,
    sin: Any,
    eps: float = 1e-6,
    *,
    heads: int,
    kv_heads: int,
    positions: Any = None,
    k_cache: Any = None,
    v_cache: Any = None,
    slots: Any = None,
    k_scale: Any = None,
    v_scale: Any = None,
    interleaved: bool = False,
    zero_centered: bool = False,
    inplace: bool = False,
    return_k: bool = True,
) -> Any:
    """Applies `rms_norm_rope` to the q and k in `qkv`, and caches k and v, in one launch.

    Returns `(q, k)`, each as `[tokens, its heads, dim]`.

    Args:
        qkv: `[tokens, heads + 2 * kv_heads, dim]`, or with the last two axes as one.
        q_weight, k_weight: `[dim]`.
        cos, sin, positions, interleaved, zero_centered: As for `rms_norm_rope`.
        k_cache, v_cache: `[pages, page_size, kv_heads, dim]` or `[slots, kv_heads, dim]`, with any
            strides and any dtype of floats.
        slots: For each token, its place in the caches. One that is negative or past their end is
            skipped, as are the last tokens if there are fewer slots.
        k_scale, v_scale: What is cached is first divided by these. Each is a number, or a tensor
            of one element or of one for each head.
        inplace: Writes q and k over their places in `qkv`, and returns views of those.
        return_k: With False it returns q alone, which spares the write of k.
    """
    heads, kv_heads = _operands.as_int(heads, "heads"), _operands.as_int(kv_heads, "kv_heads")
    qkv = _split_heads(qkv, heads, kv_heads)
    shape = _operands.shape_of_floats(qkv, "qkv")
    for name, weight in ("q_weight", q_weight), ("k_weight", k_weight):
        if (own := _operands.shape_of_floats(weight, name)) != shape[-1:]:
            raise ArgumentError(f"'{name}' has shape {own}, but a head has {shape[-1]} elements")
    cos, sin, positions = _check_tables(shape, cos, sin, positions)
    inplace = _operands.as_flag(inplace, "inplace")
    return_k = _operands.as_flag(return_k, "return_k")
    if inplace and _operands.need_gradient(qkv, q_weight, k_weight, cos, sin):
        raise ArgumentError("inplace=True has no gradient; call it under torch.no_grad()")
    if not (k_cache is None) == (v_cache is None) == (slots is None):
        raise ArgumentError("'k_cache', 'v_cache' and 'slots' go together; give all or none")
    if slots is None and not (k_scale is None and v_scale is None):
        raise ArgumentError("'k_scale' and 'v_scale' are for the caches, but there are none")
    if slots is not None:
        _check_caches(k_cache, v_cache, slots, shape[0], (kv_heads, shape[-1]))
    results = _library.QK_NORM_ROPE(
        qkv,
        q_weight,
        k_weight,
        cos,
        sin,
        heads,
        _find_distance(_operands.shape_of_floats(cos, "cos")[-1], interleaved),
        positions,
        k_cache,
        v_cache,
        slots,
        _check_scale(k_scale, "k_scale", kv_heads),
        _check_scale(v_scale, "v_scale", kv_heads),
        _operands.as_float(eps, "eps"),
        _operands.as_flag(zero_centered, "zero_centered"),
        inplace,
        return_k or inplace,
    )
    if not inplace:
        return results
    return (qkv[:, :heads], qkv[:, heads : heads + kv_heads]) if return_k else qkv[:, :heads]


def _find_distance(width: int, interleaved: object) -> int:
    return 1 if _operands.as_flag(interleaved, "interleaved") else max(int(width) // 2, 1)


def _shape_of_indices(tensor: object, name: str) -> Shape:
    shape, dtype, _ = _native.inspect(tensor, name)
    if dtype not in ("int32", "int64"):
        raise ArgumentError(f"'{name}' must be int32 or int64, not {dtype}")
    return shape


def _check_tables(shape: Shape, cos: Any, sin: Any, positions: Any) -> tuple[Any, Any, Any]:
    """Returns the three as the kernels take them, for an `x` of this shape."""
    width = _operands.shape_of_floats(cos, "cos")[-1]
    if width == shape[-1] and width % 2:
        raise ArgumentError(f"the last axis of 'x' must be even, but it has shape {shape}")
    if width != shape[-1] and (width % 2 or not 0 < width < shape[-1]):
        raise ArgumentError(
            f"the last axis of 'cos' must be even, and from 2 to the {shape[-1]} elements of a "
            f"head, but it has {width}"
        )
    tables = {"cos": cos} if sin is None else {"cos": cos, "sin": sin}
    if positions is None:
        if len(own := _operands.shape_of_floats(cos, "cos")) == 2 < len(shape):
            raise ArgumentError(
                f"'cos' has shape {own}, but for heads of shape {shape} it needs as many axes; "
                "to pick the rows of a table, give 'positions'"
            )
        for name, table in tables.items():
            _operands.check_broadcasts(table, name, (*shape[:-1], width))
        return cos, sin, None

    own = _shape_of_indices(positions, "positions")
    if len(own) >= len(shape) or any(n != 1 and n != shape[i] for i, n in enumerate(own)):
        raise ArgumentError(
            f"'positions' has shape {own}, but for heads of shape {shape} it needs the first "
            "axes of those, each of that extent or of 1"
        )
    rows = _operands.shape_of_floats(cos, "cos")[0]
    for name, table in list(tables.items()):
        actual = _operands.shape_of_floats(table, name)
        if actual != (rows, *(1,) * max(len(actual) - 2, 0), width):
            raise ArgumentError(
                f"with 'positions', '{name}' must be a table of shape {(rows, width)}, not {actual}"
            )
        tables[name] = table if len(actual) == 2 else table.reshape(rows, width)
    if _operands.need_gradient(cos, sin):
        # A table's gradient adds up the rows of equal positions, which autograd does.
        lead = (*own, *(1,) * (len(shape) - len(own) - 1))
        tables = {
            name: _pick_rows(table, positions.reshape(lead)) for name, table in tables.items()
        }
        positions = None
    return tables["cos"], tables.get("sin"), positions


def _pick_rows(table: Any, positions: Any) -> Any:
    """Is `table[positions]`, with NaN for a row that is not there."""
    rows = table.shape[0]
    exists = (positions >= -rows) & (positions < rows)
    return table[positions * exists].masked_fill(~exists[..., None], math.nan)


def _split_heads(qkv: Any, heads: int, kv_heads: int) -> Any:
    shape, total = _operands.shape_of_floats(qkv, "qkv"), heads + 2 * kv_heads
    if heads < 1 or kv_heads < 1:
        raise ArgumentError(f"'heads' and 'kv_heads' must be positive, not {heads} and {kv_heads}")
    if len(shape) == 2 and shape[1] % total == 0:
        return qkv.reshape(shape[0], total, shape[1] // total)
    if len(shape) != 3 or shape[1] != total:
        raise ArgumentError(
            f"'qkv' has shape {shape}, but with {heads} + 2 * {kv_heads} heads it must be "
            f"[tokens, {total}, dim] or [tokens, {total} * dim]"
        )
    return qkv


def _check_caches(k_cache: Any, v_cache: Any, slots: Any, tokens: int, row: Shape) -> None:
    """They have a `row` in each slot."""
    count = _shape_of_indices(slots, "slots")
    if len(count) != 1 or count[0] > tokens:
        raise ArgumentError(f"'slots' has shape {count}, but 'qkv' has {tokens} tokens")
    k_shape = _operands.shape_of_floats(k_cache, "k_cache")
    lead = k_shape[: 1 if len(k_shape) == 3 else 2]
    for name, cache in ("k_cache", k_cache), ("v_cache", v_cache):
        shape = _operands.shape_of_floats(cache, name)
        own = shape[len(lead) :]
        # A head may be cut into runs that lie apart.
        if len(own) == 3 and len(lead) == 2:
            own = (own[0], own[1] * own[2])
        if shape[: len(lead)] != lead or own != row:
            raise ArgumentError(
                f"'{name}' has shape {shape}, but both caches must be [pages, page_size, {row[0]}, "
                f"{row[1]}] or [slots, {row[0]}, {row[1]}]; permute any other layout to that"
            )
    if 0 in lead:
        raise ArgumentError(f"'k_cache' has shape {k_shape}, and so no slot")


def _check_scale(scale: Any, name: str, kv_heads: int) -> Any:
    if scale is None:
        return None
    if not hasattr(scale, "shape") or _interop.unwrap_number(scale) is not None:
        return _operands.check_scale(scale, name)
    if math.prod(scale.shape) not in (1, kv_heads):
        raise ArgumentError(
            f"'{name}' must have one element or {kv_heads}, but has shape {tuple(scale.shape)}"
        )
    return scale
