"""Sends a call through PyTorch's operators, where a direct launch would not be seen or not do.

Dynamo traces `call` and `call_backward`.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from normc._core import _interop, _native
from normc._core._errors import ArgumentError
from normc._torch import _composite, _custom_ops, _layouts, _tensors  # noqa: F401
from normc._torch._packing import Packed, pack


def intercept(kernel: _native.Kernel, /, *args: Any, **kwargs: Any) -> Any:
    """Takes over a call that is traced or transformed, or whose tensors have no memory."""
    return call(kernel, [*map(plain, args)], {k: plain(value) for k, value in kwargs.items()})


def plain(value: Any) -> Any:
    """Converts the numbers and dtypes of other libraries, and constexprs."""
    if value is None or isinstance(value, torch.Tensor):
        return value
    value = _interop.unwrap_constexpr(value)
    if _native.is_dtype(value):
        return _tensors.dtype_named(str(_interop.dtype_name(value)))
    return value if (number := _interop.unwrap_number(value)) is None else number


def split_out(kernel: _native.Kernel, kwargs: Mapping[str, Any]) -> tuple[dict[str, Any], Any]:
    """Returns the other keywords, and `out`."""
    if "out" not in kwargs or "out" in kernel.arg_names:
        return dict(kwargs), None
    return {name: value for name, value in kwargs.items() if name != "out"}, kwargs["out"]


def _read_markers(packed: Packed, results: Sequence[Any]) -> tuple[list[Any], bool]:
    """Makes the updates, in sight of the tracer. Returns the rest, and whether it is a tuple."""
    own: list[Any] = []
    is_tuple = False
    for result in results:
        if result.dtype != _composite.MARKER:
            own.append(result)
        elif result.ndim:
            _composite.update(packed.tensors[result.shape[1] - 2], own.pop())
        else:
            is_tuple = True
    return own, is_tuple


def run_operator(name: str, *args: Any) -> Any:
    return getattr(torch.ops.normc, name).default(*args)


def call(
    kernel: _native.Kernel,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    run: Callable[..., Any] = run_operator,
) -> Any:
    keywords, out = split_out(kernel, kwargs)
    packed = pack(kernel, args, keywords)
    entries = out if isinstance(out, tuple) else (out,)
    given = [tensor for tensor in entries if tensor is not None]
    if not packed.tensors or not entries or not all(isinstance(t, torch.Tensor) for t in given):
        raise ArgumentError("a call in a graph or on DTensors needs PyTorch tensors, in 'out' too")
    # The composites are for graphs: neither DTensor nor the legacy ONNX exporter knows them.
    is_direct = not torch.compiler.is_dynamo_compiling() and (
        torch._C._is_tracing() or any(map(_interop.is_dtensor, [*packed.tensors, *given]))
    )
    if not given:
        results = _composite.call(packed) if is_direct else run("call", *packed)
        own, is_marked = _read_markers(packed, results)
        return None if not own else tuple(own) if is_marked or len(own) > 1 else own[0]

    flags = [tensor is not None for tensor in entries]
    results = (
        _composite.call_out(packed, given, flags)
        if is_direct
        else run("call_out", *packed, given, flags)
    )
    fresh = iter(_read_markers(packed, results)[0])
    if not isinstance(out, tuple):
        return out
    return tuple([next(fresh) if tensor is None else tensor for tensor in entries])


def call_backward(
    kernel: _native.Kernel,
    args: tuple[Any, ...],
    wanted: tuple[int, ...],
    saved_results: tuple[Any, ...],
    gradients: tuple[Any, ...],
    dtypes: tuple[torch.dtype, ...],
) -> tuple[Any, ...]:
    """Is `_autograd.backward_of`, in a graph."""
    packed = pack(kernel, args, {})
    places = [place for place, value in enumerate(args) if isinstance(value, torch.Tensor)]
    returned = [places.index(parameter) for parameter in wanted]
    operands = _layouts.write_operands(packed.tensors, dict(zip(returned, dtypes, strict=True)))
    return tuple(
        torch.ops.normc.launch_backward.default(
            *packed, *operands, list(saved_results), list(gradients), returned
        )
    )
