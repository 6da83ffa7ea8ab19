"""The benchmark of the fused operators."""

import pytest

from tools.bench.devices import Cpu
from tools.bench.fusions.cases import FUSIONS
from tools.bench.fusions.measure import measure
from tools.bench.operations.common import as_tuple


@pytest.mark.parametrize("name", FUSIONS)
def test_normc_computes_the_formula_and_a_wrong_result_is_not_timed(name):
    fusion = FUSIONS[name]

    def wrong(*inputs):
        first, *others = as_tuple(fusion.formula(*inputs))
        return (first.float() * 1.25).clamp(-127, 127).to(first.dtype), *others

    contenders = {"ours": fusion.ours, "formula": fusion.formula, "wrong": wrong}
    timings = measure(Cpu(), fusion, contenders, (8, 256), bool(fusion.backward_passes), 1)
    assert (timings["ours"].error, timings["formula"].error) == (None, None)
    assert "output 0 is off" in timings["wrong"].error
