"""Makes a failing case smaller, a step at a time, for as long as it still fails."""

import ast
import dataclasses
import re
from collections.abc import Callable, Iterator
from typing import Any

from tools.differential.cases import Case, Operand
from tools.differential.tensors.cases import Layout, TensorCase
from tools.differential.verdicts import AnyCase


def shrink(case: AnyCase, still_fails: Callable[[AnyCase], bool]) -> AnyCase:
    """`still_fails` must refuse a case that has no meaning, which many candidates do not."""
    tried = {repr(case)}
    ways: list[Callable[[Any], Iterator[AnyCase]]] = [
        _fewer_statements,
        _plainer_calls,
        _smaller_expressions,
    ]
    if isinstance(case, TensorCase):
        ways = [_plainer_tensor_functions]
    while True:
        before = case
        for steps in ways:
            # After a success, go on from the same place: what came before has just failed.
            position, candidates = 0, list(steps(case))
            while position < len(candidates):
                candidate = candidates[position]
                is_new = repr(candidate) not in tried
                tried.add(repr(candidate))
                if is_new and still_fails(candidate):
                    case, candidates = candidate, list(steps(candidate))
                else:
                    position += 1
        if case == before:
            return case


def _slots(node: ast.AST) -> Iterator[tuple[ast.AST, str, Any]]:
    for parent in ast.walk(node):
        for field, child in ast.iter_fields(parent):
            yield parent, field, child


def _edited(case: Case, tree: ast.AST, parent: ast.AST, field: str, child: Any) -> Case:
    old = getattr(parent, field)
    setattr(parent, field, child)
    source = ast.unparse(tree) + "\n"
    setattr(parent, field, old)
    return dataclasses.replace(case, source=source)


def _fewer_statements(case: Case) -> Iterator[Case]:
    tree = ast.parse(case.source)
    for parent, field, block in _slots(tree.body[0]):
        if field in ("body", "orelse"):
            for index, statement in reversed(list(enumerate(block))):
                body: list[ast.stmt] = getattr(statement, "body", [])
                for rest in [[], body] if body else [body]:
                    shorter = block[:index] + rest + block[index + 1 :]
                    if shorter or field == "orelse":
                        yield _edited(case, tree, parent, field, shorter)
        elif isinstance(parent, ast.Return) and isinstance(block, ast.Tuple) and block.elts[1:]:
            for result in block.elts:
                yield _without_outputs(_edited(case, tree, block, "elts", [result]))


def _without_outputs(case: Case) -> Case:
    inputs = tuple(operand for operand in case.operands if operand.name in case.parameters())
    return dataclasses.replace(case, operands=inputs)


def _parts(node: ast.AST) -> list[ast.expr]:
    if isinstance(node, ast.Call):
        if isinstance(node.func, ast.Attribute) and node.func.attr == "to":
            return [node.func.value]
        return [arg for arg in node.args if not isinstance(arg, ast.Constant)]
    if isinstance(node, ast.BinOp | ast.UnaryOp | ast.Compare):
        children = ast.iter_child_nodes(node)
        return [c for c in children if isinstance(c, ast.expr) and not isinstance(c, ast.Constant)]
    return []


def _smaller_expressions(case: Case) -> Iterator[Case]:
    tree = ast.parse(case.source)
    for parent, field, child in _slots(tree):
        # A pointer-level kernel's variables keep their dtypes.
        if isinstance(parent, ast.Assign) and not case.is_row_function:
            continue
        items = child if isinstance(child, list) else [child]
        for index, item in enumerate(items):
            for part in _parts(item):
                edit = [*items[:index], part, *items[index + 1 :]] if items is child else part
                yield _edited(case, tree, parent, field, edit)


def _plainer_calls(case: Case) -> Iterator[Case]:
    replace = dataclasses.replace
    yield replace(case, is_general=False)
    yield replace(case, left_out=())
    yield _without_outputs(case)
    for name in case.differentiated:
        yield replace(case, differentiated=tuple(x for x in case.differentiated if x != name))
    for schedule in ("schedule", "backward_schedule"):
        yield from (case.without_pin(schedule, key) for key in getattr(case, schedule))
    for name, size in case.sizes.items():
        # A width of 1 would make scalars of the rows.
        least = 2 if name == "N" else 1
        for smaller in sorted({least, size // 8, size // 2}):
            if least <= smaller < size:
                yield replace(case, sizes={**case.sizes, name: smaller})
    for operand in case.operands:
        if len(re.findall(rf"\b{operand.name}\b", case.source)) == 1 and case.operands[1:]:
            yield _without_parameter(case, operand)
        changes: list[dict[str, Any]] = [
            {"offset": 0, "gap": 0, "step": 1, "is_transposed": False},
            {"fill": "poison" if operand.fill == "poison" else "coarse"},
        ]
        for change in changes:
            alike = [
                replace(x, **change) if x.memory == operand.memory else x for x in case.operands
            ]
            yield replace(case, operands=tuple(alike))


def _without_parameter(case: Case, operand: Operand) -> Case:
    return dataclasses.replace(
        case,
        source=re.sub(rf"\b{operand.name}, ", "", case.source),
        operands=tuple(other for other in case.operands if other is not operand),
        differentiated=tuple(name for name in case.differentiated if name != operand.name),
    )


def _plainer_tensor_functions(case: TensorCase) -> Iterator[TensorCase]:
    replace = dataclasses.replace
    yield replace(case, schedule={})
    head, *lines = case.source.splitlines(keepends=True)
    yield replace(case, source="".join([head, *lines[:-1], "    return (y,)\n"]))
    for index in reversed(range(1, len(lines) - 1)):
        yield replace(case, source="".join([head, *lines[:index], *lines[index + 1 :]]))
    for argument in case.arguments:
        others = tuple(each for each in case.arguments if each is not argument)
        if len(re.findall(rf"\b{argument.name}\b", case.source)) == 1:
            names = ", ".join(each.name for each in others)
            yield replace(case, source="".join([f"def f({names}):\n", *lines]), arguments=others)
        changes: list[dict[str, Any]] = [
            {"layout": Layout(tuple(range(len(argument.shape))))},
            {"expanded": None},
            {"is_differentiated": False},
        ]
        for change in changes:
            plainer = replace(argument, **change)
            yield replace(
                case,
                arguments=tuple(plainer if each is argument else each for each in case.arguments),
            )
