"""A pointer-level kernel has Triton's types and options, and only its addresses are wider."""

import json
import math

import numpy as np
import pytest
import torch
from harness import assert_right, random

import normc
import normc.language as nl


def wrapped(number):
    return (number + 2**31) % 2**32 - 2**31


@normc.jit
def widths(out, small, large, declared: nl.int64, hinted: int, flag):
    values = (nl.program_id(0), nl.arange(0, 1), small, large, declared, hinted, flag + flag)
    for i in nl.static_range(len(values)):
        nl.store(out + i + nl.arange(0, 1), values[i].dtype.primitive_bitwidth)
    for counter in range(small, small + 1):
        nl.store(out + 7, counter * 2)
    nl.store(out + 8, ~flag)


def test_ids_ranges_and_arguments_have_tritons_widths(backend):
    out = torch.full((9,), -1, device=backend.device)
    widths[(1,)](out, 2**31 - 2, 2**31, 5, 2**40, True)
    assert out.tolist() == [32, 32, 32, 64, 64, 64, 1, -4, 0]


@normc.jit
def far_rows(x, out, back, stride, count, columns):
    """Its positions pass 2**31, and `back` brings them into small tensors."""
    pid, i = nl.program_id(0), nl.arange(0, 4)
    at = (pid + 3) * stride + i
    nl.store(out + pid * 12 + i, nl.load(x + (at - back - pid.to(nl.int64) * stride)))
    nl.store(out + pid * 12 + 4 + i, at)
    moving, total = at, nl.zeros((4,), nl.int64)
    for _ in range(2):
        place = moving - back - pid.to(nl.int64) * stride
        total += nl.load(x + place, mask=moving < count * columns)
        moving += 4
    nl.store(out + pid * 12 + 8 + i, total)


def test_an_address_and_its_mask_are_widened_but_the_value_wraps(backend):
    x = torch.arange(1, 9, device=backend.device)
    out, stride = x.new_full((2, 3, 4), -1), 2**30 + 1
    # The second program's second round is masked off.
    far_rows[(2,)](x, out, 3 * stride, stride, 4, stride + 1)
    at = [[wrapped((pid + 3) * stride + i) for i in range(4)] for pid in range(2)]
    assert out.tolist() == [
        [[1, 2, 3, 4], at[0], [6, 8, 10, 12]],
        [[1, 2, 3, 4], at[1], [1, 2, 3, 4]],
    ]


@normc.jit
def split_index(x, out, first, width, BLOCK: nl.constexpr):
    at = (nl.program_id(0) + first) * BLOCK + nl.arange(0, BLOCK)
    nl.store(out + nl.arange(0, BLOCK), nl.load(x + at // width))


def test_a_flat_index_that_is_only_divided_is_widened_too(backend):
    x = torch.arange(8, device=backend.device)
    out = x.new_full((64,), -1)
    split_index[(1,)](x, out, 2**26, 2**30 + 8, 64)
    assert out.tolist() == [(2**32 + i) // (2**30 + 8) for i in range(64)]


@normc.jit
def hashed(table, out, multiplier):
    i = nl.arange(0, 16)
    h = (i + nl.program_id(0)) * multiplier + 1013904223
    nl.store(out + i, nl.load(table + (h % 13 + 13) % 13))
    nl.store(out + 16 + i, 1, mask=h > 0)


def test_a_hash_wraps_on_its_way_to_an_address_or_a_mask(backend):
    table = torch.arange(13, device=backend.device)
    out = table.new_zeros(2, 16)
    hashed[(1,)](table, out, 1664525123)
    hashes = [wrapped(i * 1664525123 + 1013904223) for i in range(16)]
    assert out.tolist() == [[h % 13 for h in hashes], [int(h > 0) for h in hashes]]


@normc.jit
def seeded(table, out, seed):
    i = nl.arange(0, 8)
    r = (seed + i) % 13
    r = nl.where(r < 0, r + 13, r)
    nl.store(out + i, r)
    nl.store(out + 8 + i, nl.load(table + r))
    nl.store(out + 16 + i, nl.load(table + (r ^ 1)))
    nl.store(out + 24 + i, nl.load(table + (((i + 0x7FFFFFFD) >> 28) & 15)))
    if seed + seed < 0:
        nl.store(out + 32 + i, 1, mask=seed.to(nl.uint32) + i.to(nl.uint32) == 0x80000001)


def test_a_sum_with_a_seed_wraps_on_its_way_to_an_address_or_a_branch(backend):
    table = torch.arange(16, device=backend.device)
    out = table.new_zeros(5, 8)
    seeded[(1,)](table, out, 2**31 - 3)
    sums = [wrapped(2**31 - 3 + i) for i in range(8)]
    rests = [h % 13 for h in sums]
    swapped, highest = [r ^ 1 for r in rests], [h >> 28 & 15 for h in sums]
    assert out.tolist() == [rests, rests, swapped, highest, [int(i == 4) for i in range(8)]]


@normc.jit
def looked_up(table, keys, out, first):
    i = nl.arange(0, 4)
    key = nl.load(keys + i)
    age = key - first
    nl.store(out + i, nl.load(table + age, mask=(age >= 0) & (age < 8), other=-1))
    nl.store(out + 4 + i, nl.load(table + nl.minimum(nl.maximum(key * 6, 0), 7)))


def test_a_ring_buffers_distance_and_a_clamped_hash_wrap(backend):
    table, keys = torch.arange(8, device=backend.device), [wrapped(2**31 - 2 + i) for i in range(4)]
    out = table.new_full((2, 4), -9)
    looked_up[(1,)](table, table.new_tensor(keys, dtype=torch.int32), out, keys[0])
    assert out.tolist() == [[0, 1, 2, 3], [min(max(wrapped(6 * k), 0), 7) for k in keys]]


@normc.jit
def far_neighbours(x, out, back, first, n, rows, BLOCK: nl.constexpr):
    pid, i = nl.program_id(0) + first, nl.arange(0, BLOCK)
    nl.store(out + i, nl.load(x + (((pid * BLOCK + i) ^ 1) - back)))
    nl.store(out + BLOCK + i, nl.load(x - back + pid * n + i, mask=pid * n + i < rows * n))


def test_a_far_index_stays_wide_through_bitwise_operators_and_beside_its_limit(backend):
    x = torch.arange(1, 65, device=backend.device)
    out = x.new_full((2, 64), -1)
    far_neighbours[(1,)](x, out, 2**32, 2**26, 64, 2**26 + 1, 64)
    assert out.tolist() == [[(i ^ 1) + 1 for i in range(64)], x.tolist()]


SOURCE = """
import triton
import triton.language as tl

@triton.jit
def residue(a, b, n):
    i = tl.arange(0, 64)
    tl.store(b + i, tl.load(a + i, i < n) * tl.load(a + i, i < n) - tl.load(b + i, i < n), i < n)

@triton.jit
def doubled(out, n):
    tl.store(out, n + n)
"""


def run_residue(kernel, device="cpu", n=64, **options):
    """The product's last term is lost if it is rounded."""
    b = torch.full((64,), 1 + 2**-11, device=device)
    kernel[(1,)](torch.full_like(b, 1 + 2**-12), b, n, **options)
    return set(b.tolist())


def test_products_are_fused_unless_that_is_turned_off(backend):
    kernel = normc.parse(SOURCE).residue
    assert run_residue(kernel, backend.device, enable_fp_fusion=False) == {0}
    fused = run_residue(kernel, backend.device)
    assert fused == {2**-24} or (backend.name == "cpu" and fused == {0})
    assert run_residue(kernel, backend.device, enable_fp_fusion=False) == {0}


def build(sh, kernel, *signatures):
    (sh / "k.py").write_text(SOURCE)
    entry = {"kernel": f"k.py:{kernel}", "signatures": signatures}
    (sh / "m.json").write_text(json.dumps({"version": 1, "targets": ["cpu"], "kernels": [entry]}))
    sh.succeeds("build", "m.json", "-o", "k.normc")
    return getattr(normc.load(sh / "k.normc"), kernel)


def test_an_artifact_serves_an_unfused_call_only_with_unfused_code(sh):
    signature = {"a": "f32[64]", "b": "f32[64]", "n": 64}
    with pytest.raises(normc.ArgumentError, match="enable_fp_fusion=False"):
        run_residue(build(sh, "residue", signature), enable_fp_fusion=False)
    unfused = build(sh, "residue", signature | {"enable_fp_fusion": False})
    assert run_residue(unfused, enable_fp_fusion=False) == run_residue(unfused) == {0}


def test_an_artifact_refuses_an_integer_whose_width_would_change_the_result(sh):
    kernel, out = build(sh, "doubled", {"out": "i64[1]", "n": 5}), np.zeros(1, np.int64)
    kernel[(1,)](out, 2**31 - 1)
    assert out[0] == -2
    with pytest.raises(normc.ArgumentError, match="n: int64; the closest has n: int32"):
        kernel[(1,)](out, 2**31)


@normc.jit
def scale_in_place(x, stride, n, BLOCK: nl.constexpr, CLAMPS: nl.constexpr):
    i = nl.arange(0, BLOCK)
    at = x + (nl.minimum(i, n - 1) if CLAMPS else i * stride)
    v = nl.load(at)
    nl.store(at, v / nl.max(v, 0) * 3)


@pytest.mark.parametrize("block", [64, 2048])
def test_a_store_may_repeat_an_address_with_one_value(backend, block):
    schedule = None if backend.name == "cpu" else normc.Schedule(BLOCK_SIZE_N=32, num_warps=1)
    x = torch.full((1,), 8.0, device=backend.device)
    scale_in_place[(1,)](x, 0, 1, block, False, schedule=schedule)
    assert x.item() == 3
    x = random(5, device=backend.device).abs()
    expected = x.double() / x.max() * 3
    scale_in_place[(1,)](x, 1, 5, block, True, schedule=schedule)
    assert_right(x, expected)


@normc.jit
def extremes(x, out):
    v = nl.load(x + nl.arange(0, 2)[:, None] * 4 + nl.arange(0, 4)[None, :])
    least, where = v.min(1, True)
    nl.store(out + nl.arange(0, 2), least)
    nl.store(out + 2 + nl.arange(0, 2), where)
    nl.store(out + 4 + nl.arange(0, 2)[:, None], nl.max(v, 1, False, True, True))
    nl.store(out + 6 + nl.arange(0, 4), v.argmax(0))


def test_extremes_take_tritons_positional_parameters_and_skip_nans(backend):
    x = torch.tensor([[3, 1, 1, math.nan], [0, 5, -2, 4]], device=backend.device)
    out = x.new_full((10,), math.nan)
    extremes[(1,)](x, out)
    assert out.tolist() == [1, -2, 1, 2, 3, 5, 0, 1, 0, 1]


PUBLISH = """
import normc.language as nl, normc
@normc.jit
def k(data, flag):
    nl.store(data + nl.arange(0, 256), 1.0)
    nl.atomic_add(flag, 1{})
"""


@pytest.mark.parametrize(("options", "releases"), [("", True), (", sem='relaxed'", False)])
def test_an_atomic_publishes_earlier_stores_unless_it_is_relaxed(sh, options, releases):
    (sh / "k.py").write_text(PUBLISH.format(options))
    ptx = sh.succeeds("compile", "k.py:k", "data=f32[256]", "flag=i32[1]", "--target=sm_90").stdout
    assert ("fence" in ptx.partition("st.global")[2]) == releases


def test_an_atomic_for_other_devices_is_refused():
    kernel = normc.parse(PUBLISH.format(", scope='sys'")).k
    with pytest.raises(normc.CompileError, match="scope 'sys' is not supported"):
        kernel[(1,)](np.zeros(256, np.float32), np.zeros(1, np.int32))
