"""The points of the sweep, and how each is timed."""

import math
import multiprocessing
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from ..accuracy import Reference
from ..cases import TRAINING
from ..devices import Device, collect_graphs
from ..kernels import COPIES, COPY_PASSES, prepare
from ..operations import OPERATIONS
from ..operations.common import OURS, Function, Inputs, Operation
from ..results import Timing
from ..training import as_training

# fmt: off
WIDTHS = sorted([
    64, 96, 128, 200, 256, 384, 768, 1024, 1152, 1600, 2048, 2880, 3584, 4096, 5120, 7168, 8192,
    10240, 13824, 16384,  # multiples of 8
    66, 130, 300, 570, 1100, 2046, 3002, 5462, 9002, 14338,  # of 2
    75, 127, 255, 513, 1001, 1537, 2559, 4099, 6145, 8191, 12001, 16383,  # odd
])
# fmt: on
TENSOR_BYTES = 128 << 20
SETS, LAPS, ROUNDS = 2, 4, 5
MAX_PROCESSES = 15


@dataclass
class Point:
    op: str
    dtype: str
    width: int
    mode: str
    # Bytes that the op must move, in a second. "limit" is a copy's.
    speeds: dict[str, float] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        return f"{self.op} {self.dtype} {self.width}"

    def share(self) -> float:
        return self.speeds[OURS] / self.speeds["limit"]

    def operation(self) -> Operation:
        operation = OPERATIONS[self.op]
        return as_training(operation) if self.mode == TRAINING else operation

    def make_inputs(self, rows: int, random: torch.Generator) -> Inputs:
        return self.operation().make_inputs(rows, self.width, getattr(torch, self.dtype), random)


@dataclass
class Sweep:
    device: str
    versions: Mapping[str, str | None]
    points: list[Point] = field(default_factory=list)

    @staticmethod
    def from_json(fields: Mapping[str, Any]) -> "Sweep":
        return Sweep(fields["device"], fields["versions"], [Point(**p) for p in fields["points"]])


def _compile(point: Point) -> None:
    random = torch.Generator("cuda")
    point.operation().contenders[OURS](random.device)(*point.make_inputs(2, random))


def compile_ahead(points: Sequence[Point]) -> None:
    """Fills the disk caches, on every core."""
    with multiprocessing.get_context("spawn").Pool(min(os.cpu_count() or 1, MAX_PROCESSES)) as pool:
        pool.map(_compile, points, chunksize=2)


def _speed(
    device: Device, function: Function, sets: Sequence[Inputs], check: Reference, passes: int
) -> float:
    replay = prepare(device, function, sets, LAPS, {SETS - 1: check})
    timing = Timing.of([device.seconds(replay) / (LAPS * SETS) for _ in range(ROUNDS)])
    return 1e6 * passes * sets[0][0].nbytes / (timing.median_us or math.inf)


def measure_points(
    device: Device, points: Sequence[Point], peers: Sequence[str], tensor_bytes: int = TENSOR_BYTES
) -> Iterator[Point]:
    """The limit is taken again for each op and dtype."""
    random = torch.Generator(device.torch_device).manual_seed(0)
    limits: dict[tuple[str, str], float] = {}
    for point in points:
        operation = point.operation()
        rows = max(tensor_bytes // getattr(torch, point.dtype).itemsize // point.width, 1)
        first = point.make_inputs(rows, random)
        sets = [first, *(tuple(t.clone() for t in first) for _ in range(SETS - 1))]
        if (point.op, point.dtype) not in limits:
            same = Reference(replace(OPERATIONS["rms"], formula=lambda x, *others: x), first)
            speeds = (_speed(device, copy, sets, same, COPY_PASSES) for copy in COPIES.values())
            limits[point.op, point.dtype] = max(speeds)
        point.speeds["limit"] = limits[point.op, point.dtype]

        check = Reference(operation, first)
        passes = operation.forward_passes + (point.mode == TRAINING) * operation.backward_passes
        for name in [OURS, *(peers if (point.op, point.dtype) == ("rms", "bfloat16") else [])]:
            try:
                function = operation.contenders[name](device.torch_device)
                point.speeds[name] = _speed(device, function, sets, check, passes)
            except Exception as error:  # Whatever stops one contender is its result.
                point.errors[name] = str(Timing.failed(error).error)
        collect_graphs()
        yield point
