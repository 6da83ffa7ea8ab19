"""What is remembered of each patched layer. It is kept outside the layer, and so out of pickles."""

import collections
import weakref
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

# A layer copies its inputs for so many calls, and for good if one of them was then changed.
_WATCHED_CALLS = 2


class Record:
    def __init__(self) -> None:
        self.fallbacks: collections.Counter[str] = collections.Counter()
        """The calls that ran the layer's own forward, by their reason."""
        self.traces = 0
        self.may_copy = True
        self._witnesses: list[list[tuple[Tensor, int]]] = []
        self._has_seen_change = False

    def protect(self, module: Module, inputs: Sequence[Any]) -> Sequence[Any]:
        """Returns copies of the inputs, unless the model has shown that it leaves them alone.

        normc's backward reads the input itself. Many a norm's reads only a float32 copy, so that
        the model may go on to write `x += branch`.
        """
        tensors = [each for each in inputs if each is not None]
        if not any(tensor.requires_grad for tensor in (*tensors, *module.parameters())):
            return inputs
        is_transformed = torch._C._are_functorch_transforms_active()
        if not (self._has_seen_change or is_transformed or any(map(Tensor.is_inference, tensors))):
            self._has_seen_change = any(
                witness._version != version for call in self._witnesses for witness, version in call
            )
            if not self._has_seen_change and len(self._witnesses) >= _WATCHED_CALLS:
                self.may_copy = False
                return inputs
            self._witnesses.append([(_witness_of(tensor), tensor._version) for tensor in tensors])
        return [None if each is None else each.clone() for each in inputs]


def _witness_of(tensor: Tensor) -> Tensor:
    """Returns a tensor that counts the changes of this one, and does not keep its memory."""
    witness = tensor.detach()
    witness.data = witness.new_empty(0)
    return witness


_records: dict[int, Record] = {}


def record_of(module: Module) -> Record:
    if (record := _records.get(id(module))) is None:
        record = _records[id(module)] = Record()
        weakref.finalize(module, _records.pop, id(module), None)
    return record
