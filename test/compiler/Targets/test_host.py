"""The CPU's instruction sets."""

from harness import CHECK_IN_CHILD, run_python


def test_avx512_can_be_turned_off(sh, monkeypatch):
    monkeypatch.setenv("NORMC_AVX512", "0")
    code = sh.succeeds("compile", "rms_norm", "x=f32[?,256]", "--target=cpu", "--emit=llvm").stdout
    assert "x float>" in code and "<16 x float>" not in code
    assert run_python(CHECK_IN_CHILD, "check(256), print('right')") == "right"
