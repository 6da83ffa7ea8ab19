"""Replaces the norms of Dynamo's graph, with the work around them, by calls of tensor functions."""

import dataclasses
from collections.abc import Iterator

from torch.fx import Graph, GraphModule, Node

from normc._torch._backend import (
    _cost,
    _facts,
    _layout,
    _memory,
    _nodes,
    _prepare,
    _regions,
    _spelling,
    _updates,
)
from normc._torch._backend._regions import Region
from normc._torch._backend._report import Decision, describe
from normc._torch._backend._spelling import Call, RefusedError
from normc._torch._backend._splice import splice

# Under these, a tensor may have a batch dimension or a tangent that its example does not show.
_TRANSFORMS = ("_increment_nesting", "_enter_dual_level")


@dataclasses.dataclass(frozen=True)
class Settings:
    takes_all: bool = False
    """Whether to take every norm that it can, whatever the cost."""
    has_cuda_graphs: bool = False
    converts_layout: bool = True


@dataclasses.dataclass
class Outcome:
    decisions: list[Decision] = dataclasses.field(default_factory=list)
    owns_layout: bool = False
    """Whether inductor must leave the formats of the convolutions as they are."""


def _list_graphs(graph: Graph) -> Iterator[Graph]:
    yield graph
    for body in filter(None, map(_nodes.find_checkpointed, graph.nodes)):
        yield from _list_graphs(body)


def rewrite(module: GraphModule, settings: Settings) -> Outcome:
    graphs = list(dict.fromkeys(_list_graphs(module.graph)))
    for graph in graphs:
        _prepare.prepare(graph)
    rewriter = _Rewriter([node for graph in graphs for node in graph.nodes], settings)
    for graph in graphs:
        splits = _prepare.split_biases(graph)
        rewriter.take_norms(graph)
        for split in splits:
            split.rejoin_unless_taken()
    converts = rewriter.converts and rewriter.outcome.owns_layout
    if converts or rewriter.moved:
        _layout.loosen(module.graph, rewriter.moved, converts)
    if rewriter.updates:
        _updates.gather(module.graph, rewriter.updates)
    for graph in graphs:
        _facts.forget(graph)
        _spelling.forget(graph)
        graph.lint()  # type: ignore[no-untyped-call]
        graph.owning_module.recompile()
    return rewriter.outcome


class _Rewriter:
    def __init__(self, nodes: list[Node], settings: Settings) -> None:
        self.settings, self.outcome = settings, Outcome()
        self.moved: set[Node] = set()
        self.updates: set[Node] = set()
        self.is_host_bound = _cost.is_host_bound(nodes)
        self.is_transformed = any(_nodes.name_of(node).endswith(_TRANSFORMS) for node in nodes)
        self.converts = settings.converts_layout and not any(
            map(_layout.is_grouped, filter(_layout.can_convert, nodes))
        )

    def take_norms(self, graph: Graph) -> None:
        settled: set[Node] = set()
        self.lifetimes = _memory.Lifetimes(graph)
        self.last_changes = _memory.find_last_changes(graph)
        for node in list(graph.nodes):
            if node in settled or not (_nodes.is_norm(node) or _nodes.is_reduction(node)):
                continue
            is_beside = _layout.is_beside_convolution(node)
            try:
                chosen = self._choose(node, is_beside and self.converts, settled)
            except RefusedError as refusal:
                self.outcome.decisions.append(describe(node, reason=str(refusal)))
                continue
            if chosen:
                self.outcome.decisions.append(describe(node, members=chosen[0].members))
                self.outcome.owns_layout |= is_beside
                settled.update(chosen[0].members)
                moved, updates = splice(*chosen)
                self.moved.update(moved)
                self.updates.update(updates)

    def _choose(
        self, seed: Node, is_relaid: bool, settled: set[Node]
    ) -> tuple[Region, Call] | None:
        """Returns the widest region that wins, or None for a reduction that is no norm."""
        reason = _spelling.find_refusal(seed)
        if self.is_transformed:
            reason = "the graph has a transform of torch.func"
        if reason and _nodes.is_norm(seed):
            raise RefusedError(reason)
        if reason or (
            _nodes.is_reduction(seed)
            and _facts.numel(seed) == _facts.numel(_nodes.operand_of(seed))
        ):
            return None
        refusal = None
        for reach in _regions.REACHES:
            try:
                if not (region := _regions.grow(seed, reach)):
                    continue
                if (
                    not reach.after
                ):  # The further statistics of one norm are not norms of their own.
                    settled.update(filter(_nodes.is_reduction, region.members))
                return region, self._weigh(region, is_relaid)
            except RefusedError as error:
                refusal = error
        if refusal:
            raise refusal
        return None

    def _weigh(self, region: Region, is_relaid: bool) -> Call:
        _cost.check_device(region.seed)
        if not self.settings.takes_all:
            _cost.check_size(region, self.settings.has_cuda_graphs, self.is_host_bound)
        call = _spelling.write(region.members, region.outputs)
        kept = _memory.list_kept(region, call)
        _memory.check_unchanged(region, kept, self.last_changes)
        if not self.settings.takes_all:
            if region.trains:
                _memory.check_kept(region, kept)
            else:
                self.lifetimes.check(region, call.inputs)
            _cost.check_traffic(region, call, is_relaid)
        return call
