"""Serves a call of a patched layer with a traced kernel, or else with the layer's own forward."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module, Parameter

from normc._patch._examples import CallClass, Kind, autocast_state, shrink
from normc._patch._layout import DTYPES, Unfit
from normc._patch._records import record_of
from normc._patch._trace import REFUSALS, Plan, WrongShapes, explain, make_plan
from normc._torch import _tensors

_CONSTANTS = (type(None), bool, int, float, str, torch.dtype)
_MAX_SHAPES = 4096
_MAX_TRACES = 64
_IN_A_GRAPH = "it is being traced into a graph"

_internals: Any = torch._C


class Dispatcher:
    """The plans of one class of layers. Layers that read alike share them."""

    def __init__(self, forward: Callable[..., Any]) -> None:
        self._forward = forward
        self._by_class: dict[CallClass, list[Plan]] = {}
        self._by_shapes: dict[tuple[Any, ...], list[Plan]] = {}

    def call(self, module: Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if torch.compiler.is_dynamo_compiling():  # Its backend can fuse more than the one layer.
            return self._forward(module, *args, **kwargs)
        if (
            _internals._is_tracing()
            or (_internals._len_torch_dispatch_stack() and _tensors.is_building_graph())
            or (_internals._are_functorch_transforms_active() and _tensors.is_functionalising())
        ):
            return self._fall_back(_IN_A_GRAPH, module, args, kwargs)
        needs_gradients = torch.is_grad_enabled()
        parts: list[Any] = [
            needs_gradients,
            _internals._is_any_autocast_enabled() and autocast_state(),
        ]
        tensors = []
        for value in (*args, *kwargs.values()) if kwargs else args:
            kind = type(value)
            if (
                (kind is Tensor or kind is Parameter)
                and value.layout is torch.strided
                and not value.is_nested
            ):
                tensors.append(value)
                parts += value.shape, value.stride(), value.dtype, value.device
            elif kind in _CONSTANTS:
                parts += kind, value
            else:
                return self._fall_back(_explain_argument(value), module, args, kwargs)
        key = (*parts, *kwargs)

        for plan in self._by_shapes.get(key, ()):
            if (operands := plan.read(module)) is not None:
                if plan.kernel is None:
                    return self._fall_back(plan.reason, module, args, kwargs)
                try:
                    return _launch(plan, module, tensors, operands, needs_gradients)
                except REFUSALS:
                    continue  # A float takes another branch now, or a parameter does not fit.
        return self._call_anew(key, module, tensors, args, kwargs)

    def _call_anew(
        self,
        key: tuple[Any, ...],
        module: Module,
        tensors: list[Tensor],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> Any:
        if reason := _find_obstacle(tensors):
            return self._fall_back(reason, module, args, kwargs)
        arguments = [Kind.of(v) if isinstance(v, Tensor) else v for v in (*args, *kwargs.values())]
        call = CallClass(tuple(arguments), tuple(kwargs), autocast_state(), torch.is_grad_enabled())
        if len(self._by_shapes) >= _MAX_SHAPES:
            self._by_shapes.clear()
        refusal = None
        for plan in self._list_plans(module, call, tensors):
            if (operands := plan.read(module)) is None:
                continue
            if plan.kernel is None:
                refusal = plan
                break
            try:
                results = _launch(plan, module, tensors, operands, call.needs_gradients)
            except REFUSALS as error:
                refusal = Plan(plan.read, reason=explain(error))
                continue
            self._by_shapes.setdefault(key, []).append(plan)
            return results

        reason = refusal.reason if refusal else "no trace of its forward could be made for the call"
        # For a mistaken call this raises PyTorch's own error, and nothing is remembered.
        results = self._fall_back(reason, module, args, kwargs)
        if refusal:
            self._by_shapes.setdefault(key, []).append(refusal)
        return results

    def _list_plans(self, module: Module, call: CallClass, tensors: list[Tensor]) -> Iterator[Plan]:
        """Yields the known plans, and then new ones, traced on ever larger examples."""
        known, record = self._by_class.setdefault(call, []), record_of(module)
        yield from list(known)
        # The check has to wait for its results, which a capture does not allow.
        if tensors[0].is_cuda and torch.cuda.is_current_stream_capturing():
            return
        for shapes in shrink([tensor.shape for tensor in tensors]):
            if record.traces >= _MAX_TRACES:
                return
            try:
                plan = make_plan(module, call, shapes)
            except (WrongShapes, Unfit):
                continue
            record.traces += 1
            known.append(plan)
            yield plan

    def _fall_back(
        self, reason: str, module: Module, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        record_of(module).fallbacks[reason] += 1
        return self._forward(module, *args, **kwargs)


def _launch(
    plan: Any, module: Module, tensors: Sequence[Any], operands: Sequence[Any], may_save: bool
) -> Any:
    if may_save and not plan.keeps_inputs and (record := record_of(module)).may_copy:
        tensors = record.protect(module, tensors)
    if plan.uncounted or plan.copied:
        operands = list(operands)
        for index in plan.copied:
            operands[index] = operands[index].clone()
        for index in () if _internals._are_functorch_transforms_active() else plan.uncounted:
            operands[index] = operands[index].data
    return plan.kernel(*tensors, *operands)


def _explain_argument(value: object) -> str:
    if isinstance(value, torch.fx.Proxy | torch._subclasses.FakeTensor):
        return _IN_A_GRAPH
    if isinstance(value, Tensor) and (value.is_nested or value.layout is not torch.strided):
        return "an input is nested or sparse"
    return f"an input is a {type(value).__name__}"


def _find_obstacle(tensors: list[Tensor]) -> str | None:
    for tensor in tensors:
        if not (tensor.is_cuda or tensor.is_cpu):
            return f"an input is on the {tensor.device.type} device"
        if tensor.dtype not in DTYPES:
            return f"an input is {tensor.dtype}"
        if not tensor.numel():
            return "an input is empty"
    return None if tensors else "no input is a tensor"
