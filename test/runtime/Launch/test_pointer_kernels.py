"""Pointer-level kernels and their grids."""

import itertools
import subprocess

import numpy as np
import pytest
import torch
from harness import Poisoned, assert_right, dtype_id, operands, reference_rms_norm
from user_kernels import scale, unit_rows

import normc
import normc.language as nl


@pytest.mark.parametrize(
    ("dtype", "width"),
    [(torch.bfloat16, width) for width in (1, 100, 4096, 4099, 65537)] + [(torch.float32, 100)],
    ids=dtype_id,
)
def test_the_runtime_picks_the_block_size(backend, dtype, width):
    x, _ = operands(backend, 7, width, dtype=dtype)
    y = Poisoned(x)
    assert unit_rows[(7,)](x, y.tensor, x.stride(0), width, 1e-6) is None
    assert_right(y.checked(), reference_rms_norm(x))


@pytest.mark.parametrize(
    "options",
    [
        {"BLOCK_SIZE_N": 100},
        {"BLOCK_SIZE_N": 1024, "num_warps": 8},
        {"schedule": normc.Schedule(BLOCK_SIZE_N=256)},
    ],
    ids=["exact", "hint", "schedule"],
)
def test_the_caller_picks_the_block_size(backend, options):
    x, _ = operands(backend, 7, 100)
    y = Poisoned(x)
    unit_rows[(7,)](x, y.tensor, 100, 100, 1e-6, **options)
    assert_right(y.checked(), reference_rms_norm(x))


@pytest.mark.parametrize("rows", [0, 3])
def test_only_the_programs_of_the_grid_run(backend, rows):
    x, _ = operands(backend, 7, 100)
    y = Poisoned(x).tensor
    unit_rows[(np.int64(rows),)](x, y, 100, 100, 1e-6)
    assert_right(y[:rows], reference_rms_norm(x[:rows]))
    assert y[rows:].isnan().all()


@pytest.mark.parametrize("grid", [(3, 4, 5), (5, 2), (65537,)], ids=str)
def test_each_program_knows_its_place_in_the_grid(backend, grid):
    @normc.jit
    def number(out):
        index = nl.program_id(0) * nl.num_programs(1) + nl.program_id(1)
        index = index * nl.num_programs(2) + nl.program_id(2)
        nl.store(out + index, index)

    out = torch.full(grid, -1, device=backend.device).flatten()
    number[grid](out)
    assert torch.equal(out.cpu(), torch.arange(out.numel()))


def test_the_simulator_names_the_line_of_an_access_outside_an_operand(monkeypatch):
    monkeypatch.setenv("NORMC_TARGET", "sim:sm_90")
    x, y = torch.ones(2, 100), torch.ones(3, 100)
    load_line = unit_rows.__wrapped__.__code__.co_firstlineno + 4
    with pytest.raises(normc.SimulatorError, match=rf"user_kernels\.py:{load_line}\b"):
        unit_rows[(3,)](x, y, 100, 100, 1e-6)


@pytest.mark.parametrize(
    "grid", [4, (), (1, 1, 1, 1), (1.0,), (-1,), (True,), (2**63,), [], None], ids=str
)
def test_a_malformed_grid_is_an_error(grid):
    x = torch.ones(100)
    with pytest.raises(normc.ArgumentError, match="tuple of one to three integers"):
        unit_rows[grid](x, x, 100, 100, 1e-6)


def test_only_a_pointer_level_kernel_takes_a_grid():
    x = torch.ones(100)
    with pytest.raises(normc.ArgumentError, match=r"unit_rows\[\(programs,\)\]"):
        unit_rows(x, x, 100, 100, 1e-6)
    with pytest.raises(normc.ArgumentError, match="without a grid"):
        scale[(1,)](x)


def with_picked_length(*lines):
    source = (
        "import normc\nimport normc.language as nl\n"
        "@normc.jit\ndef f(x, y, n, share, B: nl.constexpr):\n    i = nl.arange(0, B)\n"
    )
    return normc.parse(source + "".join(f"    {line}\n" for line in lines)).f[(1,)]


def test_the_pick_allows_assertions_further_masks_and_a_float_that_ends_a_row(backend):
    launch = with_picked_length(
        "nl.static_assert(B <= 128)",
        "head = nl.sum(nl.load(x + nl.arange(0, 4), nl.arange(0, 4) < n))",
        "v = nl.load(x + i, i < n) + nl.load(x + i, i < n // 2)",
        "nl.store(y, head + nl.sum(nl.where(i < (n * share).to(nl.int64), v, 0.0)))",
    )
    x = torch.ones(200, device=backend.device)
    y = x.new_zeros(1)
    launch(x, y, 100, 0.75)
    assert y.item() == 4 + 75 + 50
    with pytest.raises(normc.CompileError, match="assertion failed"):
        launch(x, y, 200, 0.75)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("nl.store(y + i, nl.load(x + i, i < n), i < 2 * n)", "every access is masked"),
        ("nl.store(y, nl.mean(nl.load(x + i, i < n)))", "masked-off part included"),
    ],
)
def test_no_length_is_picked_where_it_would_change_the_result(line, message):
    with pytest.raises(normc.Error, match=message):
        with_picked_length(line)(torch.ones(200), torch.ones(200), 100, 0.0)


def test_a_copy_too_large_for_private_memory_is_refused(monkeypatch):
    monkeypatch.setenv("NORMC_TARGET", "sim:sm_90")
    launch = with_picked_length("nl.store(x + n - 1 - i, nl.load(x + i, i < n), i < n)")
    with pytest.raises(normc.ArgumentError, match="write to separate memory"):
        launch(torch.empty(2**24), None, 2**24, 0.0)


@normc.jit
def remainders(x, y, N: nl.constexpr):
    at = nl.program_id(0) * N + nl.arange(0, N)
    nl.store(x + at, nl.load(x + at) % nl.load(y + at))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_remainder_of_floats_is_exact(backend, dtype):
    info = np.finfo(dtype)
    numbers = [0, 0.1, 1, 1.25, -7.5, 3e9, info.max, np.inf, np.nan]
    numbers += [info.smallest_subnormal, 3 * info.smallest_subnormal, -info.smallest_normal]
    x, y = np.array(list(itertools.product(numbers, numbers)), dtype).T.copy()
    found = torch.tensor(x, device=backend.device)
    remainders[(len(numbers),)](found, torch.tensor(y, device=backend.device), len(numbers))
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(found.cpu(), np.fmod(x, y))


def test_a_remainder_of_floats_is_not_left_to_the_back_end(normc_cli, tmp_path):
    """The simulator would compute it exactly, and NVIDIA's code would not."""
    call = [f"{__file__}:remainders", "x=f32[8]", "y=f32[8]", "N=8", "--target=sm_90"]
    subprocess.run([normc_cli, "compile", *call, "-o", tmp_path / "out.ptx"], check=True)
    code = (tmp_path / "out.ptx").read_text()
    assert "sub.rn.f32" in code
    assert "div." not in code


def parse(body):
    return normc.parse(f"import normc\nimport normc.language as nl\n@normc.jit\ndef f{body}").f


def test_a_bound_that_a_loop_carries_picks_no_block_size():
    kernel = parse("""(p, n, BLOCK: nl.constexpr):
    lanes, left = nl.arange(0, BLOCK), nl.program_id(0) + 1
    for i in range(n):
        nl.store(p + lanes, 1, lanes < left)
        left *= 2
    """)
    x = torch.zeros(8)
    with pytest.raises(normc.ArgumentError, match="BLOCK"):
        kernel[(1,)](x, 3)
    kernel[(1,)](x, 3, 8)
    assert x.tolist() == [1] * 4 + [0] * 4


@pytest.mark.parametrize(
    "cast", ["to(nl.int32)", "to(nl.int32, bitcast=True)", "to(nl.int64).to(nl.int32)"]
)
def test_unsigned_arithmetic_wraps_before_it_becomes_an_offset(backend, cast):
    kernel = parse(f"(p, u): nl.store(p + (nl.load(u) - nl.load(u + 1)).{cast}, 1)")
    x = torch.zeros(4, device=backend.device)
    kernel[(1,)](x, torch.tensor([2**31 + 1, 2**31 - 1], dtype=torch.uint32, device=x.device))
    assert x.tolist() == [0, 0, 1, 0]


def test_a_long_sum_of_int32_offsets_does_not_wrap(backend):
    terms = "i * 65536" + " + j" * 20
    kernel = parse(f"(p, q): i, j = nl.load(q), nl.load(q + 1); nl.store(p + ({terms}) - 2**32, 1)")
    x = torch.zeros(32, device=backend.device)
    kernel[(1,)](x, torch.tensor([65536, 1], dtype=torch.int32, device=x.device))
    assert x.nonzero().tolist() == [[20]]


@normc.jit
def fill_from_the_row(src, weight, bias, dst, stride, N, M, BLOCK_SIZE_N: nl.constexpr):
    columns = nl.arange(0, BLOCK_SIZE_N)
    row, inside = nl.program_id(0), columns < N
    x = nl.load(src + row * stride + columns, mask=inside, other=0.0).to(nl.float32)
    w = nl.load(weight + columns, mask=inside, other=0.0)
    b = nl.load(bias + columns, mask=inside & (row < M), other=x)
    y = x * nl.rsqrt(nl.sum(x * x) / N + 1e-6) * w * b
    nl.store(dst + row * stride + columns, y, mask=inside)


@pytest.mark.parametrize("width", [1001, 8192, 12001])
def test_a_weight_can_be_filled_from_the_row(backend, width):
    x, weight = operands(backend, 9, width, dtype=torch.float16)
    weight, bias, y = weight.float(), weight.flip(0).float(), Poisoned(x)
    fill_from_the_row[(9,)](x, weight, bias, y.tensor, width, width, 4)
    factors = torch.cat([bias.expand(4, -1), x[4:]])
    assert_right(y.checked(), reference_rms_norm(x, weight) * factors)


@normc.jit
def mask_by_flags(src, flags, weight, dst, stride, M, N: nl.constexpr):
    columns = nl.arange(0, N)
    at = nl.program_id(0) * stride + columns
    x = nl.load(src + at)
    chosen = nl.load(flags + columns, mask=columns < M, other=x > 0)
    w = nl.load(weight + columns, mask=chosen, other=1.0)
    nl.store(dst + at, x * nl.rsqrt(nl.sum(x * x) / N + 1e-6) * w)


def test_a_weight_can_be_masked_by_a_load(backend):
    width, given = 8192, 4096
    x, weight = operands(backend, 3, width, dtype=torch.float32)
    flags, y = x[0].flip(0) > 0, Poisoned(x)
    mask_by_flags[(3,)](x, flags, weight, y.tensor, width, given, width)
    chosen = torch.cat([flags[:given].expand(3, -1), x[:, given:] > 0], 1)
    assert_right(y.checked(), reference_rms_norm(x, torch.where(chosen, weight, 1.0)))
