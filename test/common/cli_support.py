"""What the tests of the `normc` command share: a runner, sample kernels and references."""

import os
import subprocess
from pathlib import Path

import numpy as np

KERNELS = '''\
import normc
import normc.language as nl


@normc.rowwise
def copy(x):
    """Returns its argument.

    A list of kernels leaves this line out.
    """
    return x


@normc.rowwise
def add_rms_norm(x, residual, weight, eps=1e-6):
    s = nl.widen(x) + residual
    y = s * nl.rsqrt(nl.mean(s * s) + eps) * weight
    return y.to(x.dtype), s.to(residual.dtype)


@normc.rowwise
def adjust(x, amount=1, mode="scale", dtype=None):
    y = x * amount if mode == "scale" else x + amount
    return y if dtype is None else y.to(dtype)


@normc.jit
def unit_rows(src, dst, stride, N, eps, BLOCK_SIZE_N: nl.constexpr):
    start = nl.program_id(0) * stride
    lanes = nl.arange(0, BLOCK_SIZE_N)
    v = nl.load(src + start + lanes, mask=lanes < N, other=0.0).to(nl.float32)
    nl.store(dst + start + lanes, v * nl.rsqrt(nl.sum(v * v) / N + eps), mask=lanes < N)


@normc.jit
def number_programs(ids, squares):
    i = (nl.program_id(0) * 3 + nl.program_id(1)) * 4 + nl.program_id(2)
    nl.store(ids + i, i)
    nl.store(squares + i, i * i)
'''


class Shell:
    """Runs the command in a folder that holds `KERNELS` as k.py."""

    def __init__(self, command, folder):
        self.command = str(command)
        self.folder = Path(folder) / "work"
        self.folder.mkdir()
        (self.folder / "k.py").write_text(KERNELS)
        self.env = {**os.environ, "NORMC_TARGET": "cpu"}
        self.rng = np.random.default_rng(0)

    def __truediv__(self, name):
        return self.folder / name

    def call(self, *args, **options):
        defaults = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.run(
            [self.command, *args],
            cwd=self.folder,
            env=self.env,
            timeout=120,
            check=False,
            **(defaults | options),
        )

    def succeeds(self, *args, **options):
        process = self.call(*args, **options)
        assert process.returncode == 0, process.stderr
        return process

    def fails(self, *args, status=1, **options):
        """Returns the message, having checked that the failure left no trace."""
        before = self.snapshot()
        process = self.call(*args, **options)
        assert process.returncode == status, process.stderr
        assert not process.stdout
        assert self.snapshot() == before
        return process.stderr

    def snapshot(self):
        return {p: p.read_bytes() if p.is_file() else None for p in self.folder.rglob("*")}

    def random(self, name, shape, dtype=np.float32):
        """Saves normally distributed values as `name`, and returns them."""
        values = self.rng.standard_normal(shape).astype(dtype)
        np.save(self / name, values)
        return values

    def load(self, name):
        return np.load(self / name)


def rms_norm(x, weight=1.0, eps=1e-6):
    x = np.asarray(x, np.float64)
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + eps) * np.asarray(weight, np.float64)


def assert_close(actual, expected, dtype=np.float32, tolerance=1e-5):
    assert actual.dtype == dtype
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual.astype(np.float64), expected, rtol=tolerance, atol=1e-6)
