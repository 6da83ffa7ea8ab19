"""Times normc beside a plain copy, PyTorch, torch.compile, Liger, fla and quack.

Every result and gradient is checked against float64 before it is timed. The exit status is 1 if
normc fails or is wrong on any case; a peer that does is named in the table.
"""

import argparse
import gc
import re
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path

from .cases import CASES, GROUPS, MODES, Case
from .devices import Cpu, Device, Gpu
from .environment import (
    DTYPES,
    check_writable,
    empty_caches,
    interrupt_on_sigterm,
    open_device,
    versions,
    write_json,
)
from .kernels import measure_case
from .operations import OPERATIONS
from .operations.common import OURS, PEERS
from .overheads import measure_overheads
from .results import Report
from .table import format_report

OVERHEADS = "overheads"


def _shape(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"([1-9]\d*)x([1-9]\d*)", text)
    if not match:
        raise argparse.ArgumentTypeError(f"'{text}' is not ROWSxWIDTH, such as 2048x4096")
    return int(match[1]), int(match[2])


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"'{text}' is not a positive integer")
    return int(text)


def _names(choices: Sequence[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        names = [] if text == "none" else text.split(",")
        for name in names:
            if name not in choices:
                raise argparse.ArgumentTypeError(f"'{name}' is not one of {', '.join(choices)}")
        return list(dict.fromkeys(names))

    return parse


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    groups = [*GROUPS, OVERHEADS]
    parser = argparse.ArgumentParser(prog="python -m tools.bench", description=__doc__)
    parser.add_argument(
        "--cases",
        type=_names(groups),
        metavar="GROUP,...",
        help=f"of {', '.join(groups)} (default: all, or none with --shape)",
    )
    parser.add_argument(
        "--shape",
        type=_shape,
        action="append",
        default=[],
        metavar="ROWSxWIDTH",
        help="a shape of your own; may be repeated",
    )
    for item, choices, note in [
        ("op", list(OPERATIONS), " (default: all)"),
        ("mode", list(MODES), ", run in the order given (default: both)"),
        ("peer", list(PEERS), ", or none (default: all)"),
    ]:
        parser.add_argument(
            f"--{item}s",
            type=_names(choices),
            default=choices,
            metavar=f"{item.upper()},...",
            help=f"of {', '.join(choices)}{note}",
        )
    parser.add_argument("--dtype", choices=DTYPES, default="bfloat16", help="default: bfloat16")
    parser.add_argument("--device", choices=["cuda", "cpu"], help="default: a GPU if there is one")
    parser.add_argument(
        "--rounds",
        type=_positive,
        help=f"samples of each (default: {Gpu.default_rounds}, or {Cpu.default_rounds} on the CPU)",
    )
    parser.add_argument(
        "--json",
        type=Path,
        default=Path("build/bench.json"),
        metavar="FILE",
        help="where every sample is written (default: %(default)s)",
    )
    args = parser.parse_args(argv)
    if args.cases is None:
        args.cases = [] if args.shape else groups
    if not select_cases(args) and OVERHEADS not in args.cases:
        parser.error("nothing to time: no case matches --cases, --shape, --ops and --modes")
    return args


def select_cases(args: argparse.Namespace, on_cpu: bool = False) -> list[Case]:
    built_in = [case.scaled_for_cpu() if on_cpu else case for case in CASES]
    cases = []
    for mode in args.modes:
        cases += [c for c in built_in if c.mode == mode and c.group in args.cases]
        cases += [Case("custom", op, rows, n, mode) for op in OPERATIONS for rows, n in args.shape]
    return [case for case in cases if case.op in args.ops]


def measure(args: argparse.Namespace, device: Device, report: Report) -> None:
    dtype, rounds = DTYPES[args.dtype], args.rounds or device.default_rounds
    cases = select_cases(args, on_cpu=device.torch_device.type == "cpu")
    start = time.monotonic()

    def progress(step: str) -> None:
        print(f"[{time.monotonic() - start:4.0f} s] {step}", file=sys.stderr, flush=True)

    if OVERHEADS in args.cases:
        progress("host time and compile time")
        report.overheads = measure_overheads(
            device, OPERATIONS["rms"], report.contenders, dtype, rounds
        )
    for number, case in enumerate(cases, 1):
        progress(f"{number}/{len(cases)} {case}")
        operation = OPERATIONS[case.op]
        contenders = [name for name in report.contenders if name in operation.contenders]
        report.cases.append(measure_case(device, case, operation, contenders, dtype, rounds))
        # A graph that the collector freed during a later capture would break that capture.
        gc.collect()
        if number == 1:
            gc.freeze()  # The peers' modules are loaded now, and slow to scan after every case.
    progress("done")


def main(argv: Sequence[str] | None = None) -> int:
    args = parse_arguments(argv)
    check_writable(args.json)

    interrupt_on_sigterm()
    with empty_caches():
        device = open_device(args.device)
        report = Report(
            device=device.name,
            device_type=device.torch_device.type,
            method=device.method,
            dtype=args.dtype,
            versions=versions(),
            contenders=[OURS, *args.peers],
        )
        try:
            measure(args, device, report)
        finally:
            # A fault on the GPU or an interrupt ends the run, but keeps what it has measured.
            print(format_report(report), flush=True)
            write_json(args.json, asdict(report))
            print(f"Wrote {args.json}", file=sys.stderr)
    return 1 if report.ours_failed() else 0


if __name__ == "__main__":
    sys.exit(main())
