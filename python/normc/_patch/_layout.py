"""What `patch` can tell about a module without running it."""

import dataclasses
import enum
import inspect
import numbers
import re
from collections.abc import Callable
from typing import Any

import torch
from torch.nn import Module

DTYPES = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
# The hooks and the members of any module, and what accelerate and `Module.compile` add to one.
PLUMBING = {*vars(Module()), "forward", "_old_forward", "_hf_hook", "_compiled_call_impl"}


class Unfit(Exception):
    """Says why a module is left as it is."""


@dataclasses.dataclass(frozen=True)
class Layout:
    """A layer that may be of a family: one with at most a weight, a bias and plain settings."""

    cls: type[Module]
    parameters: tuple[tuple[str, bool], ...]
    """Each registered name, and whether it holds a tensor."""
    shape: tuple[int, ...] | None
    """The normalised axes, or None if the module takes any width."""
    gated: bool
    gate_is_optional: bool
    settings: dict[str, Any] = dataclasses.field(compare=False)
    """The module's own attributes."""
    fingerprint: tuple[object, ...]
    """Equal for equal settings, so that modules with equal layouts behave alike."""

    def has(self, parameter: str) -> bool:
        return (parameter, True) in self.parameters


def looks_like_a_norm(module: Module) -> bool:
    """Whether the module is worth a probe and a line of the report. It proves nothing."""
    has_weight = "weight" in module._parameters or "parametrizations" in module._modules
    held = [each for each in module.children() if not has_weight]
    if any(next(each.parameters(), None) is not None or looks_like_a_norm(each) for each in held):
        return False  # A container. Its members have their own turn.
    named = any(re.search("(?i:norm)|GRN", cls.__name__) for cls in type(module).__mro__)
    return named or bool(eps_attributes(vars(module)))


def stock_forward(cls: type[Module]) -> Callable[..., Any]:
    """Returns the forward of a class as it was before any patch."""
    return getattr(cls.forward, "normc_stock", cls.forward)


def is_setting(value: object) -> bool:
    """Whether it can change only by being set anew."""
    if isinstance(value, tuple):
        return all(map(is_setting, value))
    plain = isinstance(value, numbers.Number | str | enum.Enum | torch.dtype | torch.device)
    return value is None or plain or inspect.isfunction(value) or inspect.isbuiltin(value)


def eps_attributes(settings: dict[str, Any]) -> list[str]:
    return [
        name
        for name, value in settings.items()
        if {"eps", "epsilon"} & set(name.lower().split("_"))
        and (value is None or (isinstance(value, numbers.Real) and not isinstance(value, bool)))
    ]


def forward_slot(module: Module) -> str | None:
    """Names the attribute of the instance, if any, through which it calls its class's forward.

    accelerate wraps `forward` on the instance, and keeps the bound method as `_old_forward`. When
    its hook is removed, that method goes back to `forward`.
    """
    attributes = vars(module)
    if "forward" not in attributes:
        return None
    slot = "_old_forward" if {"_hf_hook", "_old_forward"} <= attributes.keys() else "forward"
    method = attributes[slot]
    if not (
        inspect.ismethod(method)
        and method.__self__ is module
        and method.__func__ is type(module).forward
    ):
        raise Unfit("its forward has been replaced on the instance")
    return slot


def layout_of(module: Module) -> Layout | None:
    settings = {name: value for name, value in vars(module).items() if name not in PLUMBING}
    held = {name for name, p in module._parameters.items() if p is not None}
    _, *arguments = inspect.signature(type(module).forward).parameters.values()
    shapes = {tuple(getattr(module, name).shape) for name in held}
    if not shapes and isinstance(declared := settings.get("normalized_shape"), tuple):
        shapes = {declared}
    if (
        module._modules
        or any(buffer is not None for buffer in module._buffers.values())
        or not held <= {"weight", "bias"}
        or not all(map(is_setting, settings.values()))
        or len(arguments) not in (1, 2)
        or any(argument.kind not in _POSITIONAL for argument in arguments)
        or any(a.default is not a.empty and a.default is not None for a in arguments)
        or len(shapes) > 1
        or not all(map(_makes_a_row, shapes))
    ):
        return None
    settings |= dict.fromkeys(module._buffers)
    return Layout(
        cls=type(module),
        parameters=tuple((name, name in held) for name in module._parameters),
        shape=shapes.pop() if shapes else None,
        gated=len(arguments) == 2,
        gate_is_optional=len(arguments) == 2 and arguments[1].default is None,
        settings=settings,
        fingerprint=tuple((name, type(value), value) for name, value in settings.items()),
    )


def _makes_a_row(shape: tuple[Any, ...]) -> bool:
    return bool(shape) and all(isinstance(n, numbers.Integral) and int(n) > 0 for n in shape)
