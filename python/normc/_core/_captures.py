"""Gives the compiler the value of each default and outside name of a decorated function.

Each look-up is recorded as a `Watch`. The extension repeats them at every call, and has the
function resolved again if one finds another object.
"""

import enum
import inspect
import math
import os
import sys
import weakref
from collections.abc import Iterable
from functools import cached_property
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from normc._core import _interop, _native
from normc._core._resolvers import UNBOUND, Place, Resolved, Watch, digest, extend, strip_extensions
from normc._core._source import Source, read_file, read_source


class Form(enum.IntEnum):
    """As `normc_form`."""

    POINTERS = 0
    ROWS = 1
    TENSORS = 2


class Kind(enum.IntEnum):
    """As `normc_capture_kind`."""

    CONSTANT = 0
    TUPLE = 1
    HELPER = 2
    SYMBOL = 3
    UNUSABLE = 4


class Capture(NamedTuple):
    kind: Kind
    value: object
    """The constant, a list of captures, the helper's handle, the symbol's name, or what it is."""
    meaning: Any = None
    """What stands for it in a fingerprint."""
    resolver: object = None
    """A helper's. While that is kept, the helper keeps its handle."""


_Captures = dict[str, Capture]


class Decorated:
    """Resolves a decorated function."""

    def __init__(
        self, function: FunctionType, form: Form, unspecialised: Iterable[str | int] = ()
    ) -> None:
        code = function.__code__
        names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        given = set(_interop.list_names(unspecialised, "do_not_specialize"))
        self.unspecialised = [name for i, name in enumerate(names) if {i, name} & given]
        self.function = function
        self.form = form
        self._file = read_file(function)
        self._latest: tuple[object, Resolved] | None = None

    @cached_property
    def source(self) -> Source:
        return read_source(self.function.__code__, self._file)

    @cached_property
    def defaults(self) -> dict[str, object]:
        parameters = inspect.signature(self.function, follow_wrapped=False).parameters
        return {name: p.default for name, p in parameters.items() if p.default is not p.empty}

    def __call__(self) -> Resolved:
        resolution = _Resolution()
        defined = resolution.define(self)
        assert defined is not None
        return defined._replace(watches=list(resolution.watches.values()))

    def define(self, captures: _Captures, defaults: _Captures) -> Resolved:
        # A name rebound to an equal value must not cost the variants compiled so far. The repr
        # tells apart 1, 1.0 and True, and 0.0 and -0.0, which compare equal.
        key, latest = (repr((captures, defaults)), captures, defaults), self._latest
        if latest is None or latest[0] != key:
            place = os.fsencode(self.source.file), self.source.first_line
            handle = _native.define(
                self.source.text, *place, int(self.form), captures, defaults, self.unspecialised
            )
            defined = Resolved(handle, self.defaults, (), self._fingerprint(captures))
            latest = self._latest = key, defined
        return latest[1]

    def _fingerprint(self, captures: _Captures) -> str:
        constants, tuples, helpers, symbols, _ = (
            {name: each.meaning for name, each in captures.items() if each.kind is kind}
            for kind in Kind
        )
        # Exported programs hold this digest, so what goes into it must never change.
        stripped = {name: strip_extensions(meaning) for name, meaning in helpers.items()}
        form = (False, True, "tensors")[self.form]
        base = digest(self.source.text, form, constants, stripped, symbols)
        return extend(base, tuples if helpers == stripped else tuples | helpers)


_converted: "weakref.WeakValueDictionary[object, Decorated]" = weakref.WeakValueDictionary()
"""By the id of a function, since its globals may lead back to the value."""


def _decorate_once(function: FunctionType, unspecialised: tuple[str | int, ...]) -> Decorated:
    key = id(function), unspecialised
    return _converted.get(key) or _converted.setdefault(
        key, Decorated(function, Form.POINTERS, unspecialised)
    )


def decorated_from_triton(value: Any) -> Decorated | None:
    """Returns None unless `value` is what `@triton.jit` makes."""
    if _interop.is_triton(value, "runtime.jit", "JITFunction"):
        return _decorate_once(value.fn, tuple(value.do_not_specialize or ()))
    if _interop.is_triton(value, "runtime.interpreter", "InterpretedFunction"):
        return _decorate_once(value.fn, ())
    return None


class _Resolution:
    """One walk over a function and the helpers that it reaches."""

    def __init__(self) -> None:
        self.watches: dict[tuple[Place, int, str], Watch] = {}
        self._defined: dict[Decorated, Resolved | None] = {}
        self._defaults: dict[object, _Captures] = {}

    def define(self, decorated: Decorated) -> Resolved | None:
        """Returns None for a function whose own definition is under way."""
        if decorated not in self._defined:
            self._defined[decorated] = None
            names, form = self._read_names(decorated), decorated.form
            captures = {name: self._capture(value, form) for name, value in names.items()}
            # Python has computed a default once and for all, so there a list is as good as a tuple.
            self._defaults[decorated] = defaults = {
                name: self._capture(value, form, list) for name, value in decorated.defaults.items()
            }
            self._defined[decorated] = decorated.define(captures, defaults)
        return self._defined[decorated]

    def _read_names(self, decorated: Decorated) -> dict[str, object]:
        source, function = decorated.source, decorated.function
        values: dict[str, object] = {}
        # Python evaluated the signature once, at the def, so its names need no watch.
        for name in source.signature_names:
            values.update(_follow(function, name, [], decorated.form))
        for parameter, name in source.default_names.items():
            values[name] = decorated.defaults.get(parameter, UNBOUND)

        watches: list[Watch] = []
        for name in source.body_names:
            values.update(_follow(function, name, watches, decorated.form))
        for watch in watches:
            self.watches.setdefault((watch.place, id(watch.owner), watch.name), watch)
        return values

    def _capture(self, value: Any, form: Form, sequence: type[Any] = tuple) -> Capture:
        value = _interop.unwrap_constexpr(value)
        if symbol := _symbol_of(value, form):
            return Capture(Kind.SYMBOL, symbol, symbol)
        if _is_constant(value):
            return Capture(Kind.CONSTANT, value, value)
        if isinstance(value, tuple | sequence):
            items = [self._capture(item, form, sequence) for item in value]
            return Capture(Kind.TUPLE, items, [item.meaning for item in items])
        is_kernel = isinstance(value, _native.Kernel)
        resolver = value._resolver if is_kernel else decorated_from_triton(value)
        if resolver is None:
            return Capture(Kind.UNUSABLE, _describe_unusable(value, form))
        if not isinstance(resolver, Decorated):
            parsed = resolver()
            return Capture(Kind.HELPER, parsed.handle, parsed.fingerprint, resolver)
        if (helper := self.define(resolver)) is None:
            return Capture(Kind.UNUSABLE, "a recursive function")
        # A kernel's own defaults are arguments, but a helper's are compiled in.
        computed = [
            each.meaning
            for name, each in self._defaults[resolver].items()
            if name in resolver.source.computed_defaults
        ]
        return Capture(Kind.HELPER, helper.handle, extend(helper.fingerprint, computed), resolver)


def _follow(
    function: FunctionType, dotted: str, watches: list[Watch], form: Form
) -> dict[str, object]:
    """Returns the part of a dotted name that Python has to resolve, with its value.

    Returns nothing for a builtin or an undefined name, which are the compiler's to judge.
    """
    name, *attributes = map(sys.intern, dotted.split("."))
    watches.append(_look_up(function, name))
    value = watches[-1].value
    if value is UNBOUND:
        return {}
    for attribute in attributes:
        if value is UNBOUND or _symbol_of(value, form) or _is_constant(value):
            break
        owner, value = value, getattr(value, attribute, UNBOUND)
        watches.append(Watch(Place.ATTRIBUTE, owner, attribute, value))
        name = f"{name}.{attribute}"
    return {name: value}


def _look_up(function: FunctionType, name: str) -> Watch:
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    if name not in cells:
        scope = function.__globals__
        return Watch(Place.GLOBAL, scope, name, scope.get(name, UNBOUND))
    try:
        return Watch(Place.CELL, cells[name], name, cells[name].cell_contents)
    except ValueError:
        return Watch(Place.CELL, cells[name], name, UNBOUND)


_TORCH_MODULES = ("torch.nn.functional", "torch.linalg", "torch.special", "torch", "math")


def _torch_symbol_of(value: Any) -> str | None:
    """Returns the name of a part of PyTorch, or of `math`."""
    if isinstance(value, ModuleType):
        return value.__name__ if value.__name__.split(".")[0] in ("torch", "math") else None
    if type(value).__name__ == "memory_format":
        return str(value)
    # PyTorch's functions in C++ have names such as "linalg_vector_norm".
    name = str(getattr(value, "__name__", "")).removeprefix("linalg_").removeprefix("special_")
    for module in _TORCH_MODULES:
        if callable(value) and vars(sys.modules.get(module, math)).get(name) is value:
            return f"{module}.{name}"
    return None


def _symbol_of(value: Any, form: Form) -> str | None:
    """Returns the name by which the compiler knows a part of normc's language, or of Triton's."""
    if form is Form.TENSORS and (symbol := _torch_symbol_of(value)):
        return symbol
    if value is math.sqrt:
        return "math.sqrt"
    if isinstance(value, ModuleType):
        module = path = value.__name__
    elif callable(value) and hasattr(value, "__name__"):
        module = str(getattr(value, "__module__", ""))
        path = f"{module}.{value.__name__}"
    else:
        return None
    package, *inside = module.split(".")
    return path if package in ("normc", "triton") and inside[:1] in ([], ["language"]) else None


def _is_constant(value: object) -> bool:
    if (number := _interop.unwrap_number(value)) is not None:
        value = number
    if isinstance(value, int):
        return -(2**63) <= value < 2**63
    return value is None or isinstance(value, float | str) or _native.is_dtype(value)


def _describe_unusable(value: object, form: Form) -> str:
    if value is UNBOUND:
        return "a missing attribute"
    if isinstance(value, int):
        return "an integer of more than 64 bits"
    if isinstance(value, FunctionType):
        return f"a function without @normc.{'fuse' if form is Form.TENSORS else 'jit'}"
    if inspect.isbuiltin(value):
        advice = "" if form is Form.TENSORS else "; use normc.language, or @normc.fuse"
        return f"a Python function{advice}"
    return _interop.describe(value)
