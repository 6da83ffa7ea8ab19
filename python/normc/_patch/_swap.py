"""Gives a module a subclass of its own class, whose forward launches a kernel, and takes it away.

The module stays the same object, so nothing that it holds or that holds it needs to move. The
subclass takes its parent's name, by which Hugging Face picks an initialisation, and its module, by
which `torch.fx` knows a leaf.
"""

import dataclasses
import functools
from typing import Any

from torch import Tensor
from torch.nn import Module
from torch.nn.utils import parametrize

from normc._core._errors import Error
from normc._patch._dispatch import Dispatcher
from normc._patch._families import Form
from normc._patch._forward import family_forward, traced_forward
from normc._patch._layout import PLUMBING, Unfit, forward_slot, is_setting

TRACED = Form("traced", eps=0.0, has_weight=False, has_bias=False, shape=None)
"""The form of a layer of no family. Only its name means anything."""

_ABSENT = object()
_dispatcher_of = functools.cache(Dispatcher)


def form_of(module: Module) -> Form | None:
    """Returns the form of a module whose class has a patched forward."""
    return getattr(type(module).forward, "normc_form", None)


def swap(module: Module, form: Form | None) -> None:
    """With None, the module gets its own class back."""
    cls: Any = type(module)
    try:
        slot = forward_slot(module)
    except Unfit:
        slot = None  # Someone has wrapped the forward since it was patched.
    # PyTorch counts on the class that it has made for parametrizations to stay the last.
    is_parametrized = parametrize.is_parametrized(module) and "normc_stock" not in vars(cls)
    try:
        new = _reformed(cls, form, is_parametrized)
    except Exception as error:  # A stranger's __init_subclass__ may raise anything.
        raise Unfit("its class cannot be subclassed") from error
    object.__setattr__(module, "__class__", new)
    if slot is not None:
        vars(module)[slot] = type(module).forward.__get__(module)


def _reformed(cls: Any, form: Form | None, keeps_top: bool = False) -> Any:
    """Returns `cls` with that form. What was derived from a patched class is derived again."""
    if not keeps_top and ("normc_stock" in vars(cls) or not hasattr(cls, "normc_stock")):
        stock = vars(cls).get("normc_stock", cls)
        return stock if form is None else _patched_class(stock, stock.forward, form)
    bases = [
        _reformed(base, form) if keeps_top or hasattr(base, "normc_stock") else base
        for base in cls.__bases__
    ]
    return type(cls.__name__, tuple(bases), dict(vars(cls)))


def rebuild_patched(cls: Any, form: dict[str, Any]) -> Module:
    """Returns a patched module without state, for `pickle` to fill. `form` has a form's fields."""
    try:
        return object.__new__(_patched_class(cls, cls.forward, Form(**form)))
    except (KeyError, TypeError) as error:
        raise Error(f"this normc cannot rebuild a {cls.__name__} patched as {form}") from error


rebuild_patched.__module__ = "normc.nn"  # Which exports it.


@functools.cache
def _metaclass(base: Any) -> Any:
    """Lets `type(layer) == cls` and tables of classes, as of PyTorch's quantisation, work."""

    def stock_of(cls: type) -> Any:
        return vars(cls).get("normc_stock", cls)

    members = {
        "__eq__": lambda cls, other: other is cls or other is stock_of(cls),
        "__hash__": lambda cls: object.__hash__(stock_of(cls)),
    }
    return type("Patched", (base,), members)


@functools.cache
def _patched_class(stock: Any, forward: Any, form: Form) -> type[Module]:
    """`forward` is that of `stock`, which a library may replace between two patches."""

    def reduce(self: Any, protocol: int) -> tuple[object, ...]:
        # Pickle could not find this class by its name.
        return rebuild_patched, (stock, dataclasses.asdict(form)), self.__getstate__()

    def extra_repr(self: Module) -> str:
        return ", ".join(filter(None, [stock.extra_repr(self), f"normc={form.family!r}"]))

    def set_attribute(self: Module, name: str, value: object) -> None:
        if _outdates(form, self, name, value):
            swap(self, TRACED)
        stock.__setattr__(self, name, value)

    members = {
        "__module__": stock.__module__,
        "__qualname__": stock.__qualname__,
        "__annotations__": vars(stock).get("__annotations__", {}),
        "__doc__": stock.__doc__,
        "__reduce_ex__": reduce,
        "extra_repr": extra_repr,
        "normc_stock": stock,
    }
    dispatcher = _dispatcher_of(forward)
    if form == TRACED:
        members["forward"] = traced_forward(forward, dispatcher)
    else:
        members["forward"] = family_forward(forward, dispatcher, form)
        members["__setattr__"] = set_attribute
    members["forward"].normc_form = form
    base: Any = type(stock)
    patched: type[Module] = _metaclass(base)(stock.__name__, (stock,), members)
    return patched


def _outdates(form: Form, module: Module, name: str, value: object) -> bool:
    """Whether the layer may be of another family with this attribute. Its forward checks less."""
    if name in PLUMBING or name in (form.eps, "parametrizations") or name.startswith("__"):
        return False
    if name in ("weight", "bias") and getattr(form, f"has_{name}"):
        old = module._parameters.get(name)
        return isinstance(value, Tensor) and old is not None and value.ndim != old.ndim
    if (known := getattr(module, name, _ABSENT)) is _ABSENT:
        return not name.startswith("_")  # Libraries leave private marks on modules.
    return not (is_setting(known) and type(value) is type(known) and value == known)
