"""Makes a module one node of a `torch.fx` graph, as those of `torch.nn` are."""

from typing import Any

import torch
from torch.fx import Proxy

from normc._core._errors import ArgumentError


def record_call(module: torch.nn.Module, x: Proxy, *others: object) -> Proxy:
    """For a forward that the tracer has entered. The graph calls the module as it then is."""
    tracer: Any = x.tracer
    if module is tracer.root:
        raise ArgumentError(
            f"torch.fx cannot trace a {type(module).__name__} alone; put it in a Sequential"
        )
    # The tracer has recorded the hooks on its way here, and a call would run them again.
    if module._forward_hooks or module._forward_pre_hooks:
        node = "call_method", "forward", (module, x, *others)
    else:
        node = "call_module", tracer.path_of_module(module), (x, *others)
    result: Proxy = tracer.create_proxy(*node, {})
    return result
