"""Picks the fastest of a kernel's configurations, and remembers it in the disk cache."""

import dataclasses
import math
import os
import platform
import sys
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from normc._core import _native, _tuples
from normc._core._errors import ArgumentError, CompileError, DeviceError
from normc._core._interop import describe, is_array, library_of, list_names
from normc._core._resolvers import digest
from normc._triton._shadows import NoShadow, Shadows
from normc._triton._wrappers import Arguments, Launchable, Wrapper

# What makes one configuration drop out, and leaves the others in.
_CANNOT_RUN = (ArgumentError, CompileError, DeviceError)


@dataclasses.dataclass(eq=False)
class Config:
    """One configuration for `autotune` to time, as `triton.Config` is."""

    __module__ = "normc"

    kwargs: dict[str, Any]
    """Arguments of the kernel."""
    num_warps: int | None = 4
    """A hint, as in a launch."""
    num_stages: int | None = 3
    """Triton's option. It has no effect."""
    num_ctas: int | None = 1
    """Triton's option. It has no effect."""
    maxnreg: int | None = None
    """Triton's option. It has no effect."""
    pre_hook: Callable[[Arguments], object] | None = None
    """Called with all the arguments before each launch."""

    def all_kwargs(self) -> Arguments:
        options = {"num_warps": self.num_warps, "num_stages": self.num_stages}
        return self.kwargs | {name: value for name, value in options.items() if value is not None}


class Autotuner(Wrapper):
    def __init__(
        self,
        fn: Launchable,
        configs: Sequence[Config],
        key: Sequence[str],
        prune_configs_by: Mapping[str, Any] | None = None,
        reset_to_zero: Iterable[str] | None = None,
        restore_value: Iterable[str] | None = None,
        pre_hook: Callable[..., object] | None = None,
        post_hook: Callable[..., object] | None = None,
    ) -> None:
        super().__init__(fn)
        self.configs = list(configs) or [Config({})]
        for config in self.configs:
            if not hasattr(config, "all_kwargs"):
                raise ArgumentError(f"a configuration must be a Config, not {describe(config)}")
        self.keys = list_names(key, "key")
        self.best_config: Config | None = None
        self.cache: dict[tuple[Any, ...], Config] = {}
        self._pruning = dict(prune_configs_by or {})
        self._reset = list_names(reset_to_zero, "reset_to_zero")
        self._restored = list_names(restore_value, "restore_value")
        self._pre_hook, self._post_hook = pre_hook, post_hook
        self._lock = threading.RLock()

    def _complete(self, grid: Any, args: tuple[Any, ...], kwargs: Arguments) -> Arguments:
        if "torch" in sys.modules and sys.modules["torch"].compiler.is_compiling():
            return self._configure(self._choose_untimed(args, kwargs), grid, args, kwargs)
        named = self._name(args, kwargs)
        tensors: list[Any] = [v for v in named.values() if hasattr(v, "__dlpack__") and is_array(v)]
        device = getattr(tensors[0], "device", None) if tensors else None
        keyed: list[Any] = [named.get(name) for name in self.keys]
        values = [tuple(value.shape) if is_array(value) else value for value in keyed]
        key = (device, *values, *[getattr(tensor, "dtype", None) for tensor in tensors])
        config = self.cache.get(key)
        if config is None:
            with self._lock:
                config = self.cache.get(key) or self._choose(key, grid, args, kwargs)
        self.best_config = config
        return self._configure(config, grid, args, kwargs)

    def _configure(
        self, config: Config, grid: Any, args: tuple[Any, ...], kwargs: Arguments
    ) -> Arguments:
        options = config.all_kwargs()
        if twice := [name for name in config.kwargs if name in kwargs]:
            raise ArgumentError(f"the call gives {', '.join(sorted(twice))}, and so does a Config")
        options.update(kwargs)
        if config.pre_hook:
            config.pre_hook(self._name(args, options))
        return self._complete_inside(grid, args, options)

    def _choose_untimed(self, args: tuple[Any, ...], kwargs: Arguments) -> Config:
        """For a graph, which has no data to time on: the last launch's choice, if it is allowed."""
        configs = self._prune(args, kwargs) if len(self.configs) > 1 else self.configs
        for config in configs:
            if config is self.best_config:
                return config
        return configs[0]

    def _choose(
        self, key: tuple[Any, ...], grid: Any, args: tuple[Any, ...], kwargs: Arguments
    ) -> Config:
        for name in (*self._reset, *self._restored):
            if name not in self.arg_names:
                raise ArgumentError(f"{self._kernel.__name__}() has no parameter '{name}' to reset")
        configs = self._prune(args, kwargs) if len(self.configs) > 1 else self.configs
        if len(configs) == 1:
            return self.cache.setdefault(key, configs[0])

        device, can_time, is_capturing = _examine(key[0])
        entry = self._digest(device, key[1:], configs)
        stored = _native.read_cache(entry)
        best = int(stored) if stored.isdecimal() and int(stored) < len(configs) else None
        if is_capturing:  # The graph would replay a reset too.
            return configs[0] if best is None else self.cache.setdefault(key, configs[best])
        if best is None and can_time:
            best, is_timed = self._find_fastest(configs, grid, args, kwargs)
            if is_timed:
                _native.write_cache(entry, str(best))
        config = configs[best or 0]
        # A first launch does the same, whether or not it has timed anything.
        self._prepare(self._name(args, config.all_kwargs() | kwargs), reset_only=True)
        return self.cache.setdefault(key, config)

    def _find_fastest(
        self, configs: Sequence[Config], grid: Any, args: tuple[Any, ...], kwargs: Arguments
    ) -> tuple[int, bool]:
        """Returns its index, and whether it was timed. If not, it is the first that compiles."""
        errors: dict[int, Exception] = {}

        def time(index: int) -> float:
            try:
                return self._try(configs[index], grid, args, kwargs)
            except _CANNOT_RUN as error:
                errors[index] = error
                return math.inf

        try:
            times = _native.race(len(configs), time)
        except NoShadow:
            return next((i for i in range(len(configs)) if i not in errors), 0), False
        if min(times) == math.inf:
            raise errors[0]
        return times.index(min(times)), True

    def _prune(self, args: tuple[Any, ...], kwargs: Arguments) -> list[Config]:
        configs, positional = self.configs, self._name(args, {})
        if prune := self._pruning.get("early_config_prune"):
            configs = list(prune(configs, positional, **kwargs))
        if not configs:
            raise ArgumentError("early_config_prune has left no configuration")
        if model := self._pruning.get("perf_model"):
            top = self._pruning.get("top_k", 1.0)
            count = max(1, top if isinstance(top, int) else int(top * len(self.configs)))
            ranked = sorted(configs, key=lambda c: model(**positional | kwargs | c.all_kwargs()))
            return ranked[:count]
        return configs

    def _digest(self, device: str, key: tuple[Any, ...], configs: Sequence[Config]) -> str:
        fingerprint = self._kernel._resolver().fingerprint
        candidates = [config.all_kwargs() for config in configs]
        return digest(_native.version(), device, fingerprint, key, candidates)

    def _prepare(self, named: Arguments, **options: bool) -> None:
        if self._pre_hook:
            self._pre_hook(named, **options)
            return
        for name in self._reset:
            if named.get(name) is not None:
                _fill_with_zeros(named[name], name)

    def _try(self, config: Config, grid: Any, args: tuple[Any, ...], kwargs: Arguments) -> float:
        """Launches once, with the hooks in Triton's order, and leaves no trace of the kernel."""
        named = self._name(args, config.all_kwargs() | kwargs)
        options = self._configure(config, grid, args, kwargs)
        self._prepare(named)
        shadows = failure = None
        try:
            kernel = self._kernel
            if any(isinstance(value, tuple) for value in (*args, *options.values())):
                given, options = _tuples.name_arguments(kernel, args, options)
                grid = grid({**kernel._resolver().defaults, **given}) if callable(grid) else grid
                kernel, items = _tuples.flatten(kernel, given)
                args = tuple(items)
            shadows = Shadows(kernel, args, options)
            # A post_hook may look at what the kernel has written, so that must be in place.
            offsets = [0] * len(shadows.offsets) if self._post_hook else shadows.offsets
            values = (*args, *options.values())
            return _native.time_launch(kernel, values, tuple(options), grid, offsets)
        except Exception as error:
            failure = error
            raise
        finally:
            if self._post_hook:
                try:
                    self._post_hook(named, exception=failure)
                finally:
                    if shadows:
                        shadows.copy_back()


def _examine(device: Any) -> tuple[str, bool, bool]:
    """Returns a tensor's device's name, whether it can be timed, and whether it is capturing."""
    if getattr(device, "type", None) == "cuda" and (torch := sys.modules.get("torch")):
        with torch.cuda.device(device):
            return torch.cuda.get_device_name(), True, torch.cuda.is_current_stream_capturing()
    target = os.environ.get("NORMC_TARGET") or "cpu"
    if target == "cpu" and (device is None or str(device) == "cpu"):
        return f"{platform.machine()} {os.cpu_count()}", True, False
    return target, False, False


def _fill_with_zeros(tensor: Any, name: str) -> None:
    import numpy as np

    try:
        if library_of(type(tensor)) == "torch":
            tensor.detach().zero_()
        else:
            (tensor if hasattr(tensor, "__setitem__") else np.from_dlpack(tensor))[...] = 0
    except (AttributeError, BufferError, TypeError, ValueError) as error:
        raise ArgumentError(f"'{name}' cannot be reset to zero: {error}") from None


def autotune(
    configs: Sequence[Config],
    key: Sequence[str],
    prune_configs_by: Mapping[str, Any] | None = None,
    reset_to_zero: Iterable[str] | None = None,
    restore_value: Iterable[str] | None = None,
    pre_hook: Callable[..., object] | None = None,
    post_hook: Callable[..., object] | None = None,
    warmup: object = None,
    rep: object = None,
    use_cuda_graph: object = None,
    do_bench: object = None,
    cache_results: object = None,
) -> Callable[[Launchable], Wrapper]:
    """Times each configuration at the first launch with new key values, dtypes or device.

    The trials write to copies, so the kernel is applied once. The last five parameters are
    Triton's, and have no effect.

    Args:
        configs: The candidates.
        key: The names of the arguments whose values may change which is fastest.
        prune_configs_by: `early_config_prune`, `perf_model` and `top_k`, as in Triton.
        reset_to_zero: The tensors to fill with zeros before each trial, and after the last.
        restore_value: The tensors that trials must leave as they were, as they leave all.
        pre_hook: Called with the arguments before each trial, in place of the zeroing.
        post_hook: Called with the arguments and `exception=` after each trial.
    """
    return lambda fn: Autotuner(
        fn, configs, key, prune_configs_by, reset_to_zero, restore_value, pre_hook, post_hook
    )
