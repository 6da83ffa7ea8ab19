"""Tries a layer's traced forward before the swap, on an input whose shape has to be guessed."""

import inspect
from collections.abc import Iterator

import torch
from torch.nn import Module

from normc._patch._examples import CallClass, Kind
from normc._patch._layout import Unfit, stock_forward
from normc._patch._trace import Plan, WrongShapes, make_plan

_ANY_WIDTH = 64
_MAX_WIDTH = 2**17
_BATCH = 6
_POSITIONS = (4, 5, 3)


def try_traced(module: Module, earlier: list[Plan]) -> None:
    """Raises `Unfit` unless it passes the check. `earlier` has the trials of other layers."""
    plan = next((plan for plan in earlier if plan.read(module) is not None), None)
    if plan is None:
        earlier.append(plan := _first_plan(module))
    if plan.kernel is None:
        raise Unfit(plan.reason)


def _first_plan(module: Module) -> Plan:
    if stock_forward(type(module)) is Module.forward:
        raise Unfit("it has no forward")
    _, *parameters = inspect.signature(stock_forward(type(module))).parameters.values()
    needed = [p for p in parameters if p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD]
    count = max(len(needed), 1)
    for shape in _guess_shapes(module):
        order = tuple(reversed(range(len(shape))))
        kind = Kind(torch.float32, torch.device("cpu"), order, ("",) * len(shape))
        call = CallClass((kind,) * count, (), (), needs_gradients=True)
        try:
            return make_plan(module, call, [shape] * count, is_trial=True)
        except WrongShapes:
            continue
    raise Unfit("its forward takes none of the inputs that were tried")


def _guess_shapes(module: Module) -> Iterator[tuple[int, ...]]:
    shapes = [tuple(t.shape) for t in (*module.parameters(), *module.buffers())]
    shapes += [tuple(value) for value in vars(module).values() if isinstance(value, tuple | list)]
    shapes += [(value,) for value in vars(module).values()]
    shapes = [s for s in shapes if all(type(n) is int and 0 < n <= _MAX_WIDTH for n in s)]
    # A guess at a width of 1 or 2 would leave a norm nothing to compute.
    widths = [n for shape in shapes for n in shape if n > 2] + [_ANY_WIDTH, 2, 1]
    for width in dict.fromkeys(widths):
        for rank in 4, 3, 2, 5:
            yield _BATCH, width, *_POSITIONS[: rank - 2]
            yield _BATCH, *_POSITIONS[: rank - 2], width
    for shape in shapes:
        if len(shape) > 1:
            yield _BATCH, 5, *shape
