"""Gives the pickles and exported programs of earlier releases the meaning that they had then."""

import functools
import operator
import sys
from collections.abc import Sequence
from types import ModuleType, SimpleNamespace
from typing import Any

from normc._core import _native
from normc._core._resolvers import Parsed, Resolved, Resolver, digest, strip_extensions

# The private modules that pickles of 0.1.0 name, and the public names of what they held.
_MOVED = {
    "_arithmetic": ["cdiv", "next_power_of_2"],
    "_autotune": ["autotune"],
    "_decorators": ["jit", "rowwise"],
    "_dropout": ["ops.dropout_add_layer_norm", "ops.dropout_add_rms_norm"],
    "_modules": ["load", "parse", "preload"],
    "_patch": ["patch"],
    "_quantise": ["ops.rms_norm_quant"],
    "_rotary": ["ops.rms_norm_rope"],
    "_stats": ["Stats", "stats"],
    "_triton": ["from_triton"],
    "_variants": [
        "ops.adaptive_layer_norm",
        "ops.add_rms_norm",
        "ops.grouped_rms_norm",
        "ops.l2_norm",
    ],
    "_wrappers": ["Heuristics", "heuristics"],
}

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
    """Puts each name where `pickle` looks for it. `package` is `normc`."""

    def restore(module: str, name: str, value: object) -> None:
        path = f"{package.__name__}.{module}"
        setattr(sys.modules.setdefault(path, ModuleType(path)), name, value)

    for module, paths in _MOVED.items():
        for path in paths:
            restore(module, path.rpartition(".")[2], operator.attrgetter(path)(package))
    restore("_patch", "Report", package.PatchReport)
    restore("_patch_families", "Form", SimpleNamespace)
    restore("_patch_swap", "new_module", lambda c, form: package.nn.rebuild_patched(c, vars(form)))


def upgrade_state(kind: str, state: dict[str, Any]) -> dict[str, Any]:
    """Returns the attributes that an object has today, given those in a pickle of any release."""
    state = dict(state)
    if kind == "Schedule":
        state.pop("_text", None)
    elif kind == "PatchReport" and "_classes" in state:
        state["classes"] = state.pop("_classes")
    elif kind == "WeightedNorm" and "_sm_margins" in state:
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
        found.append(Parsed(handle, digest("builtin", name)))
    return found
