"""What every benchmark sets up before it times anything."""

import contextlib
import json
import os
import platform
import signal
import sys
import tempfile
from collections.abc import Iterator
from importlib import import_module, metadata
from pathlib import Path

import torch

from .accuracy import TOLERANCES
from .devices import Cpu, Device, Gpu

DTYPES = {str(dtype).removeprefix("torch."): dtype for dtype in TOLERANCES}


def check_writable(path: Path | None) -> None:
    """Fails now, and not after minutes of timing."""
    if path is None:
        return
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.open("a").close()
    except OSError as error:
        sys.exit(f"error: cannot write {path}: {error.strerror}")


def write_json(path: Path | None, report: object) -> None:
    if path:
        path.write_text(json.dumps(report, indent=1) + "\n")


def interrupt_on_sigterm() -> None:
    """So that a run which a time limit ends also reports what it has measured."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)


@contextlib.contextmanager
def empty_caches() -> Iterator[Path]:
    """Hides earlier runs' work from every compiler, the CUDA driver included."""
    with tempfile.TemporaryDirectory(prefix="normc-bench-") as folder:
        for name in (
            "CUDA_CACHE_PATH",
            "NORMC_CACHE_DIR",
            "QUACK_CACHE_DIR",
            "TORCHINDUCTOR_CACHE_DIR",
            "TRITON_CACHE_DIR",
        ):
            os.environ[name] = os.path.join(folder, name.lower())
        os.environ["CUDA_CACHE_MAXSIZE"] = str(4 << 30)
        os.environ["NORMC_TUNING_FILE"] = os.path.join(folder, "tuning.json")
        # A pool of workers gains nothing on one kernel, and would start during the host timings.
        os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")
        yield Path(folder)


def open_device(kind: str | None) -> Device:
    if kind != "cpu" and torch.cuda.is_available():
        return Gpu()
    if kind == "cuda":
        sys.exit("error: --device cuda, but PyTorch finds no GPU")
    return Cpu()


def find_version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def versions() -> dict[str, str | None]:
    try:
        ours = import_module("normc").__version__
    except ImportError as error:
        sys.exit(f"error: {error}. Install normc's wheel, or run tools/dev bench.")
    return {
        "normc": ours,
        "torch": str(torch.__version__),
        "triton": find_version("triton"),
        "liger-kernel": find_version("liger-kernel"),
        "fla-core": find_version("fla-core"),
        "quack-kernels": find_version("quack-kernels"),
        "python": platform.python_version(),
    }
