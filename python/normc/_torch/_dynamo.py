"""Gives Dynamo something to trace in place of each entry to the extension.

Eager calls never come here, and so pay nothing for it. What a graph cannot hold, such as a NumPy
array, breaks the graph and is left to an eager call.
"""

from typing import Any

import torch
from torch.autograd import forward_ad

from normc._core import _native
from normc._torch import _tensors, _tracing
from normc._torch._packing import token_of


@torch.compiler.disable  # type: ignore[untyped-decorator]
def _call_eagerly(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    return function(*args, **kwargs)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _is_in_dual_level() -> bool:
    return forward_ad._current_level >= 0


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def _run_in_dual_level(name: str, *args: Any) -> Any:
    """A graph enters a dual level without telling Python, where the operators look for one."""
    level, forward_ad._current_level = forward_ad._current_level, 0
    try:
        return _tracing.run_operator(name, *args)
    finally:
        forward_ad._current_level = level


def _call(kernel: _native.Kernel, /, *args: Any, **kwargs: Any) -> Any:
    keywords, out = _tracing.split_out(kernel, kwargs)
    values = [*args, *keywords.values(), *(out if isinstance(out, tuple) else (out,))]
    if torch.compiler.is_dynamo_compiling() and all(token_of(v) is not None for v in values):
        run = _run_in_dual_level if _is_in_dual_level() else _tracing.run_operator
        return _tracing.call(kernel, args, kwargs, run)
    return _call_eagerly(kernel, *args, **kwargs)


def _inspect(tensor: object, name: str, /) -> Any:
    if isinstance(tensor, torch.Tensor):
        return _tensors.inspect(tensor)
    return _call_eagerly(_native.inspect, tensor, name)


def _launch_plain_norm(*args: object, **kwargs: object) -> None:
    """Declines, which leaves the call to the general path."""


_native.show_call_as(_call)
torch.compiler.substitute_in_graph(_native.inspect)(_inspect)
torch.compiler.substitute_in_graph(_native.launch_plain_norm)(_launch_plain_norm)
