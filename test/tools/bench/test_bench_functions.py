"""The benchmark of users' functions."""

import pytest

import normc
from tools.bench.devices import Cpu
from tools.bench.functions import rows
from tools.bench.functions.cases import MORE, STANDARD
from tools.bench.fusions.cases import Fusion
from tools.bench.fusions.measure import measure

CASES = {case.formula.__name__: case for case in STANDARD + MORE}


@pytest.mark.parametrize("name", CASES)
def test_normc_computes_the_formula_and_its_gradients(name):
    case = CASES[name]
    contenders = {"fuse": normc.fuse(case.formula)}
    if case in STANDARD:
        contenders["rowwise"] = getattr(rows, name)
    fusion = Fusion(case.make_inputs, case.formula, contenders["fuse"], backward_passes=None)
    timings = measure(Cpu(), fusion, contenders, (3, 64), trains=True, rounds=1)
    assert not any(timing.error for timing in timings.values()), timings
