"""How a loop of calls is replayed and timed, on a GPU and on the CPU."""

import gc
import platform
import re
import time
from collections.abc import Callable
from pathlib import Path

import torch

Loop = Callable[[], None]


class _Graph:
    def __init__(
        self, loop: Loop, stream: torch.cuda.Stream, finished: torch.cuda.CUDAGraph | None
    ) -> None:
        """Reuses the memory of a `finished` graph, which must not be replayed again."""
        # The graph points into the kernels and tensors that the loop owns.
        self._loop = loop
        self.graph = torch.cuda.CUDAGraph()
        torch.cuda.synchronize()
        # `torch.cuda.graph` would do this every time, which takes longer than most cases.
        if torch.cuda.memory_reserved() > torch.cuda.mem_get_info()[0]:
            torch.cuda.empty_cache()
        with torch.cuda.stream(stream):
            self.graph.capture_begin(finished.pool() if finished else None)
            try:
                loop()
            finally:
                self.graph.capture_end()

    def __call__(self) -> None:
        self.graph.replay()


def collect_graphs() -> None:
    """A graph that the collector freed during a later capture would break that capture."""
    gc.collect()
    gc.freeze()


class Gpu:
    method = "median of CUDA graph replays"  # how times are taken, for the report
    max_input_sets = 8192
    default_rounds = 21

    def __init__(self, *, reuses_memory: bool = False) -> None:
        """With `reuses_memory`, recording is quicker, but spoils the earlier recordings."""
        self._reuses_memory = reuses_memory
        self._last: torch.cuda.CUDAGraph | None = None
        self.torch_device = torch.device("cuda", torch.cuda.current_device())
        properties = torch.cuda.get_device_properties(self.torch_device)
        self.name: str = properties.name
        # Of the last level. PyTorch does not report the Infinity Cache behind AMD's L2.
        self.cache_bytes: int = 256 << 20 if torch.version.hip else properties.L2_cache_size
        # The default stream cannot be captured.
        self._stream = torch.cuda.Stream()  # type: ignore[no-untyped-call]

    def calls_per_loop(self, bytes_per_call: int) -> int:
        """The fewest calls beside which the cost of timing a loop does not show."""
        # A millisecond or more of work, against a few microseconds between two graphs.
        return min(512, max(1, 4 * 2**30 // bytes_per_call))

    def warm_up(self, loop: Loop) -> None:
        """Runs the loop to its end, in the setting in which `record` would."""
        self.synchronize()
        try:
            with torch.cuda.stream(self._stream):
                loop()
        finally:
            self.synchronize()

    def record(self, loop: Loop) -> Loop:
        """Returns a function that does the loop's work again."""
        replay = _Graph(loop, self._stream, self._last)
        if self._reuses_memory:
            self._last = replay.graph
        return replay

    def seconds(self, replay: Loop) -> float:
        start, end = (
            torch.cuda.Event(enable_timing=True)  # type: ignore[no-untyped-call]
            for _ in range(2)
        )
        # The first replay keeps the GPU busy while the timed one is queued, and leaves the cache
        # and the clocks as this contender's own work leaves them.
        replay()
        start.record()
        replay()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) / 1e3

    def synchronize(self) -> None:
        torch.cuda.synchronize()


class Cpu:
    method = "median wall-clock time"
    max_input_sets = 256
    default_rounds = 7

    def __init__(self) -> None:
        self.torch_device = torch.device("cpu")
        model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
        self.name = (
            f"{model[1] if model else platform.machine()}, {torch.get_num_threads()} threads"
        )
        sizes = Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size")
        kilobytes = (int(size.read_text().strip().removesuffix("K")) for size in sizes)
        self.cache_bytes = max(kilobytes, default=32 * 1024) * 1024

    def calls_per_loop(self, bytes_per_call: int) -> int:
        return min(256, max(1, 2**27 // bytes_per_call))

    def warm_up(self, loop: Loop) -> None:
        loop()

    def record(self, loop: Loop) -> Loop:
        loop()
        return loop

    def seconds(self, replay: Loop) -> float:
        start = time.perf_counter()
        replay()
        return time.perf_counter() - start

    def synchronize(self) -> None:
        pass


Device = Gpu | Cpu
