"""Shrinks a failure, and writes it out as a test."""

import dataclasses
import time
from pathlib import Path

from tools.differential.cases import Case, Operand
from tools.differential.shrink import shrink
from tools.differential.targets import Target
from tools.differential.tensors.cases import TensorCase
from tools.differential.verdicts import AnyCase, Verdict
from tools.differential.worker import Worker


def smallest(failure: Verdict, target: Target, worker: Worker, seconds: float) -> Verdict:
    """If another target gets the case right, it must go on doing so.

    That keeps the search from straying to a program that only the reference gets wrong.
    """
    deadline = time.monotonic() + seconds
    control = Target("cpu" if target.is_gpu else "sim:sm_90")
    has_control = seconds > 0 and not worker.check(failure.case, control).fault
    best = failure

    def still_fails(case: AnyCase) -> bool:
        nonlocal best
        if time.monotonic() >= deadline:
            return False
        verdict = worker.check(case, target)
        if verdict.fault != failure.fault or (has_control and worker.check(case, control).fault):
            return False
        best = verdict
        return True

    shrink(failure.case, still_fails)
    return best


def _arguments(data: Case | Operand, *skipped: str) -> list[str]:
    values = {field: getattr(data, field.name) for field in dataclasses.fields(data)}
    return [
        f"{field.name}={value!r}"
        for field, value in values.items()
        if field.name not in skipped and value not in (field.default, {})
    ]


def _spell(case: AnyCase) -> tuple[str, list[str]]:
    """The import and the statements that make it from SOURCE."""
    if isinstance(case, TensorCase):
        return "tensors.cases import Argument, Layout, TensorCase", [
            "arguments = (",
            *(f"    {argument!r}," for argument in case.arguments),
            ")",
            f"case = TensorCase(SOURCE, arguments, {case.schedule}, {case.seed})",
        ]
    return "cases import Case, Operand", [
        "operands = (",
        *(f"    Operand({', '.join(_arguments(operand))})," for operand in case.operands),
        ")",
        f"case = Case(SOURCE, operands, {', '.join(_arguments(case, 'source', 'operands'))})",
    ]


def write_test(failure: Verdict, target: Target, folder: Path) -> Path:
    case = failure.case
    name = f"test_seed_{case.seed}_{target.name.replace(':', '_')}"
    imported, statements = _spell(case)
    lines = [
        *(f"# {line}".rstrip() for line in failure.detail.splitlines()),
        "",
        f"from tools.differential.{imported}",
        "from tools.differential.check import assert_agrees",
        "",
        f'SOURCE = """\n{case.source}"""',
        "",
        "",
        f"def {name}():",
        *(f"    {statement}" for statement in statements),
        f'    assert_agrees(case, "{target.name}")',
    ]
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{name}.py"
    path.write_text("\n".join(lines) + "\n")
    return path
