"""Times a forward pass into a given output on the CPU, as a share of a copy's speed.

Both use the same threads and the same tensors, which are larger than any cache. An output that
each call allocated would cost a page fault for every page, and hide the difference.
"""

import argparse
import math
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

import normc

from .accuracy import Reference, WrongResultError
from .devices import Cpu
from .environment import check_writable, write_json
from .kernels import interleave
from .operations import OPERATIONS
from .operations.common import EPS

TENSOR_BYTES = 128 << 20
# The rows repeat after so many elements, which keeps the float64 reference small.
PERIOD = 1 << 20
ROUNDS = 15
WIDTHS = [32, 64, 100, 128, 256, 1024, 4096, 4099, 16384, 131072]
FUNCTIONS: dict[str, Callable[..., object]] = {
    "rms": normc.ops.rms_norm,
    "layer": normc.ops.layer_norm,
}


def measure(cpu: Cpu, op: str, dtype: torch.dtype, width: int) -> dict[str, float]:
    """Returns each contender's gigabytes a second, read and written."""
    operation, random = OPERATIONS[op], torch.Generator().manual_seed(0)
    rows, *parameters = operation.make_inputs(math.ceil(PERIOD / width), width, dtype, random)
    x = rows.repeat(math.ceil(TENSOR_BYTES / rows.nbytes), 1)
    y = torch.full_like(x, math.nan)

    def bits(tensor: Tensor) -> Tensor:
        return tensor.view(-1).view(torch.int16)

    calls: dict[str, Callable[[], Any]] = {
        "normc": partial(FUNCTIONS[op], x, *parameters, EPS, out=y),
        "memcpy": partial(y.copy_, x),
        "kernel": partial(torch.bitwise_not, bits(x), out=bits(y)),
    }
    calls["normc"]()
    reference = Reference(operation, (rows, *parameters))
    for part in y[: len(rows)], y[-len(rows) :]:
        reference.check(part)
    timings = interleave({name: partial(cpu.seconds, call) for name, call in calls.items()}, ROUNDS)
    speeds = {name: 2e-3 * x.nbytes / (t.median_us or math.inf) for name, t in timings.items()}
    return {"normc": speeds["normc"], "copy": max(speeds["memcpy"], speeds["kernel"])}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.bench.cpu", description=__doc__)
    parser.add_argument("--widths", nargs="+", type=int, default=WIDTHS, metavar="WIDTH")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the figures here")
    args = parser.parse_args()
    check_writable(args.json)
    if min(args.threads, *args.widths) < 1:
        parser.error("the threads and the widths must be positive")
    torch.set_num_threads(args.threads)
    cpu, figures = Cpu(), {}
    print(f"{cpu.name}\n{'width':16}", *(f"{width:6}" for width in args.widths), "  copy, GB/s")
    for op in FUNCTIONS:
        for dtype in ("float32", "bfloat16"):
            label = f"{op} {dtype}"
            try:
                row = {n: measure(cpu, op, getattr(torch, dtype), n) for n in args.widths}
            except WrongResultError as error:
                sys.exit(f"error: in {label}, {error}")
            figures[label] = row
            shares = (f"{speeds['normc'] / speeds['copy']:6.0%}" for speeds in row.values())
            copies = [speeds["copy"] for speeds in row.values()]
            print(f"{label:16}", *shares, f"  {min(copies):.0f} to {max(copies):.0f}", flush=True)
    write_json(args.json, {"device": cpu.name, "gigabytes_a_second": figures})


if __name__ == "__main__":
    main()
