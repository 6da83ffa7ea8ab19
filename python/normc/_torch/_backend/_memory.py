"""Refuses a region that would need more memory than inductor, or keep what later changes."""

import collections
import operator
from collections.abc import Mapping, Sequence

from torch.fx import Graph, Node
from torch.nn import Parameter

from normc._core._errors import Error
from normc._torch import _shapes
from normc._torch._backend import _facts, _nodes, _spelling
from normc._torch._backend._regions import Region
from normc._torch._backend._spelling import Call, RefusedError

_ADDITIVE = frozenset(["add", "sub", "neg", "output"])
_TOLERANCE = 0.01


def list_kept(region: Region, call: Call) -> list[Node]:
    """Returns the operands that the backward needs."""
    tensors = [node for node in call.inputs if _facts.fact_of(node)]
    wanted = [i for i, node in enumerate(tensors) if _facts.need_fact(node).requires_grad]
    if not (wanted and region.trains):
        return []
    try:
        count = len(_shapes.describe(call.packed, wanted).results)
        return [tensors[i] for i in _shapes.find_kept(call.packed, wanted, count).tensors]
    except Error as error:
        raise RefusedError(str(error).partition("\n")[0]) from None


def find_last_changes(graph: Graph) -> dict[object, Node]:
    """Returns the last node that may change each storage."""
    last: dict[object, Node] = {}
    for node in graph.nodes:
        is_unknown = _nodes.is_barrier(node) and not _nodes.find_checkpointed(node)
        changed = node.all_input_nodes if is_unknown else _nodes.list_changed(node)
        if node.op != "output":
            last |= dict.fromkeys(_facts.storages_of(*changed), node)
    return last


def check_unchanged(region: Region, kept: Sequence[Node], last: Mapping[object, Node]) -> None:
    """PyTorch may have kept only a sum or a cast of these, and so allowed a change to them."""
    if any(last[each] > region.members[-1] for each in _facts.storages_of(*kept) & last.keys()):
        raise RefusedError("its backward needs a tensor that may later change in place")


def check_kept(region: Region, kept: Sequence[Node]) -> None:
    """For the backward, inductor keeps one tensor of each norm, however many were added into it."""
    extra = [node for node in kept if region.is_large(node) and not _is_kept_anyway(node)]
    if len(extra) > max(1, sum(map(_nodes.is_norm, region.members))):
        raise RefusedError("its backward would keep more tensors than inductor's")


def _is_kept_anyway(node: Node) -> bool:
    """Whether some reader's derivative depends on its value, other than a norm's."""
    maker = _nodes.find_maker(node)
    is_weight = isinstance(maker.meta.get(_facts.EXAMPLE), Parameter)
    return is_weight or any(map(_needs_value, _nodes.list_readers(maker)))


def _needs_value(reader: Node) -> bool:
    if _nodes.is_norm(reader) or _nodes.is_reduction(reader):
        return False
    is_scaling = reader.target in (operator.mul, operator.truediv) and (
        len([*filter(_facts.fact_of, reader.all_input_nodes)]) == 1
    )
    return not (is_scaling or _nodes.name_of(reader) in _ADDITIVE or _spelling.is_cast(reader))


class Lifetimes:
    """The bytes that are alive at each node of a graph with no backward, before any is replaced.

    Inductor writes a pointwise result over a dead operand, so its peak is at one of the nodes that
    it does not fuse. A call has all its operands and results alive at once.
    """

    def __init__(self, graph: Graph) -> None:
        self._sizes: dict[object, int] = {}
        self._ends: dict[object, int] = {}
        self._places = {node: place for place, node in enumerate(graph.nodes)}
        changes: collections.Counter[int] = collections.Counter()
        resident = 0
        for node, place in self._places.items():
            self._ends |= dict.fromkeys(_facts.storages_of(node, *node.all_input_nodes), place)
            if fact := _facts.fact_of(node):
                for storage in _facts.storages_of(node) - self._sizes.keys():
                    is_resident = node.op == "placeholder"
                    resident += fact.nbytes if is_resident else 0
                    self._sizes[storage] = 0 if is_resident else fact.nbytes
                    changes[place] += self._sizes[storage]
        freed: collections.Counter[int] = collections.Counter()
        for storage, size in self._sizes.items():
            freed[self._ends[storage]] += size
        self._after: list[int] = []
        alive = peak = 0
        for node, place in self._places.items():
            alive += changes[place]
            peak = peak if _nodes.is_fusible(node) else max(peak, alive)
            alive -= freed[place]
            self._after.append(alive)
        self._allowed = peak + _TOLERANCE * (peak + resident)

    def check(self, region: Region, inputs: Sequence[Node]) -> None:
        if sum(map(region.is_large, region.outputs)) < 2:
            return
        last = self._places[region.members[-1]]
        dying = [each for each in _facts.storages_of(*inputs) if self._ends.get(each, last) <= last]
        alive = self._after[last] + sum(self._sizes.get(each, 0) for each in dying)
        # Such a node is computed later, and until then its operand is alive in its place.
        alive -= sum(
            _facts.need_fact(node).nbytes for node in region.repeated if not _nodes.is_view(node)
        )
        if alive > self._allowed:
            raise RefusedError("it would need more memory at once than inductor")
