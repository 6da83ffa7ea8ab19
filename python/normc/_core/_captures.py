"""Gives the compiler the meaning of each outside name that a decorated function uses.

Each look-up is recorded as a `Watch`. The extension repeats them at every call, and has the
function resolved again if one finds another object.
"""

import dataclasses
import inspect
import math
import os
import sys
import weakref
from collections.abc import Container, Iterable, Iterator
from functools import cached_property
from types import FunctionType, ModuleType
from typing import Any

from normc._core import _interop, _native
from normc._core._resolvers import UNBOUND, Handle, Parsed, Place, Resolved, Watch, digest
from normc._core._source import Source, read_file, read_source


class Decorated:
    """Resolves a decorated function."""

    def __init__(
        self, function: FunctionType, rowwise: bool, unspecialised: Iterable[str | int] = ()
    ) -> None:
        code = function.__code__
        names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        given = set(_interop.list_names(unspecialised, "do_not_specialize"))
        self.unspecialised = [name for i, name in enumerate(names) if {i, name} & given]
        self.function = function
        self.rowwise = rowwise
        self._file = read_file(function)
        self._latest: tuple[object, Parsed] | None = None
        self._helpers: list[object] = []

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
        watches = list(resolution.watches.values())
        return Resolved(defined.handle, self.defaults, watches, defined.fingerprint)

    def define(self, captures: "_Captures", defaults: "_Captures") -> Parsed:
        self._helpers = captures.resolvers + defaults.resolvers
        # A name rebound to an equal value must not cost the variants compiled so far.
        key, latest = (captures.key(), defaults.key()), self._latest
        if latest is None or latest[0] != key:
            handle = _native.define(
                self.source.text,
                os.fsencode(self.source.file),
                self.source.first_line,
                self.rowwise,
                captures.constants | defaults.constants,
                captures.helpers | defaults.helpers,
                captures.symbols | defaults.symbols,
                captures.unusable | defaults.unusable,
                self.unspecialised,
            )
            fingerprint = digest(
                self.source.text,
                self.rowwise,
                captures.constants,
                captures.fingerprints,
                captures.symbols,
            )
            latest = self._latest = key, Parsed(handle, fingerprint)
        return latest[1]


_converted: "weakref.WeakValueDictionary[object, Decorated]" = weakref.WeakValueDictionary()
"""By the id of a function, since its globals may lead back to the value."""


def _decorate_once(function: FunctionType, unspecialised: tuple[str | int, ...]) -> Decorated:
    key = id(function), unspecialised
    return _converted.get(key) or _converted.setdefault(
        key, Decorated(function, False, unspecialised)
    )


def decorated_from_triton(value: Any) -> Decorated | None:
    """Returns None unless `value` is what `@triton.jit` makes."""
    if _interop.is_triton(value, "runtime.jit", "JITFunction"):
        return _decorate_once(value.fn, tuple(value.do_not_specialize or ()))
    if _interop.is_triton(value, "runtime.interpreter", "InterpretedFunction"):
        return _decorate_once(value.fn, ())
    return None


@dataclasses.dataclass
class _Captures:
    constants: dict[str, object] = dataclasses.field(default_factory=dict)
    helpers: dict[str, Handle] = dataclasses.field(default_factory=dict)
    fingerprints: dict[str, str] = dataclasses.field(default_factory=dict)
    symbols: dict[str, str] = dataclasses.field(default_factory=dict)
    unusable: dict[str, str] = dataclasses.field(default_factory=dict)
    resolvers: list[object] = dataclasses.field(default_factory=list)
    """Of the helpers. While they are kept, the helpers keep their handles."""

    def key(self) -> object:
        # The reprs tell apart 1, 1.0 and True, and 0.0 and -0.0, which compare equal.
        constants = {name: (value, repr(value)) for name, value in self.constants.items()}
        return constants, self.helpers, self.symbols, self.unusable

    def select(self, parameters: Container[str]) -> dict[str, object]:
        """Returns what these parameters' defaults are, for a fingerprint."""
        meanings = self.constants | self.fingerprints | self.symbols
        return {name: v for name, v in meanings.items() if name.partition("=")[0] in parameters}


class _Resolution:
    """One walk over a function and the helpers that it reaches."""

    def __init__(self) -> None:
        self.watches: dict[tuple[Place, int, str], Watch] = {}
        self._defined: dict[Decorated, Parsed | None] = {}
        self._computed_defaults: dict[object, dict[str, object]] = {}

    def define(self, decorated: Decorated) -> Parsed | None:
        """Returns None for a function whose own definition is under way."""
        if decorated not in self._defined:
            self._defined[decorated] = None
            captures = _Captures()
            for name, value in self._read_names(decorated).items():
                self._capture(captures, name, value)
            defaults = _Captures()
            for parameter, default in decorated.defaults.items():
                for name, value in _flatten(f"{parameter}=", default):
                    self._capture(defaults, name, value)
            self._computed_defaults[decorated] = defaults.select(decorated.source.computed_defaults)
            self._defined[decorated] = decorated.define(captures, defaults)
        return self._defined[decorated]

    def _read_names(self, decorated: Decorated) -> dict[str, object]:
        source, function = decorated.source, decorated.function
        values: dict[str, object] = {}
        # Python evaluated the signature once, at the def, so its names need no watch.
        for name in source.signature_names:
            values.update(_follow(function, name, []))
        for parameter, name in source.default_names.items():
            values[name] = decorated.defaults.get(parameter, UNBOUND)

        watches: list[Watch] = []
        for name in source.body_names:
            values.update(_follow(function, name, watches))
        for watch in watches:
            self.watches.setdefault((watch.place, id(watch.owner), watch.name), watch)
        return values

    def _capture(self, captures: _Captures, name: str, value: object) -> None:
        value = _interop.unwrap_constexpr(value)
        if symbol := _symbol_of(value):
            captures.symbols[name] = symbol
        elif resolver := (
            value._resolver if isinstance(value, _native.Kernel) else decorated_from_triton(value)
        ):
            helper = self.define(resolver) if isinstance(resolver, Decorated) else resolver()
            if helper is None:
                captures.unusable[name] = "a recursive function"
            else:
                captures.helpers[name] = helper.handle
                captures.resolvers.append(resolver)
                # A kernel's own defaults are arguments, but a helper's are compiled in.
                computed = isinstance(resolver, Decorated) and self._computed_defaults[resolver]
                captures.fingerprints[name] = (
                    digest(helper.fingerprint, computed) if computed else helper.fingerprint
                )
        elif _is_constant(value):
            captures.constants[name] = value
        else:
            captures.unusable[name] = _describe_unusable(value)


def _flatten(name: str, default: object) -> Iterator[tuple[str, object]]:
    """Yields a default's captures. A tuple has its length and its items."""
    default = _interop.unwrap_constexpr(default)
    if not isinstance(default, tuple | list):
        yield name, default
        return
    yield f"{name}[]", len(default)
    for index, item in enumerate(default):
        yield from _flatten(f"{name}[{index}]", item)


def _follow(function: FunctionType, dotted: str, watches: list[Watch]) -> dict[str, object]:
    """Returns the part of a dotted name that Python has to resolve, with its value.

    Returns nothing for a builtin or an undefined name, which are the compiler's to judge.
    """
    name, *attributes = map(sys.intern, dotted.split("."))
    watches.append(_look_up(function, name))
    value = watches[-1].value
    if value is UNBOUND:
        return {}
    for attribute in attributes:
        if value is UNBOUND or _symbol_of(value) or _is_constant(value):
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


def _symbol_of(value: Any) -> str | None:
    """Returns the name by which the compiler knows a part of normc's language, or of Triton's."""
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


def _describe_unusable(value: object) -> str:
    if value is UNBOUND:
        return "a missing attribute"
    if isinstance(value, int):
        return "an integer of more than 64 bits"
    if isinstance(value, FunctionType):
        return "a function without @normc.jit"
    if inspect.isbuiltin(value):
        return "a Python function"
    return _interop.describe(value)
