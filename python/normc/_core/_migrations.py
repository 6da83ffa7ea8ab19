"""Gives the pickles and exported programs of earlier releases the meaning that they had then."""

import functools
import sys
from collections.abc import Sequence
from types import ModuleType, SimpleNamespace
from typing import Any

from normc._core import _native
from normc._core._resolvers import Resolved, Resolver, digest, strip_extensions

# Programs of 0.1.0 hold the default eps as if it had been given, and count on this floor.
_SIMPLE_RMS_NORM = b"""
import normc
import normc.language as nl

@normc.rowwise
def simple_rms_norm(x, eps=1e-6):
    if x.dtype == nl.float16:
        eps = nl.maximum(eps, 1.6e-5)
    return x * nl.rsqrt(nl.mean(x * x) + eps)
"""


def restore_pickled_names(package: Any) -> None:
    """Serves the private modules that pickles of 0.1.0 name. `package` is `normc`."""
    for name in "_arithmetic", "_autotune", "_decorators", "_modules", "_stats", "_wrappers":
        sys.modules[f"normc.{name}"] = package
    for name in "_dropout", "_quantise", "_rotary", "_variants":
        sys.modules[f"normc.{name}"] = package.ops
    for name, member, value in [
        ("_patch", "Report", package.PatchReport),
        ("_patch_families", "Form", SimpleNamespace),
        ("_patch_swap", "new_module", lambda cls, f: package.nn.rebuild_patched(cls, vars(f))),
    ]:
        setattr(sys.modules.setdefault(f"normc.{name}", ModuleType(name)), member, value)


def upgrade_state(kind: str, state: dict[str, Any]) -> dict[str, Any]:
    """Returns the attributes that an object has today, given those in a pickle of any release."""
    state = dict(state)
    if kind == "Schedule":
        state.pop("_text", None)
    elif kind == "PatchReport":
        state.setdefault("reasons", {})
        if "_classes" in state:
            state["classes"] = state.pop("_classes")
    elif kind == "WeightedNorm":
        state.setdefault("elementwise_affine", True)
        if "_sm_margins" in state:
            del state["_sm_margins"]
            state["schedules"] = state.pop("_schedules")
    elif kind == "SimpleRMSNorm" and "eps" in state:
        eps = state.pop("eps")  # 0.1.0 stored the default as if it had been given.
        state["given_eps"] = None if eps == 1e-6 else eps
    return state


def find_earlier_kernels(name: str, namesakes: Sequence[Resolver]) -> list[Resolver]:
    """Returns the kernels that an exported program may mean, under the fingerprints of 0.1.0."""

    def as_released(resolver: Resolver) -> Resolved:
        resolved = resolver()
        return resolved._replace(fingerprint=strip_extensions(resolved.fingerprint))

    found: list[Resolver] = [functools.partial(as_released, resolver) for resolver in namesakes]
    if name == "simple_rms_norm":
        handle = _native.parse(_SIMPLE_RMS_NORM, b"<0.1.0>")[name]
        found.append(Resolved(handle, {}, (), digest("builtin", name)))
    return found
