"""Launches with tuples among the arguments, through a kernel that takes their items."""

import sys
import weakref
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from normc._core import _interop, _native
from normc._core._captures import Capture, Form, Kind
from normc._core._errors import ArgumentError
from normc._core._resolvers import Resolved
from normc._native import Kernel

_MAX_DEPTH = 16
_flat_kernels: "weakref.WeakKeyDictionary[Kernel, dict[str, tuple[str, Kernel]]]"
_flat_kernels = weakref.WeakKeyDictionary()
"""By their text, with the fingerprint of the kernel that they call."""


def name_positional(names: Sequence[str], args: Sequence[Any]) -> dict[str, Any]:
    """The Dynamo of PyTorch 2.6 takes `zip(strict=False)` for a strict one."""
    return dict(zip(names, args))  # noqa: B905


def name_arguments(
    kernel: Kernel, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Returns the arguments that are given by their names, and the options of the launch."""
    names = kernel.arg_names
    if len(args) > len(names):
        raise ArgumentError(
            f"{kernel.__name__}() takes at most {len(names)} arguments, but got {len(args)}"
        )
    named, options = name_positional(names, args), {}
    for keyword, value in kwargs.items():
        if keyword in named:
            raise ArgumentError(f"{kernel.__name__}() got two values for '{keyword}'")
        if keyword in names:
            named[keyword] = value
        else:
            options[keyword] = value
    return named, options


def launch(kernel: Kernel, grid: Any, /, *args: Any, **kwargs: Any) -> None:
    intercept = "torch" in sys.modules and _interop.torch_adapter["intercept_grid"]()
    if intercept and intercept(kernel, grid, *args, **kwargs):
        return
    named, options = name_arguments(kernel, args, kwargs)
    flat, values = flatten(kernel, named)
    extents = grid({**kernel._resolver().defaults, **named}) if callable(grid) else grid
    flat[extents](*values, **options)


def flatten(kernel: Kernel, named: Mapping[str, Any]) -> tuple[Kernel, list[Any]]:
    """Returns a kernel that does the same with no tuple, and its arguments."""
    names, resolved = kernel.arg_names, kernel._resolver()
    constexprs = {names[index] for index in _native.constexprs(kernel)}
    parameters: list[str] = []
    values: list[Any] = []
    general: list[str] = []
    number_types = dict(zip(names, _native.number_types(kernel), strict=True))
    unspecialised = getattr(kernel._resolver, "unspecialised", ())
    unused = _list_unused_names(names)

    def spell(name: str, value: Any, is_constexpr: bool, depth: int) -> str:
        plain = _interop.unwrap_constexpr(value)
        is_constexpr |= plain is not value
        if not isinstance(plain, tuple):
            own = next(unused) if depth else name
            # A helper's annotations have no effect, so its caller takes them over.
            annotation = "constexpr" if is_constexpr else None if depth else number_types[name]
            parameters.append(f"{own}: nl.{annotation}" if annotation else own)
            if name in unspecialised:
                general.append(own)
            values.append(plain)
            return own
        if depth == _MAX_DEPTH:
            raise ArgumentError(f"'{name}' of {kernel.__name__}() nests its tuples too deeply")
        return "(" + "".join(spell(name, x, is_constexpr, depth + 1) + "," for x in plain) + ")"

    callee = next(unused)
    given = {**resolved.defaults, **named}
    passed = [f"{n}={spell(n, given[n], n in constexprs, 0)}" for n in names if n in given]
    for missing in (n for n in names if n in constexprs and n not in given):
        parameters.append(f"{missing}: nl.constexpr")  # A block size, which the runtime picks.
        passed.append(f"{missing}={missing}")
    name = kernel.__name__ if kernel.__name__.isidentifier() else "kernel"
    text = f"def {name}({', '.join(parameters)}):\n    {callee}({', '.join(passed)})\n"
    known = _flat_kernels.setdefault(kernel, {})
    if known.get(text, ("",))[0] != resolved.fingerprint:
        captures = {
            callee: Capture(Kind.HELPER, resolved.handle),
            "nl": Capture(Kind.SYMBOL, "normc.language"),
        }
        handle = _native.define(
            text, b"<the items of tuples>", 1, Form.POINTERS, captures, {}, general
        )
        known[text] = resolved.fingerprint, Kernel(name, Resolved(handle, {}, (), text))
    return known[text][1], values


def _list_unused_names(names: Sequence[str]) -> Iterator[str]:
    prefix = "item_"
    while any(name.startswith(prefix) for name in names):
        prefix += "_"
    return (f"{prefix}{number}" for number in range(2**31))
