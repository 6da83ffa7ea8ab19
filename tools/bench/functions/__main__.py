"""Times functions as users write them, in bfloat16, beside their limits and torch.compile."""

import argparse
import math
import statistics
import sys

import normc

from ..devices import Device, collect_graphs
from ..environment import empty_caches, open_device
from ..fusions.cases import Fusion
from ..fusions.measure import LIMIT, measure
from ..operations.common import Function, compiled
from . import rows
from .cases import MORE, STANDARD, SUITES, Case

TENSORS, ROWS, PEER = "fuse", "rowwise", "compile"
COLUMNS = LIMIT, TENSORS, ROWS, PEER
NAMES = dict.fromkeys([*SUITES, *(case.formula.__name__ for case in STANDARD + MORE)])


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m tools.bench.functions", description=__doc__)
    add = parser.add_argument
    add("--cases", nargs="+", choices=NAMES, default=list(SUITES), metavar="NAME")
    add("--shrink", type=int, help="divides the first extent; default: 1, or 64 on the CPU")
    add("--alone", action="store_true", help="leave torch.compile out")
    args = parser.parse_args()
    if args.shrink is not None and args.shrink < 1:
        parser.error("--shrink must be positive")
    return args


def _run(
    device: Device, case: Case, args: argparse.Namespace, trains: bool
) -> tuple[list[float], bool]:
    """Returns the time of each column, and whether normc was right."""
    contenders: dict[str, Function] = {TENSORS: normc.fuse(case.formula)}
    if as_rows := getattr(rows, case.formula.__name__, None):
        contenders[ROWS] = as_rows
    if not args.alone:
        contenders[PEER] = compiled(case.formula)(device.torch_device)
    shrink = args.shrink or (64 if device.torch_device.type == "cpu" else 1)
    shape = max(case.shape[0] // shrink, 1), case.shape[-1]
    fusion = Fusion(case.make_inputs, case.formula, contenders[TENSORS], backward_passes=None)
    timings = measure(device, fusion, contenders, shape, trains, device.default_rounds)
    collect_graphs()
    errors = {name: timing.error for name, timing in timings.items() if timing.error}
    for name, error in errors.items():
        print(f"{case}: {name} failed: {error}")
    times = {name: timing.median_us for name, timing in timings.items()}
    return [times.get(name) or math.nan for name in COLUMNS], errors.keys() <= {PEER}


def report(args: argparse.Namespace) -> bool:
    """Returns whether normc ran every case, and rightly."""
    device, succeeded = open_device(None), True
    print(f"{device.name}; microseconds a call, {device.method}")
    for suite, cases in SUITES.items():
        chosen = [case for case in cases if {suite, case.formula.__name__} & {*args.cases}]
        for label in ("forward", "training") if chosen else ():
            names = "".join(f"{name:>9}" for name in COLUMNS)
            print(f"{f'{suite}, {label}':36}{names}{'vs ' + PEER:>12}{'of limit':>10}")
            shares = []
            for case in chosen:
                times, is_right = _run(device, case, args, trains=label == "training")
                succeeded &= is_right
                limit, *ours, peer = times
                slower = max((time for time in ours if time > 0), default=math.nan)
                shares.append(limit / slower)
                row = "".join(f"{time:9.1f}" if time > 0 else f"{'-':>9}" for time in times)
                print(f"{case!s:36}{row}{peer / slower:11.2f}x{shares[-1]:10.1%}", flush=True)
            mean = math.exp(statistics.fmean(map(math.log, shares)))
            print(f"geometric mean: {mean:.1%} of the limit")
    return succeeded


def main() -> int:
    args = parse_arguments()
    with empty_caches():
        return 0 if report(args) else 1


if __name__ == "__main__":
    sys.exit(main())
