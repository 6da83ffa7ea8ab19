"""The CPU's instruction sets."""

import re

import pytest
from harness import CHECK_IN_CHILD, run_python


def test_avx512_can_be_turned_off(sh):
    sh.env["NORMC_AVX512"] = "0"
    text = sh.succeeds("explain", "rms_norm", "x=f32[?,256]", "--target=cpu").stdout
    assert re.search(r"vector_width +[48]\n", text)
    assert run_python(CHECK_IN_CHILD, "check(256), print('right')", NORMC_AVX512=0) == "right"


def test_another_familys_target_is_refused(sh):
    error = sh.fails("compile", "rms_norm", "x=f32[?,256]", "--target=armv8-a")
    assert "'armv8-a' needs the aarch64 build of normc, and this one is for x86-64" in error


ROUNDING = """
import torch
from normc import ops

kept = torch.arange(1 << 16)[:, None] << 16
bits = (kept + torch.tensor([0, 1, 0x7FFF, 0x8000, 0x8001, 0xFFFF])).flatten()
x = bits[torch.randperm(len(bits), generator=torch.Generator().manual_seed(0))].int()
for values in (x.view(torch.float32), bits.int().view(torch.float32)):
    # The norm of ones is its weight.
    y = ops.rms_norm(torch.ones(len(values), dtype=torch.bfloat16), values, 0.0)
    is_nan = values.isnan()
    assert torch.equal(y.isnan(), is_nan)
    assert torch.equal(y[~is_nan].view(torch.int16), values[~is_nan].bfloat16().view(torch.int16))

for width in (9, 17, 40, 64, 100, 128, 250, 512, 1000, 4099):
    x, weight, bias = (torch.randn(n, width).bfloat16().squeeze(0) for n in (21, 1, 1))
    y = ops.layer_norm(x, weight, bias, out=torch.full_like(x, torch.nan))
    expected = torch.nn.functional.layer_norm(x.double(), [width], weight.double(), bias.double())
    torch.testing.assert_close(y.double(), expected, rtol=2**-8, atol=1e-6)
    assert torch.equal(y, torch.stack([ops.layer_norm(row, weight, bias) for row in x]))
print("right")
"""


@pytest.mark.parametrize("avx512", [0, 1])
def test_bfloat16_rounds_to_nearest_even_and_keeps_its_lanes(avx512):
    assert run_python(ROUNDING, NORMC_AVX512=avx512) == "right"


def test_scattered_rows_are_not_jammed(sh):
    """Each lane has code of its own, and eight rows of that take seconds to compile."""
    assert "jammed" in sh.succeeds("explain", "rms_norm", "x=f32[?,96]", "--target=cpu").stdout
    apart = "x=f32[?,96]:[192,2]"
    assert "jammed" not in sh.succeeds("explain", "rms_norm", apart, "--target=cpu").stdout
