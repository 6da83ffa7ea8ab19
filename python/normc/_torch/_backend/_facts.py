"""What the backend knows of each node's value. It is read once from Dynamo's examples.

Sizes are those of the example. They steer decisions and add no guard, so nothing that makes a
result right may depend on them.
"""

import dataclasses
import math
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensor
from torch.fx import Graph, Node

EXAMPLE = "example_value"
_FACT, _STORAGES = "normc_fact", "normc_storages"


@dataclasses.dataclass(frozen=True)
class Fact:
    """Of a plain, strided tensor."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: torch.dtype
    device: torch.device
    requires_grad: bool

    @property
    def numel(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.numel * self.dtype.itemsize

    @property
    def order(self) -> list[int]:
        """Its dimensions that are longer than 1, from the outermost in."""
        dims = [dim for dim, extent in enumerate(self.shape) if extent != 1]
        return sorted(dims, key=lambda dim: -self.strides[dim])

    @property
    def is_dense(self) -> bool:
        order = self.order
        return all(
            self.strides[dim] == math.prod(self.shape[inner] for inner in order[i + 1 :])
            for i, dim in enumerate(order)
        )

    def stand_in(self) -> torch.Tensor:
        return torch.empty_strided(self.shape, self.strides, dtype=self.dtype, device="meta")


def _hint(number: Any) -> Any:
    return number if isinstance(number, int | float) else number.node.hint


def _describe(value: object) -> Fact | None:
    if type(value) is not FakeTensor or value.layout != torch.strided or value.is_nested:
        return None
    shape, strides = tuple(map(_hint, value.shape)), tuple(map(_hint, value.stride()))
    if None in shape + strides:
        return None
    shape, strides = tuple(map(int, shape)), tuple(map(int, strides))
    return Fact(shape, strides, value.dtype, value.device, value.requires_grad)


def _list_storages(value: object) -> Iterator[object]:
    if isinstance(value, tuple | list):
        for item in value:
            yield from _list_storages(item)
    elif type(value) is FakeTensor and value.layout == torch.strided:
        yield value.untyped_storage()._cdata
    elif isinstance(value, torch.Tensor):
        yield "any tensor that is not plain"


def read(graph: Graph) -> None:
    for node in graph.nodes:
        value = node.meta.get(EXAMPLE)
        record(node, _describe(value), _list_storages(value))


def record(node: Node, fact: Fact | None, storages: Iterable[object] | None = None) -> None:
    """By default the node has memory of its own."""
    node.meta[_FACT] = fact
    node.meta[_STORAGES] = frozenset([object()] if storages is None else storages)


def inherit(node: Node, model: Node) -> None:
    """Gives a new node the value and the origin in the source of one that it stands for."""
    node.meta.update(model.meta)


def forget(graph: Graph) -> None:
    for node in graph.nodes:
        node.meta.pop(_FACT, None)
        node.meta.pop(_STORAGES, None)


def fact_of(node: object) -> Fact | None:
    return node.meta.get(_FACT) if isinstance(node, Node) else None


def need_fact(node: object) -> Fact:
    fact = fact_of(node)
    assert fact is not None
    return fact


def numel(node: Node) -> int:
    """Of a tuple, that of its largest part. It is 0 for anything else that is no plain tensor."""
    if fact := fact_of(node):
        return fact.numel
    return max([part.numel for part in list_parts(node)], default=0)


def list_parts(node: Node) -> list[Fact]:
    """Describes a tuple of plain tensors. It is empty for any other value."""
    value = node.meta.get(EXAMPLE)
    parts = [*map(_describe, value)] if isinstance(value, tuple | list) else []
    return [part for part in parts if part] if all(parts) else []


def number_of(node: Node) -> int | float | None:
    """The example of a symbolic number."""
    value = node.meta.get(EXAMPLE)
    if isinstance(value, torch.SymInt | torch.SymFloat) and _hint(value) is not None:
        return int(_hint(value)) if isinstance(value, torch.SymInt) else float(_hint(value))
    return value if type(value) in (int, float) else None


def storages_of(*nodes: Node) -> frozenset[object]:
    """Tokens that are equal where tensors share memory."""
    return frozenset().union(*(node.meta.get(_STORAGES, ()) for node in nodes))


def find_base(node: Node) -> Node | None:
    """Returns the operand whose memory the node's value shares."""
    own = storages_of(node)
    return next((each for each in node.all_input_nodes if own & storages_of(each)), None)
