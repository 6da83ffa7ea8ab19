"""What `patch` can tell about a module without running it."""

import dataclasses
import inspect
import numbers
from collections.abc import Hashable
from typing import Any

import torch
from torch.nn import Module

_DTYPES = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
# The hooks and the members of any module, and what accelerate and `Module.compile` add to one.
_PLUMBING = {*vars(Module()), "forward", "_old_forward", "_hf_hook", "_compiled_call_impl"}


class Unfit(Exception):
    """Says why a module is left as it is."""


@dataclasses.dataclass(frozen=True)
class Layout:
    cls: type[Module]
    parameters: tuple[tuple[str, bool], ...]
    """Each registered name, and whether it holds a tensor."""
    shape: tuple[int, ...] | None
    """The normalised axes, or None if the module takes any width."""
    gated: bool
    gate_is_optional: bool
    settings: dict[str, Any] = dataclasses.field(compare=False)
    """The module's own attributes."""
    fingerprint: Hashable
    """Equal for equal settings, so that modules with equal layouts behave alike."""

    def has(self, parameter: str) -> bool:
        return (parameter, True) in self.parameters


def looks_like_a_norm(module: Module) -> bool:
    """Whether the module is worth a probe and a line of the report. It proves nothing."""
    has_weight = "weight" in module._parameters or "parametrizations" in module._modules
    if module._modules and not has_weight:
        return False  # A container. Its members have their own turn.
    named = any("norm" in cls.__name__.lower() for cls in type(module).__mro__)
    return named or bool(eps_attributes(vars(module)))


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


def layout_of(module: Module) -> Layout:
    if type(module).__module__ == "normc.nn":
        raise Unfit("it is one of normc's own modules")
    if module._modules:
        raise Unfit(f"it has submodules: {', '.join(module._modules)}")
    if buffers := [name for name, buffer in module._buffers.items() if buffer is not None]:
        raise Unfit(f"it has buffers: {', '.join(buffers)}")
    settings = {name: value for name, value in vars(module).items() if name not in _PLUMBING}
    for name, value in settings.items():
        if isinstance(value, torch.Tensor):
            raise Unfit(f"its '{name}' is a tensor but not a parameter")
        if inspect.ismethod(value) and value.__self__ is module:
            raise Unfit(f"its method '{name}' has been replaced on the instance")
    settings |= dict.fromkeys(module._buffers)
    gated, gate_is_optional = _gate_of(type(module))
    return Layout(
        cls=type(module),
        parameters=tuple((name, p is not None) for name, p in module._parameters.items()),
        shape=_shape_of(module),
        gated=gated,
        gate_is_optional=gate_is_optional,
        settings=settings,
        fingerprint=tuple((name, _fingerprint(value)) for name, value in settings.items()),
    )


def _fingerprint(value: object) -> Hashable:
    if isinstance(value, tuple):
        return tuple(map(_fingerprint, value))
    plain = isinstance(value, bool | int | float | str)
    return type(value), value if plain else id(value)


def _gate_of(cls: type[Module]) -> tuple[bool, bool]:
    """Returns whether the forward takes a second argument, and whether that may be left out."""
    signature = inspect.signature(cls.forward)
    arguments = list(signature.parameters.values())[1:]
    if (
        len(arguments) not in (1, 2)
        or any(argument.kind not in _POSITIONAL for argument in arguments)
        or any(a.default is not a.empty and a.default is not None for a in arguments)
    ):
        listed = ", ".join(str(a.replace(annotation=a.empty)) for a in arguments)
        raise Unfit(f"its forward takes ({listed}), not an input and at most a gate")
    gated = len(arguments) == 2
    return gated, gated and arguments[1].default is None


def _shape_of(module: Module) -> tuple[int, ...] | None:
    shapes = set()
    for name, parameter in module._parameters.items():
        if parameter is None:
            continue
        if name not in ("weight", "bias"):
            raise Unfit(f"its parameter '{name}' is neither 'weight' nor 'bias'")
        if torch.nn.parameter.is_lazy(parameter):
            raise Unfit(f"its {name} has no shape yet")
        if parameter.dtype not in _DTYPES:
            raise Unfit(f"its {name} is {parameter.dtype}")
        if parameter.device.type not in ("cpu", "cuda", "meta"):
            raise Unfit(f"its {name} is on {parameter.device}, where normc does not run")
        shapes.add(tuple(parameter.shape))
    if len(shapes) > 1:
        raise Unfit("its weight and its bias differ in shape")
    declared: Any = vars(module).get("normalized_shape")
    if not shapes and not isinstance(declared, tuple | list):
        return None
    shape = shapes.pop() if shapes else tuple(declared)
    if not shape or not all(isinstance(n, numbers.Integral) and int(n) > 0 for n in shape):
        raise Unfit(f"its shape is {shape}, which makes no row")
    return shape
