"""Runs clang-tidy in parallel, and skips each file that it has found clean before.

A clean result is remembered under a hash of all that decides it: the clang-tidy version, its
configuration, the compile command, and the contents of the file and of everything it includes.
The checkout's own path is left out, so that every clone shares the results. The includes come
from Ninja's log, so the build must be up to date.
"""

import argparse
import hashlib
import json
import os
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

TIDY_FLAGS = ("--quiet",)


@dataclass(frozen=True)
class Unit:
    """A source file, with every command that compiles it and every file that those read."""

    source: Path
    commands: tuple[str, ...]
    inputs: frozenset[Path]


def read_inputs(build: Path) -> list[frozenset[Path]]:
    """Returns the files that each object was compiled from, the source among them."""
    log = subprocess.check_output(["ninja", "-C", build, "-t", "deps"], text=True)
    # The same thousand headers appear under most objects.
    resolve = cache(lambda name: (build / name).resolve())
    return [
        frozenset(resolve(line.strip()) for line in lines[1:])
        for lines in map(str.splitlines, log.strip().split("\n\n"))
        if lines and lines[0].endswith("(VALID)")
    ]


def read_units(build: Path, root: Path) -> list[Unit]:
    """Returns the compiled sources that are ours: neither generated nor a dependency's."""
    commands: dict[Path, list[str]] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        source = Path(entry["directory"], entry["file"]).resolve()
        if source.is_relative_to(root) and not (
            source.is_relative_to(build) or "site-packages" in source.parts
        ):
            commands.setdefault(source, []).append(entry["command"])
    objects = read_inputs(build)
    return [
        Unit(source, tuple(lines), frozenset().union(*(o for o in objects if source in o)))
        for source, lines in commands.items()
    ]


def digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def key_of(unit: Unit, root: Path, version: str, digest: Callable[[Path], str]) -> str:
    # A header's names are checked against the configuration of its own folder.
    folders = {f for path in unit.inputs if path.is_relative_to(root) for f in path.parents}
    files = {*unit.inputs, *filter(Path.is_file, (folder / ".clang-tidy" for folder in folders))}
    lines = [version, *TIDY_FLAGS, *unit.commands, *(f"{path} {digest(path)}" for path in files)]
    portable = sorted(line.replace(str(root), "<root>") for line in lines)
    return hashlib.sha256("\n".join(portable).encode()).hexdigest()


def tool_version(clang_tidy: str) -> str:
    text = subprocess.check_output([clang_tidy, "--version"], text=True)
    return "\n".join(line for line in text.splitlines() if "Host CPU" not in line)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clang-tidy", required=True, help="the program to run")
    parser.add_argument("--build", type=Path, required=True, help="an up-to-date Ninja build")
    parser.add_argument("--cache", type=Path, required=True, help="the folder for clean results")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("files", type=Path, nargs="+", help="sources and headers to check")
    return parser.parse_args()


def main() -> int:
    args = parse_arguments()
    root, build = Path.cwd(), args.build.resolve()
    wanted = {file.resolve() for file in args.files}
    # A header is checked as part of the sources that include it.
    units = [unit for unit in read_units(build, root) if unit.inputs & wanted]
    unreached = wanted.difference(*(unit.inputs for unit in units))
    for file in sorted(unreached):
        print(f"{os.path.relpath(file)}: error: cannot be checked, as the build does not use it")

    version = tool_version(args.clang_tidy)
    digest_once = cache(digest)
    markers = {unit: args.cache / key_of(unit, root, version, digest_once) for unit in units}
    pending = [unit for unit in units if not markers[unit].exists()]
    # The largest go first, so that no core is left to finish one alone.
    pending.sort(key=lambda unit: len(unit.inputs), reverse=True)

    def check(unit: Unit) -> str | None:
        """Returns what clang-tidy found, or None if the unit is clean."""
        result = subprocess.run(
            [args.clang_tidy, "-p", build, *TIDY_FLAGS, unit.source],
            check=False,
            capture_output=True,
            text=True,
            errors="replace",
        )
        # A configuration that does not parse is reported, but leaves the exit status zero.
        if result.returncode or result.stdout or "Error parsing" in result.stderr:
            return result.stdout + result.stderr
        # After an edit during the run, the verdict may not be about the contents hashed.
        with suppress(OSError):
            if key_of(unit, root, version, digest) == markers[unit].name:
                args.cache.mkdir(parents=True, exist_ok=True)
                markers[unit].touch()
        return None

    failed = 0
    pool = ThreadPoolExecutor(args.jobs)
    try:
        futures = {pool.submit(check, unit): unit for unit in pending}
        for done, future in enumerate(as_completed(futures), 1):
            print(f"[{done}/{len(pending)}] {futures[future].source.relative_to(root)}", flush=True)
            if (findings := future.result()) is not None:
                print(findings, flush=True)
                failed += 1
    finally:
        pool.shutdown(cancel_futures=True)
    print(f"{len(pending)} checked, {len(units) - len(pending)} cached, {failed} with findings")
    return 1 if failed or unreached else 0


if __name__ == "__main__":
    sys.exit(main())
