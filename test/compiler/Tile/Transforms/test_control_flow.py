"""Loops, run-time branches and 2-D tiles, against the same source on NumPy arrays."""

import numpy as np
import pytest
from numpy_language import check_kernel

from normc import Schedule


def arrays(*lengths):
    return [np.random.default_rng(i).standard_normal(n) for i, n in enumerate(lengths)]


KERNELS = {
    "every direction of range": """
        def f(x, y, n):
            total = 0.0
            for step in (-3, -1, 1, 4):
                for i in range(20, 20 + (n - 12) * step, step):
                    total += nl.load(x + i)
            for i in range(n, 0, 9 - n - nl.program_id(0)):
                total -= nl.load(x + i)
            for i in range(n, n):
                total = 5.0
            nl.store(y + nl.program_id(0), total)
    """,
    "a pointer that moves, and a tile of them": """
        def f(x, y, n):
            lanes = nl.arange(0, 8)
            y += nl.program_id(0) * 128
            sources = x + lanes
            for _ in nl.range(n):
                nl.store(y + lanes, nl.load(sources))
                sources += 3
                y += 8
            nl.store(y + lanes, nl.load(sources))
    """,
    "a carried scalar becomes a tile": """
        def f(x, y, n):
            total, count = 0, 0
            while count < n + nl.program_id(0):
                total += nl.load(x + count + nl.arange(0, 40))
                count += 2
            nl.store(y + nl.program_id(0) * 40 + nl.arange(0, 40), total / count)
    """,
    "an unrolled variable is a constant": """
        def f(x, y, n):
            for i in nl.static_range(1, 4):
                lanes = nl.arange(0, 4 * i)
                nl.store(y + nl.program_id(0) * 4 + i, nl.sum(nl.load(x + lanes)))
    """,
    "a helper returns early": """
        def pick(v, pid):
            if pid > 0:
                if pid == 2:
                    return v * 2, 1
                v += 1
            elif nl.sum(v) > 1e9:
                return v, 7
            return -v, pid

        def f(x, y, n):
            pid, lanes = nl.program_id(0), nl.arange(0, 8)
            if pid == 3:
                return
            v, number = pick(nl.load(x + lanes), pid)
            nl.store(y + pid * 8 + lanes, v + number)
    """,
    "only the chosen side runs": """
        def f(x, y, n):
            pid = nl.program_id(0)
            nl.store(y + pid, nl.load(x + (1 << 40)) if n < 0 else nl.load(x + pid) if pid else 2.0)
    """,
    "a branch chooses the tensor": """
        def f(x, y, n):
            pid, lanes = nl.program_id(0), nl.arange(0, 32)
            if pid % 2 == 0 and n > 0:
                rows, scale = x, 2.0
            else:
                rows, scale = y + 1, 3.0
            v = nl.load(rows + pid * 32 + lanes)
            nl.store(rows + pid * 32 + (31 - lanes), v * scale / nl.max(v))
    """,
    "both axes of a tile": """
        def f(x, y, n):
            rows, cols = nl.arange(0, 6), nl.arange(0, 20)
            v = nl.load(x + rows[:, None] * 20 + cols[None, :], cols[None, :] < n, 0.0)
            y += nl.program_id(0) * 200
            nl.store(y + rows, nl.mean(v, 1) + nl.argmax(v, 1))
            nl.store(y + 6 + cols, nl.sum(v - nl.min(v, 0, keep_dims=True), 0) + nl.argmax(v, 0))
            nl.store(y + 26, nl.max(v) + nl.mean(v))
            nl.store(y + 27 + rows[:, None], nl.sum(v, -1, keep_dims=True))
    """,
    "one range runs both ways": """
        def f(x, y, n):
            i = nl.arange(0, 8)
            v = nl.load(x + i)
            nl.store(y + nl.program_id(0) * 64 + i[:, None] * 8 + i, v[:, None] - 2 * v[None, :])
    """,
    "tiles with different rows, and sums over a loop": """
        def f(x, y, n):
            cols, down = nl.arange(0, 16), nl.zeros((4,), nl.float64)
            total, other = nl.zeros((4, 16), nl.float64), nl.zeros((16,), nl.float64)
            for start in range(nl.program_id(0), n, 4):
                v = nl.load(x + (start + nl.arange(0, 4))[:, None] * 16 + cols)
                total += v
                down += nl.sum(v, 1)
                other += nl.sum(nl.load(x + nl.arange(0, 12)[:, None] * start + cols), 0)
            y += nl.program_id(0) * 20
            nl.store(y + cols, nl.sum(total, 0) * other)
            nl.store(y + 16 + nl.arange(0, 4), down)
    """,
    "atomics from every program": """
        def f(x, y, n):
            i = nl.arange(0, 24)
            v = nl.load(x + nl.program_id(0) + i[:, None] + nl.arange(0, 4))
            nl.atomic_add(y + i[:, None] % 5 + nl.arange(0, 4), v, v > 0)
            nl.atomic_add(y + 20 + nl.arange(0, 4), nl.sum(v, 0))
            nl.atomic_add(y + 30, nl.sum(v))
    """,
}


@pytest.mark.parametrize("schedule", [None, Schedule(vector_width=1, num_warps=2)], ids=["", "2"])
@pytest.mark.parametrize("name", KERNELS)
def test_kernel(backend, name, schedule):
    check_kernel(backend, KERNELS[name], 5, *arrays(1000, 1000), 14, schedule=schedule)


def test_a_carried_tile_may_be_longer_than_registers_hold(backend):
    source = """
        def f(x, y, n):
            lanes = nl.arange(0, 40000)
            a = nl.load(x + lanes)
            b = a * a
            for i in range(n):
                a, b = b / nl.max(b), a - nl.mean(b)
            nl.store(y + lanes, a + b)
    """
    check_kernel(backend, source, 1, *arrays(40000, 40000), 3)


@pytest.mark.parametrize(
    "statements",
    [
        "nl.atomic_add(y + at, v)",
        "at = lanes * 0; nl.atomic_add(y + at, v)",
        "at = lanes * 0; nl.store(y + at, v, lanes == 4000)",
        "nl.store(y + at, v, lanes >= 4096 - 7)",
        "old = nl.load(y + at); nl.store(y + at, v, lanes < 7); v = v * old / nl.sum(v * v)",
    ],
)
def test_accesses_keep_their_order_where_offsets_repeat(backend, statements):
    source = f"""
        def f(x, y):
            lanes = nl.arange(0, 4096)
            at, v = lanes % 7, nl.load(x + lanes)
            {statements}
            nl.store(x + lanes, v + nl.load(y + at))
    """
    check_kernel(backend, source, 1, *arrays(4096, 7))


@pytest.mark.parametrize("width", [300, 1000])
def test_a_long_chain_of_reductions(backend, width):
    source = f"""
        def f(x, y, n):
            lanes = nl.arange(0, {width})
            v = w = nl.load(x + lanes, lanes < n, 0)
            for i in nl.static_range(30):
                v, w = v / nl.max(v * v) + w * 0.125, w - v * nl.mean(v)
            nl.store(y + lanes, v + w, lanes < n)
    """
    check_kernel(backend, source, 1, *arrays(width, width), 290)
