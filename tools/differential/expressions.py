"""Writes random expressions of a given kind of dtype and a given shape."""

import dataclasses
import re
from random import Random

from tools.differential.dtypes import BOOLEAN, DTYPES, INTEGER, REAL

SCALAR, ALONG, DOWN, FULL = "scrf"
"""The shapes: one value, one for each column, one for each row, and a 2-D tile."""

_KINDS = {"B": BOOLEAN, "I": INTEGER, "R": REAL}

# A capital is an operand of that kind, and of the result's shape. A small letter may also be one
# that broadcasts to it, and after a question mark a literal.
_SMOOTH = [
    *["({R} + {?r})", "({r} - {R})", "({R} * {?r})", "({?r} * {R})", "({R} * {r} + {?r})"] * 2,
    "({R} / (nl.abs({r}) + 0.5))",
    "({?r} / (nl.abs({R}) + 1))",
    "({R} / 3)",
    "(-{R})",
    "({R} ** 2)",
    "nl.abs({R})",
    "nl.sqrt(nl.abs({R}) + 0.25)",
    "nl.rsqrt(nl.abs({R}) + 0.25)",
    "nl.log(nl.abs({R}) + 1.5)",
    "nl.exp(-nl.abs({R}))",
    "nl.tanh({R})",
    "nl.sigmoid({R})",
    "nl.erf({R})",
    "nl.maximum({R}, {?r})",
    "nl.minimum({?r}, {R})",
    "nl.clamp({R}, -1.5, 2)",
    "nl.where({B}, {r}, {?r})",
    "nl.where({b}, {?r}, {R})",
]
_ORDERED = ["({R} < {?r})", "({r} >= {R})", "({R} > {?r})", "({R} <= {?r})"]
_TEMPLATES = {
    REAL: [
        *_SMOOTH,
        *["{R}.to({real})", "{I}.to({real})", "nl.widen({R})", "({R} + {i})"] * 2,
        *[f"nl.{name}({{R}})" for name in ["floor", "ceil", "round", "rint", "exp", "sqrt", "log"]],
        "({R} / {r})",
        "({R} * {b})",
        "({R} ** 3)",
        "({I} * 0.5)",
        "({I} / {?i})",
        "{B}.to({real})",
        "{R}.to(nl.float32).to(nl.float8_e8m0fnu).to(nl.float32)",
        "nl.fma({R}.to(nl.float32), {r}.to(nl.float32), {r}.to(nl.float32))",
    ],
    INTEGER: [
        *[f"({{I}} {symbol} {{?i}})" for symbol in ["+", "-", "*", "//", "%", "&", "|", "^"]],
        *["{I}.to({integer})", "{R}.to({integer})"] * 2,
        "({?i} - {I})",
        "({I} << {?i})",
        "({I} >> {?i})",
        "({B} + {i})",
        "({B} + {b}).to({integer})",
        "({B} * {b}).to({integer})",
        "(-{I})",
        "(~{I})",
        "{B}.to({integer})",
        "nl.abs({I})",
        "nl.maximum({I}, {?i})",
        "nl.minimum({i}, {I})",
        "nl.where({B}, {i}, {?i})",
    ],
    BOOLEAN: [
        *_ORDERED,
        *[f"({{I}} {symbol} {{?i}})" for symbol in ["<", "<=", ">", ">=", "==", "!="]],
        *[f"({{B}} {symbol} {{b}})" for symbol in "&|^"],
        "({R} == {?r})",
        "({R} != {r})",
        "(~{B})",
        "{I}.to(nl.bool)",
        "{R}.to(nl.bool)",
    ],
}
_LITERALS = {REAL: ["0.5", "2", "-1.25", "0.1", "3.0", "0.0"], INTEGER: ["1", "2", "3", "7", "33"]}
_COMMON = ["float32", "float32", "float64", "float16", "bfloat16", "int32", "int64"]


def pick_dtype(random: Random, kind: int | None = None) -> str:
    names = [*DTYPES, *_COMMON, *_COMMON[:5]]
    return random.choice([name for name in names if kind in (None, DTYPES[name].kind)])


@dataclasses.dataclass(frozen=True)
class Variable:
    name: str
    kind: int
    shape: str


@dataclasses.dataclass
class Expressions:
    random: Random
    variables: list[Variable]
    is_smooth: bool = False
    """Whether to keep to floats, and to what has a derivative."""
    has_rows: bool = False
    extras: list[tuple[int, str, str]] = dataclasses.field(default_factory=list)
    """More templates, each for a kind and a shape."""

    def write(self, kind: int, shape: str, depth: int) -> str:
        if depth <= 0:
            return self._leaf(kind, shape)
        roll = self.random.random()
        extras = [text for *key, text in self.extras if key == [kind, shape]]
        if extras and roll < 0.2:
            return self._fill(self.random.choice(extras), shape, depth)
        if kind != BOOLEAN and roll > 0.4 and (reduction := self._reduction(kind, shape, depth)):
            return reduction
        smooth = _SMOOTH if kind == REAL else _ORDERED
        templates = smooth if self.is_smooth else _TEMPLATES[kind]
        return self._fill(self.random.choice(templates), shape, depth)

    def _leaf(self, kind: int, shape: str) -> str:
        shaped = [variable for variable in self.variables if variable.shape == shape]
        if names := [variable.name for variable in shaped if variable.kind == kind]:
            # The latest are the likeliest, which makes chains.
            return self.random.choice(names + names[-2:])
        if not shaped:
            if kind == BOOLEAN:
                return f"({self._leaf(REAL, shape)} > 0)"
            return f"nl.max({self._leaf(kind, ALONG)})"
        name = self.random.choice(shaped).name
        if kind == BOOLEAN:
            return f"({name} > 1)"
        return f"{name}.to(nl.{pick_dtype(self.random, kind)})"

    def _reduction(self, kind: int, shape: str, depth: int) -> str | None:
        sources = {SCALAR: [(ALONG, "")]}
        if self.has_rows:
            sources[SCALAR] += [(DOWN, ""), (FULL, "")]
            if self.random.random() < 0.6:
                sources |= {ALONG: [(FULL, ", 0")], DOWN: [(FULL, ", 1")]}
        if shape not in sources:
            return None
        source, axis = self.random.choice(sources[shape])
        name = self.random.choice(["sum", "sum", "max", "min", "mean" if kind == REAL else "sum"])
        return f"nl.{name}({self.write(kind, source, depth - 1)}{axis})"

    def _broadcast(self, kind: int, shape: str, depth: int) -> str:
        choices = [(shape, ""), (shape, ""), (SCALAR, "")]
        if shape == FULL:
            choices += [(DOWN, "[:, None]"), (ALONG, "[None, :]"), (ALONG, "")]
        smaller, index = self.random.choice(choices)
        return self.write(kind, smaller, depth) + index

    def _fill(self, template: str, shape: str, depth: int) -> str:
        def operand(match: re.Match[str]) -> str:
            hole = match[1]
            if hole in ("real", "integer"):
                return "nl." + pick_dtype(self.random, REAL if hole == "real" else INTEGER)
            kind = _KINDS[hole[-1].upper()]
            if hole[0] == "?" and self.random.random() < 0.25:
                return self.random.choice(_LITERALS[kind])
            write = self.write if hole.isupper() else self._broadcast
            return write(kind, shape, depth - self.random.choice([1, 1, 2]))

        return re.sub(r"\{(.+?)\}", operand, template)
