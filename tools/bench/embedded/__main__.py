"""Times a launch through the C API beside a bare one, and how soon a first call returns.

It needs an NVIDIA GPU and a C++ compiler. All caches start empty.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from ..environment import check_writable, write_json

PROCESSES = 5
SIGNATURE = ["rms_norm", "x=bf16[?,4096]", "weight=bf16[4096]"]


def output_of(*command: str | Path) -> str:
    process = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    if process.returncode:
        sys.exit(process.returncode)
    return process.stdout


def measure(folder: Path) -> dict[str, dict[str, float]]:
    normc = [sys.executable, "-m", "normc"]
    prefix, program = output_of(*normc, "prefix").strip(), folder / "launches"
    flags = ["-std=c++17", "-O2", f"-I{prefix}/include", f"-L{prefix}/lib", "-lnormc", "-ldl"]
    source = Path(__file__).with_name("launches.cpp")
    output_of("c++", source, *flags, f"-Wl,-rpath,{prefix}/lib", "-o", program)
    output_of(*normc, "compile", *SIGNATURE, "--target", "cuda", "-o", folder / "rms.normc")

    rows = {}
    for label, artifact in {"JIT": [], "artifact": [folder / "rms.normc"]}.items():
        row = json.loads(output_of(program, "host", *artifact))
        later = [json.loads(output_of(program, "ready", *artifact)) for _ in range(PROCESSES)]
        if any(run["compiles"] for run in later):
            sys.exit("error: a second process has compiled")
        rows[label] = {
            "launch": row["normc"],
            "bare launch": row["driver"],
            "difference": row["normc"] - row["driver"],
            "first call, cached": statistics.median(run["ready"] for run in later),
            "driver's first module": statistics.median(run["first_module"] for run in later),
        }
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.bench.embedded", description=__doc__)
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the figures here")
    args = parser.parse_args()
    check_writable(args.json)
    with tempfile.TemporaryDirectory(prefix="normc-bench-") as folder:
        os.environ.update(NORMC_CACHE_DIR=f"{folder}/normc", CUDA_CACHE_PATH=f"{folder}/cuda")
        rows = measure(Path(folder))
    print(f"{'microseconds':24}", *(f"{label:>10}" for label in rows))
    for figure in rows["JIT"]:
        print(f"{figure:24}", *(f"{row[figure]:10.2f}" for row in rows.values()))
    write_json(args.json, {"microseconds": rows})


if __name__ == "__main__":
    main()
