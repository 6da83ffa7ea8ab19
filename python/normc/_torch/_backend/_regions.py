"""Grows a region of the graph around a norm, and finds the place of the call that replaces it."""

import dataclasses
import heapq
import operator
from collections.abc import Collection, Iterator

from torch.fx import Node

from normc._torch._backend import _facts, _nodes, _spelling
from normc._torch._backend._spelling import RefusedError

# Beyond these, a kernel runs out of registers before it saves any traffic.
_MAX_MEMBERS, _MAX_LARGE_OPERANDS = 96, 4
_JOINS = frozenset(["cat", "concat", "stack"])
_COPIES = frozenset(["reshape", "flatten", "contiguous", "clone"])
# Inductor knows these as parts of attention, or they are no pointwise work.
_NEVER = frozenset(["softmax", "log_softmax", "logsumexp", "max", "min", "repeat_interleave"])


@dataclasses.dataclass(frozen=True)
class Reach:
    """Whether a region reads or writes further tensors of the norm's size, such as a residual."""

    before: bool
    after: bool


REACHES = Reach(True, True), Reach(False, True), Reach(True, False), Reach(False, False)


@dataclasses.dataclass(frozen=True)
class Region:
    seed: Node
    members: list[Node]
    """In the graph's order, as are the others."""
    outputs: list[Node]
    repeated: set[Node]
    """Members that cost nothing, and also stay in the graph for their other users."""
    place: Node
    """The call goes before this."""

    @property
    def numel(self) -> int:
        return _facts.numel(_nodes.operand_of(self.seed))

    @property
    def trains(self) -> bool:
        return any(_facts.need_fact(node).requires_grad for node in self.outputs)

    def is_large(self, node: Node) -> bool:
        return _is_large(node, self.numel)


def _is_large(node: Node, numel: int) -> bool:
    return 2 * _facts.numel(node) >= numel


def _reduces(node: Node) -> bool:
    return _nodes.is_norm(node) or _nodes.is_reduction(node)


def _takes_changing_number(node: Node) -> bool:
    """A graph would be compiled again for each float, and for each shape of the padding.

    A norm's own floats are symbolic under `dynamic=True`, but keep their values.
    """
    kinds = {type(_facts.number_of(each)) for each in node.all_input_nodes}
    is_padding = int in kinds and _nodes.name_of(node) == "pad"
    return is_padding or (float in kinds and node.target not in _nodes.NORMS)


def _list_inputs(members: Collection[Node]) -> set[Node]:
    return {each for node in members for each in node.all_input_nodes if each not in members}


def is_row(norm: Node) -> bool:
    """Whether it reduces the innermost dimensions, and those are short enough for one block."""
    fact, reduced = _facts.need_fact(_nodes.operand_of(norm)), _nodes.list_reduced(norm)
    inner = [dim for dim in fact.order if dim in reduced]
    if not inner or fact.order[-len(inner) :] != inner:
        return False
    return fact.shape[inner[0]] * fact.strides[inner[0]] <= 16384


def grow(seed: Node, reach: Reach) -> Region | None:
    """Returns None for a reduction that is not broadcast back, and so is no norm."""
    growth = _Growth(seed, reach)
    growth.add_users()
    growth.drop_loose_ends()
    if seed not in growth.members:
        return None
    growth.add_makers()
    return growth.finish()


class _Growth:
    def __init__(self, seed: Node, reach: Reach) -> None:
        self.seed, self.reach, self.members = seed, reach, {seed}
        self.numel = _facts.numel(_nodes.operand_of(seed))

    def _count_large(self, nodes: Collection[Node]) -> int:
        return len({_nodes.find_maker(node) for node in nodes if _is_large(node, self.numel)})

    def _can_hold(self, node: Node) -> bool:
        return (
            len(self.members) < _MAX_MEMBERS
            and _nodes.name_of(node) not in _NEVER
            and not (_is_large(node, self.numel) and _takes_changing_number(node))
            and _spelling.find_refusal(node) is None
            and self._count_large(_list_inputs(self.members | {node})) <= _MAX_LARGE_OPERANDS
        )

    def add_users(self) -> None:
        waiting, seen = sorted(self.seed.users), set(self.seed.users)
        first_outside = None
        while waiting:
            node = heapq.heappop(waiting)
            others = [each for each in node.all_input_nodes if each not in self.members]
            # An operand that comes after a use of the region may depend on that use.
            is_late = first_outside is not None and any(each >= first_outside for each in others)
            if is_late or not self._suits_as_user(node, others) or not self._is_clear(node):
                first_outside = first_outside or node
                continue
            self.members.add(node)
            for user in node.users.keys() - seen:
                seen.add(user)
                heapq.heappush(waiting, user)

    def _suits_as_user(self, node: Node, others: Collection[Node]) -> bool:
        if not self._can_hold(node):
            return False
        name, operand = _nodes.name_of(node), _nodes.operand_of(node)
        if _facts.numel(node) > self.numel:
            return name == "pad" and _facts.numel(operand) == self.numel
        if name in _JOINS:  # As in a rotary embedding.
            return not others and _facts.numel(node) == self.numel
        if _nodes.is_norm(node):
            return self.reach.after and is_row(node) and is_row(self.seed)
        if not _nodes.is_view(node) and name in _COPIES:
            return _facts.need_fact(operand).strides[-1:] in [(0,), (1,)]
        is_normalised = any(
            _is_large(each, self.numel) for each in node.all_input_nodes if each in self.members
        )
        return self.reach.after or not (is_normalised and self._count_large(others))

    def _is_clear(self, node: Node) -> bool:
        return _is_undisturbed(self.members | {node})

    def drop_loose_ends(self) -> None:
        """Every chain is to end in a whole tensor, which has memory of its own."""
        for node in sorted(self.members, reverse=True):
            is_whole = _facts.fact_of(node) and _facts.numel(node) >= self.numel
            is_used = any(user in self.members for user in node.users)
            if not is_used and (not is_whole or (_nodes.is_view(node) and node is not self.seed)):
                self.members.remove(node)
        self._add_parts()

    def _add_parts(self) -> None:
        """A tuple cannot be a result, so its parts are."""
        for node in list(self.members):
            if not _facts.fact_of(node) and not _nodes.is_view(node):
                self.members.update(filter(_nodes.is_part, node.users))

    def add_makers(self) -> None:
        seen: set[Node] = set()
        while waiting := _list_inputs(self.members) - seen:
            node = max(waiting)
            seen.add(node)
            added = {node, *node.all_input_nodes[: _nodes.is_part(node)]}
            if not all(map(self._can_hold, added)) or not self._suits_as_maker(
                max(added), min(added)
            ):
                continue
            before = set(self.members)
            self.members |= added
            self._add_parts()
            try:
                self.finish()
            except RefusedError:
                self.members = before

    def _suits_as_maker(self, node: Node, maker: Node) -> bool:
        """`maker` is the tuple of which `node` is a part, or else `node`."""
        name, operands = _nodes.name_of(maker), maker.all_input_nodes
        is_private = all(user in self.members for user in node.users)
        if _reduces(maker):
            # A second statistic of a norm that is written out, or the norm of a shortcut.
            is_alike = maker.target is self.seed.target or not _nodes.is_norm(maker)
            fits = _facts.numel(_nodes.operand_of(maker)) == self.numel
            return maker > self.seed and fits and is_alike
        # A slice is best left outside, where its gradient need not be padded.
        if name in _JOINS or name == "pad" or max(map(_facts.numel, operands)) > _facts.numel(node):
            return False
        if _nodes.is_view(maker):
            return True
        if name in _COPIES or name == "index_select" or maker.target is operator.getitem:
            return False
        if not _is_large(node, self.numel):
            return is_private
        if self._count_large(operands) > 1 and not self.reach.before:
            return False
        if is_private or _spelling.is_cast(node):
            return True
        return self.reach.before and self._leads_to_seed(node)

    def _leads_to_seed(self, node: Node) -> bool:
        leading = {self.seed}
        for each in sorted(self.members, reverse=True):
            if not leading.isdisjoint(each.users):
                leading.add(each)
        return not leading.isdisjoint(node.users)

    def _is_free(self, node: Node, descendants: Collection[Node]) -> bool:
        """Whether its other users lose nothing by having it computed again."""
        if _nodes.is_view(node):
            return True
        if node in descendants or not _is_large(node, self.numel):
            return False
        if _spelling.is_cast(node):
            return _facts.need_fact(node).nbytes > _facts.need_fact(_nodes.operand_of(node)).nbytes
        # In training, a result lets the backward add the two gradients as it goes.
        large = [each for each in node.all_input_nodes if _is_large(each, self.numel)]
        return (
            not _facts.need_fact(node).requires_grad
            and not _reduces(node)
            and len(large) == 1
            and large[0] not in self.members
            and all(map(_nodes.is_fusible, _nodes.list_readers(node)))
        )

    def finish(self) -> Region:
        members = sorted(self.members)
        descendants = {self.seed}
        for node in members:
            if not descendants.isdisjoint(node.all_input_nodes):
                descendants.add(node)
        outputs: list[Node] = []
        repeated: set[Node] = set()
        uses = [members[-1].next]
        for node in reversed(members):
            outside = [user for user in node.users if user not in self.members or user in repeated]
            if outside and node is not self.seed and self._is_free(node, descendants):
                repeated.add(node)
            elif outside:
                outputs.insert(0, node)
                uses += outside
        if not outputs or not all(map(_facts.fact_of, outputs)):
            raise RefusedError("it has no tensor as a result")
        place = min(uses)
        if max(_list_inputs(self.members)) >= place or not _is_undisturbed(self.members):
            raise RefusedError("something that it depends on happens in the middle of it")
        return Region(self.seed, members, outputs, repeated, place)


def _walk(first: Node, last: Node) -> Iterator[Node]:
    while first is not last:
        yield first
        first = first.next


def _is_undisturbed(members: Collection[Node]) -> bool:
    """Whether the members can all run at any one place between the first and the last."""
    inputs = _list_inputs(members)
    touched = _facts.storages_of(*members, *inputs)
    statistics = [each for node in members for each in _nodes.list_changed(node)]
    changed = _facts.storages_of(*statistics)
    # A tensor function does not know that two of its arguments share memory.
    sharing = [node for node in (*members, *inputs) if _facts.storages_of(node) & changed]
    if len(sharing) != len(changed) or not inputs.issuperset(statistics):
        return False
    return not any(
        _nodes.is_barrier(node)
        or _facts.storages_of(*_nodes.list_changed(node)) & touched
        or _facts.storages_of(*node.all_input_nodes) & changed
        for node in _walk(min(members), max(members))
        if node not in members
    )
