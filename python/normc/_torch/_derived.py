"""Turns a call into one of a function that the compiler makes of it: a tangent, or a batch."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import torch

from normc._core import _registry
from normc._core._registry import Transform
from normc._torch import _shapes
from normc._torch._packing import Packed, pack, unpack


def transform(
    call: Packed,
    kind: Transform,
    flags: Mapping[int, int] | None = None,
    added: Mapping[int, Any] | None = None,
    results: int = 0,
) -> Packed:
    """`flags` counts the call's tensors, and `added` the parameters that the function gains.

    The new call's tensors are the old ones, and then those that are added. A schedule is dropped.
    """
    template = unpack(call.key, call.arguments)
    names = template.kernel.arg_names
    kernel = _registry.transform(call.key, kind, _by_parameter(call, flags or {}), results)
    args, kwargs = template.split(template.fill(call.tensors, call.integers, call.reals))
    kwargs = {name: value for name, value in kwargs.items() if name in (*names, "launch_pdl")}
    gained = kernel.arg_names[len(names) :]
    return pack(kernel, args, kwargs | {gained[i]: value for i, value in (added or {}).items()})


def _by_parameter(call: Packed, by_tensor: Mapping[int, Any]) -> dict[int, Any]:
    parameters = unpack(call.key, call.arguments).parameters
    return {parameters[i]: value for i, value in by_tensor.items()}


def tangent(call: Packed, tangents: Mapping[int, torch.Tensor]) -> Packed:
    """It returns the tangent of each result that has floats."""
    return transform(call, Transform.TANGENT, added=_by_parameter(call, tangents))


def saved_tangent(
    call: Packed, tangents: Mapping[int, torch.Tensor], results: Sequence[torch.Tensor | None]
) -> Packed:
    """The same for a forward with these `results`. It reads only what the backward does."""
    count = len(unpack(call.key, call.arguments).kernel.arg_names)
    saved = {count + i: result for i, result in enumerate(results) if result is not None}
    rank = max(tensor.ndim for tensor in call.tensors)
    shared = {i: 1 for i, tensor in enumerate(call.tensors) if tensor.ndim < rank}
    added = _by_parameter(call, tangents) | saved
    return transform(call, Transform.SAVED_TANGENT, shared, added, len(results))


def lead_with_batch(tensor: torch.Tensor, dim: int | None, size: int) -> torch.Tensor:
    return tensor.expand(size, *tensor.shape) if dim is None else tensor.movedim(dim, 0)


def batch(
    call: Packed, dims: Sequence[int | None], size: int, expanded: Collection[int] = ()
) -> Packed:
    """Maps over these dimensions of its tensors. The results, and `expanded`, get a first one."""
    tensors = list(call.tensors)
    rank = max(tensor.ndim - (dim is not None) for tensor, dim in zip(tensors, dims, strict=True))
    batched = [i for i, dim in enumerate(dims) if dim is not None or i in expanded]
    for i in batched:
        tensors[i] = lead_with_batch(tensors[i], dims[i], size)
    if _shapes.is_of_tensors(call):
        return transform(call._replace(tensors=tensors), Transform.BATCH, dict.fromkeys(batched, 1))
    for i in batched:  # A row function broadcasts.
        shape = tensors[i].shape[1:]
        tensors[i] = tensors[i].reshape(size, *[1] * (rank - len(shape)), *shape)
    return call._replace(tensors=tensors)
