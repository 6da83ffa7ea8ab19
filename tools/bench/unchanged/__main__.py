"""Times Liger's and fla's Triton kernels under Triton and, unchanged, under normc.

Each op's results and gradients are first checked against float64. It needs a GPU. All caches
start empty, so Triton's autotuning takes a minute or more. With --engines it also times some of
vLLM's and SGLang's kernels, and the operators that do their jobs. Those results are checked against
Triton's.
"""

import argparse
import itertools
import multiprocessing
import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch

import normc

from ..devices import Gpu, Loop
from ..environment import check_writable, empty_caches, write_json
from ..kernels import interleave
from ..operations.common import as_tuple
from .engines import CASES, TOKENS, Case, Tensors, restore
from .overheads import measure_overheads
from .workloads import WORKLOADS, Shape, Workload, compile_under_triton, replaced_kernels

DTYPE = torch.bfloat16
MAX_ERROR = 2 * torch.finfo(DTYPE).eps
LAUNCHES_PER_GRAPH = 32
# Each holds a case's tensors on the GPU.
MAX_PROCESSES = 12

Launch = tuple[str, dict[str, Loop]]
"""One that a package's host code has made: its kernel's name, and a loop of it by compiler."""


def repeated(call: Callable[[], Any]) -> Loop:
    def loop() -> None:
        for _ in range(LAUNCHES_PER_GRAPH):
            call()

    return loop


class Recorder:
    """Stands in for a kernel: launches it under normc, and keeps the arguments."""

    def __init__(self, launches: list[Launch], name: str, kernel: Any) -> None:
        self._launches, self._name = launches, name
        self._kernels = {"triton": kernel, "normc": normc.from_triton(kernel)}

    def __getitem__(self, grid: Any) -> Callable[..., None]:
        def launch(*args: Any, **kwargs: Any) -> None:
            loops = {
                compiler: repeated(partial(kernel[grid], *args, **kwargs))
                for compiler, kernel in self._kernels.items()
            }
            self._launches.append((self._name, loops))
            self._kernels["normc"][grid](*args, **kwargs)

        return launch


def record(workload: Workload, shape: Shape) -> list[Launch]:
    launches: list[Launch] = []
    with replaced_kernels(workload.module, partial(Recorder, launches)):
        error = workload.error(workload.make_inputs(shape, DTYPE, "cuda"))
    if not error <= MAX_ERROR:
        sys.exit(f"error: under normc, {workload.module_name} on {shape} is off by {error:.3g}")
    return launches


def record_engine(case: Case, folder: Path, tokens: int) -> dict[str, Loop]:
    kernel, launches = case.load(folder), list[Launch]()
    theirs, ours = Tensors("cuda"), Tensors("cuda")
    grid, arguments, _ = case.make_launch(theirs, tokens)
    kernel[grid](*arguments)
    _, arguments, operator = case.make_launch(ours, tokens)
    Recorder(launches, case.kernel, kernel)[grid](*arguments)

    def check(who: str, actual: torch.Tensor, expected: torch.Tensor, bound: float) -> None:
        error = (actual.float() - expected.float()).norm() / expected.float().norm()
        if not error <= bound:
            sys.exit(f"error: {who} {case.kernel} on {tokens} tokens is off by {error:.3g}")

    for actual, expected in zip(ours.outputs, theirs.outputs, strict=True):
        check("under normc,", actual, expected, MAX_ERROR)
    loops = launches[0][1]
    if operator:
        # The kernels round to bfloat16 on the way to float8, which moves some values by a code.
        bound = max(MAX_ERROR, torch.finfo(theirs.outputs[0].dtype).eps / 4)
        check("the operator for", restore(as_tuple(operator())), restore(theirs.outputs), bound)
        loops["operator"] = repeated(operator)
    return loops


def time_launch(gpu: Gpu, loops: dict[str, Loop], rounds: int) -> dict[str, float]:
    def sampler(loop: Loop) -> Callable[[], float]:
        gpu.warm_up(loop)
        replay = gpu.record(loop)
        return lambda: gpu.seconds(replay) / LAUNCHES_PER_GRAPH

    timings = interleave({compiler: sampler(loop) for compiler, loop in loops.items()}, rounds)
    return {compiler: timing.median_us or 0.0 for compiler, timing in timings.items()}


def measure(gpu: Gpu, ops: list[str], engines: Path | None) -> dict[str, dict[str, float]]:
    rows = {}

    def report(label: str, times: dict[str, float]) -> None:
        rows[label] = times
        theirs = times["triton"]
        ours = (time for name, time in times.items() if name != "triton")
        columns = "".join(f" {time:10.2f} {theirs / time:7.2f}x" for time in ours)
        print(f"{label:72} {theirs:10.2f}{columns}", flush=True)

    print(f"{gpu.name}; bfloat16; microseconds")
    print(f"{'':72} {'Triton':>10} {'normc':>10}" + f"{'operator':>20}" * bool(engines))
    for label, times in measure_overheads(gpu).items():
        report(label, times)
    cases = [(name, shape) for name in ops for shape in WORKLOADS[name].shapes]
    with multiprocessing.get_context("spawn").Pool(min(os.cpu_count() or 1, MAX_PROCESSES)) as pool:
        pool.starmap(partial(compile_under_triton, DTYPE), cases, chunksize=1)
    for name, shape in cases:
        for kernel, loops in record(WORKLOADS[name], shape):
            label = f"{name} {'x'.join(map(str, shape))} {kernel}"
            report(label, time_launch(gpu, loops, gpu.default_rounds))
    if engines:
        for (name, case), tokens in itertools.product(CASES.items(), TOKENS):
            loops = record_engine(case, engines, tokens)
            report(f"{name} {tokens} {case.kernel}", time_launch(gpu, loops, gpu.default_rounds))
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.bench.unchanged", description=__doc__)
    parser.add_argument("--ops", nargs="*", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument(
        "--engines", type=Path, metavar="FOLDER", help="where `tools/dev engines` has put them"
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the figures here")
    args = parser.parse_args()
    check_writable(args.json)
    with empty_caches():
        os.environ["FLA_CACHE_RESULTS"] = "0"  # Or fla would keep what the pool has picked.
        if not torch.cuda.is_available():
            sys.exit("error: PyTorch finds no GPU")
        gpu = Gpu()
        rows = measure(gpu, args.ops, args.engines)
    write_json(args.json, {"device": gpu.name, "microseconds": rows})


if __name__ == "__main__":
    main()
