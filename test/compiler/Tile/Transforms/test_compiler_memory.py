"""A program acts as if one thread ran it, however it is trimmed, streamed or dealt out."""

import random as seeded
import shutil
import subprocess

import numpy as np
import pytest
import torch

import normc

HEAD = "import normc\nimport normc.language as nl\n"
SCHEDULES = [
    None,
    normc.Schedule(threads_per_row=64, vector_width=2, BLOCK_SIZE_N=128),
    normc.Schedule(threads_per_row=8, vector_width=4, BLOCK_SIZE_N=32),
    normc.Schedule(threads_per_row=192, rows_per_block=2, vector_width=1),
]


class Reference:
    """The language on NumPy: a whole tile at a time, in program order."""

    where, sum, max, min = map(staticmethod, (np.where, np.sum, np.max, np.min))

    @staticmethod
    def read(memory, offsets, mask, other):
        return np.where(mask, memory[np.where(mask, offsets, 0)], other)

    @staticmethod
    def write(memory, offsets, value, mask):
        memory[offsets[mask]] = np.broadcast_to(value, mask.shape)[mask]


HELPERS = """
@normc.jit
def read(memory, offsets, mask, other):
    return nl.load(memory + offsets, mask, other)
@normc.jit
def write(memory, offsets, value, mask):
    nl.store(memory + offsets, value, mask)
"""


def random_program(choose):
    """Loads, stores and reductions on int64, which is exact in any order."""
    tiles, scalars, lines = ["i"], ["1"], []

    def place():
        offsets = choose(["i", "i", "i", "i + 1", "i + 4", "n - 1 - i", "2 * i"])
        return f"{choose('ab')}, start + ({offsets})"

    def mask():
        return choose(["i < n"] * 5 + ["n > i", "(i < n) & (i % 3 > 0)", "i < n // 2"])

    for step in range(12):
        name, kind = f"v{step}", choose(["load"] * 3 + ["store", "reduce", "math"] * 2 + ["one"])
        x, y, scalar = choose(tiles[-3:]), choose(tiles), choose(scalars)
        if kind == "store" or step == 11:
            lines.append(f"write({place()}, {x} + {scalar}, {mask()})")
        elif kind == "load":
            lines.append(f"{name} = read({place()}, {mask()}, {choose(['0', '3', scalar])})")
            tiles.append(name)
        elif kind == "math":
            side = choose(["i < n", "i >= n"])
            lines.append(f"{name} = " + choose([f"{x} - {y}", f"nl.where({side}, {x}, {scalar})"]))
            tiles.append(name)
        elif kind == "reduce":
            lines.append(f"{name} = nl.{choose(['sum', 'max', 'min'])}({x}) & 1023")
            scalars.append(name)
        else:
            lines.append(f"{name} = read({choose('ab')}, start + 2, True, 0)")
            scalars.append(name)
    return lines


@pytest.mark.parametrize("seed", range(24))
def test_random_programs_with_aliased_operands(backend, seed):
    choose = seeded.Random(seed).choice
    lines = random_program(choose)
    n, shift = choose([5, 64, 200, 333, 512]), choose([0, 0, 1, 2, 4096])
    block, rows, stride = normc.next_power_of_2(n), 3, 1040
    source = (
        f"{HEAD}{HELPERS}@normc.jit\ndef f(a, b, n, BLOCK: nl.constexpr):\n"
        f"    i = nl.arange(0, BLOCK)\n    start = nl.program_id(0) * {stride}\n"
    ) + "".join(f"    {line}\n" for line in lines)

    expected = np.random.default_rng(seed).integers(-99, 99, 4096 + rows * stride)
    memory = torch.tensor(expected, device=backend.device)
    size = rows * stride
    for row in range(rows):
        names = {"a": expected[:size], "b": expected[shift : shift + size], "i": np.arange(block)}
        names |= {"n": n, "start": row * stride, "nl": Reference}
        exec("\n".join(lines), names | {"read": Reference.read, "write": Reference.write})
    normc.parse(source).f[(rows,)](
        memory[:size], memory[shift : shift + size], n, block, schedule=choose(SCHEDULES)
    )
    assert memory.tolist() == expected.tolist(), source


def test_int32_index_arithmetic_does_not_wrap_in_an_address(backend):
    source = (
        f"{HEAD}@normc.jit\ndef f(table, index, out):\n"
        "    nl.store(out, nl.load(table + nl.load(index) * 65536))\n"
    )
    table = torch.empty(2**31 + 1, dtype=torch.int8, device=backend.device)
    table[-1] = 42
    index = torch.tensor([32768], dtype=torch.int32, device=backend.device)
    out = table.new_zeros(1)
    normc.parse(source).f[(1,)](table, index, out)
    assert out.item() == 42


def test_a_long_float32_sum_stays_accurate(backend):
    """One running sum of a constant would be off by hundreds of units."""
    module = normc.parse(f"{HEAD}@normc.rowwise\ndef f(x):\n    return nl.mean(x)\n")
    x = torch.full((1, 2**20), 0.1, device=backend.device)
    assert module.f(x).item() == pytest.approx(x[0, 0].item(), rel=32 * 2.0**-23)


@pytest.mark.skipif(not shutil.which("ptxas"), reason="needs the CUDA Toolkit's ptxas")
@pytest.mark.parametrize("target", ["sm_75", "sm_90", "sm_120"])
@pytest.mark.parametrize("dtype", ["bf16", "f32"])
def test_no_width_spills(normc_cli, target, dtype):
    for width in (64, 4099, 5120, 16383, 16384, 32768, 131072):
        operands = [f"x={dtype}[?,{width}]", f"weight={dtype}[{width}]"]
        command = [normc_cli, "explain", "rms_norm", *operands, "--target", target]
        assert ", 0 bytes spilled" in subprocess.check_output(command, text=True), width
