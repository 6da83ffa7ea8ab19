"""The CPU's instruction sets."""

import re

from harness import CHECK_IN_CHILD, run_python


def test_avx512_can_be_turned_off(sh):
    sh.env["NORMC_AVX512"] = "0"
    text = sh.succeeds("explain", "rms_norm", "x=f32[?,256]", "--target=cpu").stdout
    assert re.search(r"vector_width +[48]\n", text)
    assert run_python(CHECK_IN_CHILD, "check(256), print('right')", NORMC_AVX512=0) == "right"
