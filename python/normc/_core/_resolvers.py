"""What a `Kernel` asks for its handle, at its first call and whenever a watched name changes."""

import enum
import hashlib
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

Handle: TypeAlias = object
"""A capsule that owns a kernel of the C API."""

UNBOUND = object()
"""The value of a name that has none."""


def digest(*facts: object) -> str:
    return hashlib.sha256(repr(facts).encode(errors="replace")).hexdigest()


def extend(fingerprint: str, facts: object) -> str:
    """Adds facts that the first release left out of a fingerprint, if there are any."""
    return f"{fingerprint}+{digest(facts)}" if facts else fingerprint


def strip_extensions(fingerprint: str) -> str:
    return fingerprint.partition("+")[0]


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

    def __call__(self) -> "Resolved":
        """A kernel that watches no name, such as one parsed from text, is its own resolver."""
        return self


Resolver: TypeAlias = Callable[[], Resolved] | Resolved
