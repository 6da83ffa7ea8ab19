"""Makes an ordinary backward differentiable, though its forward has kept only some tensors.

That backward is the transpose of a tangent which reads the same. So it has that tangent's
derivatives in the saved tensors, from where autograd goes on into the forward.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch

from normc._torch import _derived, _gradients, _legacy_vmap, _shapes, _tensors, _transforms
from normc._torch._packing import Packed

_Gradients = Sequence[torch.Tensor | None]


class Saved(NamedTuple):
    """What a forward has left for its backward."""

    call: Packed
    """A tensor that is not read has any values."""
    dtypes: Mapping[int, torch.dtype]
    """For each of its tensors that the forward was derived for, the dtype of the gradient."""
    returned: Sequence[int]
    """Those whose gradients the backward returns."""
    results: Sequence[torch.Tensor | None]


Describe = Callable[[Sequence[Any]], Saved]
"""Takes the tensors that have been saved."""


def is_unusual(saved: Sequence[Any], incoming: _Gradients, own: int | None = None) -> bool:
    """Whether only `transpose` can take these gradients. The function has `own` results."""
    return _gradients.has_any(incoming) and (
        (own is not None and _gradients.has_any(incoming[own:]))
        or _tensors.are_transformed([*saved, *incoming])
        or any(map(_legacy_vmap.is_batched, incoming))
    )


def _linearise(saved: Saved, incoming: _Gradients) -> tuple[Packed, list[int], list[Any]]:
    """Returns the tangent's call, where its returned gradients are, and the incoming ones."""
    call, wanted = saved.call, list(saved.dtypes)
    count = len(_shapes.describe(call, wanted).results)
    read = _shapes.find_kept(call, wanted, count).results
    results = [saved.results[i] if i in read else None for i in range(count)]
    # The tangent is linear in these, so no result depends on their values.
    tangents = {i: call.tensors[i].detach().to(dtype) for i, dtype in saved.dtypes.items()}
    places = [len(call.tensors) + wanted.index(i) for i in saved.returned]
    floats = _transforms.list_floats(call, wanted)
    given = [incoming[i] if i < len(incoming) else None for i in floats]
    return _derived.saved_tangent(call, tangents, results), places, given


def transpose(saved: Saved, incoming: _Gradients) -> tuple[torch.Tensor | None, ...]:
    """Is the backward, for any gradients. Those of the saved statistics may come in too."""
    call, places, given = _linearise(saved, incoming)
    return tuple(map(_transforms.backward(call, places, given).get, places))


def link(
    describe: Describe, saved: Sequence[Any], incoming: _Gradients, gradients: _Gradients
) -> tuple[Any, ...]:
    """Enters a backward that has been launched in autograd's graph."""
    return _Link.apply(describe, len(saved), tuple(gradients), *saved, *incoming)  # type: ignore[no-any-return, no-untyped-call]


class _Link(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, describe: Describe, count: int, gradients: Any, *sources: Any) -> Any:
        ctx.describe, ctx.count = describe, count
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*sources)
        return gradients

    @staticmethod
    def backward(ctx: Any, *outer: torch.Tensor | None) -> tuple[Any, ...]:
        sources, needs = ctx.saved_tensors, ctx.needs_input_grad[3:]
        call, places, given = _linearise(ctx.describe(sources[: ctx.count]), sources[ctx.count :])
        # One tensor may be in several places, of either list.
        source_of = {id(source): i for i, source in enumerate(sources) if needs[i]}
        owners = [source_of.get(id(tensor)) for tensor in (*call.tensors, *given)]
        found = _transforms.differentiate_backward(
            call, given, dict(zip(places, outer, strict=True)), [i is not None for i in owners]
        )
        gradients: list[Any] = [None] * len(sources)
        for i, gradient in zip(owners, found, strict=True):
            if i is not None and gradient is not None:
                gradients[i] = gradient if gradients[i] is None else gradients[i] + gradient
        return None, None, None, *gradients
