"""The survey of other packages' kernels, on a package of its own."""

import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("triton")

HELPERS = """
import triton
import triton.language as tl
import something_that_is_not_installed

GROUP = tl.constexpr(32)
unrolled = tl.static_range

@triton.jit
def unit(v, eps):
    for _ in unrolled(2):
        v *= tl.rsqrt(tl.sum(v * v, 1) / GROUP + eps)[:, None]
    return v
"""

KERNELS = """
from .helpers import GROUP, tl, triton, unit

@triton.jit
def by_groups(X, Y, num_before, stride, eps, WIDTH: tl.constexpr, HAS_SHIFT: tl.constexpr):
    tl.extra.cuda.gdc_wait()
    at = tl.arange(0, WIDTH)
    v = tl.load(X + tl.load(num_before + tl.program_id(0)) * stride + at).to(tl.float32)
    if HAS_SHIFT:
        v += 1
    v = unit(tl.reshape(v, (WIDTH // GROUP, GROUP)), eps)
    tl.store(Y + tl.program_id(0) * stride + at, tl.reshape(v, (WIDTH,)))

@triton.jit
def volatile_norm(X, Y):
    at = tl.program_id(0) * 8 + tl.arange(0, 8)
    tl.store(Y + at, tl.load(X + at, volatile=True))

@triton.jit
def wrapping_norm(X, Y):
    # The product wraps on its way to a pointer, where normc is documented to differ.
    at = tl.arange(0, 8)
    v = tl.load(X + at + (tl.program_id(0) + 1) * 65536 * 65536)
    tl.store(Y + tl.program_id(0) * 8 + at, v)

@triton.jit
def something_else(X):
    tl.store(X + tl.program_id(0), 0)
"""


def test_the_survey_tells_the_outcomes_apart(tmp_path):
    (tmp_path / "engine").mkdir()
    (tmp_path / "engine/helpers.py").write_text(HELPERS)
    (tmp_path / "engine/norms.py").write_text(KERNELS)
    command = [sys.executable, "-m", "tools.engines", tmp_path, "--targets", "sim:sm_90"]
    root = Path(__file__).parents[3]
    run = subprocess.run(command, cwd=root, capture_output=True, text=True, check=False)
    assert run.returncode == 1, run.stderr
    assert "refused: engine/norms.py:volatile_norm" in run.stdout
    assert "differed: engine/norms.py:wrapping_norm" in run.stdout
    assert "all, sim:sm_90 3 1 0 1 1 33.3%" in " ".join(run.stdout.split())
