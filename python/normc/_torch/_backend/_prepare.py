"""Rewrites a graph into an equal one, in which regions can grow further."""

import collections
import dataclasses
import operator
from typing import Any

import torch
import torch.nn.functional as F
from torch.fx import Graph, Node

from normc._torch._backend import _facts, _nodes

# The first parameters of the functions that torch.nn.functional's norms call.
_STATISTICS = "input weight bias running_mean running_var"
_INNER_NORMS = {
    torch.layer_norm: (F.layer_norm, "input normalized_shape weight bias eps"),
    torch.rms_norm: (F.rms_norm, "input normalized_shape weight eps"),
    torch.group_norm: (F.group_norm, "input num_groups weight bias eps"),
    torch.batch_norm: (F.batch_norm, f"{_STATISTICS} training momentum eps"),
    torch.instance_norm: (F.instance_norm, f"{_STATISTICS} use_input_stats momentum eps"),
}
_RESHAPING = frozenset(
    [
        *["as_strided_", "detach_", "requires_grad_", "resize_", "resize_as_", "set_", "squeeze_"],
        *["swapaxes_", "swapdims_", "t_", "transpose_", "unsqueeze_"],
    ]
)
# Autocast treats these alike in place and out of it.
_ARITHMETIC = frozenset(["add_", "sub_", "mul_", "div_", "iadd", "isub", "imul", "itruediv"])
_ACTIVATIONS = frozenset(["relu_", "sigmoid_", "tanh_"])


def prepare(graph: Graph) -> None:
    _facts.read(graph)
    _distrust_reshaped(graph)
    for node in graph.nodes:
        if node.target in _INNER_NORMS:
            function, parameters = _INNER_NORMS[node.target]
            named = dict(zip(parameters.split(), node.args, strict=False)) | dict(node.kwargs)
            node.target, node.args = function, ()
            node.kwargs = {name: named[name] for name in parameters.split() if name in named}
    _drop_idle_dropouts(graph)
    _spell_out_shapes(graph)
    _hoist_sizes(graph)
    _undo_in_place(graph)


def _distrust_reshaped(graph: Graph) -> None:
    """The example of a tensor that is reshaped in place shows only its last state."""
    stale = _facts.storages_of(*(n for n in graph.nodes if _nodes.name_of(n) in _RESHAPING))
    for node in graph.nodes:
        if _facts.storages_of(node) & stale:
            _facts.record(node, None, _facts.storages_of(node))


def _drop_idle_dropouts(graph: Graph) -> None:
    """These return their operand, though their examples are copies."""
    merged: dict[object, frozenset[object]] = {}
    for node in list(graph.nodes):
        if not merged.keys().isdisjoint(own := _facts.storages_of(node)):
            storages = [each for storage in own for each in merged.get(storage, [storage])]
            _facts.record(node, _facts.fact_of(node), storages)
        if node.target is not F.dropout:
            continue
        named = _nodes.name_arguments(node)
        fact = _facts.fact_of(node)
        if (
            (named["training"] is False or named["p"] == 0)
            and fact
            and fact == _facts.fact_of(named["input"])
        ):
            merged |= dict.fromkeys(own, _facts.storages_of(named["input"]))
            node.replace_all_uses_with(named["input"])
            graph.erase_node(node)


def _is_size(node: Node) -> bool:
    if node.target is getattr:
        return node.args[1] == "shape"
    return node.op == "call_method" and node.target == "size"


def _spell_out_shapes(graph: Graph) -> None:
    """Passes a symbolic shape as its extents, which a region can take as numbers."""
    for node in list(graph.nodes):
        shape = node.meta.get(_facts.EXAMPLE)
        users = [user for user in node.users if _nodes.is_plain(user) and _facts.fact_of(user)]
        if not (isinstance(shape, torch.Size) and users and _nodes.is_plain(node)):
            continue
        extents: list[Any] = []
        for dim, extent in enumerate(shape):
            if isinstance(extent, torch.SymInt):
                with graph.inserting_after(node):
                    extent, example = graph.call_function(operator.getitem, (node, dim)), extent  # noqa: PLW2901
                _facts.inherit(extent, node)
                extent.meta[_facts.EXAMPLE] = example
            extents.append(extent)
        for user in users:
            user.args, user.kwargs = torch.fx.map_arg(
                (user.args, user.kwargs),
                lambda each: tuple(extents) if each is node else each,  # noqa: B023
            )


def _hoist_sizes(graph: Graph) -> None:
    """Reads each symbolic size where it first appears, so that it keeps no later tensor alive."""
    first: dict[object, Node | tuple[Node, int]] = {}
    for node in list(graph.nodes):
        value = node.meta.get(_facts.EXAMPLE)
        if _facts.fact_of(node):
            for dim, extent in enumerate(value.shape):
                if isinstance(extent, torch.SymInt):
                    first.setdefault(extent.node.expr, (node, dim))
        if not isinstance(value, torch.SymInt) or _facts.number_of(node) is None:
            continue
        source = first.setdefault(value.node.expr, node)
        if source is node or not any(map(_is_size, [node, *node.all_input_nodes])):
            continue
        if isinstance(source, tuple):
            tensor, dim = source
            place = tensor.next
            while place.op == "placeholder":
                place = place.next
            with graph.inserting_before(place):
                source = first[value.node.expr] = graph.call_method("size", (tensor, dim))
            _facts.inherit(source, node)
        node.replace_all_uses_with(source)
        graph.erase_node(node)
    for node in reversed(graph.nodes):
        is_part = node.target is operator.getitem and _is_size(node.all_input_nodes[0])
        if not node.users and (is_part or _is_size(node)):
            graph.erase_node(node)


def _undo_in_place(graph: Graph) -> None:
    """Makes an in-place operation return a new tensor, where nothing could tell."""
    sharing: dict[object, list[Node]] = collections.defaultdict(list)
    for node in graph.nodes:
        for storage in _facts.storages_of(node):
            sharing[storage].append(node)
    last_barrier = None
    for node in list(graph.nodes):
        last_barrier = node if _nodes.is_barrier(node) else last_barrier
        if not (_nodes.is_plain(node) and _nodes.is_in_place(node) and node.args):
            continue
        target, fact = node.args[0], _facts.fact_of(node)
        if not (fact and fact.is_dense and fact.dtype.is_floating_point and _facts.fact_of(target)):
            continue
        (storage,) = _facts.storages_of(target)
        earlier = [each for each in sharing[storage] if each < node]
        if not all(map(_nodes.is_plain, earlier)) or (last_barrier and last_barrier > earlier[0]):
            continue
        later_uses = [(each, user) for each in earlier for user in each.users if user > node]
        example = target.meta[_facts.EXAMPLE]
        if any(each.meta[_facts.EXAMPLE] is not example for each, _ in later_uses):
            continue
        if not _respell(node):
            continue
        result = _narrow(node)
        for each, user in later_uses:
            user.replace_input_with(each, result)
        fresh = object()
        sharing[fresh] = [result, *(each for each in sharing[storage] if each > result)]
        for each in sharing[fresh]:
            _facts.record(
                each, _facts.fact_of(each), _facts.storages_of(each) - {storage} | {fresh}
            )


def _respell(node: Node) -> bool:
    name = _nodes.name_of(node)
    if not all(_facts.fact_of(n) or _facts.number_of(n) is not None for n in node.all_input_nodes):
        return False
    if name in _ARITHMETIC and node.target in _nodes.AUGMENTED:
        node.target = _nodes.AUGMENTED[node.target]
    elif name in _ARITHMETIC | _ACTIVATIONS:
        node.target = name[:-1] if node.op == "call_method" else getattr(torch, name[:-1])
    elif getattr(F, name, None) is node.target and not name.endswith("_"):
        named = _nodes.name_arguments(node)
        node.args, node.kwargs = (named.pop("input"),), named | {"inplace": False}
    else:
        return False
    return True


def _narrow(node: Node) -> Node:
    """Casts a result back, if it is no longer written into an operand that is narrower."""
    fact = _facts.need_fact(node)
    operands = [each.stand_in() for each in map(_facts.fact_of, node.all_input_nodes) if each]
    dtype = torch.result_type(operands[0], operands[-1])
    if dtype == fact.dtype:
        return node
    with node.graph.inserting_after(node):
        cast = node.graph.call_method("to", (node, fact.dtype))
    _facts.inherit(cast, node)
    node.replace_all_uses_with(cast, lambda user: user is not cast)
    _facts.record(node, dataclasses.replace(fact, dtype=dtype))
    return cast


@dataclasses.dataclass(frozen=True)
class SplitBias:
    """A convolution's bias as an addition of its own, which a region can take as inductor would."""

    convolution: Node
    bias: Node
    added: tuple[Node, ...]
    """The last is the sum."""

    def rejoin_unless_taken(self) -> None:
        graph, total = self.convolution.graph, self.added[-1]
        if list(self.convolution.users) == [total]:
            self.convolution.update_arg(2, self.bias)
            _facts.inherit(self.convolution, total)
            total.replace_all_uses_with(self.convolution)
            for node in reversed(self.added):
                graph.erase_node(node)


def split_biases(graph: Graph) -> list[SplitBias]:
    splits = []
    for node in filter(_nodes.is_convolution, list(graph.nodes)):
        if len(node.args) < 3:
            continue
        bias: Any = node.args[2]
        fact, weight, own = map(_facts.fact_of, (node, node.args[1], bias))
        if not (fact and weight and own and own.is_dense):
            continue
        ones = (1,) * (len(weight.shape) - 2)
        shaped = dataclasses.replace(own, shape=own.shape + ones, strides=own.strides + ones)
        with graph.inserting_before(node.next):
            added = [graph.call_function(torch.reshape, (bias, (-1, *ones)))]
            _facts.inherit(added[0], bias)
            _facts.record(added[0], shaped, _facts.storages_of(bias))
            if own.dtype != fact.dtype:  # Autocast would have done it.
                added.append(graph.call_method("to", (added[0], fact.dtype)))
                _facts.inherit(added[1], bias)
                _facts.record(added[1], dataclasses.replace(shaped, dtype=fact.dtype))
            total = graph.call_function(operator.add, (node, added[-1]))
        _facts.inherit(total, node)
        node.replace_all_uses_with(total, lambda user: user is not total)  # noqa: B023
        node.update_arg(2, None)
        _facts.record(node, fact)
        splits.append(SplitBias(node, bias, (*added, total)))
    return splits
