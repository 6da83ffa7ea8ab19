"""Names kernels by what they mean, so that a graph can hold a call as plain text.

A key is "name:meaning:build". The meaning is a digest of the source, the helpers, the captured
constants and the defaults. The build is there for PyTorch's disk caches, because a compiled graph
depends on what normc's compiler saves for a backward. A look-up ignores it.
"""

import contextlib
import weakref

from normc._core import _migrations, _native
from normc._core._errors import Error
from normc._core._library import Builtin
from normc._core._resolvers import Resolved, Resolver, digest
from normc._native import Kernel

_defined: "weakref.WeakSet[Kernel]" = weakref.WeakSet()
_pinned: dict[str, Kernel] = {}
"""By name and meaning. They stay for good, as a graph may call one at any time."""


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
    return key.partition(":")[0]


def is_builtin(key: str) -> bool:
    name = name_of(key)
    return key.rpartition(":")[0] == _identify(name, Builtin(name).fingerprint, {})


def find(key: str) -> Kernel:
    """Returns a kernel whose meaning is that of the key, and will never change."""
    identity, name = key.rpartition(":")[0], name_of(key)
    if identity in _pinned:
        return _pinned[identity]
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
