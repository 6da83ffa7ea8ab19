"""A seeded slice of the differential test. docs/testing.md says how to run more."""

import pytest

from tools.differential.check import assert_agrees
from tools.differential.programs import FAMILIES, family_of, write_case
from tools.differential.targets import Target
from tools.differential.tensors.writer import write_tensor_function

SEEDS = range(200)


def find_turn(backend, seeds):
    """A GPU takes all the seeds, and the others a quarter each."""
    target = Target("cuda" if backend.device == "cuda" else backend.target)
    turn = {"cpu": 0, "sim:sm_90": 1}.get(target.name, 2 if backend.lanes == 64 else 3)
    return target, seeds if backend.device == "cuda" else seeds[turn::4]


@pytest.mark.parametrize("family", FAMILIES)
def test_random_programs_agree_with_the_reference(backend, family):
    target, own = find_turn(backend, SEEDS)
    seeds = [seed for seed in own if family_of(seed) == family]
    assert seeds
    for seed in seeds:
        assert_agrees(write_case(seed, target), target.name)


@pytest.mark.filterwarnings("ignore:.*degrees of freedom")
def test_random_tensor_functions_agree_with_pytorch(backend):
    target, seeds = find_turn(backend, range(120))
    for seed in seeds:
        assert_agrees(write_tensor_function(seed, target), target.name)
