"""The builtins and launch options that Triton's kernels use."""

import math

import pytest
import torch
from harness import FLOATS, assert_right, dtype_id, random

import normc
import normc.language as nl
from normc.language.extra import libdevice
from normc.language.extra.cuda.libdevice import nearbyint

SHIFT = nl.constexpr(3)


@normc.jit
def copy_blocks(x, y, rows, width, stride, PADDING: nl.constexpr):
    start = nl.program_id(0) * 4 - 1
    source = nl.make_block_ptr(x, (rows, width), (stride, 1), (start, 0), (4, 16), (1, 0))
    target = nl.make_block_ptr(y, (rows + 1, 48), (48, 1), (start + 1, 0), (4, 16), order=(1, 0))
    for _ in range(3):
        block = nl.load(source, boundary_check=(0, 1), padding_option=PADDING)
        nl.store(target, block.to(target.dtype.element_ty), boundary_check=(0,))
        source, target = nl.advance(source, (0, 16)), target.advance([0, 16])


@pytest.mark.parametrize(("padding", "value"), [("", 0), ("nan", math.nan)])
def test_block_pointers_check_both_ends_of_each_axis(backend, padding, value):
    x = random(9, 64, device=backend.device)[:, :37]
    y, expected = x.new_full((2, 10, 48), 7)
    expected.fill_(value)[1:, :37] = x
    copy_blocks[(3,)](x, y, 9, 37, 64, padding)
    torch.testing.assert_close(y, expected, rtol=0, atol=0, equal_nan=True)


@normc.jit
def tally(x, total, most, least):
    v = nl.load(x + nl.program_id(0) * 8 + nl.arange(0, 8))
    nl.atomic_add(total + nl.arange(0, 8), v, sem="relaxed")
    if most is not None:
        nl.atomic_max(most, nl.max(v))
        nl.atomic_min(least + nl.arange(0, 8) // 8, v)


@pytest.mark.parametrize("dtype", [*FLOATS, torch.int32, torch.int64], ids=dtype_id)
def test_atomics_of_every_dtype(backend, dtype):
    x = random(40, 8, device=backend.device).mul(3).round().to(dtype)
    total, extremes = x.new_zeros(8), x.new_zeros(2, 1)
    tally[(40,)](x, total, *(extremes if dtype.itemsize > 2 else (None, None)))
    assert torch.equal(total, x.sum(0).to(dtype))
    assert dtype.itemsize == 2 or extremes.tolist() == [[x.max()], [x.min()]]


@normc.jit
def add_under_lock(x, total, lock, tickets, WIDTH: nl.constexpr):
    lanes = nl.arange(0, WIDTH)
    v = nl.load(x + nl.program_id(0) * WIDTH + lanes)
    while nl.atomic_cas(lock, 0, 1) == 1:
        pass
    nl.store(total + lanes, nl.load(total + lanes) + v)
    nl.atomic_xchg(lock, 0)
    nl.store(tickets + nl.atomic_add(lock + 1, 1), 1)


@pytest.mark.parametrize("width", [8, 1024])
def test_programs_synchronise_through_a_lock(backend, width):
    x = random(300, width, device=backend.device).mul(9).round()
    total, (lock, tickets) = x.new_zeros(width), x.new_zeros(2, 300, dtype=torch.int32)
    add_under_lock[(300,)](x, total, lock, tickets, width)
    assert torch.equal(total, x.sum(0))
    assert tickets.all()


@normc.rowwise
def roundings(x):
    return nl.floor(x), nl.math.ceil(x), libdevice.round(x), nearbyint(x), libdevice.max(x, 1.0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=dtype_id)
def test_roundings(backend, dtype):
    below_half = torch.tensor(0.5, dtype=dtype).nextafter(torch.tensor(0.0, dtype=dtype))
    x = torch.tensor([-2.5, -1.5, -0.2, below_half, 0.5, 2.5, 2.0**23 + 1], dtype=dtype)
    away = torch.tensor([-3, -2, 0, 0, 1, 3, 2**23 + 1], dtype=dtype)
    expected = x.floor(), x.ceil(), away, x.round(), x.clamp(min=1)
    for actual, right in zip(roundings(x.to(backend.device)), expected, strict=True):
        assert torch.equal(actual.cpu(), right)


@normc.rowwise
def erf(x):
    return nl.erf(x)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=dtype_id)
def test_erf_and_its_gradient(backend, dtype):
    grid = torch.linspace(-7, 7, 4001, dtype=dtype)
    x = torch.cat([grid, grid * 1e-9, grid * 1e30]).to(backend.device).requires_grad_()
    y = erf(x)
    assert_right(y.detach(), x.detach().double().erf(), width=1)
    (dx,) = torch.autograd.grad(y.sum(), x)
    torch.testing.assert_close(dx, 2 / math.sqrt(math.pi) * (-x * x).exp())


@normc.jit(do_not_specialize=["n", 0], debug=False)
def hinted(x, y, n, dtype: nl.constexpr, BLOCK: nl.constexpr = 64):
    at = nl.max_contiguous(nl.multiple_of(nl.arange(0, BLOCK), 8), 8)
    assert n > 0
    v = nl.load(x + at, at < n, cache_modifier=".ca", eviction_policy="evict_last")
    last = nl.program_id(2) * nl.num_programs(1) + nl.program_id(1)
    nl.store(y + last * BLOCK + at, v.to(dtype) + min(SHIFT, n, 9), cache_modifier=".cs")


def test_hints_and_callable_grids(backend):
    x, y = random(70, device=backend.device), torch.zeros(6, 64, device=backend.device)
    grid = lambda arguments: [1, 2, arguments["BLOCK"] // 20]  # noqa: E731
    hinted[grid](x, y, 64, nl.float16, num_warps=4, num_stages=2)
    before = normc.stats().compiles
    hinted[grid](x[1:], y, 5, nl.constexpr(nl.float16), num_warps=4)
    assert normc.stats().compiles == before
    assert torch.equal(y[:, :5], (x[1:6].half() + 3).float().expand(6, 5))


@normc.jit
def idioms(x: nl.tensor, y, tenth: nl.float64, N: nl.constexpr):
    at = nl.arange(0, normc.next_power_of_2(N))
    nl.device_assert(at >= 0, "ignored")
    nl.static_assert(x.dtype.element_ty.is_floating() and not x.dtype.element_ty.is_bf16())
    v = nl.load(x + at)
    nl.store(y + at, nl.math.max(v, 0))
    nl.store(y + 4 + at, libdevice.fast_dividef(nl.sqrt_rn(v * v), math.sqrt(N + 1)))
    nl.store(y + 8 + at, nl.fma(v, v, -(v * v)))
    nl.store(y + 12, tenth)
    nl.store(y + 13, nl.argmax(v * float("nan"), 0))


def test_everyday_idioms(backend):
    x = random(4, device=backend.device)
    y = x.new_full((14,), math.nan, dtype=torch.float64)
    idioms[(1,)](x, y, 0.1, SHIFT * 2 - 3)
    lost = x.double() ** 2 - x * x
    assert lost.all()
    assert torch.equal(y, torch.cat([x.clamp(min=0), x.abs() / 2, lost, y.new_tensor([0.1, 0])]))


@normc.rowwise
def fused(x, y, z):
    return nl.fma(x, y, z)


def test_the_gradients_of_fma():
    inputs = [random(*shape, dtype=torch.float64) for shape in [(3, 5), (5,), (3, 1)]]
    assert torch.autograd.gradcheck(fused, [value.requires_grad_() for value in inputs])


HOST_CODE = """
from engine.triton_utils import HAS_TRITON, tl, triton

if HAS_TRITON:
    @triton.jit
    def guarded(x):
        tl.store(x, 1)
    @triton.jit
    def either(x):
        tl.store(x, 3)
else:
    @triton.jit
    def either(x):
        tl.store(x, 4)

def plain(x):
    tl.store(x + 1, 2)
called = triton.jit(plain)
called = triton.heuristics({})(called)
"""


def test_kernels_are_found_in_host_code():
    module, x = normc.parse(HOST_CODE), torch.zeros(2)
    module.guarded[(1,)](x)
    module.called[(1,)](x)
    assert x.tolist() == [1, 2]
    with pytest.raises(normc.CompileError, match=r":13:9: error: host code chooses between"):
        module.either[(1,)](x)


def test_early_returns_are_bounded():
    body = "".join(f"    if n > {i}:\n        if n < 99:\n            return\n" for i in range(30))
    with pytest.raises(normc.CompileError, match="more than 1024 paths"):
        normc.parse(f"import normc\n@normc.jit\ndef k(x, n):\n{body}").k[(1,)](torch.ones(1), 1)


def test_what_only_triton_has_points_to_from_triton():
    with pytest.raises(AttributeError, match="from_triton"):
        _ = normc.testing


def read_constant_after(host_code):
    kernel = "@triton.jit\ndef f(p): tl.store(p, EPS)"
    source = f"import triton\nimport triton.language as tl\nEPS = 3\n{host_code}\n{kernel}"
    normc.parse(source).f[(1,)](x := torch.zeros(1))
    return x.item()


@pytest.mark.parametrize(
    "host_code",
    [
        "config.EPS = EPS",
        "table[EPS] = f",
        "find(EPS)[0].size += 1",
        "if EPS: found = 1",
        "for i in [EPS]: found = i",
        "print(EPS); found = 1",
    ],
)
def test_host_code_that_only_reads_a_constant_leaves_it(host_code):
    assert read_constant_after(host_code) == 3


@pytest.mark.parametrize(
    "host_code",
    [
        "[a, (b, EPS)] = pairs",
        "if ready: EPS = 1",
        "for (a, EPS) in pairs: pass",
        "print(1); EPS *= 2",
        "table[0] = EPS = 1",
        "def setup():\n    global other, EPS\n    EPS = 1\nEPS = 3\nsetup()",
        "EPS = [3]\nEPS.insert(0, 1)",
        "if (EPS := 5): pass",
        "with reader as EPS: pass",
    ],
)
def test_host_code_that_may_set_a_constant_hides_it(host_code):
    with pytest.raises(normc.CompileError, match="set by host code"):
        read_constant_after(host_code)
