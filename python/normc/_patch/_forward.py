"""The forward of a patched layer. Dynamo traces it."""

import inspect
import math
from collections.abc import Callable
from types import FunctionType
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module, Parameter, RMSNorm

from normc._core import _interop
from normc._core._errors import ArgumentError
from normc._patch._dispatch import Dispatcher
from normc._patch._families import EPS_RULES, FAMILIES, Form, Norm, is_under_gpu_autocast
from normc._patch._records import record_of
from normc._torch import _tensors
from normc.ops._axes import reshape_rows

_PLAIN = (Tensor, Parameter, type(None))


def traced_forward(stock: Any, dispatcher: Dispatcher) -> Callable[..., Any]:
    _normc_run = dispatcher.call

    def forward(self: Module, *args: Any, **kwargs: Any) -> Any:
        return _normc_run(self, args, kwargs)

    return _passing_for(stock, forward)


def family_forward(stock: Any, dispatcher: Dispatcher, form: Form) -> Callable[..., Any]:
    """Returns a forward that launches the form's row function, and traces any other call."""
    family = FAMILIES[form.family]
    launch = family.launch if form.shape is None else _over_axes(family.launch, form.shape)
    if form.group_size and family.in_groups:
        launch = family.in_groups(form.group_size)
    source, has_weight, has_bias = form.eps, form.has_weight, form.has_bias
    read_eps, is_gated = EPS_RULES[form.eps_rule], family.gated
    # PyTorch's function keeps its input, and its result is contiguous whatever that was.
    is_native = form.family == "torch layer"

    def _normc_run(module: Any, x: Any, gate: Any) -> Any:
        own, is_compiled = module._parameters, torch.compiler.is_dynamo_compiling()
        weight, bias = own.get("weight"), own.get("bias")
        if has_weight and weight is None:  # It may be parametrized, or a view that FSDP has set.
            weight = getattr(module, "weight", None)
        if has_bias and bias is None:
            bias = getattr(module, "bias", None)
        is_plain = type(x) is Tensor and type(weight) in _PLAIN and type(gate) in _PLAIN
        if (
            (is_plain or _are_launchable(x, gate, weight))
            and (weight is not None) is has_weight
            and (bias is not None) is has_bias
            and not x.is_nested
            and (is_compiled or not torch._C._is_tracing())
            and (is_native or x.is_contiguous() or _is_in_order(x))
            and (gate is None or gate.shape == x.shape)
        ):
            eps = read_eps(getattr(module, source) if isinstance(source, str) else source, x)
            if not is_plain and (is_native or isinstance(module, RMSNorm)):
                x = _gather_rows(x, len(form.shape or (0,)) if weight is None else weight.ndim)
            # The model may change an input of which the layer's own backward has a copy.
            if is_plain and torch.is_grad_enabled() and (not is_native or is_under_gpu_autocast(x)):
                if is_compiled:  # Inductor drops these copies.
                    x, gate = x.clone(), None if gate is None else gate.clone()
                elif (record := record_of(module)).may_copy:
                    x, gate = record.protect(module, (x, gate))
            if is_compiled:
                return launch(x, gate, weight, bias, eps)
            try:
                return launch(x, gate, weight, bias, eps)
            except ArgumentError:
                pass
        return dispatcher.call(module, (x, gate) if is_gated else (x,), {})

    def plain(self: Module, x: Tensor) -> Any:
        return _normc_run(self, x, None)

    def gated(self: Module, x: Tensor, gate: Tensor | None) -> Any:
        return _normc_run(self, x, gate)

    # Renaming the arguments lets callers keep their keywords, at no cost to a call.
    forward: Any = gated if is_gated else plain
    arguments = inspect.signature(stock).parameters
    forward.__code__ = forward.__code__.replace(co_varnames=tuple(arguments))
    forward.__defaults__ = tuple(a.default for a in arguments.values() if a.default is not a.empty)
    return _passing_for(stock, forward)


def _passing_for(stock: Any, forward: Any) -> Callable[..., Any]:
    """TorchScript compiles the source of `__wrapped__`, and looks its names up in the forward's
    own globals and closure. So `forward` may use only one name, which is nobody else's."""
    # Dynamo counts compiles for each code object, so each class gets its own.
    code = forward.__code__.replace(co_name="forward")
    scope = getattr(inspect.unwrap(stock), "__globals__", {})
    twin = FunctionType(code, scope, "forward", forward.__defaults__, forward.__closure__)
    vars(twin).update(vars(stock), __wrapped__=stock, normc_stock=stock)
    twin.__annotations__ = getattr(stock, "__annotations__", {})
    return twin


def _are_launchable(x: object, *others: object) -> bool:
    """Besides plain tensors, a row function takes DTensors and those of a graph."""
    kinds = [type(each) for each in (x, *others)]
    return (
        x is not None
        and all(kind in _PLAIN or _interop.is_virtual(kind) for kind in kinds)
        and (torch.compiler.is_dynamo_compiling() or not _tensors.is_exporting_to_onnx())
    )


def _gather_rows(tensor: Any, axes: int) -> Any:
    """PyTorch's own norms do so with a DTensor, and a later `to_local` counts on it."""
    if not _interop.is_dtensor(tensor):
        return tensor
    from torch.distributed.tensor import Replicate  # Its import is slow.

    first = tensor.ndim - axes
    placements = [
        Replicate() if own.is_shard() and own.dim % tensor.ndim >= first else own
        for own in tensor.placements
    ]
    is_whole = placements == list(tensor.placements)
    return tensor if is_whole else tensor.redistribute(placements=placements)


def _is_in_order(x: Tensor) -> bool:
    """Whether PyTorch would make a result of its shape contiguous, as a row function does."""
    strides = [
        stride for stride, n in zip(x.stride(), x.shape, strict=True) if n != 1 and stride != 0
    ]
    return all(strides[i - 1] >= strides[i] for i in range(1, len(strides)))


def _over_axes(launch: Norm, shape: tuple[int, ...]) -> Norm:
    """Makes a launch without parameters normalise the trailing axes `shape`."""
    axes = len(shape)

    def launch_over_axes(x: Tensor, gate: None, weight: None, bias: None, eps: float) -> Any:
        if x.shape[-axes:] != shape:
            raise ArgumentError(f"'x' has shape {tuple(x.shape)}, which does not end in {shape}")
        if axes == 1:
            return launch(x, None, None, None, eps)
        merged = reshape_rows(x, axes, (math.prod(shape),))
        return reshape_rows(launch(merged, None, None, None, eps), 1, shape)

    return launch_over_axes
