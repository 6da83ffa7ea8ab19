"""What the operators do with real tensors. A compiled model's host time is spent here."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from normc._core import _native
from normc._torch import _gradients, _layouts
from normc._torch._packing import Packed, unpack

_Tensors = Sequence[torch.Tensor]
_Optional = Sequence[torch.Tensor | None]
_MAX_PREPARED = 1024


def forward(call: Packed, wanted: Sequence[int]) -> _Tensors:
    template = unpack(call.key, call.arguments)
    values = template.fill(call.tensors, call.integers, call.reals)
    parameters = tuple([template.parameters[i] for i in wanted])
    results = _native.launch(template.kernel, values, template.keywords, parameters)
    return results if isinstance(results, tuple) else (results,)


def forward_into(call: Packed, out: _Tensors) -> None:
    template = unpack(call.key, call.arguments)
    values = template.fill(call.tensors, call.integers, call.reals)
    _native.launch(template.kernel, (*values, tuple(out)), (*template.keywords, "out"), ())


class _Prepared(NamedTuple):
    """A backward for some shapes and numbers. It holds no tensor."""

    backward: _native.Backward
    saved: Sequence[int]
    """Where its saved tensors are among the call's, and then the results."""
    returned: Sequence[int]
    """Where each returned gradient is among its own."""


_prepared: dict[tuple[Any, ...], _Prepared] = {}


def _prepare(
    call: Packed, operands: str, extents: Sequence[int], results: _Optional, returned: Sequence[int]
) -> _Prepared:
    template = unpack(call.key, call.arguments)
    described = _layouts.read_operands(operands, extents)
    # One tensor may be in two places of this call alone.
    given = [None if tensor is None else tensor.detach() for tensor in (*call.tensors, *results)]
    tensors = [
        operand.stand_in() if tensor is None else tensor
        for tensor, operand in zip(given, described, strict=False)
    ]
    dtypes = {
        template.parameters[i]: operand.gradient_dtype
        for i, operand in enumerate(described)
        if operand.gradient_dtype is not None
    }
    values = template.fill(tensors, call.integers, call.reals)
    backward, saved = _native.prepare_backward(
        template.kernel, values, template.keywords, dtypes, tuple(given[len(tensors) :])
    )
    places = {id(tensor): place for place, tensor in enumerate(given)}
    return _Prepared(
        backward,
        [places[id(tensor)] for tensor in saved],
        [sorted(dtypes).index(template.parameters[i]) for i in returned],
    )


def backward(
    call: Packed,
    operands: str,
    extents: Sequence[int],
    results: _Optional,
    incoming: _Optional,
    returned: Sequence[int],
) -> _Tensors:
    given = (*call.tensors, *results)
    # Zeros of both signs are equal, but their texts are not.
    numbers = *call.integers, *map(repr, call.reals), *extents, *returned
    key = call.key, call.arguments, operands, numbers, _gradients.find_device(incoming)
    if (prepared := _prepared.get(key)) is None:
        if len(_prepared) >= _MAX_PREPARED:
            _prepared.clear()
        prepared = _prepared[key] = _prepare(call, operands, extents, results, returned)
    saved: Any = tuple([given[place] for place in prepared.saved])
    launched = _gradients.launch(prepared.backward, saved, incoming)
    gradients = [launched[place] for place in prepared.returned]
    # Shapes that were symbolic may turn out equal, but results must not share memory.
    if len({*map(id, gradients)}) < len(gradients):
        firsts = {id(gradient): i for i, gradient in reversed([*enumerate(gradients)])}
        return [g if firsts[id(g)] == i else g.clone() for i, g in enumerate(gradients)]
    return gradients
