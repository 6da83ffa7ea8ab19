"""Gives a module a subclass of its own class, whose forward launches a kernel.

The module stays the same object, so nothing that it holds or that holds it needs to move. The
subclass takes its parent's name, by which Hugging Face picks an initialisation.
"""

import dataclasses
import functools
import inspect
import math
from collections.abc import Callable
from typing import Any

from torch import Tensor
from torch.nn import Module

from normc._core._errors import ArgumentError, Error
from normc._patch._families import EPS_RULES, FAMILIES, Form, Norm
from normc._patch._layout import Unfit, forward_slot
from normc.ops._axes import reshape_rows


def form_of(module: Module) -> Form | None:
    """Returns the form of a module whose class has a patched forward."""
    return getattr(type(module).forward, "normc_form", None)


def swap(module: Module, form: Form) -> None:
    slot = forward_slot(module)
    original: type = type(module)
    try:
        module.__class__ = _patched_class(original, form)
    except Exception as error:  # A stranger's __init_subclass__ may raise anything.
        raise Unfit(f"its class cannot be subclassed: {error}") from None
    if slot is not None:
        vars(module)[slot] = type(module).forward.__get__(module)


def rebuild_patched(cls: type, form: dict[str, Any]) -> Module:
    """Returns a patched module without state, for `pickle` to fill. `form` has a form's fields."""
    try:
        return object.__new__(_patched_class(cls, Form(**form)))
    except (KeyError, TypeError) as error:
        raise Error(f"this normc cannot rebuild a {cls.__name__} patched as {form}") from error


rebuild_patched.__module__ = "normc.nn"  # Which exports it.


@functools.cache
def _patched_class(original: Any, form: Form) -> type[Module]:
    def reduce(self: Any, protocol: int) -> tuple[object, ...]:
        # Pickle could not find this class by its name.
        return rebuild_patched, (original, dataclasses.asdict(form)), self.__getstate__()

    def extra_repr(self: Module) -> str:
        return ", ".join(filter(None, [original.extra_repr(self), f"normc={form.family!r}"]))

    members = {
        "__module__": "normc",  # An exported program records it.
        "__doc__": original.__doc__,
        "__reduce_ex__": reduce,
        "extra_repr": extra_repr,
        "forward": _forward_like(original.forward, form),
    }
    patched: type[Module] = type(original)(original.__name__, (original,), members)
    return patched


def _forward_like(original: Callable[..., Any], form: Form) -> Callable[..., Any]:
    """Returns the form's forward, with the argument names and defaults of `original`."""
    family = FAMILIES[form.family]
    launch = family.launch if form.shape is None else _over_axes(family.launch, form.shape)
    if form.group_size and family.in_groups:
        launch = family.in_groups(form.group_size)
    source, has_weight, has_bias = form.eps, form.has_weight, form.has_bias
    read_eps = EPS_RULES[form.eps_rule]

    def _run(module: Any, x: Tensor, gate: Tensor | None) -> Any:
        eps = getattr(module, source) if isinstance(source, str) else source
        weight = module.weight if has_weight else module._parameters.get("weight")
        bias = module.bias if has_bias else module._parameters.get("bias")
        if (weight is None) == has_weight or (bias is None) == has_bias:
            raise ArgumentError(
                f"this {type(module).__name__} has gained or lost a weight or a bias since "
                "normc.patch; make that change first"
            )
        return launch(x, gate, weight, bias, read_eps(eps, x))

    def plain(self: Module, x: Tensor) -> Any:
        return _run(self, x, None)

    def gated(self: Module, x: Tensor, gate: Tensor | None) -> Any:
        return _run(self, x, gate)

    # Renaming the arguments lets callers keep their keywords, at no cost to a call.
    forward: Any = gated if family.gated else plain
    arguments = inspect.signature(original).parameters
    forward.__code__ = forward.__code__.replace(co_name="forward", co_varnames=tuple(arguments))
    forward.__defaults__ = tuple(a.default for a in arguments.values() if a.default is not a.empty)
    forward.__name__ = forward.__qualname__ = "forward"
    forward.__annotations__ = {}
    forward.normc_form = form
    return forward  # type: ignore[no-any-return]


def _over_axes(launch: Norm, shape: tuple[int, ...]) -> Norm:
    """Makes a launch without parameters normalise the trailing axes `shape`."""
    axes = len(shape)

    def launch_over_axes(x: Tensor, gate: None, weight: None, bias: None, eps: float) -> Any:
        if x.shape[-axes:] != shape:
            raise ArgumentError(f"'x' has shape {tuple(x.shape)}, which does not end in {shape}")
        if axes == 1:
            return launch(x, None, None, None, eps)
        merged = reshape_rows(x, axes, (math.prod(shape),))
        return reshape_rows(launch(merged, None, None, None, eps), 1, shape)

    return launch_over_axes
