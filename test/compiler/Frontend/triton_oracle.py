"""Kernels whose results under Triton are the right ones. As a script, it saves those results."""

import itertools
import sys
from pathlib import Path

import torch
import triton
import triton.language as tl
import triton_integers

LENGTH, SLOTS = 16, 32
DTYPES = ["int8", "uint8", "int32", "int64", "float16", "bfloat16", "float32"]
PAIRS = list(itertools.combinations_with_replacement(DTYPES, 2))
SEEDS = range(8)
TENTH = tl.constexpr(0.1)
# Unlike its compiler, Triton's interpreter takes a float argument for a literal.
INTERPRETED = tl.constexpr(not torch.cuda.is_available())


@triton.jit
def put(out, slot, value):
    """Stores the value, and after it the size and the kind of its dtype."""
    tl.store(out + slot * 32 + tl.arange(0, 16), value.to(tl.float64))
    kind = (value.dtype == tl.bfloat16) * 100 + (value.dtype == tl.uint8) * 200
    kind += (value.dtype == tl.float16 or value.dtype == tl.float32) * 400
    tl.store(out + slot * 32 + 16, kind + value.dtype.primitive_bitwidth)


@triton.jit
def arithmetic(first, second, out, scale, DIVIDES: tl.constexpr, WHOLE: tl.constexpr):
    a, b = tl.load(first + tl.arange(0, 16)), tl.load(second + tl.arange(0, 16))
    assigned = 0.1
    negative = -7
    put(out, 0, a + b)
    put(out, 1, a * b)
    put(out, 2, a < b)
    put(out, 3, tl.where(a > b, a, b))
    put(out, 4, tl.maximum(a, b))
    put(out, 5, a * 3)
    put(out, 6, a * TENTH)
    put(out, 7, a * assigned)
    put(out, 8, a * tl.cast(scale, tl.float32) if INTERPRETED else a * scale)
    put(out, 9, a / 3)
    put(out, 10, a + negative // 2 + negative % 4)
    put(out, 11, tl.abs(a).to(b.dtype))
    put(out, 12, b.to(tl.int32))
    put(out, 13, -a)
    put(out, 14, b.to(tl.float32).to(tl.int32, bitcast=True))
    if DIVIDES:
        put(out, 15, a / b)
        put(out, 16, a % b)
    if DIVIDES and WHOLE:
        put(out, 17, a // b)
        put(out, 18, tl.cdiv(a, b))
    if WHOLE:
        put(out, 19, (a & b) ^ (a | 5))
        put(out, 20, a >> 2)
    put(out, 21, a * 0 + tl.sum(tl.where(tl.arange(0, 16) < 2, a, 0), 0))
    largest, place = tl.max(a, 0, True)
    put(out, 22, tl.broadcast_to(largest[None], 16))
    put(out, 23, tl.broadcast_to(place[None], 16))
    put(out, 24, tl.broadcast_to(tl.min(a, 0, False, True, True), 16))
    put(out, 25, tl.broadcast_to(tl.sum(tl.where(tl.arange(0, 16) < 2, a, 0), 0, True), 16))
    tl.store(out + 26 * 32, 0.1)


@triton.jit
def uniform(out, seed, start):
    at = tl.arange(0, 256)
    tl.store(out + at, tl.rand(seed, start + at))
    tl.store(out + 256 + at, tl.randint(seed, start + at, 7).to(tl.int32))


def _operand(name, device, seed):
    values = torch.randn(LENGTH, generator=torch.Generator().manual_seed(seed)) * 20
    values += values.sign()  # No divisor is zero.
    return (values.abs() if name == "uint8" else values).to(device, getattr(torch, name))


def pairs_for(device):
    """Triton's interpreter has no bfloat16 arithmetic."""
    return [pair for pair in PAIRS if device == "cuda" or "bfloat16" not in pair]


def run_arithmetic(convert, device, first, second):
    whole = "int" in first and "int" in second
    # Triton refuses to divide integers of which only one has a sign.
    divides = not whole or first.startswith("u") == second.startswith("u")
    out = torch.zeros(SLOTS, 2 * LENGTH, dtype=torch.float64, device=device)
    operands = _operand(first, device, 0), _operand(second, device, 1)
    convert(arithmetic)[(1,)](*operands, out, 0.3, divides, whole)
    return out.cpu()


def run_uniform(convert, device):
    starts = [(0, 0), (123, 5000), (2**40 + 7, 2**33), (-3, -100), (9, 2**31 - 100), (9, -(2**33))]
    out = torch.zeros(len(starts), 512, dtype=torch.float64, device=device)
    for row, (seed, start) in zip(out, starts, strict=True):
        convert(uniform)[(1,)](row, seed, start)
    return out.cpu()


def run_integers(convert, device, seed, folder):
    """Returns each expression's results under its text."""
    expressions = triton_integers.write_expressions(seed, INTERPRETED.value)
    kernel = triton_integers.load_kernel(expressions, folder / f"integers_{seed}.py")
    results = triton_integers.run(convert(kernel), seed, device)
    return dict(zip(expressions, results.tolist(), strict=True))


if __name__ == "__main__":
    path, device = sys.argv[1:]
    pairs = pairs_for(device)
    results = {pair: run_arithmetic(lambda kernel: kernel, device, *pair) for pair in pairs}
    for seed in SEEDS:
        results[seed] = run_integers(lambda kernel: kernel, device, seed, Path(path).parent)
    torch.save(results | {"uniform": run_uniform(lambda kernel: kernel, device)}, path)
