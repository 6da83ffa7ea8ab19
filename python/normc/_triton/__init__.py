"""Triton's host API, and the conversion of its kernels. It never imports Triton."""

import operator
import sys
from typing import Any

from normc._core import _import_hooks, _interop
from normc._core._captures import decorated_from_triton
from normc._core._decorators import make_kernel
from normc._core._errors import ArgumentError
from normc._native import Kernel
from normc._triton._autotune import Autotuner, Config
from normc._triton._wrappers import Heuristics, Launchable, Wrapper


def cdiv(x: int, div: int) -> int:
    """Returns `x / div`, rounded up to an integer."""
    return (x + div - 1) // div


def next_power_of_2(n: int) -> int:
    """Returns the smallest power of two that is at least `n`."""
    return 1 << (operator.index(n) - 1).bit_length() if n > 1 else 1


def from_triton(kernel: Any) -> Launchable:
    """Returns a kernel that normc compiles from the source of a `@triton.jit` kernel.

    Launch it as you would the original, which is not changed. Its `autotune` and `heuristics` are
    converted too.
    """
    if isinstance(kernel, Kernel | Wrapper):
        return kernel
    if _interop.is_triton(kernel, "runtime.autotuner", "Heuristics"):
        return Heuristics(from_triton(kernel.fn), kernel.values)
    if _interop.is_triton(kernel, "runtime.autotuner", "Autotuner"):
        return _convert_autotuner(kernel)
    if decorated := decorated_from_triton(kernel):
        return make_kernel(decorated)
    raise ArgumentError(
        f"from_triton() takes a @triton.jit kernel, not {_interop.describe(kernel)}"
    )


def _convert_autotuner(tuner: Any) -> Autotuner:
    configs = [
        Config(c.kwargs, c.num_warps, c.num_stages, c.num_ctas, c.maxnreg, c.pre_hook)
        for c in tuner.configs
    ]
    pruning = {
        "early_config_prune": tuner.early_config_prune,
        "perf_model": tuner.perf_model,
        "top_k": tuner.configs_top_k,
    }
    return Autotuner(
        from_triton(tuner.fn),
        configs,
        tuner.keys,
        pruning,
        tuner.reset_to_zero,
        tuner.restore_value,
        tuner.pre_hook if tuner.user_defined_pre_hook else None,
        tuner.post_hook if tuner.user_defined_post_hook else None,
    )


def _hide_trials_from_dynamo() -> None:
    """It would compile the trials of `autotune`, whose copies must stay at their addresses."""
    Autotuner._choose = sys.modules["torch"].compiler.disable(Autotuner._choose)  # type: ignore[method-assign]


_import_hooks.after_import("torch._dynamo", _hide_trials_from_dynamo)
