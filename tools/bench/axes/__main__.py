"""Times norms over other axes than the last, beside the limit of a copy and the peers."""

import argparse
import math
import statistics
import sys

from ..devices import Device, collect_graphs
from ..environment import DTYPES, empty_caches, open_device
from ..operations.common import OURS
from ..results import Timing
from .cases import NORMS, SUITES, Case
from .measure import FIRST_CALL, LIMIT, measure
from .peers import CONTENDERS

PEERS = [name for name in CONTENDERS if name != OURS]


def _cases(text: str) -> list[Case]:
    try:
        return SUITES.get(text) or [Case.parse(text)]
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"{text!r} is neither one of {', '.join(SUITES)}, nor NORM:NxCx...[:last] with a NORM "
            f"of {', '.join(NORMS)}"
        ) from None


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m tools.bench.axes", description=__doc__)
    add = parser.add_argument
    add(
        "--cases",
        nargs="+",
        type=_cases,
        help="standard, awkward, small, or one such as group+silu:2x320x64x64:last; "
        "default: standard, or small on the CPU",
    )
    add("--peers", nargs="*", choices=PEERS, help="default: all that run on the device")
    add("--dtype", choices=DTYPES, default="bfloat16", help="default: %(default)s")
    return parser.parse_args()


def _run(device: Device, case: Case, args: argparse.Namespace, trains: bool) -> dict[str, Timing]:
    contenders, failures = {}, {}
    for name in (OURS, *args.peers):
        try:
            if function := CONTENDERS[name](case, device.torch_device):
                contenders[name] = function
        except Exception as error:  # Such as a peer that is not installed.
            failures[name] = Timing.failed(error)
    timings = measure(device, case, DTYPES[args.dtype], contenders, trains)
    collect_graphs()
    return timings | failures


def report(args: argparse.Namespace) -> bool:
    """Returns whether normc ran every case, and rightly."""
    device = open_device(None)
    is_cpu = device.torch_device.type == "cpu"
    cases = [
        case
        for group in args.cases or [SUITES["small" if is_cpu else "standard"]]
        for case in group
    ]
    if args.peers is None:
        args.peers = PEERS[:2] if is_cpu else PEERS
    columns = [LIMIT, OURS, *args.peers]
    print(f"{device.name}; {args.dtype}; microseconds a call, {device.method}")
    shares: dict[str, list[float]] = {"forward": [], "training": []}
    for label, own in shares.items():
        names = "".join(f"{name:>9}" for name in columns)
        print(f"{label:40}{names}{'vs best':>9}{'of limit':>10}{FIRST_CALL:>12}")
        for case in cases:
            timings = _run(device, case, args, trains=label == "training")
            times = [timings[name].median_us if name in timings else None for name in columns]
            limit, ours = (time or math.nan for time in times[:2])
            best = min(filter(None, times[2:]), default=math.nan)
            own.append(limit / ours)
            row = "".join(f"{time:9.1f}" if time else f"{'-':>9}" for time in times)
            row += f"{best / ours:8.2f}x{limit / ours:10.1%}"
            if first := timings.get(FIRST_CALL):
                row += f"{(first.median_us or 0) / 1000:9.0f} ms"
            print(f"{case!s:40}{row}", flush=True)
            for name, timing in timings.items():
                if timing.error:
                    print(f"  {name} failed: {timing.error}")
        print(f"geometric mean: {math.exp(statistics.fmean(map(math.log, own))):.1%} of the limit")
    return not any(math.isnan(share) for own in shares.values() for share in own)


def main() -> int:
    args = parse_arguments()
    with empty_caches():
        return 0 if report(args) else 1


if __name__ == "__main__":
    sys.exit(main())
