"""What each parameter of a kernel might be given, to judge by its name and its uses.

A tensor is a string such as "*bfloat16 normal", a dtype one such as "tl.float32", and a tuple
is a list.
"""

import ast
import collections
import re
from collections.abc import Iterable
from typing import Any

from .sources import Kernel, find_helper

_ACCESSES = re.compile(r"\.(load|store|atomic_\w+|make_block_ptr)$")
_SIZES = [1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024]
_RARE_SIZES = [0, 3, 48, 96, 192, 448, 2048, 4096, 8192]
_INDICES = ["*int64 rising", "*int32 rising", "*int32 small", "*int64 small", "*int32 zero"]
_BYTES = ["*uint8 any", "*float8_e4m3fn normal", "*int32 any"]
_FLAG = r"^_?(HAS|IS|USE|STORE|APPLY|ENABLE|WITH|DO|SAVE|RETURN|WRITE)_|PDL|GDC"
_FEW = (
    r"ROWS|HEADS?$|_HEADS|HEADS_|^NH|TOKENS|(BLOCK|TILE|SIZE)_[MT]$"
    r"|^B[MT]$|SPLIT|TOP_?K|^(HC|HV?|[BMT])$"
)
_NUMBER = r"STRIDE|^N_|NUM|SIZE|LEN$|DIM|EPS|SCALE$|^[A-Z]{1,2}$|BETA$|THRESH"
_INDEX = (
    r"IDX(?!_[QK])|INDEX(?!_[QK])|INDICES|(_|^)IDS?\b|_IDS?_|POSITION"
    r"|SLOT|TABLE|SEQ_?LEN|LOC\b|LOC_|COUNT|ACCEPTED"
)

Name = tuple[Any, str]
"""A function, and one of its variables."""


class Uses:
    """Where the values of a kernel's parameters go, through variables and helpers."""

    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self._values: dict[Name, list[tuple[Any, ast.expr]]] = collections.defaultdict(list)
        self.nodes = [(f, node) for f, tree in kernel.trees.items() for node in ast.walk(tree)]
        for function, node in self.nodes:
            if isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign) and node.value:
                for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                    for name in ast.walk(target):
                        if isinstance(name, ast.Name):
                            self._values[function, name.id].append((function, node.value))
            elif isinstance(node, ast.Call) and (helper := find_helper(function, node.func)):
                given = dict(zip(helper.arg_names, node.args, strict=False))
                for own, value in (given | {str(k.arg): k.value for k in node.keywords}).items():
                    self._values[helper, own].append((function, value))

    def trace(self, function: Any, node: ast.AST, how: str) -> set[str]:
        """Returns the parameters behind a node.

        They are its "base" pointers, those that it is a "copy" of, the pointers that it is
        "loaded" from, or "all" that it depends on.
        """
        found, seen, pending = set(), set(), [(function, node)]
        while pending:
            function, node = pending.pop()
            if isinstance(node, ast.Name) and (function, node.id) not in seen:
                seen.add((function, node.id))
                pending += self._values[function, node.id]
                if function is self._kernel.function and how != "loaded":
                    found.add(node.id)
            elif how == "loaded" and _is_access(node):
                found |= self.trace(function, _first_argument(node), "base")
            else:
                pending += [(function, part) for part in _list_parts(node, how)]
        return found & set(self._kernel.function.arg_names)

    def find(self, how: str, nodes: Iterable[tuple[Any, ast.AST]]) -> set[str]:
        return {name for function, node in nodes for name in self.trace(function, node, how)}


def _is_access(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and bool(_ACCESSES.search(ast.unparse(node.func)))


def _first_argument(call: Any) -> ast.AST:
    return (call.args or [call.keywords[0].value])[0]  # type: ignore[no-any-return]


def _find_start(address: ast.AST) -> str | None:
    while isinstance(address, ast.BinOp) and isinstance(address.op, ast.Add | ast.Sub):
        address = address.left
    return address.id if isinstance(address, ast.Name) else None


def _list_parts(node: ast.AST, how: str) -> Iterable[ast.AST]:
    if how == "all":
        return ast.iter_child_nodes(node)
    if isinstance(node, ast.IfExp):
        return [node.body, node.orelse]
    if how == "copy":
        return []
    if isinstance(node, ast.Call):
        name = ast.unparse(node.func)
        if name.endswith(".to") and "float" not in ast.unparse(node.args[0]):
            return [node.func.value] if how == "loaded" or "pointer" in ast.unparse(node) else []  # type: ignore[attr-defined]
        if name.endswith(".where"):
            return node.args[1:]
        return node.args if re.search(r"multiple_of|max_contiguous|imum$|^m..$", name) else []
    if isinstance(node, ast.Tuple) and how == "base":
        return node.elts
    if isinstance(node, ast.Subscript):
        return [node.value]
    if isinstance(node, ast.BinOp) and how == "base":
        return [node.left] if isinstance(node.op, ast.Add | ast.Sub) else []
    return [node.left, node.right] if isinstance(node, ast.BinOp) else []


def _list_tests(node: ast.AST) -> list[ast.AST]:
    if isinstance(node, ast.If | ast.IfExp):
        return [node.test]
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
        return [node.operand]
    return list(node.values) if isinstance(node, ast.BoolOp) else []


def _guess_number(name: str, is_constexpr: bool) -> list[Any]:
    if re.search(r"(?<![RT])EPS", name):
        return [1e-6]
    if "STRIDE" in name or re.match(r"S_|S[A-Z]\d?$", name):
        is_last = re.search(r"_(D|C|COL|DIM|N|K)$|_(D|COL|DIM)_STRIDE", name)
        return [1 if is_last else 1024, 1, 128, 256, 512, 2048, 4096, 8192, 16384]
    if re.search(r"(FP8|E4M3|INT8|QUANT)_?(MAX|MIN)", name):
        return [-448.0 if "MIN" in name else 448.0]
    if re.search(r"SCALE$|ALPHA|BETA|THRESH|SCALING|FACTOR|LIMIT|BOUND|CLAMP|INV_|_BIAS", name):
        return [0.75, *_SIZES]
    if re.search(r"ROT|ROPE|HALF", name):
        first = 32 if "HALF" in name else 64
    elif re.search(r"GROUP(_SIZE)?$|QUANT_BLOCK$", name):
        first = 32
    else:
        first = (4 if is_constexpr else 7) if re.search(_FEW, name) else 128
    return [first, *_SIZES, *_SIZES, *_RARE_SIZES]


def guess(kernel: Kernel, uses: Uses, variant: int) -> dict[str, list[Any]]:
    """Returns the candidates for each parameter, with the likeliest first.

    Variant 0 turns every flag on and takes bfloat16, and variant 1 is off and float32.
    """
    nodes = uses.nodes
    calls = [(f, node) for f, node in nodes if isinstance(node, ast.Call) and node.args]
    addresses = [(f, _first_argument(node)) for f, node in nodes if _is_access(node)]
    bounds = [(f, a) for f, c in calls if ast.unparse(c.func).endswith("range") for a in c.args]
    pointers = uses.find("base", addresses)
    # What an address starts with is a tensor, whatever its name. `pointers` has steps too.
    starts = {_find_start(address) for f, address in addresses if f is kernel.function}
    indices = uses.find("loaded", addresses + bounds)
    flags = uses.find("copy", [(f, test) for f, node in nodes for test in _list_tests(node)])
    dtypes = uses.find("copy", [(f, c.args[0]) for f, c in calls if _is_cast(c)])
    unrolled = [(f, c) for f, c in calls if ast.unparse(c.func).endswith("static_range")]
    rounds = uses.find("base", [(f, c.args[-1]) for f, c in unrolled if len(c.args) < 3])
    items = [(f, n) for f, n in nodes if isinstance(n, ast.Subscript)]
    items = [(f, n) for f, n in items if isinstance(n.slice, ast.Constant | ast.Name)]
    tuples = uses.find("copy", [(f, n.value) for f, n in items if ast.unparse(n.slice) != "None"])
    compared: dict[str, list[Any]] = collections.defaultdict(list)
    for function, node in nodes:
        if isinstance(node, ast.Compare):
            for name in uses.trace(function, node.left, "copy"):
                parts = [n for other in node.comparators for n in ast.walk(other)]
                compared[name] += [n.value for n in parts if isinstance(n, ast.Constant)]
    floats = ["*bfloat16 normal", "*float32 normal"][:: -1 if variant else 1]
    positive = [each.replace("normal", "positive") for each in floats]

    candidates = {}
    for parameter in kernel.function.params:
        name, upper = parameter.name, parameter.name.upper()
        texts = [value for value in compared[name] if isinstance(value, str)]
        own: list[Any]
        is_pointer = name in starts or (
            name in pointers and not re.search(r"STRIDE|^NUM_|_SIZE$", upper)
        )
        if name in tuples:
            own = [[32, 16, 16], [4, 4, 4]] if parameter.is_constexpr else [[floats[0]] * 4]
        elif not parameter.is_constexpr and (is_pointer or upper.endswith(("_PTR", "_PTRS"))):
            own = [*floats, *positive, *_INDICES, *_BYTES]
            own += ["*bool any"] * bool(re.search("MASK|VALID", upper))
            if "pointer_type" in kernel.text and re.search("PTRS|ADDR|META", upper):
                own = ["*int64 addresses"]
            elif name in indices or re.search(_INDEX, upper):
                own = _INDICES + own
            elif re.search(r"SCALE|RSTD|SQ|VAR", upper):
                own = positive + own
        elif texts:
            own = texts[:: -1 if variant else 1]
        elif name in dtypes or upper.endswith("DTYPE"):
            own = ["tl.bfloat16", "tl.float32", "tl.float8e4nv"]
        elif re.search(_FLAG, upper) or (name in flags and parameter.is_constexpr):
            own = [not variant, bool(variant), not variant, bool(variant), 2, 4, 32, 128]
        elif name in rounds:
            own = [4, 1, 2, 3, 8, 16]
        else:
            own = _guess_number(upper, parameter.is_constexpr)
            own += [value for value in compared[name] if type(value) is int]
            if not parameter.is_constexpr and not re.search(_NUMBER, upper):
                own += [floats[0], _INDICES[0]]
        candidates[name] = own
    return candidates


def _is_cast(call: ast.Call) -> bool:
    return isinstance(call.func, ast.Attribute) and call.func.attr == "to"
