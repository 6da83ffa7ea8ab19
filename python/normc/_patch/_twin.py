"""Copies a layer with other tensors, so that its own forward can run and leave the layer alone.

A forward can tell the tracer's stand-in from a real layer, but not this copy.
"""

import copy
import inspect
from collections.abc import Callable, Mapping
from types import MethodType
from typing import Any

from torch import Tensor
from torch.nn import Module
from torch.nn.utils import parametrize

from normc._patch._reads import Reads


def make_twin(reads: Reads, operands: Mapping[str, Any], draw: Callable[[Tensor], Tensor]) -> Any:
    """`operands` stand for those of `reads`. `draw` makes the tensors that it has not seen."""
    given = {place: operands[name] for place, name in reads.places.items() if name in operands}
    owners = {owner for owner, _ in reads.places}
    twins: dict[int, Any] = {}

    def convert(value: Any) -> Any:
        if isinstance(value, Tensor):
            return draw(value)
        if inspect.ismethod(value) and id(value.__self__) in twins:
            return MethodType(value.__func__, twins[id(value.__self__)])
        if isinstance(value, Module) or id(value) in owners:
            return twins[id(value)] if id(value) in twins else duplicate(value)
        return copy.copy(value) if isinstance(value, list | dict | set) else value

    def duplicate(real: Any) -> Any:
        is_module = isinstance(real, Module)
        twin = twins[id(real)] = object.__new__(_class_of(real)) if is_module else copy.copy(real)
        state = vars(twin)
        state.update({name: convert(value) for name, value in vars(real).items()})
        state.update({name: {} for name in state if is_module and name.endswith("_hooks")})
        tables = [state[name] for name in ("_parameters", "_buffers", "_modules") if is_module]
        for table in tables:
            table.update({name: convert(value) for name, value in table.items()})
        for (owner, name), operand in given.items():
            if owner == id(real):
                next((table for table in tables if name in table), state)[name] = operand
        return twin

    return convert(reads.module)


def _class_of(module: Module) -> Any:
    """Returns its class without the patch, and without the properties of parametrizations."""
    cls: Any = parametrize.type_before_parametrizations(module)
    return getattr(cls, "normc_stock", cls)
