"""Writes a random row function, and a call of it."""

import dataclasses
from random import Random

from tools.differential.cases import Case, Operand
from tools.differential.choices import pick_fill, pick_schedule, pick_width
from tools.differential.dtypes import BOOLEAN, DTYPES, INTEGER, REAL
from tools.differential.expressions import ALONG, SCALAR, Expressions, Variable, pick_dtype
from tools.differential.targets import Target

_GROUP_SIZES = [2, 4, 8, 16, 32, 64, 128, 256, 512]
_MOST_ELEMENTS = 40_000


class _Writer:
    def __init__(self, random: Random, *, is_smooth: bool) -> None:
        self.random, self.is_smooth = random, is_smooth
        width = pick_width(random)
        self.sizes = {"B": random.choice([1, 2, 3, 5, 9, 37]), "H": random.randint(1, 3)}
        self.sizes["B"] = max(min(self.sizes["B"], _MOST_ELEMENTS // (3 * width)), 1)
        self.sizes["N"] = width
        self.batch = random.choice(["B", "B", "BH"])
        # Rows that are laid out alike in every operand are the ones that get peeled.
        self.layout = self._layout() if random.random() < 0.7 else None
        self.usual_dtype = self._dtype()
        self.operands: list[Operand] = []
        self.lines: list[str] = []
        self.expressions = Expressions(random, [], is_smooth)
        self.group_size = 0

    def _dtype(self) -> str:
        if self.is_smooth:
            return self.random.choice(["float64", "float32", "float32", "float16", "bfloat16"])
        return pick_dtype(self.random)

    def _layout(self) -> tuple[int, int, int, bool]:
        choose = self.random.choice
        if self.random.random() < 0.5:
            return 0, 0, 1, False
        is_transposed = self.random.random() < 0.08
        return (
            choose([0, 0, 1, 2, 3, 4]),
            choose([0, 1, 8, 16]),
            choose([1] * 9 + [2]),
            is_transposed,
        )

    def _operand(self, name: str, dtype: str, axes: str) -> Operand:
        fill = "fine" if self.is_smooth else pick_fill(self.random)
        return Operand(name, dtype, axes, name, fill, *(self.layout or self._layout()))

    def add_inputs(self) -> None:
        random, batch = self.random, self.batch
        others = [batch + "N", batch + "N", "N", "N", batch + "1", batch[-1] + "N", "1"]
        others += ["B1N", "H1"] * (batch == "BH")
        for index, axes in enumerate(
            [batch + "N", *random.choices(others, k=random.randint(0, 3))]
        ):
            dtype = self.usual_dtype if random.random() < 0.6 else self._dtype()
            operand = self._operand(f"x{index}", dtype, axes)
            if axes == batch + "N" and index and not self.is_smooth and random.random() < 0.15:
                operand = dataclasses.replace(self.operands[0], name=operand.name)
            self.operands.append(operand)
            if self.is_smooth:
                self.lines.append(f"{operand.name} = nl.widen({operand.name})")
            shape = ALONG if axes[-1] == "N" else SCALAR
            self._declare(operand.name, DTYPES[operand.dtype].kind, shape)
        self.lines.append("cols = nl.arange(0, x0.shape[-1])")
        extras = self.expressions.extras
        extras += [(BOOLEAN, ALONG, f"(cols {test})") for test in ["% 3 == 1", "< 5", ">= 17"]]
        extras.append((REAL, SCALAR, "({R} + eps)"))
        if not self.is_smooth:
            extras += [(INTEGER, ALONG, "cols"), (INTEGER, ALONG, "({I} + cols)")]

    def allow_neighbours(self) -> None:
        """A far swap computes its row again, so it cannot be mixed with the others."""
        random, roll = self.random, self.random.random()
        if roll < 0.22:
            self.group_size = random.choice(_GROUP_SIZES)
            sizes = [self.group_size, random.choice(_GROUP_SIZES)]
            calls = [
                f"nl.group_{name}(@, {random.choice(sizes)})" for name in ["sum", "max", "min"]
            ]
            calls += [f"nl.swap(@, {size // 2})" for size in sizes]
        elif roll < 0.3:
            half = self.sizes["N"] // 2
            distances = [3, 24, 512, half if half & (half - 1) else 5]
            calls = [f"nl.swap(@, {distance})" for distance in distances]
        else:
            return
        for kind, hole in [(REAL, "{R}"), (INTEGER, "{I}")]:
            self.expressions.extras += [(kind, ALONG, call.replace("@", hole)) for call in calls]

    def _declare(self, name: str, kind: int, shape: str) -> None:
        self.expressions.variables.append(Variable(name, kind, shape))

    def _kind(self) -> int:
        return (
            REAL if self.is_smooth else self.random.choice([REAL] * 4 + [INTEGER] * 2 + [BOOLEAN])
        )

    def add_statement(self, name: str) -> None:
        kind, shape = self._kind(), self.random.choice([ALONG, ALONG, SCALAR])
        self.lines.append(f"{name} = {self.expressions.write(kind, shape, 2)}")
        self._declare(name, kind, shape)
        if kind != BOOLEAN and self.random.random() < 0.1:
            term = self.expressions.write(kind, shape, 1)
            self.lines += ["for _ in range(2):", f"    {name} = {name} - {term}"]

    def _result(self, index: int) -> str:
        random = self.random
        # Every variable that is not used yet goes into a result, so that little is dead code.
        text = "\n".join(self.lines)
        unused = [v for v in self.expressions.variables if text.count(v.name) < 2 + self.is_smooth]
        shape = ALONG if index == 0 or random.random() < 0.6 else SCALAR
        value = self.expressions.write(self._kind(), shape, 2)
        for variable in unused if index == 0 else []:
            value = f"({value} {random.choice('+-*')} {variable.name})"
        if self.is_smooth:
            # A returned sum may be saved as it is rounded, which no bound could allow for.
            is_narrow = self.usual_dtype.endswith("16")
            return f"({value} * 0.75).to(nl.{self.usual_dtype})" if is_narrow else value
        if index and shape == ALONG and self.group_size and random.random() < 0.4:
            return f"nl.per_group({value}, {self.group_size})"
        if shape == ALONG and random.random() < 0.08:
            return f"{value}.to(nl.float32).to(nl.float4_e2m1fn_x2)"
        if random.random() < 0.3:
            return value
        dtype = self.operands[0].dtype if random.random() < 0.6 else self._dtype()
        output = self._operand(f"out{index}", dtype, self.batch + ("N" if shape == ALONG else "1"))
        output = dataclasses.replace(output, fill="poison")
        if index == 0 and dtype == self.operands[0].dtype and random.random() < 0.35:
            output = dataclasses.replace(self.operands[0], name=output.name)
        self.operands.append(output)
        return f"{value}.to(nl.{dtype})"

    def finish(self) -> str:
        names = [operand.name for operand in self.operands]
        results = [self._result(index) for index in range(self.random.choice([1, 1, 2, 3]))]
        lines = [*self.lines, f"return ({', '.join(results)},)"]
        return "\n    ".join([f"def f({', '.join(names)}, eps=0.375):", *lines]) + "\n"


def write_row_function(random: Random, target: Target, *, is_smooth: bool) -> Case:
    writer = _Writer(random, is_smooth=is_smooth)
    writer.add_inputs()
    writer.allow_neighbours()
    for index in range(random.randint(1, 3 if is_smooth else 5)):
        writer.add_statement(f"v{index}")
    source = writer.finish()
    names = [operand.name for operand in writer.operands] if is_smooth else []
    differentiated = [name for name in names if random.random() < 0.8] or names[:1]
    is_general = random.random() < 0.1
    forward, backward = (
        pick_schedule(random, target, writer.sizes["N"], may_persist=True) for _ in range(2)
    )
    return Case(
        source,
        tuple(writer.operands),
        writer.sizes,
        is_row_function=True,
        schedule=forward,
        backward_schedule=backward if is_smooth else {},
        differentiated=tuple(differentiated),
        is_general=is_general,
    )
