"""Works out a call's results and what its backward keeps, from tensors that have no values.

The library gives each result's dtype and last extent, so a graph is specialised on the width, as
the compiled code is. The other axes only broadcast, and stay symbolic.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from normc._core import _native, _registry
from normc._core._errors import ArgumentError
from normc._core._interop import StandIn
from normc._torch import _tensors
from normc._torch._packing import Packed, unpack


class Result(NamedTuple):
    shape: tuple[Any, ...]
    dtype: torch.dtype


class Kept(NamedTuple):
    """What a backward needs. All are indices: of the call's tensors, or of its results."""

    tensors: list[int]
    results: list[int]
    gradient_of: dict[int, int]
    """For each wanted tensor, the one whose gradient serves as its own."""


def describe(call: Packed, wanted: Sequence[int] = ()) -> tuple[list[Result], bool]:
    """Returns the results, and whether they come in a tuple.

    If the gradients of some tensors are `wanted`, the results include those saved for that.
    """
    template, leading = unpack(call.key, call.arguments), _broadcast(call)
    parameters = tuple(template.parameters[i] for i in wanted)
    results, in_tuple = _native.describe(
        template.kernel, _stand_in_for(call, leading), template.keywords, parameters
    )
    return [
        Result((*leading, last), _tensors.dtype_named(dtype)) for last, dtype in results
    ], in_tuple


def find_kept(call: Packed, wanted: Sequence[int], result_count: int) -> Kept:
    template = unpack(call.key, call.arguments)
    values = _stand_in_for(call, _broadcast(call))
    dtypes = {template.parameters[i]: call.tensors[i].dtype for i in wanted}
    backward, saved = _native.prepare_backward(
        template.kernel, values, template.keywords, dtypes, tuple(range(result_count))
    )
    ordered = sorted(wanted, key=template.parameters.__getitem__)
    return Kept(
        [i for i in range(len(call.tensors)) if values[template.gaps[i]] in saved],
        [entry for entry in saved if isinstance(entry, int)],
        {i: ordered[twin] for i, twin in zip(ordered, backward.twins, strict=True)},
    )


def check_out(call: Packed, out: Sequence[Any], results: Sequence[Result]) -> None:
    """Makes those of a launch's checks that need no memory."""
    name = _registry.name_of(call.key)
    if len(out) != len(results):
        raise ArgumentError(f"{name} has {len(results)} result(s), but 'out' has {len(out)}")
    for tensor, (shape, dtype) in zip(out, results, strict=True):
        if tensor is None:
            continue
        if tuple(tensor.shape) != shape or tensor.dtype != dtype:
            raise ArgumentError(
                f"'out' is {tensor.dtype} of shape {tuple(tensor.shape)}, but {name}() returns "
                f"{dtype} of shape {shape}"
            )
        if tensor.device != call.tensors[0].device:
            raise ArgumentError(
                f"'out' is on {tensor.device}, but {name_tensor(call, 0)} is on "
                f"{call.tensors[0].device}"
            )
    refuse_gradients(call, out)


def refuse_gradients(call: Packed, out: Sequence[Any]) -> None:
    name = _registry.name_of(call.key)
    if torch.is_grad_enabled():
        for i, tensor in enumerate([*call.tensors, *out]):
            if tensor is not None and tensor.requires_grad:
                raise ArgumentError(
                    f"{name}() with out= does not support automatic differentiation, but "
                    f"{name_tensor(call, i)} requires grad"
                )


def name_tensor(call: Packed, index: int) -> str:
    """Says which argument a tensor is, for an error. Those past the call's own are in `out`."""
    if index >= len(call.tensors):
        return "'out'"
    template = unpack(call.key, call.arguments)
    names, parameter = template.kernel.arg_names, template.parameters[index]
    return repr(names[parameter]) if 0 <= parameter < len(names) else "an argument"


def _broadcast(call: Packed) -> tuple[Any, ...]:
    """Returns the leading axes of every result."""
    leading: Sequence[Any] = ()
    for i, tensor in enumerate(call.tensors):
        if tensor.device != call.tensors[0].device:
            raise ArgumentError(
                f"{name_tensor(call, i)} is on {tensor.device}, but {name_tensor(call, 0)} is on "
                f"{call.tensors[0].device}"
            )
        try:
            leading = torch.broadcast_shapes(leading, tensor.shape[:-1])  # type: ignore[no-untyped-call]
        except (RuntimeError, ValueError):
            raise ArgumentError(
                f"{name_tensor(call, i)} of shape {tuple(tensor.shape)} does not broadcast with "
                f"rows of the shape {tuple(leading)}"
            ) from None
    return tuple(leading)


def _stand_in_for(call: Packed, leading: Sequence[Any]) -> tuple[Any, ...]:
    """Returns the call's values, with nothing symbolic left in them."""
    # Importing this takes a second, which `import torch` should not have to pay.
    from torch.fx.experimental.symbolic_shapes import statically_known_true

    # Whether an axis is broadcast matters, but not its extent.
    extents = [extent if isinstance(extent, int) else 2 for extent in leading]

    def stand_in(tensor: torch.Tensor) -> StandIn:
        own = tensor.shape[:-1]
        pairs = zip(own, extents[len(extents) - len(own) :], strict=True)
        shape = [1 if statically_known_true(extent == 1) else full for extent, full in pairs]
        return StandIn((*shape, *map(int, tensor.shape[-1:])), tensor.dtype)

    template = unpack(call.key, call.arguments)
    known = {-1, *_native.constexprs(template.kernel)}
    integers = [
        int(value) if isinstance(value, int) or parameter in known else 1
        for value, parameter in zip(
            call.integers, template.parameters[len(call.tensors) :], strict=False
        )
    ]
    return template.fill([*map(stand_in, call.tensors)], integers, [*map(float, call.reals)])
