"""A JIT compiler for norm kernels, for PyTorch tensors and NumPy arrays."""

import importlib as _importlib
import sys as _sys
import typing as _typing

from normc import _core, _native, _torch, language, ops, serving
from normc._core import _migrations
from normc._core._decorators import fuse, jit, rowwise
from normc._core._errors import ArgumentError, CompileError, DeviceError, Error, SimulatorError
from normc._core._modules import Stats, load, parse, preload, stats
from normc._core._schedule import Schedule
from normc._patch import PatchReport, patch, unpatch
from normc._triton import cdiv, from_triton, next_power_of_2
from normc._triton._autotune import Config, autotune
from normc._triton._wrappers import Heuristics, heuristics

__version__: str = _native.version()

# `nn` is left out, so that a star import needs no PyTorch.
__all__ = [
    "ArgumentError",
    "CompileError",
    "Config",
    "DeviceError",
    "Error",
    "Heuristics",
    "PatchReport",
    "Schedule",
    "SimulatorError",
    "Stats",
    "__version__",
    "autotune",
    "cdiv",
    "from_triton",
    "fuse",
    "heuristics",
    "jit",
    "language",
    "load",
    "next_power_of_2",
    "ops",
    "parse",
    "patch",
    "preload",
    "rowwise",
    "serving",
    "stats",
    "unpatch",
]

_core.publish(globals())
_migrations.restore_pickled_names(_sys.modules[__name__])
_torch.register()


def _hint_for(name: str) -> str:
    if name not in ("JITFunction", "compile", "constexpr_function", "runtime", "testing"):
        return ""
    return "; for that, keep `import triton`, and convert its kernels with normc.from_triton()"


if _typing.TYPE_CHECKING:
    from normc import nn as nn
else:

    def __getattr__(name: str) -> object:
        if name == "nn":  # It imports PyTorch, so it waits until it is used.
            return _importlib.import_module("normc.nn")
        raise AttributeError(f"module 'normc' has no attribute '{name}'{_hint_for(name)}")
