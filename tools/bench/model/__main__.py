"""Times a step of whole models, with their own norms and with normc's."""

import argparse
import gc
import statistics
import sys
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from ..devices import Device
from ..environment import check_writable, find_version, open_device, versions, write_json
from ..operations.common import OURS
from . import comparison, summary
from .llama import SIZES, Size, build
from .measure import Result, measure
from .steps import STEPS, TRAINING
from .zoo import ZOO

# cuDNN's is left out, because it takes seconds to build a kernel for each shape.
ATTENTION = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
PACKAGES = ("normc", "torch", "triton", "liger-kernel", "transformers", "timm", "diffusers")
LARGE = "llama-1b"


def _row(*cells: str) -> str:
    name, *numbers, last = cells
    return f"{name:8}{''.join(f'{number:>12}' for number in numbers)}  {last}".rstrip()


def format_step(kind: str, size: Size, results: Mapping[str, Result]) -> str:
    if kind == TRAINING:
        title = f"training: {size.training_batch} sequences of {size.length} tokens"
    else:
        title = f"decode: {size.decode_batch} sequences, a context of {size.length} tokens"
    lines = [title, _row("", "ms", "spread", f"over {OURS}", "peak MiB", "differences")]
    ours = results[OURS].timing.median_us
    for name, result in results.items():
        us, samples = result.timing.median_us, result.timing.samples_us
        low, _, high = statistics.quantiles(samples) if len(samples) > 1 else (0, 0, 0)
        lines.append(
            _row(
                name,
                f"{us / 1e3:.3f}" if us else "failed",
                f"{(high - low) / us:.2%}" if us else "-",
                f"{us / ours:.4f}x" if us and ours else "-",
                f"{result.peak_bytes / 2**20:,.2f}" if result.peak_bytes else "-",
                ", ".join(f"{key} {value:.1e}" for key, value in result.differences.items()),
            )
        )
    lines += [f"{name} failed: {result.error}" for name, result in results.items() if result.error]
    return "\n".join(lines)


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m tools.bench.model", description=__doc__)
    parser.add_argument("--device", choices=["cuda", "cpu"], help="default: a GPU if there is one")
    parser.add_argument("--size", choices=SIZES, help="default: full on a GPU, tiny on the CPU")
    parser.add_argument("--models", nargs="+", choices=[LARGE, *ZOO], default=[LARGE, *ZOO])
    parser.add_argument(
        "--steps", nargs="+", choices=STEPS, default=list(STEPS), help=f"of {LARGE}"
    )
    parser.add_argument(
        "--contenders",
        nargs="+",
        choices=comparison.CONTENDERS,
        default=list(comparison.CONTENDERS),
        help="for the other models",
    )
    parser.add_argument("--jobs", type=int, default=1, help="models to compile at once; default: 1")
    parser.add_argument("--profile", action="store_true", help="list each step's slowest kernels")
    parser.add_argument("--plot", type=Path, metavar="FILE.svg", help="draw the speed-ups")
    parser.add_argument("--rounds", type=int, default=13, help="default: %(default)s")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write every sample here")
    args = parser.parse_args(argv)
    if min(args.rounds, args.jobs) < 1:
        parser.error("the rounds and the jobs must be positive")
    check_writable(args.plot)
    check_writable(args.json)
    return args


def _time_large(args: argparse.Namespace, device: Device, report: dict[str, Any]) -> bool:
    """Returns whether normc failed, as does the next."""
    size = SIZES[args.size]
    model = build(size, device.torch_device)
    report.update(size=asdict(size), parameters=model.num_parameters(), steps={})
    print(f"\na Llama of {report['parameters']:,} parameters")
    ours_failed = False
    # Each step is reported as it ends, so that a fault on the GPU loses no earlier figure.
    for kind in args.steps:
        with sdpa_kernel(ATTENTION):
            results = measure(device, model, size, kind, args.rounds)
        print(f"\n{format_step(kind, size, results)}", flush=True)
        ours_failed |= results[OURS].error is not None
        report["steps"][kind] = {name: asdict(result) for name, result in results.items()}
        write_json(args.json, report)
        gc.collect()
        torch.cuda.empty_cache()
    return ours_failed


def _time_zoo(args: argparse.Namespace, device: Device, report: dict[str, Any]) -> bool:
    names = [name for name in ZOO if name in args.models]
    job = comparison.Job(
        device.torch_device.type, args.size == "tiny", args.contenders, args.rounds, args.profile
    )
    table: dict[str, dict[str, Result]] = {}
    print(f"\n{summary.HEADING}")
    for name, results in comparison.compare_all(names, job, args.jobs):
        table[name] = results
        print(summary.format_row(name, results), flush=True)
        report.setdefault("models", {})[name] = {k: asdict(v) for k, v in results.items()}
        write_json(args.json, report)
    for name, results in table.items():
        print(summary.format_notes(name, results), end="")
    if args.plot:
        summary.plot({name: table[name] for name in names}, device.name, args.plot)
    return any(row[ours].error for row in table.values() for ours in row.keys() & summary.RIVALS)


def main(argv: Sequence[str] | None = None) -> int:
    args = parse_arguments(argv)
    device = open_device(args.device)
    args.size = args.size or ("tiny" if device.torch_device.type == "cpu" else "full")
    installed = versions() | {name: find_version(name) for name in PACKAGES[-3:]}
    report: dict[str, Any] = {
        "device": device.name,
        "versions": {name: installed[name] for name in PACKAGES},
    }
    print(f"{device.name}; bfloat16")
    print(", ".join(f"{name} {installed[name] or 'not installed'}" for name in PACKAGES))
    ours_failed = LARGE in args.models and _time_large(args, device, report)
    if ZOO.keys() & args.models:
        ours_failed |= _time_zoo(args, device, report)
    return int(ours_failed)


if __name__ == "__main__":
    sys.exit(main())
