"""Sorts the nodes of Dynamo's graph by what they do. What is not known is taken to do anything."""

import inspect
import operator
from types import FunctionType
from typing import Any

import torch
import torch.nn.functional as F
from torch.fx import Graph, GraphModule, Node

from normc._torch._backend import _facts

NORMS = F.layer_norm, F.rms_norm, F.group_norm, F.batch_norm, F.instance_norm, F.normalize
AUGMENTED: dict[object, Any] = {
    getattr(operator, f"i{name}"): getattr(operator, f"__{name}__")
    for name in "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift".split()  # noqa: SIM905
}
# With the place of `dim` among their arguments.
_REDUCTIONS = {
    **dict.fromkeys(["sum", "mean", "var", "std", "var_mean", "std_mean", "amax", "amin"], 1),
    **dict.fromkeys(["norm", "linalg_norm", "linalg_vector_norm"], 2),
}
_PURE_MODULES = frozenset(
    [
        *["_operator", "builtins", "math", "torch", "torch.functional", "torch.nn.functional"],
        *["torch._C._nn", "torch._C._linalg", "torch._C._special", "torch._C._fft"],
    ]
)
# Inductor calls a library for these, or has their operands written out first.
_UNFUSED = ("conv", "linear", "mm", "matmul", "einsum", "attention", "max_pool", "fft")


def name_of(node: Node) -> str:
    return str(getattr(node.target, "__name__", node.target))


def argument(node: Node, place: int, name: str) -> Any:
    return node.args[place] if place < len(node.args) else node.kwargs.get(name)


def name_arguments(node: Node) -> dict[str, Any]:
    """For a call of a function that is written in Python."""
    assert callable(node.target)
    bound = inspect.signature(node.target).bind(*node.args, **node.kwargs)
    bound.apply_defaults()
    return dict(bound.arguments)


def is_plain(node: Node) -> bool:
    """Whether it is one of PyTorch's public functions on tensors, or arithmetic on sizes."""
    if node.op == "call_function":
        module = getattr(node.target, "__module__", None)
        if module not in _PURE_MODULES or name_of(node).startswith("_"):
            return False
    elif node.op != "call_method" or name_of(node).startswith("_"):
        return False
    # One with no value is there for its effect.
    return node.meta.get(_facts.EXAMPLE) is not None or node.target is operator.setitem


def is_normc(node: Node) -> bool:
    return node.target is torch.ops.normc.call.default


def is_barrier(node: Node) -> bool:
    """Whether it may change a mode, such as autocast, or any tensor. Nothing moves past it."""
    if node.op in ("placeholder", "get_attr") or is_plain(node) or is_normc(node):
        return False
    return name_of(node) != "_log_api_usage_once" and node.target is not operator.getitem


def is_in_place(node: Node) -> bool:
    """Whether it changes its first operand."""
    if node.target in AUGMENTED or node.target is operator.setitem:
        return True
    if isinstance(node.target, FunctionType) and is_plain(node):
        return bool(name_arguments(node).get("inplace")) or name_of(node).endswith("_")
    is_named_so = name_of(node).endswith("_") and node.target not in (operator.and_, operator.or_)
    return node.op.startswith("call") and is_named_so


def list_changed(node: Node) -> list[Node]:
    """Returns the operands that a node which is no barrier may change."""
    if not is_plain(node):
        return []
    found: list[Node] = []
    changed = [node.kwargs.get("out"), node.args[:1] if is_in_place(node) else ()]
    if node.target in (F.batch_norm, F.instance_norm):
        named = name_arguments(node)
        changed += [named["running_mean"], named["running_var"]] if is_norm(node) else []
    elif node.target is F.embedding:
        named = name_arguments(node)
        changed += [] if named["max_norm"] is None else [named["weight"]]
    elif any(word in name_of(node) for word in ("batch_norm", "instance_norm", "fake_quant")):
        changed += node.all_input_nodes[1:]
    torch.fx.map_arg(tuple(changed), found.append)
    return found


def is_norm(node: Node) -> bool:
    """A norm by given statistics is pointwise, and does not count."""
    if node.target not in NORMS:
        return False
    named = name_arguments(node)
    return bool(named.get("training", named.get("use_input_stats", True)))


def is_reduction(node: Node) -> bool:
    return name_of(node) in _REDUCTIONS and is_plain(node)


def is_view(node: Node) -> bool:
    """That includes a cast that returns its operand."""
    if is_part(node):
        return is_view(node.all_input_nodes[0])
    return is_plain(node) and _facts.find_base(node) is not None and not list_changed(node)


def is_part(node: Node) -> bool:
    """Whether it picks an item of a tuple."""
    if node.target is not operator.getitem or not isinstance(node.args[0], Node):
        return False
    return not isinstance(node.args[0].meta.get(_facts.EXAMPLE), torch.Tensor)


def is_convolution(node: Node) -> bool:
    return is_plain(node) and name_of(node).startswith("conv") and name_of(node).endswith("d")


def is_fusible(node: Node) -> bool:
    """Whether inductor would put it in one kernel with pointwise work before or after it."""
    if is_part(node):
        return is_fusible(node.all_input_nodes[0])
    return is_plain(node) and not any(word in name_of(node) for word in _UNFUSED)


def operand_of(norm: Node) -> Node:
    """The tensor that a norm or a reduction reduces."""
    return norm.all_input_nodes[0]


def list_reduced(norm: Node) -> set[int]:
    """The dimensions of its operand that a norm or a reduction runs over, in whole or in part."""
    rank = len(_facts.need_fact(operand_of(norm)).shape)
    dims: Any
    if norm.target in (F.layer_norm, F.rms_norm):
        dims = [*range(-len(name_arguments(norm)["normalized_shape"]), 0)]
    elif norm.target in (F.group_norm, F.batch_norm, F.instance_norm):
        first = {"group_norm": [1], "batch_norm": [0]}.get(name_of(norm), [])
        dims = [*first, *range(2, rank)]
    elif norm.target is F.normalize:
        dims = name_arguments(norm)["dim"]
    else:
        dims = norm.kwargs.get("axis", argument(norm, _REDUCTIONS[name_of(norm)], "dim"))
    listed = [dims] if type(dims) is int else dims if isinstance(dims, tuple | list) else []
    return {dim % max(rank, 1) for dim in listed if isinstance(dim, int)} or set(range(rank))


def list_readers(node: Node) -> list[Node]:
    """Its users, seen through views."""
    return [
        each for user in node.users for each in (list_readers(user) if is_view(user) else [user])
    ]


def find_maker(node: Node) -> Node:
    """The node itself, seen through views."""
    base = _facts.find_base(node)
    return find_maker(base) if base and is_view(node) else node


def find_checkpointed(node: Node) -> Graph | None:
    """The body of an activation checkpoint. Its placeholders are the node's further arguments."""
    if node.op != "call_function" or not name_of(node).endswith("_activation_checkpoint"):
        return None
    body = getattr(node.graph.owning_module, str(node.all_input_nodes[0].target), None)
    return body.graph if isinstance(body, GraphModule) else None
