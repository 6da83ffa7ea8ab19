"""Runs random programs with normc and with a reference, and shrinks each failure into a test."""

import argparse
import collections
import contextlib
import os
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch

from tools.differential.failures import smallest, write_test
from tools.differential.programs import FAMILIES, family_of, write_case
from tools.differential.targets import HOST_TARGETS, Target
from tools.differential.tensors.writer import write_tensor_function
from tools.differential.verdicts import Verdict
from tools.differential.worker import Worker

_PROGRESS = 500


def _seeds(text: str) -> range:
    first, _, end = text.partition(":")
    return range(int(first), int(end) if end else int(first) + 1)


def _parse(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m tools.differential",
        description=__doc__,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("--seeds", type=_seeds, default="0:1000", help="FIRST:END, or one seed")
    add("--targets", default=",".join(HOST_TARGETS), help="cpu, sim:ARCH or cuda; they take turns")
    add("--families", default=",".join(FAMILIES), help="skips the seeds of the others")
    add(
        "--tensors",
        action="store_true",
        help="writes tensor functions, in the place of the families",
    )
    add("--jobs", type=int, default=1, help="processes")
    add("--max-failures", type=int, default=10, help="stops after so many")
    add("--shrink-seconds", type=float, default=60, help="for each failure")
    add("--timeout", type=float, default=120, help="the seconds after which a program has hung")
    add("--failures", type=Path, default="build/differential", help="the folder for the tests")
    options = parser.parse_args(argv)
    options.targets, options.families = options.targets.split(","), options.families.split(",")
    if unknown := set(options.families) - set(FAMILIES):
        parser.error(f"there is no family {min(unknown)!r}")
    if options.tensors:
        options.families = ["tensors"]
    for name in options.targets:
        if name not in ("cpu", "cuda") and not name.startswith("sim:"):
            parser.error(f"there is no target {name!r}")
    if "cuda" in options.targets and not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU")
    if options.jobs < 1:
        parser.error("--jobs must be at least 1")
    return options


class _Run:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.counts: collections.Counter[str] = collections.Counter()
        self.is_over = False
        self._seeds = (seed for seed in options.seeds if self._family_of(seed) in options.families)
        self._lock = threading.Lock()

    def _family_of(self, seed: int) -> str:
        return "tensors" if self.options.tensors else family_of(seed)

    def _take(self) -> int | None:
        with self._lock:
            return None if self.is_over else next(self._seeds, None)

    def work(self) -> None:
        options = self.options
        write = write_tensor_function if options.tensors else write_case
        with contextlib.closing(Worker(options.timeout)) as worker:
            for seed in iter(self._take, None):
                target = Target(options.targets[seed % len(options.targets)])
                verdict = worker.check(write(seed, target), target)
                count = self._count(verdict, target)
                if verdict.fault:
                    verdict = smallest(verdict, target, worker, options.shrink_seconds)
                    path = write_test(verdict, target, options.failures)
                    where = (
                        f"program {count}, seed {seed}, {self._family_of(seed)} on {target.name}"
                    )
                    print(f"{where}: {verdict.detail.strip()}\n  {path}", flush=True)

    def _count(self, verdict: Verdict, target: Target) -> int:
        counts = self.counts
        with self._lock:
            if verdict.is_undefined:
                counts["undefined"] += 1
                return counts["run"]
            counts.update(["run", target.name, self._family_of(verdict.case.seed)])
            counts.update(elements=verdict.elements, sharp=verdict.sharp_elements)
            counts.update(pinned=bool(verdict.case.schedule), failed=bool(verdict.fault))
            self.is_over |= counts["failed"] >= self.options.max_failures
            if counts["run"] % _PROGRESS == 0:
                print(f"{counts['run']} programs, {counts['failed']} failed", flush=True)
            return counts["run"]

    def report(self) -> None:
        counts = self.counts
        print(f"{counts['run']} programs ran, and {counts['failed']} failed.")
        for names in (self.options.targets, self.options.families, ["pinned"]):
            print("  " + ", ".join(f"{name}: {counts[name]}" for name in dict.fromkeys(names)))
        share = counts["sharp"] / max(counts["elements"], 1)
        print(f"  {counts['elements']} results were checked, {share:.1%} within sharp bounds.")
        print(f"  {counts['undefined']} more programs had no one meaning, and did not run.")


def main(argv: list[str] | None = None) -> int:
    run = _Run(_parse(argv))
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(run.options.jobs) as pool:
        os.environ.update(NORMC_CACHE_DIR=folder, NORMC_TUNING_FILE=f"{folder}/tuning.json")
        try:
            for job in [pool.submit(run.work) for _ in range(run.options.jobs)]:
                job.result()
        except KeyboardInterrupt:
            print("Interrupted: finishing the programs that have begun.", flush=True)
        finally:
            run.is_over = True
    run.report()
    return int(run.counts["failed"] > 0 or run.counts["run"] == 0)


if __name__ == "__main__":
    sys.exit(main())
