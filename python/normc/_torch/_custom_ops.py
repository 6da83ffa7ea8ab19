"""The operators `torch.ops.normc.*`, by which a call of any row or tensor function enters a graph.

`call` and `call_out` are what tracing records. They are composites, which a compiler takes apart
into the three launches. Each operator starts with the fields of a `Packed`.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._subclasses.fake_tensor import is_fake
from torch.autograd import forward_ad

from normc._core import _registry
from normc._core._errors import ArgumentError
from normc._torch import (
    _composite,
    _graph_autograd,
    _launches,
    _layouts,
    _shapes,
    _tensors,
    _transforms,
)
from normc._torch._packing import Packed

library: Any = torch.library.Library("normc", "DEF")  # type: ignore[no-untyped-call]
_Function = Callable[..., Any]
_Tensors = Sequence[torch.Tensor]
# It comes before `torch.func` has looked at a call, and so can still hand that to a Function.
_TRANSFORMS = "FuncTorchDynamicLayerFrontMode"


def define(name: str, rest: str, tensors: str = "Tensor[]", tags: Sequence[Any] = ()) -> None:
    packed = f"str kernel, str arguments, {tensors} tensors, SymInt[] integers, float[] reals"
    library.define(f"{name}({packed}{rest}", tags=[torch.Tag.pt2_compliant_tag, *tags])


def _taking_packed(function: _Function) -> _Function:
    return lambda *args: function(Packed(*args[:5]), *args[5:])


def _implement_composite(name: str, function: _Function) -> None:
    for key in "CompositeImplicitAutograd", _TRANSFORMS:
        library.impl(name, _taking_packed(function), key)


def _implement(
    name: str, real: _Function, fake: _Function, record: _Function, transformed: _Function
) -> None:
    library.impl(name, _taking_packed(transformed), _TRANSFORMS)
    library.impl(name, _taking_packed(real), "CompositeExplicitAutograd")
    torch.library.register_fake(f"normc::{name}", _taking_packed(fake), lib=library)
    operator = getattr(torch.ops.normc, name).default
    internals: Any = torch._C
    backends = internals.DispatchKey.CPU, internals.DispatchKey.CUDA

    def run_below(keys: Any, call: Packed, rest: Sequence[object]) -> Any:
        keys &= internals._after_autograd_keyset
        # A second trip through the dispatcher would cost a compiled graph more than the launch.
        if keys.highestPriorityTypeId() in backends:
            return real(call, *rest)
        with internals._AutoDispatchBelowAutograd():
            return operator.redispatch(keys, *call, *rest)

    def kernel(keys: Any, *args: Any) -> Any:
        call, rest = Packed(*args[:5]), args[5:]
        # Forward mode goes on under no_grad, and PyTorch takes a missing tangent for zero.
        if forward_ad._current_level >= 0:
            if _tensors.has_tangents(args):
                return transformed(call, *rest)
            _tensors.refuse_inductor(_registry.name_of(call.key))
        if torch.is_grad_enabled():
            return record(lambda: run_below(keys, call, rest), call, *rest)
        return run_below(keys, call, rest)

    def directly(*args: Any) -> Any:
        """Inductor's code has plain tensors, and records no gradient."""
        if forward_ad._current_level >= 0 or internals._len_torch_dispatch_stack():
            return operator(*args)
        return real(Packed(*args[:5]), *args[5:])

    library.impl(name, kernel, "Autograd", with_keyset=True)
    operator.directly = directly


def _fake_launch(call: Packed, wanted: Sequence[int]) -> _Tensors:
    results, _, updated, _ = _shapes.describe(call, wanted)
    results += [_shapes.Result.like(call.tensors[i]) for i in updated]
    return [result.allocate(call.tensors[0]) for result in results]


def _transform_launch(call: Packed, wanted: Sequence[int]) -> _Tensors:
    if wanted:
        raise ArgumentError(
            f"{_registry.name_of(call.key)}() is in a graph that has been differentiated, which "
            "takes no tangent and no transform of torch.func; trace the transform with it"
        )
    return _transforms.forward(call)


def _transform_launch_out(call: Packed, out: _Tensors) -> None:
    for tensor, result in zip(out, _transforms.forward(call), strict=True):
        tensor.copy_(result)


def _record_launch_out(run: Callable[[], None], call: Packed, out: _Tensors) -> None:
    """A graph may be run on tensors that require grad, though it was traced on others."""
    if any(t.requires_grad for t in call.tensors) and _shapes.describe(call).updated:
        # The caller gave no `out`. The graph has one to change the arguments in place.
        if any(map(is_fake, call.tensors)):
            # PyTorch wraps it in `auto_functionalized`, whose compiled form drops the gradient.
            raise ArgumentError(
                f"{_registry.name_of(call.key)}() changes an argument in place in this graph, "
                "which cannot be compiled with gradients; run it under torch.no_grad(), or "
                "compile the program from before run_decompositions()"
            )
        for tensor, result in zip(out, torch.ops.normc.launch.default(*call, []), strict=True):
            tensor.copy_(result)
    else:
        _shapes.refuse_gradients(call, out)
        run()


def _fake_launch_backward(
    call: Packed,
    operands: str,
    extents: Sequence[int],
    results: Sequence[torch.Tensor | None],
    incoming: Sequence[torch.Tensor | None],
    returned: Sequence[int],
) -> _Tensors:
    described = _layouts.read_operands(operands, extents)
    like = next(gradient for gradient in incoming if gradient is not None)
    return [
        _shapes.Result(
            operand.shape, operand.gradient_dtype or operand.dtype, operand.order
        ).allocate(like)
        for operand in map(described.__getitem__, returned)
    ]


define("call", ") -> Tensor[]")
_implement_composite("call", _composite.call)

define("call_out", ", Tensor(a!)[] out, bool[] given) -> Tensor[]")
_implement_composite("call_out", _composite.call_out)

define("launch", ", int[] wanted) -> Tensor[]")
_implement(
    "launch", _launches.forward, _fake_launch, _graph_autograd.record_launch, _transform_launch
)

define("launch_out", ", Tensor(a!)[] out) -> ()")
_implement(
    "launch_out",
    _launches.forward_into,
    lambda call, out: None,
    _record_launch_out,
    _transform_launch_out,
)

define(
    "launch_backward",
    ", str operands, SymInt[] extents, Tensor?[] results, Tensor?[] incoming, int[] returned)"
    " -> Tensor[]",
    tensors="Tensor?[]",
)
_implement(
    "launch_backward",
    _launches.backward,
    _fake_launch_backward,
    _graph_autograd.record_backward,
    _graph_autograd.transform_backward,
)
