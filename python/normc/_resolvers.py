"""What a `Kernel` asks for its handle, at its first call and whenever a watched name changes."""

import dataclasses
import enum
import hashlib
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import NamedTuple, TypeAlias

from normc import _native
from normc._errors import Error

Handle: TypeAlias = object
"""A capsule that owns a kernel of the C API."""

UNBOUND = object()
"""The value of a name that has none."""


def digest(*facts: object) -> str:
    return hashlib.sha256(repr(facts).encode(errors="replace")).hexdigest()


class Place(enum.IntEnum):
    GLOBAL = 0
    CELL = 1
    ATTRIBUTE = 2


class Watch(NamedTuple):
    place: Place
    owner: object
    name: str
    value: object


class Resolved(NamedTuple):
    """What a `Kernel` needs to be called."""

    handle: Handle
    defaults: Mapping[str, object]
    watches: Sequence[Watch]
    fingerprint: str
    """Differs between kernels that mean something else."""


Resolver: TypeAlias = Callable[[], Resolved]


@dataclasses.dataclass(frozen=True)
class Parsed:
    """Resolves a kernel that watches no name, such as one that was parsed from text."""

    handle: Handle
    fingerprint: str
    defaults: Mapping[str, object] = dataclasses.field(default_factory=dict)

    def __call__(self) -> Resolved:
        return Resolved(self.handle, self.defaults, (), self.fingerprint)


_builtin_handles = cache(_native.builtin)
# Of the kernels whose meaning has changed. `_migrations` has what their earlier keys stand for.
_REVISIONS = {"simple_rms_norm": (2,)}


class Builtin:
    """Resolves a kernel of the built-in library, which is parsed at the first call of one."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.fingerprint = digest("builtin", name, *_REVISIONS.get(name, ()))

    def __call__(self) -> Resolved:
        if self.name not in _builtin_handles():
            raise Error(f"normc {_native.version()} has no built-in kernel '{self.name}'")
        return Resolved(_builtin_handles()[self.name], {}, (), self.fingerprint)
