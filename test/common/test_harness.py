"""The checks that every other test relies on can fail."""

import math

import pytest
import torch
from harness import FLOATS, Poisoned, assert_right, dtype_id, random


@pytest.mark.parametrize("dtype", FLOATS, ids=dtype_id)
@pytest.mark.parametrize("error", [math.nan, math.inf, 1e-2])
def test_one_wrong_value_fails(dtype, error):
    expected = random(4, 64, dtype=torch.float64)
    actual = expected.to(dtype, copy=True)
    assert_right(actual, expected)
    actual[2, 3] *= 1 + 2 * error
    with pytest.raises(AssertionError, match=r"1 of 256 .* \(2, 3\)"):
        assert_right(actual, expected)


def test_truncation_is_not_taken_for_rounding():
    x = random(4, 64)
    truncated = (x.view(torch.int32) & ~0xFFFF).view(torch.float32).bfloat16()
    with pytest.raises(AssertionError):
        assert_right(truncated, x.double())


def test_a_store_past_the_output_is_noticed():
    out = Poisoned(random(8))
    out.tensor.as_strided((9,), (1,)).zero_()
    with pytest.raises(AssertionError, match="after the output"):
        out.checked()
