"""The benchmark of norms over other axes checks what it times."""

import pytest
import torch

from tools.bench.axes.cases import NORMS, SUITES, Case
from tools.bench.axes.measure import LIMIT, measure
from tools.bench.devices import Cpu


@pytest.mark.parametrize("trains", [False, True])
@pytest.mark.parametrize("name", NORMS)
def test_only_a_right_contender_is_timed(name, trains):
    ours = NORMS[name].ours
    contenders = {"right": ours, "wrong": lambda x, weight, *bias: ours(x, weight.flip(0), *bias)}
    case = Case(name, (2, 64, 6, 6), is_channels_last=trains)
    timings = measure(Cpu(), case, torch.float32, contenders, trains)
    assert timings[LIMIT].median_us and timings["right"].median_us
    assert "wrong elements" in timings["wrong"].error


def test_a_case_is_named_as_it_is_printed():
    assert all(Case.parse(str(case)) == case for suite in SUITES.values() for case in suite)
