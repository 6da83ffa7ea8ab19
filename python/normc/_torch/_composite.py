"""What the operators `call` and `call_out` come to: launches, a DTensor's share of them, or ONNX.

Both return the results that the caller has not given, and markers for what a list cannot say. A
marker is an empty tensor of a dtype that no result has. One with no axes follows a tuple of one
result, and stands in an empty list, with which PyTorch could not load a saved program. One of
shape (0, i + 2) follows the new value of the call's tensor i.
"""

from collections.abc import Sequence
from typing import Any

import torch

from normc._core import _interop, _operands
from normc._torch import _onnx, _shapes, _tensors
from normc._torch._packing import Packed

MARKER = torch.complex64


def _mark(like: torch.Tensor, *shape: int) -> torch.Tensor:
    return torch.empty(shape, dtype=MARKER, device=like.device)


def update(tensor: torch.Tensor, value: torch.Tensor) -> None:
    """`grad` and `jvp` let PyTorch's own norms change statistics from outside, but no `copy_`."""
    if not torch.compiler.is_dynamo_compiling() and torch._C._are_functorch_transforms_active():
        functorch: Any = torch._C._functorch
        bare = value
        while functorch.is_gradtrackingtensor(bare):
            bare = functorch.get_unwrapped(bare)
        if not any(map(functorch.is_functorch_wrapped_tensor, (tensor, bare))):
            with torch._C._DisableFuncTorch():
                tensor.copy_(bare)
            return
    tensor.copy_(value)


def _change_in_place(
    packed: Packed, described: Sequence[_shapes.Result], updated: Sequence[int]
) -> list[torch.Tensor]:
    """A graph may later run with other gradients or transforms, so it sees the same results."""
    changed = [packed.tensors[index] for index in updated]
    if _operands.need_gradient(*packed.tensors) or torch._C._are_functorch_transforms_active():
        results = list(torch.ops.normc.launch.default(*packed, []))
        for tensor, value in zip(changed, results[len(described) :], strict=True):
            update(tensor, value)
        return results[: len(described)]
    results = [result.allocate(packed.tensors[0]) for result in described]
    torch.ops.normc.launch_out.default(*packed, [*results, *changed])
    return results


def call(packed: Packed) -> list[torch.Tensor]:
    if _tensors.is_exporting_to_onnx():
        return _onnx.translate(packed)
    described, in_tuple, updated, _ = _shapes.describe(packed)
    if any(map(_interop.is_dtensor, packed.tensors)):
        from normc._torch import _dtensor  # It imports torch.distributed.

        results = _dtensor.launch(packed, described, [None] * len(described))
    elif updated and _shapes.is_best_in_place(packed):
        results, updated = _change_in_place(packed, described, updated), ()
    else:
        results = list(torch.ops.normc.launch.default(*packed, []))
    own = results[: len(described)]
    if in_tuple and len(own) == 1:
        own.append(_mark(own[0]))
    for value, index in zip(results[len(described) :], updated, strict=True):
        own += value, _mark(value, 0, index + 2)
    return own or [_mark(packed.tensors[0])]


def _overwrite_inputs(packed: Packed, out: Sequence[torch.Tensor | None]) -> list[torch.Tensor]:
    """Launches a tensor function in place, which spares a copy. Empty if it is not to be."""
    inputs = [next((t for t in packed.tensors if t is given), None) for given in out]
    described = _shapes.describe(packed)
    if (
        all(tensor is None for tensor in inputs)
        or described.updated
        or any(map(_interop.is_dtensor, packed.tensors))
        or torch._C._are_functorch_transforms_active()
    ):
        return []
    results = [
        result.allocate(packed.tensors[0]) if tensor is None else tensor
        for tensor, result in zip(inputs, described.results, strict=True)
    ]
    torch.ops.normc.launch_out.default(*packed, results)
    return results


def call_out(
    packed: Packed, tensors: Sequence[torch.Tensor], given: Sequence[bool]
) -> list[torch.Tensor]:
    """`given` says for each result whether it is among `tensors`."""
    remaining = iter(tensors)
    out = [next(remaining) if is_given else None for is_given in given]
    if _tensors.is_exporting_to_onnx():
        results = _onnx.translate(packed)
        for tensor, result in zip(out, results, strict=True):
            if tensor is not None and torch._C._is_tracing():
                tensor[:] = result  # The legacy exporter has no copy_().
            elif tensor is not None:
                tensor.copy_(result)
    elif _shapes.is_of_tensors(packed):
        _shapes.check_out(packed, out, _shapes.describe(packed).results)
        results = _overwrite_inputs(packed, out) or call(packed)
        for tensor, result in zip(out, results, strict=False):
            if tensor is not None and tensor is not result:
                tensor.copy_(result)
        fresh = [result for result, is_given in zip(results, given, strict=False) if not is_given]
        return [*fresh, *results[len(given) :]] or [_mark(results[0])]
    else:
        described = _shapes.describe(packed).results
        _shapes.check_out(packed, out, described)
        if any(map(_interop.is_dtensor, [*packed.tensors, *tensors])):
            from normc._torch import _dtensor

            results = _dtensor.launch(packed, described, out)
        else:
            results = [
                result.allocate(packed.tensors[0]) if tensor is None else tensor
                for tensor, result in zip(out, described, strict=True)
            ]
            torch.ops.normc.launch_out.default(*packed, results)
    fresh = [result for result, is_given in zip(results, given, strict=True) if not is_given]
    return fresh or [_mark(results[0])]
