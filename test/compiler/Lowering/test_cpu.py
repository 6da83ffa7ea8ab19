"""What only the CPU's code does: unroll and jam, stores past the cache, and its threads."""

import ctypes
import math
import struct
import subprocess

import pytest
import torch
from cli_support import Shell
from harness import FLOATS, Poisoned, assert_right, dtype_id, random, reference_rms_norm, run_python

import normc
import normc.language as nl


@normc.rowwise
def softmax_and_top(x):
    top = nl.max(x)
    powers = nl.exp(nl.widen(x) - top)
    total = nl.sum(powers)
    return (powers / total).to(x.dtype), nl.log(total) + top, nl.sum((x > 0).to(nl.int32))


@pytest.mark.parametrize("dtype", FLOATS, ids=dtype_id)
@pytest.mark.parametrize("width", [2, 3, 16, 50, 128])
def test_rows_in_step_do_not_mix(dtype, width):
    x = random(19, width, dtype=dtype)
    x[5, 0] = math.nan
    results = softmax_and_top(x)
    expected = x.double().softmax(-1), x.double().logsumexp(-1, True), (x > 0).sum(-1, True)
    for result, right in zip(results, expected, strict=True):
        torch.testing.assert_close(result, right.to(result.dtype), equal_nan=True)
    for row in range(19):
        alone = softmax_and_top(x[row : row + 1])
        together = [result[row : row + 1] for result in results]
        torch.testing.assert_close(alone, together, rtol=0, atol=0, equal_nan=True)


@normc.jit
def add_sums_twice(x, totals):
    row = x + nl.program_id(0) * 16 + nl.arange(0, 16)
    total = totals + nl.program_id(0)
    for _ in nl.static_range(2):
        nl.store(total, nl.load(total) + nl.sum(nl.load(row)))
        nl.store(row, nl.load(row) * 2)


@pytest.mark.parametrize("rows", [1, 2, 7, 8, 9])
def test_each_program_runs_once_whatever_a_step_leaves_over(rows):
    x, totals = random(10, 16).mul(9).round(), torch.ones(10)
    expected = x.clone(), totals.clone()
    expected[1][:rows] += 3 * x[:rows].sum(-1)
    expected[0][:rows] *= 4
    add_sums_twice[(rows,)](x, totals)
    torch.testing.assert_close((x, totals), expected, rtol=0, atol=0)


@normc.jit
def deal_rows(x, even, odd):
    at = nl.program_id(0) * 1024 + nl.arange(0, 1024)
    v = nl.load(x + at)
    top = nl.max(v)
    out = even if nl.program_id(0) % 2 == 0 else odd
    nl.store(out + at, v - top)


def test_an_operand_that_is_chosen_after_a_reduction():
    x, (even, odd) = random(4, 1024), torch.zeros(2, 4, 1024)
    deal_rows[(4,)](x, even, odd)
    assert torch.equal(even + odd, x - x.amax(-1, True))
    assert not even[1::2].any()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=dtype_id)
@pytest.mark.parametrize(("width", "padding"), [(64, 0), (1024, 0), (1024, 3)])
def test_an_output_that_exceeds_the_cache(dtype, width, padding):
    rows = random(64, width, dtype=dtype)
    x = rows.expand(math.ceil((52 << 20) / rows.nbytes), -1, -1)
    out = Poisoned(x.new_empty(len(x), 64, width + padding))
    y = out.tensor[..., :width]
    normc.ops.rms_norm(x, out=y)
    assert out.checked()[..., width:].isnan().all()
    assert_right(y[0], reference_rms_norm(rows))
    assert torch.equal(y, normc.ops.rms_norm(rows).expand_as(y))


@pytest.mark.parametrize("padding", [0, 3])
def test_stores_past_the_cache_even_on_a_processor_that_would_not_use_them(
    normc_cli, tmp_path, padding
):
    sh = Shell(normc_cli, tmp_path)
    sh.succeeds("compile", "rms_norm", "x=bf16[?,1024]", "--target=cpu", "-o", "k.o")
    subprocess.run(["cc", "-shared", "k.o", "-o", "k.so"], cwd=sh.folder, check=True)
    x = random(40, 1024, dtype=torch.bfloat16)
    out = torch.full((40, 1024 + padding), math.nan, dtype=x.dtype)
    layout = "Qqq d Qqq q qqq"  # x, eps, the result, the width and the grid
    slots = struct.pack(
        layout, x.data_ptr(), 1024, 1, 1e-6, out.data_ptr(), out.stride(0), 1, 1024, 40, 1, 1
    )
    programs_memory_and_flag = map(ctypes.c_int64, (0, 40, 0, 0, 0, True))
    ctypes.CDLL(str(sh / "k.so")).normc_rms_norm(slots, *programs_memory_and_flag)
    assert_right(out[:, :1024], reference_rms_norm(x))
    assert out[:, 1024:].isnan().all()


@normc.rowwise
def to_bfloat16(x):
    return x.to(nl.bfloat16)


def test_every_kind_of_float_rounds_to_the_nearest_bfloat16():
    high = torch.arange(-(2**15), 2**15, dtype=torch.int32)[:, None] << 16
    x = (high | torch.tensor([0, 1, 0x7FFF, 0x8000, 0x8001, 0xFFFF]).int()).view(torch.float32)
    shuffled = x.flatten()[torch.randperm(x.numel(), generator=torch.Generator().manual_seed(0))]
    for values in (x.view(-1, 64), shuffled.view(-1, 64)):
        right = values.bfloat16().view(torch.int16).masked_fill(values.isnan(), 0x7FC0)
        assert torch.equal(to_bfloat16(values).view(torch.int16), right)


def test_the_callers_thread_count_is_kept_and_changes_no_bit():
    script = """
        import os, torch, normc

        def step(threads):
            torch.set_num_threads(threads)
            before = len(os.listdir("/proc/self/task"))
            y = normc.ops.rms_norm(x, weight)
            gradients = torch.autograd.grad(y, (x, weight), y.detach())
            return [y, *gradients], len(os.listdir("/proc/self/task")) - before

        x, weight = (torch.randn(shape, requires_grad=True) for shape in ((301, 2048), 2048))
        step(1)
        (one, none), (three, two) = step(1), step(3)
        print(none, two, all(map(torch.equal, one, three)))
    """
    assert run_python(script, OMP_NUM_THREADS=1) == "0 2 True"


@normc.jit
def halve_one(x, y, n: nl.constexpr, BLOCK: nl.constexpr):
    lanes = nl.arange(0, BLOCK)
    v = nl.load(x + lanes)
    nl.store(y + lanes, nl.where(v < 0, nl.load(x + BLOCK + lanes), v >> 1), mask=lanes == n)


@pytest.mark.parametrize(
    ("wide", "narrow"),
    [(torch.int16, torch.int8), (torch.int32, torch.int16), (torch.int64, torch.int32)],
    ids=dtype_id,
)
@pytest.mark.parametrize(("block", "lane"), [(8, 1), (16, 1), (16, 9)])
def test_a_narrowing_store_of_one_lane_leaves_its_neighbours(wide, narrow, block, lane):
    y = torch.full((block,), 7, dtype=narrow)
    halve_one[(1,)](torch.full((2 * block,), 10, dtype=wide), y, lane, block)
    assert y.tolist() == [5 if index == lane else 7 for index in range(block)]
