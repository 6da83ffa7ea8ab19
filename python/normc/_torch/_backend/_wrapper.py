"""Has inductor's code go round PyTorch's dispatcher, which takes as long as a launch does."""

import importlib
import importlib.util
from collections.abc import Callable
from typing import Any

# Older versions of PyTorch lack it, and their code calls the operators.
_HOOKS = "torch._inductor.codegen.custom_extern_kernel_codegen"


def _write_call(node: Any, write_line: Callable[[Any], None]) -> None:
    from torch._inductor.codegen.wrapper import ExternKernelAllocLine
    from torch._inductor.virtualized import V

    if V.graph.fx_wrapper:  # It builds a graph, and takes no text.
        write_line(ExternKernelAllocLine(V.graph.wrapper_code, node))
        return
    arguments = ", ".join([*node.codegen_args(), *node.codegen_kwargs()])
    write_line(f"{node.get_name()} = {node.python_kernel_name}.directly({arguments})")


def call_operators_directly() -> None:
    if importlib.util.find_spec(_HOOKS):
        hooks = importlib.import_module(_HOOKS)
        for name in "launch", "launch_backward":
            hook = hooks.CustomCodegen(python=_write_call)
            hooks.CUSTOM_EXTERN_KERNEL_CODEGEN[f"torch.ops.normc.{name}.default"] = hook
