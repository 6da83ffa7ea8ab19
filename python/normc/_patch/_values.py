"""Tensors and numbers that write what is done with them into an FX graph.

Each carries an example value. Ranks, dtypes, devices and layouts are the example's, and are the
same in every call that the graph serves. Sizes and floats stay symbolic, and a branch on one
becomes an assertion.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.fx import Graph, Node
from torch.utils._pytree import tree_leaves

from normc._patch._layout import Unfit

_FIXED = frozenset(
    {"device", "dim", "dtype", "element_size", "get_device", "is_complex", "is_contiguous"}
    | {"is_cpu", "is_cuda", "is_floating_point", "is_meta", "is_nested", "is_sparse", "itemsize"}
    | {"layout", "ndim", "ndimension"}
)
_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor")
_OTHER_OPERATORS = ("lt", "le", "gt", "ge", "eq", "ne", "neg", "abs", "invert")


def _map(function: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, slice):
        return slice(*_map(function, (value.start, value.stop, value.step)))
    if isinstance(value, dict):
        return {key: _map(function, item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return (list if isinstance(value, list) else tuple)(_map(function, v) for v in value)
    return function(value)


def _is_symbolic(value: object) -> bool:
    return type(value) in (Value, Number)


def _example_of(value: Any) -> Any:
    return value._example if _is_symbolic(value) else value


def are_one_tensor(one: Any, other: Any) -> bool:
    """As a tensor and the result of its in-place change are."""
    return type(one) is Value and type(other) is Value and one._example is other._example


class Tracer:
    def __init__(self) -> None:
        self.graph = Graph()
        self._tensors: list[Value] = []
        self._needs_gradients = torch.is_grad_enabled()

    def add_operand(self, example: Tensor | float) -> Any:
        value = self._wrap(example, self.graph.placeholder(f"operand{len(self.graph.nodes)}"))
        if isinstance(example, Tensor):
            self._tensors.append(value)
        return value

    def record(self, target: Any, /, *args: Any, **kwargs: Any) -> Any:
        """`target` is a function, or the name of a method."""
        if not torch._C._is_fwd_grad_enabled():  # `Function.apply` has turned it off.
            raise Unfit("its forward calls an autograd function with a backward of its own")
        name = target if isinstance(target, str) else getattr(target, "__name__", "a function")
        leaves = tree_leaves((args, kwargs))
        if any(isinstance(leaf, Tensor) and type(leaf) is not Value for leaf in leaves):
            raise Unfit("its forward uses a tensor that is neither an input nor the layer's own")
        examples, keywords = _map(_example_of, (args, kwargs))
        function = getattr(Tensor, target) if isinstance(target, str) else target
        result = function(*examples, **keywords)
        subject = examples[1] if target is getattr else name
        if subject in _FIXED:
            return result
        if subject in ("shape", "size") and isinstance(result, tuple):
            return _Shape(args[0].size(dim) for dim in range(len(result)))
        tensors = [value for value in leaves if type(value) is Value]
        parts = result if isinstance(result, tuple) else (result,)
        if tensors and subject not in ("size", "numel") and not all(map(torch.is_tensor, parts)):
            raise Unfit(f"its forward uses '{subject}' of a tensor, which cannot be traced")

        nodes: dict[int, Node] = {}
        if self._needs_gradients and not torch.is_grad_enabled():
            nodes = {
                id(value): self.graph.call_method("detach", (value._node,))
                for value in tensors
                if value._example is not result
            }
        if tensors and _is_widened(tensors[0]._example, parts[0]):
            # Autocast may be the cause, and a tensor function takes no notice of that.
            first = nodes.get(id(tensors[0]), tensors[0]._node)
            nodes[id(tensors[0])] = self.graph.call_method("float", (first,))
        written = _map(lambda value: nodes.get(id(value)) or self._write(value), (args, kwargs))
        kind = "call_method" if isinstance(target, str) else "call_function"
        return self._wrap(result, self.graph.create_node(kind, target, *written))

    def require(self, condition: "Number") -> None:
        self.graph.call_function(torch._assert, (condition._node, "a branch of the forward"))

    def _write(self, value: Any) -> Any:
        if _is_symbolic(value):
            return value._node
        if isinstance(value, torch.device) and value == self._tensors[0]._example.device:
            return self.graph.call_function(getattr, (self._tensors[0]._node, "device"))
        return value

    def _wrap(self, example: Any, node: Node) -> Any:
        if isinstance(example, tuple):
            parts = [
                self.graph.call_function(operator.getitem, (node, i)) for i in range(len(example))
            ]
            return type(example)(list(map(self._wrap, example, parts)))
        value: Any = Number()
        if isinstance(example, Tensor):
            value = Tensor._make_subclass(Value, example.detach())
        value._tracer, value._node, value._example = self, node, example
        return value


def _is_widened(operand: Tensor, result: object) -> bool:
    is_narrow = operand.dtype in (torch.float16, torch.bfloat16)
    return is_narrow and isinstance(result, Tensor) and result.dtype == torch.float32


class _Shape(tuple[Any, ...]):
    def __getitem__(self, index: Any) -> Any:
        part = super().__getitem__(index)
        return _Shape(part) if isinstance(index, slice) else part

    def numel(self) -> Any:
        return self[0] * self[1:].numel() if self else 1


class _Symbolic:
    _tracer: Tracer
    _node: Node
    _example: Any

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        tracer = next(v._tracer for v in tree_leaves((args, kwargs)) if _is_symbolic(v))
        return tracer.record(func, *args, **kwargs)


class Number(_Symbolic):
    """It is no real `int` or `float`, whose value C code could take unseen."""

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._example)

    def _fixed(self) -> Any:
        self._tracer.require(self._tracer.record(operator.eq, self, self._example))
        return self._example

    def __bool__(self) -> bool:
        outcome = bool(self._example)
        test = operator.ne if outcome else operator.eq
        if type(self._example) is not bool:
            self._tracer.require(self._tracer.record(test, self, 0))
        else:
            self._tracer.require(self if outcome else self._tracer.record(operator.not_, self))
        return outcome

    def __index__(self) -> int:
        return operator.index(self._fixed())

    def __int__(self) -> int:
        return int(self._fixed())

    def __float__(self) -> float:
        return float(self._fixed())

    def __hash__(self) -> int:
        return hash(self._fixed())

    def __format__(self, specification: str) -> str:
        """Forwards write their messages before they know whether they will need them."""
        return format(self._example, specification)


class Value(_Symbolic, Tensor):
    """It is a real tensor, so code that is not traced makes an unknown tensor, and no crash."""

    __hash__ = object.__hash__

    def __getattribute__(self, name: str) -> Any:
        if name.startswith("_"):
            return object.__getattribute__(self, name)
        if callable(getattr(Tensor, name)):
            return partial(self._tracer.record, name, self)
        return self._tracer.record(getattr, self, name)

    def __setattr__(self, name: str, value: object) -> None:
        if not name.startswith("_"):
            raise Unfit(f"its forward sets '{name}' of a tensor")
        object.__setattr__(self, name, value)

    def __len__(self) -> int:
        return int(self.size(0))

    def __format__(self, specification: str) -> str:
        return "a tensor"

    def _refuse_value(self) -> Any:
        raise Unfit("its forward reads the value of a tensor into Python")

    __bool__ = __float__ = __index__ = __int__ = _refuse_value

    def __setitem__(self, index: object, value: object) -> None:
        raise Unfit("its forward assigns to a part of a tensor")


def _define_operator(cls: type, name: str, is_reflected: bool = False) -> None:
    function = getattr(operator, f"__{name}__")

    def method(self: _Symbolic, *others: object) -> Any:
        return self._tracer.record(
            function, *((*others, self) if is_reflected else (self, *others))
        )

    setattr(cls, f"__r{name}__" if is_reflected else f"__{name}__", method)


def _define_operators() -> None:
    for cls in Number, Value:
        for name in _ARITHMETIC + _OTHER_OPERATORS:
            _define_operator(cls, name)
        for name in _ARITHMETIC:
            _define_operator(cls, name, is_reflected=True)
    for name in *(f"i{name}" for name in _ARITHMETIC), "getitem":
        _define_operator(Value, name)


_define_operators()
