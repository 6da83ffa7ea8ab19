"""Times the trials of `autotune`."""

import os
import platform
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any, Protocol, TypeAlias

Timed: TypeAlias = Callable[[Callable[[], Any]], Any]
"""Calls a function, returns its result, and adds its time to the trial's."""
Trial: TypeAlias = Callable[[Timed], None]
"""Makes a launch, and hands the steps that count to its argument."""


class Clock(Protocol):
    name: str
    """Of the device."""

    def can_time(self) -> bool: ...

    def is_capturing(self) -> bool: ...

    def measure(self, trial: Trial) -> float: ...


class _HostClock:
    def __init__(self, runs_here: bool) -> None:
        target = os.environ.get("NORMC_TARGET") or "cpu"
        self._runs_here = runs_here and target == "cpu"
        self.name = f"{platform.machine()} {os.cpu_count()}" if self._runs_here else target

    def can_time(self) -> bool:
        return self._runs_here

    def is_capturing(self) -> bool:
        return False

    def measure(self, trial: Trial) -> float:
        times: list[float] = []

        def timed(step: Callable[[], Any]) -> Any:
            start = time.perf_counter()
            result = step()
            times[-1] += time.perf_counter() - start
            return result

        for _ in range(4):
            times.append(0.0)
            trial(timed)
        return min(times)


class _CudaClock:
    def __init__(self, device: Any) -> None:
        self._torch, self._device = sys.modules["torch"], device
        self._properties = self._torch.cuda.get_device_properties(device)
        self.name: str = self._properties.name

    def can_time(self) -> bool:
        return True

    def is_capturing(self) -> bool:
        with self._torch.cuda.device(self._device):
            return bool(self._torch.cuda.is_current_stream_capturing())

    def measure(self, trial: Trial) -> float:
        torch = self._torch
        trials: list[list[tuple[Any, Any]]] = []
        # Filling this empties the cache, and keeps the GPU busy while a launch is queued.
        size = 4 * self._properties.L2_cache_size
        filler = torch.empty(size, dtype=torch.uint8, device=self._device)

        def timed(step: Callable[[], Any]) -> Any:
            start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
            filler.zero_()
            start.record()
            result = step()
            end.record()
            trials[-1].append((start, end))
            return result

        with torch.cuda.device(self._device):
            for _ in range(12):
                trials.append([])
                trial(timed)
        trials[-1][-1][1].synchronize()
        times = [sum(start.elapsed_time(end) for start, end in steps) for steps in trials]
        return float(statistics.median(times[1:]))  # The first has compiled.


def clock_for(device: Any) -> Clock:
    """Takes a tensor's `device`. The GPU tensors of other libraries than PyTorch are not timed."""
    if getattr(device, "type", None) == "cuda" and "torch" in sys.modules:
        return _CudaClock(device)
    return _HostClock(device is None or str(device) == "cpu")
