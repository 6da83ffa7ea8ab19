"""Runs a tensor function on DTensors. The ranks exchange statistics, and keep their shards."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.distributed.tensor import DTensor, Partial, Placement, Replicate, Shard

from normc._core._registry import Transform
from normc._torch import _collectives, _derived, _formulas, _shapes
from normc._torch._packing import Packed, unpack
from normc._torch._shares import Dealing

_Dims = Sequence[Sequence[int]]
"""The function's axes in each dimension of a tensor."""
_MAX_RANK = 8  # A flag has a bit for each dimension.


class Sharding:
    """Which of a function's axes each dimension of the mesh shards."""

    def __init__(self, call: Packed) -> None:
        """The call's tensors are DTensors."""
        self.call, self.mesh = call, call.tensors[0].device_mesh
        self._uses = _shapes.describe_axes(call)
        self.axes: dict[int, int] = {}
        # The largest tensor is the one that must not move.
        for i in sorted(range(len(call.tensors)), key=lambda i: -call.tensors[i].ndim):
            for dimension, placement in enumerate(call.tensors[i].placements):
                if dimension not in self.axes and type(placement) is Shard:
                    axes = self._uses["arguments"][i][placement.dim]
                    if axes and self._can_shard(axes[0], self.mesh.size(dimension)):
                        self.axes[dimension] = axes[0]
        reduced = {axis for axes in self._uses["reduced"] for axis in axes}
        self.exchanging = [dimension for dimension, axis in self.axes.items() if axis in reduced]

    def _can_shard(self, axis: int, ranks: int) -> bool:
        uses, taken = self._uses, set(self.axes.values())
        if axis in uses["placed"] or axis in taken:
            return False
        # The same ranks must share all reductions.
        if (
            len({frozenset({axis, *taken} & {*axes}) for axes in uses["reduced"]} - {frozenset()})
            > 1
        ):
            return False
        for dims in (*uses["arguments"], *uses["results"]):
            for dim, axes in enumerate(dims):
                if axis in axes:
                    extent, *inner = [uses["extents"][each] for each in axes]
                    run = math.prod(inner)
                    is_aligned = -(-extent * run // ranks) == -(-extent // ranks) * run
                    if axis != axes[0] or dim >= _MAX_RANK or not run or not is_aligned:
                        return False
        return True

    def _find_dims(self, dims: _Dims) -> dict[int, int]:
        """Maps dimensions of the mesh to those of a tensor."""
        first = {axes[0]: dim for dim, axes in enumerate(dims) if axes}
        return {dimension: first[axis] for dimension, axis in self.axes.items() if axis in first}

    def _place(self, dims: _Dims, if_broadcast: Placement) -> tuple[Placement, ...]:
        own = self._find_dims(dims)
        return tuple(
            Shard(own[i]) if i in own else if_broadcast if i in self.axes else Replicate()
            for i in range(self.mesh.ndim)
        )

    def _deal(self, dims: _Dims) -> Dealing:
        return Dealing(self._place(dims, Replicate()), self._place(dims, Partial()))

    def _take_share(self, tensor: DTensor, dims: _Dims) -> torch.Tensor:
        return self._deal(dims).take(tensor)

    def _join(self, share: torch.Tensor, dims: _Dims, whole: _shapes.Result) -> DTensor:
        strides = _formulas.find_dense_strides(whole.shape, whole.order or ())
        return self._deal(dims).join(share, self.mesh, whole.shape, strides)

    def launch(self) -> list[torch.Tensor]:
        """Returns the results, and then the new values of the tensors that are updated."""
        call, arguments = self.call, self._uses["arguments"]
        shards = call._replace(tensors=[*map(self._take_share, call.tensors, arguments)])
        sharded = [sorted(self._find_dims(dims).values()) for dims in arguments]
        flags = {i: sum(1 << dim for dim in dims) for i, dims in enumerate(sharded) if dims}
        ordered = unpack(call.key, call.arguments).sort(flags)
        extents = [call.tensors[i].shape[dim] for i in ordered for dim in sharded[i]]
        results = self._exchange(shards, flags, extents)

        wholes, _, updated, _ = _shapes.describe(call)
        wholes += [_shapes.Result.like(call.tensors[i]) for i in updated]
        dims = [*self._uses["results"], *(arguments[i] for i in updated)]
        return [*map(self._join, results, dims, wholes)]

    def _exchange(self, shards: Packed, flags: Mapping[int, int], extents: list[Any]) -> Any:
        groups = [self.mesh.get_group(dimension) for dimension in self.exchanging]
        gathered: list[torch.Tensor] = []
        while True:
            added = dict(enumerate([*extents, *gathered]))
            call = _derived.transform(shards, Transform.SHARD, flags, added, len(gathered))
            results = torch.ops.normc.launch.default(*call, [])
            if not _shapes.describe(call).is_partial:
                return results
            gathered += _collectives.gather(results, groups)
