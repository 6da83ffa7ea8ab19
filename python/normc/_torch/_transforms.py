"""A forward and a backward that any derivative and any transform of `torch.func` can go through.

Each rule is again a forward or a backward, of the function's tangent or of its batch. That is so
because a backward is the transpose of the tangent. Both keep all of the call's tensors, and the
backward finds the statistics again.
"""

import contextlib
import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch._functorch.pyfunctorch import retrieve_current_functorch_interpreter
from torch._subclasses.functional_tensor import FunctorchFunctionalizeAPI
from torch.autograd import forward_ad

from normc._core import _native
from normc._torch import _derived, _gradients, _layouts, _legacy_vmap, _shapes, _tensors
from normc._torch._packing import Packed

_Tensors = tuple[torch.Tensor, ...]
_Gradients = Sequence[torch.Tensor | None]
_Dims = Sequence[int | None]


@dataclasses.dataclass(frozen=True)
class _Constants:
    """All but the tensors. It is no tuple, as `torch.func` would look inside one."""

    packed: Packed
    count: int
    """Of the call's tensors."""
    updated: Sequence[int]
    wanted: Sequence[int]

    @staticmethod
    def of(call: Packed, wanted: Sequence[int] = ()) -> "_Constants":
        updated = _shapes.describe(call).updated
        return _Constants(call._replace(tensors=()), len(call.tensors), updated, wanted)

    def split(self, tensors: Sequence[Any]) -> tuple[Packed, Sequence[Any]]:
        return self.packed._replace(tensors=list(tensors[: self.count])), tensors[self.count :]


def forward(call: Packed) -> _Tensors:
    """Is the operator `launch`, with no gradient wanted."""
    if _tensors.is_functionalising():
        return _launch_functionally(call)
    constants = _Constants.of(call)
    if any(map(_legacy_vmap.is_batched, call.tensors)):
        return _legacy_vmap.apply(functools.partial(_map_forward, constants), call.tensors)
    # The caller overwrites those that are updated.
    tensors = [t.clone() if i in constants.updated else t for i, t in enumerate(call.tensors)]
    return _Forward.apply(constants, *tensors)  # type: ignore[no-any-return, no-untyped-call]


def _launch_functionally(call: Packed) -> _Tensors:
    """`torch.func.functionalize` takes no autograd Function, and a launch changes nothing."""
    level: Any = FunctorchFunctionalizeAPI(retrieve_current_functorch_interpreter())  # type: ignore[arg-type]
    tensors = list(level.unwrap_tensors(tuple(call.tensors)))
    with level.redispatch_to_next():
        results = torch.ops.normc.launch.default(*call._replace(tensors=tensors), [])
    return tuple(level.wrap_tensors(tuple(results)))


def backward(call: Packed, wanted: Sequence[int], incoming: _Gradients) -> dict[int, Any]:
    """Takes a gradient or None for each result. Returns one for each wanted tensor, or none."""
    if not wanted or not _gradients.has_any(incoming):
        return {}
    constants, tensors = _Constants.of(call, wanted), (*call.tensors, *incoming)
    if any(map(_legacy_vmap.is_batched, tensors)):
        gradients = _legacy_vmap.apply(functools.partial(_map_backward, constants), tensors)
    else:
        gradients = _Backward.apply(constants, *tensors)  # type: ignore[no-untyped-call]
    return dict(zip(wanted, gradients, strict=True))


def list_floats(call: Packed, wanted: Sequence[int] = ()) -> list[int]:
    """The results that have tangents."""
    results = _shapes.describe(call, wanted).results
    return [i for i, result in enumerate(results) if _native.carries_gradient(result.dtype)]


def differentiate_backward(
    call: Packed, incoming: _Gradients, outer: Mapping[int, Any], needs: Sequence[bool]
) -> list[torch.Tensor | None]:
    """Is the backward of a backward, whose own results have the gradients `outer`.

    `needs` and the result have an entry for each of the call's tensors, and then of `incoming`.
    """
    count, found = len(call.tensors), {}
    if tangents := _pick(outer):
        tangent, floats = _derived.tangent(call, tangents), list_floats(call)
        wanted = [i for i in range(count) if needs[i]]
        found = backward(tangent, wanted, [incoming[i] for i in floats])
        if any(needs[count:]):
            found |= {count + i: dy for i, dy in zip(floats, forward(tangent), strict=True)}
    return [found.get(i) if is_needed else None for i, is_needed in enumerate(needs)]


def _pick(tangents: Mapping[int, Any]) -> dict[int, torch.Tensor]:
    return {
        i: _gradients.make_explicit(tangent)
        for i, tangent in tangents.items()
        if tangent is not None and tangent.is_floating_point()
    }


@contextlib.contextmanager
def _take_primals(ctx: Any) -> Iterator[list[Any]]:
    """PyTorch turns forward mode off in a `jvp`, which would lose the tangents of outer levels."""
    with forward_ad._set_fwd_grad_enabled(True):
        yield [
            forward_ad.unpack_dual(t, level=0).primal  # type: ignore[no-untyped-call]
            if t is not None and t.is_floating_point()
            else t
            for t in ctx.saved_tensors
        ]


def _remember(ctx: Any, inputs: Sequence[Any]) -> None:
    ctx.constants, *tensors = inputs
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(*tensors)
    ctx.save_for_forward(*tensors)


def _map_forward(
    constants: _Constants, size: int, dims: _Dims, tensors: Sequence[Any]
) -> tuple[_Tensors, _Dims]:
    results = forward(_derived.batch(constants.split(tensors)[0], dims, size))
    updates = [None if dims[i] is None else 0 for i in constants.updated]
    return results, (*[0] * (len(results) - len(updates)), *updates)


def _map_backward(
    constants: _Constants, size: int, dims: _Dims, tensors: Sequence[Any]
) -> tuple[_Tensors, _Dims]:
    call, incoming = constants.split(tensors)
    own, of_incoming = dims[: constants.count], dims[constants.count :]
    gradients = backward(
        _derived.batch(call, own, size, expanded={*constants.wanted, *constants.updated}),
        constants.wanted,
        [
            None if gradient is None else _derived.lead_with_batch(gradient, dim, size)
            for gradient, dim in zip(incoming, of_incoming, strict=True)
        ],
    )
    results = tuple(
        gradient.reshape(_derived.lead_with_batch(tensors[i], own[i], size).shape)
        for i, gradient in gradients.items()
    )
    return results, (0,) * len(results)


class _Forward(torch.autograd.Function):
    @staticmethod
    def forward(constants: _Constants, *tensors: torch.Tensor) -> _Tensors:
        return tuple(torch.ops.normc.launch.default(*constants.split(tensors)[0], []))

    @staticmethod
    def setup_context(ctx: Any, inputs: Sequence[Any], output: _Tensors) -> None:
        _remember(ctx, inputs)
        ctx.total, ctx.own = len(output), len(output) - len(ctx.constants.updated)
        ctx.mark_non_differentiable(*_gradients.list_constant([], output), *output[ctx.own :])
        if ctx.constants.updated and ctx.next_functions:
            # A gradient that would be lost in an update is refused here, as no backward may come.
            wanted = [i for i, is_needed in enumerate(ctx.needs_input_grad[1:]) if is_needed]
            _shapes.describe(ctx.constants.split(inputs[1:])[0], wanted)

    @staticmethod
    def backward(ctx: Any, *incoming: torch.Tensor | None) -> tuple[Any, ...]:
        call, _ = ctx.constants.split(ctx.saved_tensors)
        needs = ctx.needs_input_grad[1:]
        wanted = [i for i, is_needed in enumerate(needs) if is_needed]
        gradients = backward(call, wanted, incoming[: ctx.own])
        return None, *map(gradients.get, range(len(needs)))

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: torch.Tensor | None) -> tuple[Any, ...]:
        with _take_primals(ctx) as tensors:
            call, _rest = ctx.constants.split(tensors)
            found, given = {}, _pick(dict(enumerate(tangents)))
            if floats := list_floats(call):
                found = dict(zip(floats, forward(_derived.tangent(call, given)), strict=True))
            elif ctx.constants.updated:
                _shapes.describe(_derived.tangent(call, given))  # It refuses one that is lost.
        return tuple(map(found.get, range(ctx.total)))

    @staticmethod
    def vmap(info: Any, dims: _Dims, constants: _Constants, *tensors: Any) -> tuple[Any, ...]:
        return _map_forward(constants, info.batch_size, dims[1:], tensors)


class _Backward(torch.autograd.Function):
    @staticmethod
    def forward(constants: _Constants, *tensors: Any) -> _Tensors:
        (call, incoming), wanted = constants.split(tensors), constants.wanted
        count = len(_shapes.describe(call, wanted).results)
        kept = _shapes.find_kept(call, wanted, count)
        results = torch.ops.normc.launch.default(*call, wanted) if kept.results else ()
        operands = _layouts.write_operands(
            call.tensors, {i: tensors[i].dtype for i in wanted}, _shapes.is_of_tensors(call)
        )
        return tuple(
            torch.ops.normc.launch_backward.default(
                *call, *operands, list(results[:count]), list(incoming), wanted
            )
        )

    @staticmethod
    def setup_context(ctx: Any, inputs: Sequence[Any], output: _Tensors) -> None:
        _remember(ctx, inputs)

    @staticmethod
    def backward(ctx: Any, *outer: torch.Tensor | None) -> tuple[Any, ...]:
        call, incoming = ctx.constants.split(ctx.saved_tensors)
        by_tensor = dict(zip(ctx.constants.wanted, outer, strict=True))
        return None, *differentiate_backward(call, incoming, by_tensor, ctx.needs_input_grad[1:])

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: torch.Tensor | None) -> tuple[Any, ...]:
        constants, wanted = ctx.constants, ctx.constants.wanted
        with _take_primals(ctx) as tensors:
            call, incoming = constants.split(tensors)
            total = backward(call, wanted, tangents[constants.count :])
            if own := _pick(dict(enumerate(tangents[: constants.count]))):
                floats = [incoming[i] for i in list_floats(call)]
                more = backward(_derived.tangent(call, own), wanted, floats)
                total = {i: total[i] + part if total else part for i, part in more.items()}
        return tuple(map(total.get, wanted))

    @staticmethod
    def vmap(info: Any, dims: _Dims, constants: _Constants, *tensors: Any) -> tuple[Any, ...]:
        return _map_backward(constants, info.batch_size, dims[1:], tensors)
