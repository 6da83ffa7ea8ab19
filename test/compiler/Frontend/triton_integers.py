"""Writes Triton kernels of random integer arithmetic, for the oracle to run."""

import importlib.util
from random import Random

import torch

LENGTH, PROGRAMS, EXPRESSIONS = 8, 3, 30
DTYPES = ["int8", "uint8", "int16", "int32", "uint32", "int64"]

_HEAD = f"""
import triton
import triton.language as tl


@triton.jit
def put(out, slot, value):
    at = out + (tl.program_id(0) * {EXPRESSIONS} + slot) * {2 * LENGTH} + tl.arange(0, {LENGTH})
    tl.store(at, value.to(tl.int64))
    signed = value.dtype == tl.int8 or value.dtype == tl.int16
    signed = signed | (value.dtype == tl.int32 or value.dtype == tl.int64)
    tl.store(at + {LENGTH}, tl.where(signed, -1, 1) * value.dtype.primitive_bitwidth)


@triton.jit
def kernel(out, table, near, wide, {", ".join(f"{name}_at" for name in DTYPES)}):
    pid, i = tl.program_id(0), tl.arange(0, {LENGTH})
    most = 2147483647
    least = -2147483648
    golden = 2654435761
    few = 5
"""
_TILES = [*DTYPES, "i", "(i + pid)", "(int32 > 0)", "(i < 5)"]
_SCALARS = ["pid", "tl.num_programs(0)", "near", "wide", "most", "least", "golden", "few"]
_SCALARS += ["(most + few)", "(golden * few)", "(few << 30)", "tl.cdiv(few, 2)", "tl.maximum(1, 2)"]

# {t} is a tile, {v} may also be a scalar, and {w} a literal. Nothing here is undefined in Triton:
# no divisor is 0 or -1, and no shift is as long as its operand.
_FORMS = [
    *[f"({{t}} {symbol} {{w}})" for symbol in "+-*&|^"],
    *[f"({{w}} {symbol} {{t}})" for symbol in "+-*"],
    *[f"({{t}} {symbol} {{w}})" for symbol in ["<", ">=", "=="]],
    "({t} << ({v} & 7))",
    "({t} >> ({v} & 7))",
    "({t}.to(tl.int32) << (28 - 4 * i) >> 28)",
    "({t}.to({T}) // ({t}.to({T}) & 63 | 1))",
    "({t}.to({T}) % ({t}.to({T}) & 63 | 1))",
    "(({t} < {v}) * ({t} > {v}))",
    "(~(({t} < {v}) * ({t} > {v})))",
    "(~{t}.to(tl.int32))",
    "{t}.to({T})",
    "tl.abs({t} + 0)",
    "tl.maximum({t}, {v})",
    "tl.minimum({t}, {w})",
    "tl.where({t} > 3, {t}, {w})",
    "({t} * 0 + tl.sum({t} + 0, 0))",
    "({t} * 0 + tl.max({t}, 0))",
    "tl.load(table + ((i + pid) * 1103515245 + 1013904223 >> 27) + 16)",
    "tl.load(table + {t}.to(tl.uint32) % 31)",
    "tl.load(table + i, mask=(i + pid) * near > 0, other=7)",
]
# Triton's interpreter adds bools as NumPy does, unlike a GPU, and cannot invert an unsigned int.
_COMPILED_ONLY = ["(({t} < {v}) + ({t} > {v}))", "(({t} < {v}) - ({t} > {v}))", "(-({t} < {v}))"]
_COMPILED_ONLY += ["({t} * 0 + tl.sum({t} > 3, 0))", "(~{t})"]


def _write(random, depth, forms):
    if not depth:
        return random.choice(_TILES)
    text = random.choice(forms).replace("{T}", f"tl.{random.choice(DTYPES)}")
    while holes := [hole for hole in ("{t}", "{v}", "{w}") if hole in text]:
        hole, roll = holes[0], random.random()
        if hole == "{w}" and roll < 0.25:
            operand = str(random.choice([1, 3, 28, 127]))
        elif hole != "{t}" and roll < 0.65:
            operand = random.choice(_SCALARS)
        else:
            operand = _write(random, depth - 1, forms)
        text = text.replace(hole, operand, 1)
    return text


def write_expressions(seed, is_interpreted):
    random, forms = Random(seed), _FORMS + _COMPILED_ONLY * (not is_interpreted)
    if is_interpreted:  # An int beside every sum keeps two bools from meeting.
        forms = [
            form.replace("{t} +", "({t} + 0) +").replace("{t} -", "({t} + 0) -") for form in forms
        ]
        forms = [
            form.replace("+ {t}", "+ ({t} + 0)").replace("- {t}", "- ({t} + 0)") for form in forms
        ]
    return [_write(random, random.randint(1, 3), forms) for _ in range(EXPRESSIONS)]


def load_kernel(expressions, path):
    """Triton reads a kernel's source from its file."""
    lines = [f"{name} = tl.load({name}_at + i)" for name in DTYPES]
    lines += [f"put(out, {slot}, {text})" for slot, text in enumerate(expressions)]
    path.write_text(_HEAD + "".join(f"    {line}\n" for line in lines))
    spec = importlib.util.spec_from_file_location(path.stem, path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module.kernel


def run(kernel, seed, device):
    """For each expression and program: its values, then the signed width of its dtype."""
    random = Random(seed)

    def draw(name):
        limits = torch.iinfo(getattr(torch, name))
        ends = [limits.min + random.randrange(3), limits.max - random.randrange(3)]
        rest = [
            random.randint(limits.min, limits.max) >> random.choice([0, 0, 5]) for _ in range(6)
        ]
        return torch.tensor(random.sample(ends + rest, LENGTH)).to(getattr(torch, name)).to(device)

    out = torch.full((PROGRAMS, EXPRESSIONS, 2 * LENGTH), 99, device=device)
    table = torch.arange(32, dtype=torch.int32, device=device) * 7
    kernel[(PROGRAMS,)](out, table, 2**31 - 3, 2**33 + 5, *map(draw, DTYPES))
    return out.cpu().transpose(0, 1)
