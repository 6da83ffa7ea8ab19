"""What the operators `call` and `call_out` come to: launches, a DTensor's share of them, or ONNX.

Both return the results that the caller has not given. A list cannot tell one bare result from a
tuple of one, so the latter is followed by a tensor with no axes, which no result is. One also
stands in an empty list, with which PyTorch could not load a saved program.
"""

from collections.abc import Sequence

import torch

from normc._core import _interop
from normc._torch import _onnx, _shapes, _tensors
from normc._torch._packing import Packed


def call(packed: Packed) -> list[torch.Tensor]:
    if _tensors.is_exporting_to_onnx():
        return _onnx.translate(packed)
    described, in_tuple = _shapes.describe(packed)
    if any(map(_interop.is_dtensor, packed.tensors)):
        from normc._torch import _dtensor  # It imports torch.distributed.

        results = _dtensor.launch(packed, described, [None] * len(described))
    else:
        results = list(torch.ops.normc.launch.default(*packed, []))
    if in_tuple and len(results) == 1:
        results.append(torch.empty((), device=results[0].device))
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
    else:
        described, _ = _shapes.describe(packed)
        _shapes.check_out(packed, out, described)
        if any(map(_interop.is_dtensor, [*packed.tensors, *tensors])):
            from normc._torch import _dtensor

            results = _dtensor.launch(packed, described, out)
        else:
            results = [
                packed.tensors[0].new_empty(shape, dtype=dtype) if tensor is None else tensor
                for tensor, (shape, dtype) in zip(out, described, strict=True)
            ]
            torch.ops.normc.launch_out.default(*packed, results)
    fresh = [result for result, is_given in zip(results, given, strict=True) if not is_given]
    return fresh or [torch.empty((), device=results[0].device)]
