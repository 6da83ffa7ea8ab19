"""The differential tester itself: that it sees faults, shrinks them, and keeps them as tests."""

import dataclasses
import os
import runpy
import signal
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import torch

import normc
from tools.differential import check as checking
from tools.differential.cases import MARGIN, Case, Operand
from tools.differential.check import check
from tools.differential.dtypes import DTYPES, round_to_power
from tools.differential.failures import smallest, write_test
from tools.differential.launch import launch, parse, use_up_widths
from tools.differential.targets import Target
from tools.differential.tensors.cases import Argument, Layout, TensorCase
from tools.differential.worker import Worker, check_anything

CPU = Target("cpu")


def row_case(body, dtype="float32", fill="fine", width=300, **fields):
    operands = tuple(Operand(name, dtype, "BN", name, fill) for name in "xy")
    source = "def f(x, y):\n" + "".join(f"    {line}\n" for line in body.split("; "))
    return Case(source, operands, {"B": 4, "N": width}, is_row_function=True, **fields)


def pointer_case(statement):
    source = f"def f(a, N: nl.constexpr):\n    cols = nl.arange(0, N)\n    {statement}\n"
    return Case(source, (Operand("a", "int32", "N", "a"),), {"P": 2, "N": 8}, is_row_function=False)


@pytest.fixture
def miscompile(monkeypatch):
    """Gives normc another source than the reference."""

    def plant(right, wrong):
        def launch_wrongly(case, target):
            source = case.source.replace(right, wrong)
            return launch(dataclasses.replace(case, source=source), target)

        monkeypatch.setattr(checking, "launch", launch_wrongly)

    return plant


@pytest.mark.parametrize("name", [*(name for name in DTYPES if "float8" in name), "bfloat16"])
def test_the_reference_rounds_as_ml_dtypes_does(name):
    dtype, other = DTYPES[name], getattr(ml_dtypes, name)
    codes = np.arange(2 ** (dtype.bits - 1), dtype=f"uint{dtype.bits}")
    with np.errstate(invalid="ignore"):
        values = codes.view(other).astype(np.float64)
    values = values[np.isfinite(values)]
    numbers = np.concatenate([values[:-1] + np.diff(values) * at for at in (0, 0.25, 0.5, 0.75)])
    np.testing.assert_array_equal(dtype.round(-numbers), (-numbers).astype(other).astype(float))


def test_the_reference_rounds_to_powers_as_pytorch_does():
    numbers = (2.0 ** np.arange(-130, 127)[:, None] * [0, 1, 1.25, 1.5, 1.75, np.nan]).ravel()
    expected = torch.tensor(numbers).float().to(torch.float8_e8m0fnu).double()
    np.testing.assert_array_equal(round_to_power(numbers), expected.numpy())


POWERS = "return (x.to(nl.float8_e8m0fnu).to(nl.float32),)"
PAIRS = "return (x.to(nl.float4_e2m1fn_x2),)"


@pytest.mark.parametrize("body", [POWERS, PAIRS, "return (x.to(nl.float8_e4m3fnuz),)"])
def test_the_narrowest_floats_have_a_reference(miscompile, body):
    case = row_case(body, fill="extreme", width=301)
    assert not check(case, CPU).fault
    miscompile("x.to", "(x * 1.1).to")
    assert check(case, CPU).fault.startswith("wrong")


@pytest.mark.parametrize(
    ("case", "right", "wrong"),
    [
        (row_case("return (x * y + x,)"), "x * y + x", "nl.fma(x, y, x)"),
        (row_case("return (nl.widen((x * y).to(x.dtype)),)", "float16"), ".to(x.dtype)", ""),
        (row_case("return (nl.exp(x),)"), "nl.exp(x)", "nl.exp(x) * (1 + 2 ** -20)"),
        (row_case("return (nl.sum(x),)", fill="coarse", width=40000), "m(x)", "m(x) + 0.25"),
        (row_case("return (x + y,)", "int8"), "x + y", "x.to(nl.int16) + y"),
    ],
    ids=["a fused product", "a lost rounding", "8 units", "one term of a long sum", "a dtype"],
)
def test_a_slight_fault_is_seen(miscompile, case, right, wrong):
    assert not check(case, CPU).fault
    miscompile(right, wrong)
    assert check(case, CPU).fault.startswith("wrong")


def test_a_slightly_wrong_gradient_is_seen(miscompile):
    case = row_case("return (nl.tanh(x) * y,)", differentiated=("x", "y"))
    assert not check(case, CPU).fault
    # The new term is zero, but no gradient passes through an integer to cancel its first half.
    miscompile("* y", "* (y + (x - (x * 2 ** 40).to(nl.int64) * 2.0 ** -40) / 1000)")
    assert check(case, CPU).fault == "wrong gradient"


def test_gradients_that_cancel_may_leave_a_rounding_error():
    body = "return (nl.max(nl.group_max(x, 256)) - nl.max(x),)"
    assert not check(row_case(body, width=100, differentiated=("x",)), CPU).fault


def test_a_store_beyond_an_operand_is_seen(miscompile):
    case = pointer_case("nl.store(a + cols, 77, cols % 2 == nl.program_id(0))")
    miscompile("arange(0, N)", "arange(0, N + 1)")
    assert f"77 at [{MARGIN + 8}]" in check(case, CPU).detail


@pytest.mark.parametrize(
    ("statement", "reason"),
    [
        ("nl.store(a + cols, 1)", "another writes"),
        ("nl.load(a + cols + 1)", "outside"),
        ("nl.store(a + cols // 2, 1)", "twice"),
    ],
)
def test_a_program_with_no_meaning_is_not_run(statement, reason):
    verdict = check(pointer_case(statement), CPU)
    assert verdict.is_undefined
    assert reason in verdict.detail


def test_a_refused_schedule_loses_its_last_pins():
    schedule = {"vector_width": 2, "threads_per_row": 33}
    verdict = check(row_case("return (x,)", schedule=schedule), Target("sim:sm_90"))
    assert (verdict.fault, verdict.case.schedule) == ("", {"vector_width": 2})


def test_a_schedule_with_too_few_threads_for_a_copy_of_the_row_loses_them():
    source = "def f(x):\n    v = nl.swap(x, 24)\n    return (nl.swap(v, 24) - v,)\n"
    operands = tuple(Operand(name, "float64", "BHN", memory="x") for name in ("x", "out0"))
    pins = {"BLOCK_SIZE_N": 48, "threads_per_row": 4}
    case = Case(source, operands, {"B": 1, "H": 1, "N": 16384}, is_row_function=True, schedule=pins)
    verdict = check(case, Target("sim:gfx942"))
    assert (verdict.fault, verdict.case.schedule) == ("", {"BLOCK_SIZE_N": 48})


def test_a_general_case_gets_a_general_variant():
    kernel = parse(row_case("return (x - y,)"))
    before = normc.stats().compiles
    use_up_widths(kernel, [torch.ones(100)] * 2)
    for width in (99, 97):
        kernel(torch.ones(width), torch.ones(width))
    assert normc.stats().compiles == before + 1


class InProcess:
    check = staticmethod(check_anything)


def test_a_failure_is_shrunk_into_a_test(miscompile, monkeypatch, tmp_path):
    body = "u = nl.abs(x) + y; v = nl.sum(u * y); return (nl.floor(u * 3) - v, v * 2)"
    miscompile("floor", "ceil")
    failure = smallest(check(row_case(body, width=16), CPU), CPU, InProcess(), seconds=100)
    assert failure.case.source.count("nl.") == 1
    assert "nl.floor" in failure.case.source
    assert failure.case.sizes["B"] == 1
    path = write_test(failure, CPU, tmp_path)
    assert "should be" in path.read_text()
    test = runpy.run_path(str(path))[path.stem]
    with pytest.raises(AssertionError, match="should be"):
        test()
    monkeypatch.setattr(checking, "launch", launch)
    test()


def test_a_crash_and_a_hang_are_verdicts():
    killer = f"__import__('os').kill(__import__('os').getpid(), {signal.SIGKILL.value})"
    worker, impatient = Worker(timeout=120), Worker(timeout=0.5)
    assert worker.check(pointer_case(killer), CPU).fault == "crash"
    assert impatient.check(pointer_case("while True: pass"), CPU).fault == "hang"
    assert worker.check(row_case("return (x,)"), CPU).elements == 1200
    worker.close()


def test_the_command_reports_its_counts_and_its_failures(tmp_path):
    options = ["--seeds=0:4", "--jobs=2", "--targets=cpu,sim:sm_1", "--shrink-seconds=0"]
    process = subprocess.run(
        [sys.executable, "-m", "tools.differential", *options, f"--failures={tmp_path}"],
        cwd=Path(__file__).parents[3],
        capture_output=True,
        text=True,
        check=False,
    )
    assert process.returncode == 1, process.stderr
    assert "4 programs ran, and 2 failed." in process.stdout
    assert sorted(os.listdir(tmp_path)) == [f"test_seed_{n}_sim_sm_1.py" for n in (1, 3)]


@pytest.mark.parametrize(
    ("right", "wrong", "fault"),
    [
        ("1e-3", "2e-3", "wrong value"),
        ("y.mean(1, True)", "y.mean(1, True).detach()", "wrong gradient"),
        ("return (y,", "return (y.contiguous(),", "wrong format"),
    ],
)
def test_a_fault_in_a_tensor_function_is_seen(monkeypatch, right, wrong, fault):
    source = "def f(y):\n    y = (y - y.mean(1, True)) * (y * y + 1e-3).rsqrt()\n    return (y,)\n"
    case = TensorCase(source, (Argument("y", "float32", (5, 40), Layout((1, 0)), True),))
    assert not check(case, CPU).fault
    parse = normc.parse
    monkeypatch.setattr(normc, "parse", lambda text: parse(text.replace(right, wrong)))
    assert check(case, CPU).fault == fault
