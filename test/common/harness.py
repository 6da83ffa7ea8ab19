"""Random operands, poisoned outputs, the float64 reference, and child processes."""

import functools
import math
import os
import re
import shutil
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import pytest
import torch

COMMON = Path(__file__).parent
BUILD = Path(__file__).parents[2] / "build"
FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]


def dtype_id(value):
    return str(value).removeprefix("torch.") if isinstance(value, torch.dtype) else None


def random(*shape, dtype=torch.float32, device="cpu", seed=0):
    generator = torch.Generator().manual_seed(seed)
    return torch.randn(shape, generator=generator, dtype=torch.float64).to(dtype).to(device)


def operands(backend, *shape, dtype=torch.float32):
    """Returns rows and a weight. The rows differ in scale, so that mixing up their sums shows."""
    x = random(*shape, dtype=torch.float64) * random(*shape[:-1], 1, seed=1).exp()
    return x.to(dtype).to(backend.device), random(
        shape[-1], dtype=dtype, device=backend.device, seed=2
    )


class Poisoned:
    """A tensor of NaNs between two margins, which show a store outside it."""

    MARGIN = 64

    def __init__(self, like):
        self.buffer = like.new_full((like.numel() + 2 * self.MARGIN,), math.nan)
        self.tensor = self.buffer[self.MARGIN : -self.MARGIN].view(like.shape)

    def checked(self):
        assert self.buffer[: self.MARGIN].isnan().all(), "a store before the output"
        assert self.buffer[-self.MARGIN :].isnan().all(), "a store after the output"
        return self.tensor


def reference_rstd(x, eps=1e-6):
    return 1 / (x.double().square().mean(-1, keepdim=True) + eps).sqrt()


def reference_rms_norm(x, weight=None, eps=1e-6):
    y = x.double() * reference_rstd(x, eps)
    return y if weight is None else y * weight.double()


def assert_right(actual, expected, *, width=None, magnitude=None):
    """Checks that `actual` is the float64 tensor `expected`, rounded once.

    Beyond that rounding it allows only for the working precision: four units for a square root
    and a few products, and the bound of a pairwise sum of `width` terms. That part is relative
    to `magnitude`, which a formula with cancellation must give.
    """
    assert expected.dtype == torch.float64
    assert actual.shape == expected.shape
    stored = torch.finfo(actual.dtype)
    working = torch.finfo(torch.promote_types(actual.dtype, torch.float32))
    units = 4 + math.log2(width or max(actual.shape[-1], 1)) / 2
    rounding = stored.eps / 2 * expected.abs().clamp(min=stored.smallest_normal)
    allowed = rounding + units * working.eps * (expected.abs() if magnitude is None else magnitude)
    excess = ((actual.double() - expected).abs() / allowed).nan_to_num(math.inf)
    excess[actual.double() == expected] = 0
    if (wrong := excess > 1).any():
        worst = tuple(int(i) for i in torch.unravel_index(excess.argmax(), excess.shape))
        raise AssertionError(
            f"{int(wrong.sum())} of {wrong.numel()} {actual.dtype} values of shape "
            f"{tuple(actual.shape)} are wrong; {worst} is {actual[worst].item()!r}, not "
            f"{expected[worst].item()!r}: {excess[worst].item():.3g} times the tolerance"
        )


def check_rms_norm(function, x, weight=None, **options):
    """Runs an RMS norm into a poisoned output, and checks that and that the input is intact."""
    before, out = x.clone(), Poisoned(x)
    assert function(x, weight, out=out.tensor, **options) is out.tensor
    assert_right(out.checked(), reference_rms_norm(x, weight))
    assert torch.equal(x, before)


@functools.cache
def llvm_tool(name):
    cache = BUILD / "CMakeCache.txt"
    built_with = re.findall(r"MLIR_DIR:\w+=(.*)", cache.read_text()) if cache.exists() else []
    folders = [f"{folder}/../../../bin" for folder in built_with]
    return shutil.which(name, path=":".join(folders)) or pytest.skip(f"needs LLVM's {name}")


def run_python(*parts, **environment):
    """Runs a script in a new process and returns its output. A variable set to None is removed.

    The script can import the modules of this folder.
    """
    variables = {k: str(v) for k, v in {**os.environ, **environment}.items() if v is not None}
    variables["PYTHONPATH"] = ":".join(filter(None, [variables.get("PYTHONPATH"), str(COMMON)]))
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder) / "script.py"
        script.write_text("\n".join(map(textwrap.dedent, parts)))
        process = subprocess.run(
            [sys.executable, script],
            env=variables,
            capture_output=True,
            text=True,
            timeout=300,
            check=False,
        )
    assert process.returncode == 0, f"exit status {process.returncode}\n{process.stderr}"
    return process.stdout.strip()


# The start of a script. It uses NumPy, because importing PyTorch would take most of the time.
CHECK_IN_CHILD = """
    import numpy as np
    import normc

    def check(width=96, rows=5):
        random = np.random.default_rng(width)
        x = random.standard_normal((rows, width), np.float32)
        w = random.standard_normal(width, np.float32)
        wide = x.astype(np.float64)
        expected = wide / np.sqrt((wide * wide).mean(-1, keepdims=True) + 1e-6) * w
        np.testing.assert_allclose(normc.ops.rms_norm(x, w), expected, rtol=8 * 2.0**-23)

    def report():
        print(normc.stats().compiles, normc.stats().disk_hits, flush=True)
"""
