"""Names kernels by what they mean, so that a graph can hold a call as plain text.

A key is "name:meaning:build". The meaning is a digest of the source, the helpers, the captured
constants and the defaults. The build is there for PyTorch's disk caches, because a compiled graph
depends on what normc's compiler saves for a backward. A look-up ignores it.

A function that is made of another has that one's meaning. Its name ends in the transform, as in
"group_norm~BATCH-0-2=1": the kind, a number of results, and any parameters with their flags.
"""

import contextlib
import enum
import weakref
from collections.abc import Mapping

from normc._core import _migrations, _native
from normc._core._errors import Error
from normc._core._library import Builtin
from normc._core._resolvers import Resolved, Resolver, digest
from normc._native import Kernel

_defined: "weakref.WeakSet[Kernel]" = weakref.WeakSet()
_pinned: dict[str, Kernel] = {}
"""By name and meaning. They stay for good, as a graph may call one at any time."""


class Transform(enum.IntEnum):
    """As `normc_transform`, which specifies them."""

    TANGENT = 0
    SAVED_TANGENT = 1
    BATCH = 2
    TENSORS = 3
    SHARD = 4


def remember(kernel: Kernel) -> None:
    """Lets a graph from another process find this kernel."""
    _defined.add(kernel)


def pin(name: str, resolver: Resolver) -> str:
    """Returns the key of what a kernel means now, and keeps that meaning under it."""
    handle, defaults, _, fingerprint = resolver()
    identity = _identify(name, fingerprint, defaults)
    _pinned.setdefault(identity, Kernel(name, Resolved(handle, defaults, (), fingerprint)))
    return f"{identity}:{digest(_native.version(), _native.build_id())[:12]}"


def name_of(key: str) -> str:
    return key.partition(":")[0].partition("~")[0]


def transform(key: str, kind: Transform, flags: Mapping[int, int], results: int) -> Kernel:
    name, _, rest = key.partition(":")
    listed = "".join(f"-{parameter}={flag}" for parameter, flag in flags.items())
    return find(f"{name}~{kind.name}-{results}{listed}:{rest}")


def _make_transformed(key: str) -> Kernel:
    name, _, rest = key.partition(":")
    original, _, last = name.rpartition("~")
    kind, results, *flagged = last.split("-")
    resolved = find(f"{original}:{rest}")._resolver()
    flags = {int(parameter): int(flag) for parameter, flag in (f.split("=") for f in flagged)}
    handle = _native.transform(resolved.handle, Transform[kind], flags, int(results))
    return Kernel(name, resolved._replace(handle=handle))


def is_builtin(key: str) -> bool:
    name = name_of(key)
    return key.rpartition(":")[0] == _identify(name, Builtin(name).fingerprint, {})


def find(key: str) -> Kernel:
    """Returns a kernel whose meaning is that of the key, and will never change."""
    identity, name = key.rpartition(":")[0], name_of(key)
    if identity in _pinned:
        return _pinned[identity]
    if "~" in key:
        return _pinned.setdefault(identity, _make_transformed(key))
    namesakes = [kernel._resolver for kernel in list(_defined) if kernel.__name__ == name]
    if is_builtin(key):
        pin(name, Builtin(name))
    for resolver in [*namesakes, *_migrations.find_earlier_kernels(name, namesakes)]:
        with contextlib.suppress(Error):  # A namesake that is broken is not the one.
            pin(name, resolver)
    if identity in _pinned:
        return _pinned[identity]
    raise Error(
        f"the graph calls the row function '{name}', "
        + (
            "whose source or constants have changed since; trace it again"
            if namesakes
            else "which this process has not defined; import the module that has it"
        )
    )


def _identify(name: str, fingerprint: str, defaults: object) -> str:
    return f"{name}:{digest(fingerprint, defaults)[:32]}"
