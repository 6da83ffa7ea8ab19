"""Kernels from source text, which Python does not run, and from artifacts; and their counters."""

import dataclasses
import hashlib
import os
from pathlib import Path

from normc._core import _native, _registry
from normc._core._errors import ArgumentError, CompileError
from normc._core._resolvers import Resolved, digest
from normc._native import Kernel


class Module:
    """The kernels of one source text or artifact, as attributes."""

    # The slots leave the dictionary to the kernels.
    __slots__ = ("__dict__", "__name", "__refusals")

    def __init__(self, text: bytes, name: str) -> None:
        self.__name = name
        self.__refusals: dict[str, str] = {}
        contents = hashlib.sha256(text).hexdigest()
        read = _native.parse_artifact if name.endswith(".normc") else _native.parse
        for kernel_name, handle in read(text, os.fsencode(name)).items():
            if isinstance(handle, str):
                self.__refusals[kernel_name] = handle
                continue
            kernel = Kernel(kernel_name, Resolved(handle, {}, (), digest(contents, kernel_name)))
            vars(kernel).update(
                __name__=kernel_name, __qualname__=kernel_name, __doc__=_native.doc(handle).strip()
            )
            vars(self)[kernel_name] = kernel
            _registry.remember(kernel)

    def __getattr__(self, name: str) -> Kernel:
        # A module that is being copied has no name yet.
        source = object.__getattribute__(self, "_Module__name")
        if name in self.__refusals:
            raise CompileError(self.__refusals[name])
        known = ", ".join(vars(self)) or "none"
        raise AttributeError(f"{source} has no kernel '{name}'; it has {known}")

    def __repr__(self) -> str:
        return f"<normc module {self.__name}: {', '.join(vars(self))}>"


def parse(text: str) -> Module:
    """Returns an object whose attributes are the kernels that the source `text` defines.

    The text is parsed, and never run. Use this for a kernel that has no source file.
    """
    if not isinstance(text, str):
        raise ArgumentError(f"parse() takes source text as a str, not {type(text).__name__}")
    return Module(text.encode(), "<string>")


def load(path: str | os.PathLike[str]) -> Module:
    """Returns an object whose attributes are the kernels of a source file or a `.normc` artifact.

    A source file is parsed, and never run. An artifact's kernels never compile: a call that it has
    no code for is an error. An artifact holds machine code, so load only one that you trust.
    """
    return Module(Path(path).read_bytes(), os.fspath(path))


def preload(path: str | os.PathLike[str]) -> None:
    """Gives the code in a `.normc` artifact to the JIT, so that the calls it covers do not compile.

    This applies to `normc.ops`, `normc.nn` and your own kernels. Any other call compiles as usual.
    """
    _native.preload(Path(path).read_bytes(), os.fsencode(path))


@dataclasses.dataclass(frozen=True)
class Stats:
    """The counts that `stats` returns. A variant is one compiled specialisation of a kernel."""

    compiles: int
    """The variants that this process has compiled."""
    disk_hits: int
    """The variants that it has found in the disk cache."""


def stats() -> Stats:
    """Returns this process's counts of `compiles` and `disk_hits` so far."""
    return Stats(_native.compiles(), _native.disk_hits())
