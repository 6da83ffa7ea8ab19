"""Gathers the updates of running statistics and counters, which inductor launches one by one."""

import collections
from collections.abc import Collection

import torch
from torch.fx import Graph, Node

from normc._torch._backend import _facts, _nodes


def _is_count(node: Node) -> bool:
    fact = _facts.fact_of(node)
    if node.target != "add_" or node.users or node.kwargs or not fact or fact.shape:
        return False
    return fact.dtype == torch.int64 and type(node.args[1]) is int


def gather(graph: Graph, copies: Collection[Node]) -> None:
    """Puts each of `copies` off until something could see it."""
    waiting: list[Node] = []
    changed: set[object] = set()
    for node in list(graph.nodes):
        if _nodes.is_barrier(node) or changed & _facts.storages_of(*node.all_input_nodes):
            _merge(waiting, node)
            waiting, changed = [], set()
        if node in copies or _is_count(node):
            waiting.append(node)
            changed |= _facts.storages_of(node)


def _merge(updates: list[Node], place: Node) -> None:
    groups = collections.defaultdict(list)
    for node in updates:
        fact = _facts.need_fact(node)
        groups[node.target, fact.dtype, fact.device].append(node)
    for (method, *_), group in groups.items():
        operands = tuple([node.args[i] for node in group] for i in range(2))
        with place.graph.inserting_before(place):
            place.graph.call_function(getattr(torch, f"_foreach_{method}"), operands)
        for node in group:
            place.graph.erase_node(node)
