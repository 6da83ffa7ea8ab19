"""Writes an FX graph of PyTorch's functions and methods as a tensor function.

The text depends only on what the graph computes, so equal graphs share a kernel, and have the same
key in every process. A cached or saved graph that holds the key finds the kernel once the process
has defined it again. Whether a function is in the vocabulary is for the compiler to say: a call
raises `CompileError` or `ArgumentError`, on fake tensors too.
"""

import builtins
import functools
import keyword
import math
import operator
from collections.abc import Iterable, Mapping
from typing import Any

import torch
import torch.nn.functional as F
from torch.fx import Graph, Node

from normc._core import _modules, _native
from normc._core._errors import Error

_HEADER = "import math\nimport torch\nimport torch.nn.functional as F\nfrom normc import fuse\n"
_MODULES: Mapping[str, Any] = {
    "F.": F,
    "torch.": torch,
    "torch.linalg.": torch.linalg,
    "torch.special.": torch.special,
    "math.": math,
    "": builtins,
}
_ARITHMETIC = {
    "add": "+",
    "sub": "-",
    "mul": "*",
    "truediv": "/",
    "floordiv": "//",
    "mod": "%",
    "pow": "**",
    "and": "&",
    "or": "|",
    "xor": "^",
}
_COMPARISONS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}
_BINARY: Mapping[object, str] = {
    **{getattr(operator, f"__{k}__"): sign for k, sign in (_ARITHMETIC | _COMPARISONS).items()},
    operator.is_: "is",
    operator.is_not: "is not",
}
_AUGMENTED = {getattr(operator, f"i{name}"): f"{sign}=" for name, sign in _ARITHMETIC.items()}
_UNARY: Mapping[object, str] = {
    operator.neg: "-",
    operator.pos: "+",
    operator.invert: "~",
    operator.not_: "not ",
}


class UnwritableError(Error):
    """A graph has a node with no spelling in a tensor function. The message is a sentence."""


def define(graph: Graph, name: str = "region") -> _native.Kernel:
    """Returns the kernel of `write(graph, name)`. It takes the placeholders' values by position."""
    return _parse(write(graph, name), name)


@functools.cache
def _parse(text: str, name: str) -> _native.Kernel:
    """The cache also keeps each kernel alive, for the graphs that hold only its key."""
    module = _modules.Module(f"{_HEADER}\n{text}".encode(), f"<{name}>")
    kernel: _native.Kernel = getattr(module, name)
    return kernel


def write(graph: Graph, name: str = "region") -> str:
    """Returns the function's definition. A `torch._assert` becomes an `assert`."""
    parameters = [node for node in graph.nodes if node.op == "placeholder"]
    others = [node for node in graph.nodes if node.op != "placeholder"]
    writer = _Writer(
        {node: f"a{i}" for i, node in enumerate(parameters)}
        | {node: f"v{i}" for i, node in enumerate(others)}
    )
    lines = [f"    {line}\n" for node in others for line in writer.write_node(node)]
    return f"@fuse\ndef {_identifier(name)}({writer.write_list(parameters)}):\n{''.join(lines)}"


def _identifier(name: object) -> str:
    if not (isinstance(name, str) and name.isascii() and name.isidentifier()):
        raise UnwritableError(f"{name!r} is not a name that a tensor function can use")
    if keyword.iskeyword(name):
        raise UnwritableError(f"{name!r} is a keyword of Python")
    return name


def _member(name: object) -> str:
    if _identifier(name).startswith("_") or not hasattr(torch.Tensor, str(name)):
        raise UnwritableError(f"{name!r} is not a public method or attribute of a tensor")
    return str(name)


def _name_function(function: Any) -> str:
    name = getattr(function, "__name__", type(function).__name__)
    short = name.removeprefix("linalg_").removeprefix("special_")
    if not short.startswith("_"):
        for prefix, module in _MODULES.items():
            if getattr(module, short, None) is function:
                return prefix + short
        # The functions of torch.nn.functional hand their first arguments on to these unchanged.
        internals: Any = torch._C
        if getattr(internals._nn, name, None) is function and hasattr(F, name):
            return f"F.{name}"
    raise UnwritableError(f"{name}() is not one of the functions that a tensor function can call")


class _Writer:
    def __init__(self, names: Mapping[Node, str]) -> None:
        self._names = names

    def write_node(self, node: Node) -> list[str]:
        name, target = self._names[node], node.target
        if node.op == "output":
            return [f"return {self._write_value(node.args[0])}"]
        if node.op not in ("call_function", "call_method"):
            raise UnwritableError(f"a tensor function has no {node.op}, as of {target!r}")
        if target is torch._assert:
            return [f"assert {self.write_list([*node.args, *node.kwargs.values()])}"]
        if target in _AUGMENTED:
            first, second = map(self._write_value, node.args)
            return [f"{name} = {first}", f"{name} {_AUGMENTED[target]} {second}"]
        return [f"{name} = {self._write_expression(node)}"]

    def _write_expression(self, node: Node) -> str:
        target, args = node.target, node.args
        if target in _BINARY:
            return f" {_BINARY[target]} ".join(map(self._write_value, args))
        if target in _UNARY:
            return _UNARY[target] + self._write_value(args[0])
        if target is operator.getitem:
            return f"{self._write_value(args[0])}[{self._write_index(args[1])}]"
        if target is getattr and len(args) == 2:
            return f"{self._write_value(args[0])}.{_member(args[1])}"
        method = target if node.op == "call_method" else getattr(target, "__name__", "")
        if node.op == "call_method" or getattr(torch.Tensor, str(method), None) is target:
            callee, args = f"{self._write_value(args[0])}.{_member(method)}", args[1:]
        else:
            callee = "abs" if target is operator.abs else _name_function(target)
        # Tracing fills these two in, and they mean nothing.
        keywords = [
            f"{_identifier(key)}={self._write_value(value)}"
            for key, value in node.kwargs.items()
            if key != "_stacklevel" and not (key == "out" and value is None)
        ]
        return f"{callee}({', '.join([*map(self._write_value, args), *keywords])})"

    def _write_index(self, index: object) -> str:
        if isinstance(index, list):
            # A tensor function would take it for a tuple, which means something else.
            raise UnwritableError("a tensor function cannot index with a list")
        if isinstance(index, slice):
            bounds = index.start, index.stop, index.step
            return ":".join("" if each is None else self._write_value(each) for each in bounds)
        if isinstance(index, tuple) and index and not any(isinstance(i, tuple) for i in index):
            return ", ".join(map(self._write_index, index))
        return self._write_value(index)

    def write_list(self, values: Iterable[object]) -> str:
        return ", ".join(map(self._write_value, values))

    def _write_value(self, value: object) -> str:
        if isinstance(value, Node):
            return self._names[value]
        if isinstance(value, tuple | list):
            return f"({self.write_list(value)}{',' if len(value) == 1 else ''})"
        if value is None or isinstance(value, bool | torch.dtype | torch.memory_format):
            return str(value)
        if value is Ellipsis:
            return "..."
        if isinstance(value, str):
            return ascii(str.__str__(value))
        if isinstance(value, int | float):
            # A subclass could print itself in any way.
            text = int.__repr__(value) if isinstance(value, int) else float.__repr__(value)
            text = text.replace("inf", "torch.inf").replace("nan", "torch.nan")
            return f"({text})" if text.startswith("-") else text
        raise UnwritableError(f"a tensor function cannot hold a constant {type(value).__name__}")
