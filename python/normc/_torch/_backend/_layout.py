"""Makes a graph's convolutions channels-last, and lets its tensors change their memory format.

Inductor would do the first itself, but it gives an operator the strides that it was traced with,
and so would copy each operand and result of normc's. No format is predicted here. A tensor that may
have moved is never viewed, and is put back wherever its strides could be seen.
"""

import dataclasses
import operator
from collections.abc import Callable, Collection
from typing import Any

import torch
from torch.fx import Graph, Node

from normc._torch import _formulas
from normc._torch._backend import _facts, _nodes

_CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}
_RESHAPES = {"view": "reshape", "view_as": "reshape_as"}
# Parts of the names of functions whose results, or whose choice of kernel, depend on strides.
_SENSITIVE = ("stride", "storage", "data_ptr", "is_contiguous", "_complex", "attention", "_like")


def can_convert(node: Node) -> bool:
    """Whether it is a convolution of a batch of images or videos."""
    if not _nodes.is_convolution(node) or len(node.args) < 2:
        return False
    facts = [*map(_facts.fact_of, (node, *node.args[:2]))]
    return {len(fact.shape) if fact else 0 for fact in facts} in ({4}, {5})


def is_grouped(convolution: Node) -> bool:
    """cuDNN can be many times slower on these when channels-last, but not on depthwise ones."""
    groups = _nodes.argument(convolution, 6, "groups")
    return groups not in (None, 1) and _facts.need_fact(convolution.args[1]).shape[1] > 1


def is_beside_convolution(norm: Node) -> bool:
    """Whether a convolution reaches the norm, or the norm one, through pointwise work alone."""
    for step in (lambda node: node.all_input_nodes), (lambda node: list(node.users)):
        waiting, seen = [norm], {norm}
        while waiting:
            for node in set(step(waiting.pop())) - seen:
                seen.add(node)
                if can_convert(node):
                    return True
                if _nodes.is_fusible(node) and len(seen) < 32:
                    waiting.append(node)
    return False


def _fails_in_other_formats(node: Node) -> bool:
    """Some of PyTorch's functions view their operands, and so count on their strides."""

    def runs(reorder: Callable[[list[int]], list[int]]) -> bool:
        def stand_in(operand: Node) -> Any:
            if not (fact := _facts.fact_of(operand)):
                return _facts.number_of(operand)
            strides = _formulas.find_dense_strides(fact.shape, reorder([*range(len(fact.shape))]))
            return dataclasses.replace(fact, strides=tuple(strides)).stand_in()

        args, kwargs = torch.fx.map_arg((node.args, node.kwargs), stand_in)
        try:
            target: Any = node.target
            (getattr(torch.Tensor, target) if isinstance(target, str) else target)(*args, **kwargs)
        except Exception:  # Whatever stops it.
            return False
        return True

    if not any(
        len(fact.order) > 1 for fact in filter(None, map(_facts.fact_of, node.all_input_nodes))
    ):
        return False
    others = (lambda dims: [*dims[:1], *dims[2:], *dims[1:2]]), (lambda dims: dims[::-1])
    return not all(map(runs, others)) and runs(list)


def _sees_strides(node: Node) -> bool:
    if _nodes.is_normc(node) or node.target is operator.getitem:
        return False
    if body := _nodes.find_checkpointed(node):
        return not _is_transparent(body)
    if not _nodes.is_plain(node) or any(word in _nodes.name_of(node) for word in _SENSITIVE):
        return True
    if node.target == "view" and _facts.fact_of(node):
        return any(isinstance(each, torch.dtype) for each in (*node.args, *node.kwargs.values()))
    if node.target not in _RESHAPES and _fails_in_other_formats(node):
        return True
    # A result that could not be put back must not move.
    fact, parts = _facts.fact_of(node), _facts.list_parts(node)
    if parts and any(user.target is not operator.getitem for user in node.users):
        return True
    if results := [fact] if fact else parts:
        return not _facts.find_base(node) and not all(each.is_dense for each in results)
    return bool(_facts.storages_of(node))


def _find_pinned(graph: Graph, pins_outputs: bool) -> frozenset[object]:
    """The memory whose layout or whose aliases can be seen."""
    seen: list[Node] = []
    for node in graph.nodes:
        if node.op != "output" or pins_outputs:
            seen += node.all_input_nodes if _sees_strides(node) else _nodes.list_changed(node)
    return _facts.storages_of(*seen)


def _is_transparent(body: Graph) -> bool:
    """Whether a checkpoint takes any formats, and returns dense tensors that share no memory."""
    (output,) = body.find_nodes(op="output")
    inputs = _facts.storages_of(*body.find_nodes(op="placeholder"))
    results = [node for node in output.all_input_nodes if _facts.storages_of(node)]
    return (
        all((fact := _facts.fact_of(node)) and fact.is_dense for node in results)
        and len(_facts.storages_of(*results) - inputs) == len(results)
        and not inputs & _find_pinned(body, pins_outputs=False)
    )


def loosen(graph: Graph, moved: Collection[Node], converts: bool, is_inner: bool = False) -> None:
    """`moved` may have other formats than their examples. So may all inputs of an inner graph."""
    pinned = _find_pinned(graph, pins_outputs=not is_inner)
    loose = set(graph.find_nodes(op="placeholder") if is_inner else ())
    for node in list(graph.nodes):
        base = _facts.find_base(node)
        is_loose = base in loose if base else not loose.isdisjoint(node.all_input_nodes)
        if body := _nodes.find_checkpointed(node):
            is_loose = _is_transparent(body)
            loosen(body, moved, converts, is_loose)
        elif converts and can_convert(node):
            _convert(node)
            is_loose = True
        if not (is_loose or node in moved) or not (
            _facts.storages_of(node) or _nodes.is_normc(node)
        ):
            continue
        if node.op == "call_method" and node.target in _RESHAPES:
            node.target = _RESHAPES[node.target]
            node.args, node.kwargs = (*node.args, *node.kwargs.values()), {}
        elif converts and _would_undo_conversion(node):
            node.target, node.args = "to", (*node.args, _facts.need_fact(node).dtype)
        if _facts.fact_of(node) and _facts.storages_of(node) & pinned:
            _put_back(node)
        else:
            loose.add(node)


def _would_undo_conversion(node: Node) -> bool:
    """Whether it is a `contiguous()` that did nothing, or that only convolutions read."""
    if node.target != "contiguous" or len(node.args) + len(node.kwargs) > 1:
        return False
    return _nodes.is_view(node) or all(map(can_convert, node.users))


def _convert(convolution: Node) -> None:
    """The weight stays as it is, because the backward would keep a converted copy of it."""
    graph, operand = convolution.graph, _nodes.operand_of(convolution)
    layout = _CHANNELS_LAST[len(_facts.need_fact(operand).shape)]
    with graph.inserting_before(convolution):
        converted = graph.call_method("contiguous", (operand,), {"memory_format": layout})
    _facts.inherit(converted, operand)
    convolution.update_arg(0, converted)


def _put_back(node: Node) -> None:
    """Copies a new tensor into its example's format. Inductor drops a copy that changes nothing."""
    graph, fact, users = node.graph, _facts.need_fact(node), list(node.users)
    dims = range(len(fact.shape))
    places = dict(zip(sorted(fact.order), fact.order, strict=True))
    order = [places.get(dim, dim) for dim in dims]
    formats = {tuple(dims): torch.contiguous_format}
    if len(dims) in _CHANNELS_LAST:
        formats[(0, *dims[2:], 1)] = _CHANNELS_LAST[len(dims)]
    named = [f for o, f in formats.items() if [d for d in o if d in places] == fact.order]
    steps: list[Any] = [("clone", (), {"memory_format": (*named, torch.contiguous_format)[0]})]
    if not named:
        steps = [("permute", (order,), {}), *steps, ("permute", ([*map(order.index, dims)],), {})]
    result = node
    for method, args, kwargs in steps:
        with graph.inserting_after(result):
            result = graph.call_method(method, (result, *args), kwargs)
        _facts.inherit(result, node)
    for user in users:
        user.replace_input_with(node, result)
