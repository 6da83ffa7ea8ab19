"""Copies nodes into the graph of a tensor function, and asks the compiler which ones it takes."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch.fx import Graph, Node

from normc._core._errors import Error
from normc._torch import _packing, _shapes, _writer
from normc._torch._backend import _facts, _nodes

_FLOATS = torch.float16, torch.bfloat16, torch.float32, torch.float64
_CASTS = frozenset(["to", "type", "type_as", "float", "double", "half", "bfloat16"])
_REFUSAL, _NEEDS_CASTS = "normc_refusal", "normc_needs_casts"


class RefusedError(Exception):
    """Why some nodes stay with inductor, as a clause."""


@dataclasses.dataclass(frozen=True)
class Call:
    """A tensor function of some nodes, typed for their examples."""

    inputs: Sequence[Node]
    packed: _packing.Packed
    """Its tensors are stand-ins."""
    description: _shapes.Description


def is_cast(node: Node) -> bool:
    return node.op == "call_method" and node.target in _CASTS


def _copy(graph: Graph, node: Node, find: Callable[[Node], Node]) -> Node:
    fact = _facts.fact_of(node)
    if is_cast(node) and fact and "memory_format" not in node.kwargs:
        # The operands are all on one device, and a second tensor gives only its dtype.
        return graph.call_method("to", (find(_nodes.operand_of(node)), fact.dtype))
    changed = _nodes.list_changed(node)

    def find_cast(operand: Node) -> Node:
        own = _facts.fact_of(operand)
        if node.meta.get(_NEEDS_CASTS) and own and own.dtype in _FLOATS and operand not in changed:
            return graph.call_method("to", (find(operand), _list_facts(node)[0].dtype))
        return find(operand)

    args: Any = torch.fx.map_arg((node.args, node.kwargs), find_cast)
    return graph.create_node(node.op, node.target, *args)


def _list_facts(node: Node) -> list[_facts.Fact]:
    fact = _facts.fact_of(node)
    return [fact] if fact else _facts.list_parts(node)


def write(members: Sequence[Node], outputs: Sequence[Node]) -> Call:
    """`members` are in the graph's order."""
    graph, inputs = Graph(), []
    copies: dict[Node, Node] = {}

    def find(node: Node) -> Node:
        if node not in copies:
            inputs.append(node)
            copies[node] = graph.placeholder(f"a{len(inputs)}")
        return copies[node]

    for node in members:
        copies[node] = _copy(graph, node, find)
    results = [copies[node] for node in outputs]
    is_tuple = len(outputs) == 1 and not _facts.fact_of(outputs[0])
    graph.output(results[0] if is_tuple else tuple(results))

    values = [f.stand_in() if (f := _facts.fact_of(n)) else _facts.number_of(n) for n in inputs]
    if any(value is None for value in values):
        raise RefusedError("an operand is no plain tensor, or has a size that depends on data")
    norms = [_nodes.name_of(node) for node in members if _nodes.is_norm(node)]
    try:
        packed = _packing.pack(_writer.define(graph, f"fused_{(*norms, 'norm')[0]}"), values, {})
        description = _shapes.describe(packed)
    except Error as error:
        reason = str(error).partition("\n")[0].rpartition("error: ")[2]
        raise RefusedError(reason) from None
    expected = [(fact.shape, fact.dtype) for node in outputs for fact in _list_facts(node)]
    if [(result.shape, result.dtype) for result in description.results] != expected:
        raise RefusedError("a result would have another dtype or shape than PyTorch's")
    return Call(inputs, packed, description)


def find_refusal(node: Node) -> str | None:
    """Says why the node cannot be in a tensor function."""
    if _REFUSAL not in node.meta or node.meta[_REFUSAL][0] is not node:
        try:
            _check(node)
            node.meta[_REFUSAL] = node, None
        except RefusedError as refusal:
            node.meta[_REFUSAL] = node, str(refusal)
    reason: str | None = node.meta[_REFUSAL][1]
    return reason


def forget(graph: Graph) -> None:
    for node in graph.nodes:
        node.meta.pop(_REFUSAL, None)
        node.meta.pop(_NEEDS_CASTS, None)


def _check(node: Node) -> None:
    results = _list_facts(node)
    operands = [fact for each in node.all_input_nodes for fact in _list_facts(each)]
    if not (results and operands and _nodes.is_plain(node)):
        raise RefusedError("its tensors are not plain, or have sizes that depend on data")
    if _nodes.list_changed(node) and node.target not in (F.batch_norm, F.instance_norm):
        raise RefusedError("it changes a tensor in place")
    if any(fact.dtype not in (*_FLOATS, torch.bool) or not fact.numel for fact in results):
        raise RefusedError("it is empty, or not of floats")
    if len({fact.device for fact in results + operands}) > 1:
        raise RefusedError("its operands are on two devices")
    if node.target is F.rms_norm and results[0].dtype.itemsize == 2 and torch.__version__ < "2.11":  # noqa: SIM102
        if _nodes.name_arguments(node)["eps"] is None:
            raise RefusedError("this PyTorch may have another default for eps")
    if _nodes.is_part(node):
        if not isinstance(node.args[1], int):
            raise RefusedError("it is no single part of a tuple")
        return
    node.meta[_NEEDS_CASTS] = False
    try:
        write([node], [node])
    except RefusedError:
        # Autocast casts an operation's floats to the dtype of its result.
        node.meta[_NEEDS_CASTS] = True
        write([node], [node])
