"""A seeded slice of the differential test. docs/testing.md says how to run more."""

import pytest

from tools.differential.check import assert_agrees
from tools.differential.programs import FAMILIES, family_of, write_case
from tools.differential.targets import Target

SEEDS = range(200)


@pytest.mark.parametrize("family", FAMILIES)
def test_random_programs_agree_with_the_reference(backend, family):
    target = Target("cuda" if backend.device == "cuda" else backend.target)
    turn = {"cpu": 0, "sim:sm_90": 1}.get(target.name, 2 if backend.lanes == 64 else 3)
    own = SEEDS if backend.device == "cuda" else SEEDS[turn::4]
    seeds = [seed for seed in own if family_of(seed) == family]
    assert seeds
    for seed in seeds:
        assert_agrees(write_case(seed, target), target.name)
