"""Runs a call on DTensors. Where each rank has whole rows of its own, it launches on those."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch.distributed.tensor import DTensor, Partial, Placement, Replicate, Shard

from normc._core._errors import ArgumentError, CompileError
from normc._core._registry import Transform
from normc._torch import _derived, _shapes
from normc._torch._packing import Packed, unpack
from normc._torch._sharded import Sharding
from normc._torch._shares import Dealing

_Axes = Sequence[int | None]
"""For each dimension of the mesh, the axis that it shards, counted from the end."""


def launch(
    call: Packed, described: Sequence[_shapes.Result], out: Sequence[Any]
) -> list[torch.Tensor]:
    """`out` has a DTensor or None for each result."""
    mesh = _find_mesh(call, [*call.tensors, *out])
    tensors = [
        tensor if isinstance(tensor, DTensor) else DTensor.from_local(tensor, mesh)
        for tensor in call.tensors
    ]
    if sharding := _find_sharding(call._replace(tensors=tensors)):
        results = sharding.launch()
        for i, tensor in enumerate(out):
            results[i] = results[i] if tensor is None else tensor.copy_(results[i])
        if not torch.compiler.is_compiling():
            _track_versions(sharding.call, results[: len(out)], out)
        return results

    axes = [_pick_axis(tensors, dimension) for dimension in range(mesh.ndim)]
    placements = _place(described[0].shape, axes, Replicate())
    is_direct = [tensor is not None and tensor.placements == placements for tensor in out]

    template = unpack(call.key, call.arguments)
    shares = [_take_share(tensor, axes) for tensor in tensors]
    args, kwargs = template.split(template.fill(shares, call.integers, call.reals))
    if any(is_direct):
        kwargs["out"] = tuple(
            tensor.to_local() if direct else None
            for tensor, direct in zip(out, is_direct, strict=True)
        )
    launched = template.kernel(*args, **kwargs)

    results = []
    for i, share in enumerate(launched if isinstance(launched, tuple) else (launched,)):
        if is_direct[i]:
            results.append(out[i])
            continue
        result = _join(share, mesh, placements, described[i].shape)
        results.append(result if out[i] is None else out[i].copy_(result))
    if not torch.compiler.is_compiling():
        _track_versions(call, results, out)
    return results


def _find_sharding(call: Packed) -> Sharding | None:
    """Returns None for a row function whose rows are whole, or have to be made so."""
    if _shapes.is_of_tensors(call):
        return Sharding(call)
    widest = max(call.tensors, key=lambda tensor: tensor.ndim)
    if not any(p.is_shard(widest.ndim - 1) or p.is_shard(-1) for p in widest.placements):
        return None
    try:
        sharding = Sharding(_derived.transform(call, Transform.TENSORS))
    except CompileError:  # It has groups or swaps, which a tensor function lacks.
        return None
    return sharding if sharding.exchanging else None


class _Watch(torch.autograd.Function):
    """Saves some DTensors on behalf of `result`, so that autograd checks their versions."""

    @staticmethod
    def forward(ctx: Any, kept: Sequence[DTensor], result: DTensor) -> DTensor:
        ctx.mark_dirty(result)  # So that it stays the same object.
        ctx.save_for_backward(*kept)
        return result

    @staticmethod
    def backward(ctx: Any, gradient: DTensor) -> tuple[None, DTensor]:
        _ = ctx.saved_tensors
        return None, gradient


def _track_versions(call: Packed, results: Sequence[Any], out: Sequence[Any]) -> None:
    """A DTensor counts its in-place changes apart from its share, which is what a launch sees."""
    torch.autograd.graph.increment_version([tensor for tensor in out if tensor is not None])
    if tracked := [result for result in results if result.requires_grad]:
        wanted = [i for i, tensor in enumerate(call.tensors) if tensor.requires_grad]
        kept = _shapes.find_kept(call, wanted, len(_shapes.describe(call, wanted).results))
        watched = [call.tensors[i] for i in kept.tensors]
        kept_results = [results[i] for i in kept.results if i < len(results)]
        # Watching counts as a change, so a result is saved only once it has been watched.
        for result in [*(r for r in kept_results if r.requires_grad), *tracked]:
            if any(result is other for other in watched):
                continue
            watched += [other for other in kept_results if other is result]
            _Watch.apply(tuple(watched), result)  # type: ignore[no-untyped-call]


def reshape_rows(tensor: DTensor, count: int, row_shape: Sequence[Any]) -> DTensor:
    """Gives the last `count` axes another shape. Only equal shards of the first of them stay.

    DTensor's own `reshape` fails on a sharded axis, of the tensor or of its gradient.
    """
    cut, mesh = tensor.ndim - count, tensor.device_mesh
    dims = [p.dim % tensor.ndim if isinstance(p, Shard) else None for p in tensor.placements]
    ranks = math.prod([mesh.size(i) for i, dim in enumerate(dims) if dim == cut])
    is_even = tensor.shape[cut] % ranks == 0 and row_shape[0] % ranks == 0
    placements = tuple(
        [
            p if dim is not None and dim < cut + is_even else Replicate()
            for p, dim in zip(tensor.placements, dims, strict=True)
        ]
    )
    share = Dealing(placements, placements).take(tensor)
    first = row_shape[0] // ranks if is_even else row_shape[0]
    share = share.reshape(*share.shape[:cut], first, *row_shape[1:])
    return _join(share, mesh, placements, (*tensor.shape[:cut], *row_shape))


def _join(share: Any, mesh: Any, placements: Sequence[Placement], shape: Sequence[Any]) -> DTensor:
    whole = torch.empty(shape, device="meta")
    return Dealing(placements, placements).join(share, mesh, whole.shape, whole.stride())


def _find_mesh(call: Packed, tensors: Sequence[Any]) -> Any:
    first = next(i for i, tensor in enumerate(tensors) if isinstance(tensor, DTensor))
    mesh = tensors[first].device_mesh
    for i, tensor in enumerate(tensors):
        if isinstance(tensor, DTensor):
            if tensor.device_mesh != mesh:
                raise ArgumentError(
                    f"{_shapes.name_tensor(call, i)} is on {tensor.device_mesh}, but "
                    f"{_shapes.name_tensor(call, first)} is on {mesh}"
                )
        # As in PyTorch, a plain scalar counts as replicated.
        elif tensor is not None and tensor.ndim > 0:
            raise ArgumentError(
                f"{_shapes.name_tensor(call, first)} is a DTensor, but "
                f"{_shapes.name_tensor(call, i)} is a plain tensor; distribute it too"
            )
    return mesh


def _pick_axis(tensors: Sequence[DTensor], dimension: int) -> int | None:
    """Keeps the sharding of the operand with the most axes, of those that have whole rows."""
    for tensor in sorted(tensors, key=lambda tensor: -tensor.ndim):
        placement = tensor.placements[dimension]
        # Any other kind, such as a strided shard, deals the rows out in another order.
        if type(placement) is Shard:
            axis = placement.dim % tensor.ndim - tensor.ndim
            if axis != -1 and _spans(tensor.shape, axis):
                return axis
    return None


def _spans(shape: Sequence[Any], axis: int) -> bool:
    """Whether a tensor has an axis of its own there, and is not broadcast along it."""
    return len(shape) >= -axis and bool(shape[axis] != 1)


def _place(shape: Sequence[Any], axes: _Axes, if_broadcast: Placement) -> tuple[Placement, ...]:
    def place(axis: int | None) -> Placement:
        if axis is None:
            return Replicate()
        return Shard(len(shape) + axis) if _spans(shape, axis) else if_broadcast

    return tuple(map(place, axes))


def _take_share(tensor: DTensor, axes: _Axes) -> torch.Tensor:
    placements = _place(tensor.shape, axes, Replicate())
    return Dealing(placements, _place(tensor.shape, axes, Partial())).take(tensor)
