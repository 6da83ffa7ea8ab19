"""Replaces a region by a call of the operator `normc.call`, as tracing would have recorded it."""

import operator

import torch
from torch.fx import Node

from normc._torch._backend import _facts
from normc._torch._backend._regions import Region
from normc._torch._backend._spelling import Call


def splice(region: Region, call: Call) -> tuple[list[Node], list[Node]]:
    """Returns the results that lie otherwise in memory than before, and the copies that update."""
    graph, packed = region.seed.graph, call.packed
    tensors = [node for node in call.inputs if _facts.fact_of(node)]
    numbers = [
        [node for node in call.inputs if type(_facts.number_of(node)) is kind]
        for kind in (int, float)
    ]
    moved, updates = [], []
    with graph.inserting_before(region.place):
        results = graph.call_function(
            torch.ops.normc.call.default, (packed.key, packed.arguments, tensors, *numbers)
        )
        _facts.inherit(results, region.seed)
        del results.meta[_facts.EXAMPLE]
        _facts.record(results, None, ())
        for i, (old, result) in enumerate(
            zip(region.outputs, call.description.results, strict=True)
        ):
            new = graph.call_function(operator.getitem, (results, i))
            _facts.inherit(new, old)
            for user in list(old.users):
                if user not in region.members or user in region.repeated:
                    user.replace_input_with(old, new)
            fact = _facts.need_fact(old)
            order = result.order or range(len(fact.shape))
            if [dim for dim in order if fact.shape[dim] != 1] != fact.order:
                moved.append(new)
        # A marker follows a single result, and the new value of each argument that is changed.
        first = max(len(region.outputs), 2)
        for i, index in enumerate(call.description.updated):
            value = graph.call_function(operator.getitem, (results, first + 2 * i))
            updates.append(graph.call_method("copy_", (tensors[index], value)))
            _facts.inherit(updates[-1], tensors[index])
    for node in reversed(region.members):
        if node not in region.repeated:
            graph.erase_node(node)
    return moved, updates
