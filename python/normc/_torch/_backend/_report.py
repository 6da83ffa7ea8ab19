"""Says which norms of a graph the backend took, and why it left the others."""

import collections
import dataclasses
from collections.abc import Sequence

from torch.fx import Node

from normc._torch._backend import _facts, _nodes
from normc._torch._packing import name_dtype


@dataclasses.dataclass(frozen=True)
class Decision:
    norm: str
    """Such as "group_norm of bfloat16[2, 64, 8, 8]"."""
    operations: tuple[str, ...]
    """Those that were taken, without the views."""
    reason: str | None
    """Why it was left."""


def describe(seed: Node, members: Sequence[Node] = (), reason: str | None = None) -> Decision:
    norm = _nodes.name_of(seed) if _nodes.is_norm(seed) else "a written-out norm"
    if fact := _facts.fact_of(_nodes.operand_of(seed)):
        norm += f" of {name_dtype(fact.dtype)}{list(fact.shape)}"
    names = [_nodes.name_of(node) for node in members if not _nodes.is_view(node)]
    return Decision(norm, tuple(name for name in names if name != "getitem"), reason)


def format_report(decisions: Sequence[Decision]) -> str:
    taken = sum(decision.reason is None for decision in decisions)
    lines = [f"normc took {taken} of the {len(decisions)} norm(s) in a graph"]
    for decision, count in collections.Counter(decisions).items():
        verb, detail = "left", decision.reason
        if detail is None:
            verb, detail = "took", ", ".join(decision.operations)
        lines.append(f"  {verb} {count} x {decision.norm}: {detail}")
    return "\n".join(lines)
