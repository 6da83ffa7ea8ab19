"""Times each fused operator in bfloat16, beside its own limit and torch.compile of its formula."""

import argparse
import sys

from ..devices import collect_graphs
from ..environment import empty_caches, open_device
from ..operations.common import OURS, compiled
from .cases import BLOCK, FUSIONS, SAMPLES
from .measure import LIMIT, measure

PEER = "compile"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m tools.bench.fusions", description=__doc__)
    parser.add_argument("--ops", nargs="+", choices=FUSIONS, default=list(FUSIONS), metavar="OP")
    parser.add_argument("--rows", type=int, help="default: 16384, or 1024 on the CPU")
    parser.add_argument("--width", type=int, default=4096, help="default: %(default)s")
    parser.add_argument("--alone", action="store_true", help="leave torch.compile out")
    args = parser.parse_args()
    if args.width < 1 or args.width % BLOCK:
        parser.error(f"--width must be a positive multiple of {BLOCK}")
    if args.rows is not None and (args.rows < 1 or args.rows % SAMPLES):
        parser.error(f"--rows must be a positive multiple of {SAMPLES}")
    return args


def report(args: argparse.Namespace) -> bool:
    """Returns whether normc ran every case, and rightly."""
    device = open_device(None)
    shape = args.rows or (1024 if device.torch_device.type == "cpu" else 16384), args.width
    print(f"{device.name}; {shape[0]} x {shape[1]}; microseconds a call, {device.method}")
    print(f"{'':30}{LIMIT:>9}{OURS:>9}{PEER:>9}{'vs ' + PEER:>12}{'of limit':>10}")
    succeeded = True
    for name in args.ops:
        fusion = FUSIONS[name]
        for trains in (False, True)[: 1 + bool(fusion.backward_passes)]:
            contenders = {OURS: fusion.ours}
            if not args.alone:
                contenders[PEER] = compiled(fusion.formula)(device.torch_device)
            timings = measure(device, fusion, contenders, shape, trains, device.default_rounds)
            times = {who: timing.median_us for who, timing in timings.items()}
            limit, ours, peer = (times.get(who) or float("nan") for who in (LIMIT, OURS, PEER))
            label = name + " training" * trains
            row = f"{label:30}{limit:9.1f}{ours:9.1f}{peer:9.1f}{peer / ours:11.2f}x"
            print(f"{row}{limit / ours:10.1%}", flush=True)
            for who, timing in timings.items():
                if timing.error:
                    print(f"  {who} failed: {timing.error}")
            succeeded &= not timings[OURS].error
            collect_graphs()
    return succeeded


def main() -> int:
    args = parse_arguments()
    with empty_caches():
        return 0 if report(args) else 1


if __name__ == "__main__":
    sys.exit(main())
