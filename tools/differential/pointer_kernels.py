"""Writes a random pointer-level kernel, and a call of it.

Each program owns `S` elements of `a`, `b` and `out`. All read `w`, and all add to `total`.
"""

import dataclasses
from random import Random

from tools.differential.cases import Case, Operand
from tools.differential.choices import pick_fill, pick_schedule, pick_width
from tools.differential.dtypes import BOOLEAN, DTYPES, INTEGER, REAL
from tools.differential.expressions import (
    ALONG,
    DOWN,
    FULL,
    SCALAR,
    Expressions,
    Variable,
    pick_dtype,
)
from tools.differential.targets import Target

# An @ is the counter of a loop, from 0 to 3. The first of each list is the plainest.
_OFFSETS = {
    SCALAR: ["0", "1", "@"],
    ALONG: [
        "cols",
        "cols",
        "N - 1 - cols",
        "cols + 1",
        "cols * 2",
        "@ * N + cols",
        "cols + @",
        "at",
    ],
    DOWN: ["rows", "rows * N", "M - 1 - rows", "rows + @"],
    FULL: [
        "rows[:, None] * N + cols[None, :]",
        "rows[:, None] * N + cols[None, :] + @ * N",
        "rows[:, None] + cols[None, :] * M",
        "(M - 1 - rows)[:, None] * N + cols",
    ],
}
_GATHERS = ["cols // 2", "cols % 3", "(cols * 5 + pid) % N", "cols ^ 1", "nl.minimum(cols, n - 1)"]
_MASKS = {
    SCALAR: ["pid != 2", "n > 3"],
    ALONG: [
        *["cols < n"] * 3,
        "cols < n - pid",
        "cols <= n - 3",
        "n > cols + @",
        "@ * N + cols < 2 * n",
        "(cols >= 2) & (cols < n)",
        "(cols < n) & (pid != 1)",
        "(cols < 3) | (cols >= n)",
        "cols % 3 != 1",
    ],
    DOWN: ["rows < M - pid", "rows != 1"],
    FULL: [
        "(rows < M - pid)[:, None] & (cols < n)[None, :]",
        "cols[None, :] < n - rows[:, None]",
        "cols[None, :] < n",
        "rows[:, None] < M - 1",
    ],
}
_PLAIN_MASKS = [*["cols < n"] * 5, "n > cols", "cols <= n - 1", "(cols < n) & (pid != 1)"]
_OTHER_LENGTHS = ["3", "N // 2 + 1", "2 * N"]
_SLACK = 16


class _Writer:
    def __init__(self, random: Random, *, is_plain: bool, has_rows: bool) -> None:
        self.random, self.is_plain = random, is_plain
        self.shapes = [SCALAR, ALONG, ALONG] + [DOWN, FULL, FULL] * has_rows
        usual = pick_dtype(random)
        self.dtypes = {
            name: usual if random.random() < 0.7 else pick_dtype(random)
            for name in ["a", "b", "w", "out"]
        }
        self.lines: list[str] = []
        self.counters: list[str] = []
        self.plain_mask = random.choice(_PLAIN_MASKS)
        self.has_advanced = False
        self.expressions = Expressions(random, [], has_rows=has_rows)
        self.expressions.extras += [
            (INTEGER, SCALAR, "pid"),
            (INTEGER, SCALAR, "(n - nl.num_programs(0))"),
            (INTEGER, ALONG, "cols"),
            (BOOLEAN, ALONG, "(cols < n)"),
            (REAL, SCALAR, "({R} + eps)"),
            (REAL, ALONG, "nl.where(cols < n, {R}, 0.0)"),
            (REAL, ALONG, "({R} % (nl.abs({r}) + 1))"),
            (INTEGER, DOWN, "rows"),
            (REAL, FULL, "({R} - nl.max({R}, 1, keep_dims=True))"),
            (REAL, FULL, "({R} * nl.sum({R}, 0, True))"),
        ]

    def _access(self, pointer: str, shape: str, value: str | None = None) -> str:
        random = self.random
        offsets, mask = random.choice(_OFFSETS[shape]), random.choice(_MASKS[shape])
        if shape == ALONG and value is None and random.random() < 0.15:
            offsets = random.choice(_GATHERS)
        is_masked = random.random() < 0.6
        if self.is_plain:
            offsets, mask, is_masked = _OFFSETS[shape][0], self.plain_mask, shape == ALONG
        parts = [f"{pointer} + ({offsets})", *([value] if value else []), *[mask] * is_masked]
        if is_masked and value is None and random.random() < 0.5:
            parts.append(random.choice(["0", "1", "3"]))
        return ", ".join(parts).replace("@", random.choice(self.counters or ["1"]))

    def _assign(self, variable: Variable, value: str) -> str:
        """A variable keeps its dtype, since the reference types only the path that it takes."""
        return f"{variable.name} = {value}.to(nl.{self.dtypes[variable.name]})"

    def declare(self, shape: str, pointer: str) -> None:
        name = f"{shape}{len(self.expressions.variables)}"
        self.dtypes[name] = self.random.choice(
            [self.dtypes[pointer], "float32", pick_dtype(self.random)]
        )
        variable = Variable(name, DTYPES[self.dtypes[name]].kind, shape)
        self.lines.append(self._assign(variable, f"nl.load({self._access(pointer, shape)})"))
        self.expressions.variables.append(variable)
        if shape == ALONG and not self.is_plain:
            self.expressions.extras.append((INTEGER, SCALAR, f"nl.argmax({name}, 0)"))
        if shape == FULL:
            self.expressions.extras.append((INTEGER, DOWN, f"nl.argmin({name}, 1)"))

    def _atomic(self, variable: Variable, pointer: str) -> str:
        dtype = DTYPES[self.dtypes[pointer]]
        if dtype.bits < 32 or self.random.random() < 0.3:
            return f"nl.atomic_add({self._access('total', variable.shape, variable.name)})"
        name = self.random.choice(["add", "xchg"] + ["max", "min"] * (dtype.kind == INTEGER))
        call = f"nl.atomic_{name}({self._access(pointer, variable.shape, variable.name)})"
        return self.random.choice([call, self._assign(variable, call)])

    def _move(self) -> str:
        """With no reduction in it, only the barriers between accesses keep it in order."""
        shape, pointer = self.random.choice(self.shapes[1:]), self.random.choice("ab")
        value = f"nl.load({self._access(pointer, shape)}) + 1"
        return f"nl.store({self._access(pointer, shape, value)})"

    def _of_another_length(self) -> str:
        random = self.random
        lanes = f"nl.arange(0, {random.choice(_OTHER_LENGTHS)})"
        place, mask = f"{random.choice('ab')} + {lanes}", random.choice(["", f", {lanes} < n"])
        scalar = self.expressions.variables[0]
        if random.random() < 0.5:
            return f"nl.store({place}, {lanes} + {scalar.name}{mask})"
        return self._assign(scalar, f"nl.sum(nl.load({place}{mask}))")

    def _simple(self) -> str:
        random, variables = self.random, self.expressions.variables
        if not self.is_plain and random.random() < 0.15:
            return random.choice([self._move, self._of_another_length])()
        variable, pointer, roll = random.choice(variables), random.choice("ab"), random.random()
        value = self.expressions.write(variable.kind, variable.shape, random.randint(1, 2))
        if roll < (0.6 if self.is_plain else 0.3):
            return self._assign(variable, value)
        if roll < 0.45:
            return self._assign(variable, f"({variable.name} + {value})")
        if roll < 0.65:
            load = f"nl.load({self._access(pointer, variable.shape)})"
            return self._assign(variable, random.choice([load, f"({load} - {variable.name})"]))
        if roll < 0.88 or self.is_plain:
            return f"nl.store({self._access(pointer, variable.shape, value)})"
        if roll < 0.91 and self.dtypes["a"] == self.dtypes["b"]:
            return "a, b = b, a"
        twins = [
            other.name
            for other in variables
            if (other.shape, self.dtypes[other.name])
            == (variable.shape, self.dtypes[variable.name])
        ]
        if roll < 0.94 and len(twins) > 1:
            return "{0}, {1} = {1}, {0}".format(*random.sample(twins, 2))
        return self._atomic(variable, pointer)

    def block(self, depth: int, count: int, *, in_loop: bool = False) -> None:
        pad = "    " * depth
        for _ in range(count):
            roll = self.random.random() * (depth + 1)
            if self.is_plain or roll > 0.22:
                self.lines.append(pad + self._simple())
            elif roll < 0.015 and not in_loop:
                self.lines += [f"{pad}if pid == {self.random.randrange(3)}:", f"{pad}    return"]
            else:
                self._compound(depth, in_loop=in_loop)

    def _compound(self, depth: int, *, in_loop: bool) -> None:
        random, counter = self.random, f"i{depth}"
        bound = random.choice(["pid % 3", "2", "3", "n % 2 + 1"])
        heads = random.choice(
            [
                [f"if {bound} == 1:"],
                [f"if {bound} > 1:", "else:"],
                [f"if {self.expressions.write(BOOLEAN, SCALAR, 1)}:", "else:"],
                [f"for {counter} in range({bound}):"],
                [f"for {counter} in range({bound}):"],
                [f"for {counter} in range({bound}, -1, -2):"],
                [f"for {counter} in nl.static_range(2):"],
                [f"k{depth} = 0\nwhile k{depth} < {bound}:\n    k{depth} += 1"],
            ]
        )
        outer, is_loop = self.counters, not heads[0].startswith("if")
        self.counters = outer + [counter] * heads[0].startswith("for")
        for head in heads:
            self.lines += ["    " * depth + line for line in head.splitlines()]
            if is_loop and random.random() < 0.25:
                self.lines.append("    " * (depth + 1) + self._move())
            else:
                self.block(depth + 1, random.randint(1, 3), in_loop=in_loop or is_loop)
        # Once in a kernel, which keeps it inside the program's elements.
        if is_loop and not in_loop and not self.has_advanced and random.random() < 0.5:
            self.has_advanced = True
            self.lines.append("    " * (depth + 1) + f"at += {random.choice(['1', 'N // 2'])}")
        self.counters = outer

    def store_results(self, count: int) -> None:
        for index, variable in enumerate(self.random.sample(self.expressions.variables, count)):
            pointer = f"out + {index} * nl.num_programs(0) * S" if index else "out"
            self.lines.append(f"nl.store({self._access(pointer, variable.shape, variable.name)})")


def _pick_sizes(random: Random, *, is_plain: bool, has_rows: bool) -> dict[str, int]:
    rows = random.choice([1, 2, 3, 4, 8, 16]) if has_rows else 1
    length = pick_width(random)
    if has_rows or not is_plain:
        length = length if length * rows < 3000 else random.choice([4, 16, 50, 128])
    if is_plain:
        block = random.choice([1 << (length - 1).bit_length()] * 3 + [length])
        stride = length + random.choice([0, 0, 1, 8, -length % 16])
        return {"P": random.choice([1, 3, 7]), "S": stride, "n": length, "M": 1, "N": block}
    stride = (rows + 3) * length + rows + _SLACK
    stride += random.choice([0, -stride % 16, -stride % 16])
    used = max(random.choice([length, length, length - 2, length - 8, length // 2 + 1]), 1)
    return {"P": random.choice([1, 3, 5]), "S": stride, "n": used, "M": rows, "N": length}


def write_pointer_kernel(random: Random, target: Target, *, is_plain: bool, has_rows: bool) -> Case:
    """A plain kernel is like a norm's: straight code, with one offset and one mask."""
    writer = _Writer(random, is_plain=is_plain, has_rows=has_rows)
    sizes = _pick_sizes(random, is_plain=is_plain, has_rows=has_rows)
    is_aliased = random.random() < 0.3
    if is_aliased:
        writer.dtypes["b"] = writer.dtypes["a"]
    writer.lines += [
        "pid = nl.program_id(0)",
        "cols = nl.arange(0, N)",
        *["at = cols"] * (not is_plain),
        *["rows = nl.arange(0, M)"] * has_rows,
        "a, b, out = a + pid * S, b + pid * S, out + pid * S",
    ]
    for shape in writer.shapes:
        writer.declare(shape, random.choice("aabw"))
    writer.block(0, random.randint(2, 7))
    results = random.randint(2, 3)
    writer.store_results(results)
    head = "def f(a, b, w, out, total, S, n, M: nl.constexpr, N: nl.constexpr, eps=0.375):"
    source = "\n    ".join([head, *writer.lines]) + "\n"

    offset = random.choice([0, 0, 0, 1, 4])
    a, b, w, out = (
        Operand(name, writer.dtypes[name], axes, name, pick_fill(random), offset)
        for name, axes in [("a", "PS"), ("b", "PS"), ("w", "S"), ("out", "RPS")]
    )
    if is_aliased:
        shift = 0 if is_plain else random.choice([0, 0, 1, 8])
        b = dataclasses.replace(a, name="b", offset=offset + shift)
    total = Operand("total", random.choice(["int32", "int64", "uint32"]), "S", "total")
    may_leave_out = is_plain and "nl.mean" not in source and random.random() < 0.3
    may_leave_out &= "<=" not in writer.plain_mask
    rows = sizes["M"] * has_rows
    return Case(
        source,
        (a, b, w, dataclasses.replace(out, fill="poison"), total),
        {**sizes, "R": results},
        is_row_function=False,
        is_general=random.random() < 0.25,
        left_out=("N",) * may_leave_out,
        schedule=pick_schedule(random, target, sizes["N"], may_persist=False, rows=rows),
    )
