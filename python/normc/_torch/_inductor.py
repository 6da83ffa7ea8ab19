"""Has inductor give a launch the strides that it was traced with. It is imported once inductor is.

A result's memory format follows from them. Before PyTorch 2.8, inductor would make the tensors of a
list contiguous, and then read the result in the wrong order.
"""

from typing import Any

import torch
from torch._inductor import ir, lowering

from normc._torch import _custom_ops  # noqa: F401


def _constrain(value: Any, traced: Any) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(map(_constrain, value, traced))
    if not isinstance(value, ir.IRNode):
        return value
    strides = [
        s.node.expr if isinstance(s, torch.SymInt) else s for s in traced.meta["val"].stride()
    ]
    return ir.ExternKernel.require_exact_strides(value, strides)


def _keep_strides(node: Any, *args: Any, **kwargs: Any) -> tuple[Any, Any]:
    return _constrain(args, node.args), kwargs


if torch.__version__ < "2.8":
    for _operator in torch.ops.normc.launch, torch.ops.normc.launch_backward:
        lowering.make_fallback(_operator.default, _keep_strides, warn=False)  # type: ignore[no-untyped-call]
