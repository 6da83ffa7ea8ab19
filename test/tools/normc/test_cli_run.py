"""`normc run`: arguments, results, targets and the status line."""

from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from cli_support import assert_close, rms_norm
from safetensors.numpy import load_file, save_file

GPU = "hip" if Path("/dev/kfd").exists() else "cuda"
TARGETS = ["cpu", "sim:sm_90", "sim:gfx942", pytest.param(GPU, marks=pytest.mark.gpu)]
UNIT_ROWS = ["run", "k.py:unit_rows", "src=x.npy", "stride=100", "N=100", "eps=1e-6"]
NUMBER_PROGRAMS = ["run", "k.py:number_programs", "ids=i32[24]", "squares=i64[24]", "--grid=2,3,4"]
WITH_RSTD = ["run", "rms_norm", "x=x.npy", "return_rstd=True"]


@pytest.mark.parametrize("target", TARGETS)
def test_a_built_in_kernel_matches_the_reference(sh, target):
    x, w = sh.random("x.npy", (3, 5, 200)), sh.random("w.npy", 200)
    process = sh.succeeds(
        "run", "rms_norm", "x=x.npy", "weight=w.npy", "eps=0.25", "-o", "y.npy", "--target", target
    )
    assert_close(sh.load("y.npy"), rms_norm(x, w, 0.25))
    assert process.stderr == f"normc: ran rms_norm on {target} (compiled)\n"
    assert process.stdout == ""


def test_a_second_process_finds_the_kernel_in_the_cache(sh):
    sh.random("x.npy", (3, 64))
    sh.succeeds("run", "rms_norm", "x=x.npy", "-o", "y.npy")
    x = sh.random("x.npy", (7, 64))
    assert "found in the cache" in sh.succeeds("run", "rms_norm", "x=x.npy", "-o", "y.npy").stderr
    assert_close(sh.load("y.npy"), rms_norm(x))


def test_quiet_hides_the_status_line_but_not_warnings(sh):
    command = ["run", "rms_norm", "x=f32[2,8]", "-o", "y.npy", "--quiet"]
    assert sh.succeeds(*command).stderr == ""
    sh.env["NORMC_CACHE_DIR"] = str(sh / "k.py" / "cache")
    [line] = sh.succeeds(*command).stderr.splitlines()
    assert line.startswith("normc: warning: ")
    assert "cache" in line


def test_the_target_is_the_option_else_the_environment_else_the_best_device(sh):
    command = ["run", "rms_norm", "x=f32[2,8]", "-o", "y.npy"]
    sh.env["NORMC_TARGET"] = "sim:sm_80"
    assert " on cpu " in sh.succeeds(*command, "--target", "cpu").stderr
    assert " on sim:sm_80 " in sh.succeeds(*command).stderr
    del sh.env["NORMC_TARGET"]
    best = "cuda" if "cuda:0" in sh.succeeds("devices").stdout else "cpu"
    assert f" on {best} " in sh.succeeds(*command).stderr


@pytest.mark.parametrize(("target", "cause"), [("tpu", "'tpu'"), ("", "--target is empty")])
def test_an_unknown_target_is_named(sh, target, cause):
    assert cause in sh.fails("run", "rms_norm", "x=f32[2,8]", "-o", "y.npy", "--target", target)


def test_a_schedule_reaches_the_library(sh):
    x = sh.random("x.npy", (5, 256))
    command = ["run", "rms_norm", "x=x.npy", "-o", "y.npy", "--target", "sim:sm_90", "--schedule"]
    assert "colour" in sh.fails(*command, "colour=2")
    sh.succeeds(*command, "threads_per_row=16,rows_per_block=2")
    assert_close(sh.load("y.npy"), rms_norm(x))


def test_an_empty_batch_gives_an_empty_file(sh):
    sh.random("x.npy", (3, 0, 40))
    sh.succeeds("run", "rms_norm", "x=x.npy", "-o", "y.npy")
    assert sh.load("y.npy").shape == (3, 0, 40)


def test_paths_may_hold_colons_spaces_and_equals_signs(sh):
    (sh / "a:b c=d").mkdir()
    (sh / "k.py").rename(sh / "a:b c=d/k:1.py")
    x = sh.random("a:b c=d/x:1.npy", (2, 8))
    sh.succeeds("run", "a:b c=d/k:1.py:copy", "x=a:b c=d/x:1.npy", "-o", "a:b c=d/y.npy")
    np.testing.assert_array_equal(sh.load("a:b c=d/y.npy"), x)


def test_options_may_come_before_arguments(sh):
    x = sh.random("x.npy", (2, 8))
    sh.succeeds("run", "-o", "y.npy", "rms_norm", "--target", "cpu", "x=x.npy", "-q", "eps=1")
    assert_close(sh.load("y.npy"), rms_norm(x, eps=1))


@pytest.mark.parametrize(
    ("arguments", "reference", "dtype"),
    [
        (["amount=-3"], lambda x: x * -3, np.float32),
        (["amount=+.5e1"], lambda x: x * 5, np.float32),
        (["amount=2", "mode=shift"], lambda x: x + 2, np.float32),
        (["amount=2", "mode='scale'"], lambda x: x * 2, np.float32),
        (["amount=2", "mode='x.npy'"], lambda x: x + 2, np.float32),
        (["dtype=float64"], lambda x: x, np.float64),
        (["dtype=f64"], lambda x: x, np.float64),
        (["dtype=None"], lambda x: x, np.float32),
    ],
)
def test_numbers_strings_dtypes_and_none_are_passed(sh, arguments, reference, dtype):
    x = sh.random("x.npy", (2, 8))
    sh.succeeds("run", "k.py:adjust", "x=x.npy", *arguments, "-o", "y.npy")
    assert_close(sh.load("y.npy"), reference(x.astype(np.float64)), dtype)


@pytest.mark.parametrize(("flag", "offset"), [("True", 1), ("False", 0), ("false", 0)])
def test_bools_are_passed(sh, flag, offset):
    x, w = sh.random("x.npy", (2, 8)), sh.random("w.npy", 8)
    sh.succeeds("run", "rms_norm", "x=x.npy", "weight=w.npy", f"zero_centered={flag}", "-oy.npy")
    assert_close(sh.load("y.npy"), rms_norm(x, w.astype(np.float64) + offset))


@pytest.mark.parametrize(
    ("argument", "cause"),
    [
        ("wieght=x.npy", "unknown parameter 'wieght'"),
        ("x=x.npy", "'x' is given twice"),
        ("x.npy", "must be NAME=VALUE"),
        ("weight=", "the value is missing"),
        ("weight=w.npy", "there is no file 'w.npy'"),
        ("weight=w.safetensors:a.b", "there is no file 'w.safetensors'"),
        ("weight=x.npz", "the name of a .npy or .safetensors file"),
        ("eps=1,5", "not a number"),
        ("eps=1e-6f", "not a number"),
        ("eps=1e999", "not a number"),
        ("eps=9223372036854775808", "does not fit in 64 bits"),
        ("weight=f33[8]", "unknown dtype 'f33'"),
        ("weight=f32[8", "does not end in ']'"),
        ("weight=f32[-1]", "'-1' is not an extent"),
        ("weight=f32[2,,8]", "'' is not an extent"),
        ("weight=f32[?,8]", "run needs every extent"),
    ],
)
def test_a_bad_argument_is_named_beside_the_parameters(sh, argument, cause):
    sh.random("x.npy", (2, 8))
    message = sh.fails("run", "rms_norm", "x=x.npy", argument, "-o", "y.npy")
    assert message.startswith(f"normc: error: {argument}: ")
    assert cause in message
    assert "rms_norm(x, weight=None, eps=" in message


@pytest.mark.parametrize(
    ("arguments", "causes"),
    [
        ([], ["'x'"]),
        (["x=f32[2,8]", "weight=f32[7]"], ["weight", "7", "8"]),
        (["x=f32[4294967296,4294967296]"], ["x: ", "overflows"]),
        (["x=f32[1073741824,1073741824]"], ["x: ", "not enough memory"]),
    ],
)
def test_an_impossible_call_is_refused(sh, arguments, causes):
    message = sh.fails("run", "rms_norm", *arguments, "-o", "y.npy")
    assert all(cause in message for cause in causes), message


@pytest.mark.parametrize(
    ("kernel", "causes"),
    [
        ("rms_nrom", ["rms_nrom", "rms_norm"]),
        ("k.py:cpy", ["cpy", "copy"]),
        ("k.py", ["'k.py:copy'", "unit_rows"]),
        ("missing.py:copy", ["missing.py", "No such file"]),
        ("x=x.npy", ["'x=x.npy' is not a kernel"]),
    ],
)
def test_a_kernel_that_is_not_found_is_named(sh, kernel, causes):
    message = sh.fails("run", kernel, "x=f32[2,8]", "-o", "y.npy")
    assert all(cause in message for cause in causes), message


def test_a_mistake_in_a_kernel_is_located(sh):
    (sh / "bad.py").write_text("import normc\n\n@normc.rowwise\ndef f(x):\n    return x + oops\n")
    message = sh.fails("run", "bad.py:f", "x=f32[2,8]", "-o", "y.npy")
    assert message.startswith("bad.py:5:16: error: ")
    assert "return x + oops" in message


def test_each_result_goes_to_its_own_file(sh):
    x, r = sh.random("x.npy", (4, 48)), sh.random("r.npy", (4, 48))
    w = sh.random("w.npy", 48)
    arguments = ["x=x.npy", "residual=r.npy", "weight=w.npy"]
    sh.succeeds("run", "k.py:add_rms_norm", *arguments, "-o", "y.npy", "-o", "s.safetensors")
    total = x.astype(np.float64) + r
    assert_close(sh.load("y.npy"), rms_norm(total, w))
    assert_close(load_file(sh / "s.safetensors")["result1"], total)


def test_all_results_go_into_one_safetensors_file(sh):
    x = sh.rng.standard_normal((3, 33)).astype(ml_dtypes.bfloat16)
    save_file({"x": x}, sh / "x.safetensors")
    sh.succeeds("run", "rms_norm", "x=x.safetensors", "return_rstd=True", "-o", "y.safetensors")
    results = load_file(sh / "y.safetensors")
    assert sorted(results) == ["result0", "result1"]
    assert_close(results["result0"], rms_norm(x), ml_dtypes.bfloat16, 2**-8)
    mean_square = (x.astype(np.float64) ** 2).mean(-1, keepdims=True)
    assert_close(results["result1"], (mean_square + 1e-6) ** -0.5)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["-o", "a.npy"], "a .npy file holds one tensor"),
        (["-o", "a.npy", "-o", "./a.npy"], "a .npy file holds one tensor"),
        (["-o", "a.npy", "-o", "b.npy", "-o", "c.npy"], "2 results, but -o is given 3 times"),
        (["-o", "y=a.npy", "-o", "b.npy"], "results have no names"),
        (["-o", "a.safetensors", "--grid", "2"], "leave out --grid"),
    ],
)
def test_options_must_suit_a_row_function(sh, options, cause):
    sh.random("x.npy", (2, 8))
    assert cause in sh.fails(*WITH_RSTD, *options)


def test_bfloat16_is_refused_for_npy(sh):
    message = sh.fails("run", "rms_norm", "x=bf16[2,8]", "-o", "y.npy")
    assert all(part in message for part in ["y.npy", "bfloat16", ".safetensors"])


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("output", ["y.npy", "dst=y.npy"])
def test_a_pointer_kernel_fills_a_zeroed_buffer(sh, target, output):
    x = sh.random("x.npy", (8, 100))
    sh.succeeds(*UNIT_ROWS, "dst=f32[8,100]", "--grid", "6", "-o", output, "--target", target)
    assert_close(sh.load("y.npy"), np.vstack([rms_norm(x[:6]), np.zeros((2, 100))]))


def test_a_buffer_from_a_file_starts_with_its_values_and_the_file_is_kept(sh):
    x, old = sh.random("x.npy", (8, 100)), sh.random("old.npy", (8, 100))
    sh.succeeds(*UNIT_ROWS, "dst=old.npy", "--grid", "6", "-o", "y.npy")
    assert_close(sh.load("y.npy"), np.vstack([rms_norm(x[:6]), old[6:]]))
    np.testing.assert_array_equal(sh.load("old.npy"), old)


def test_buffers_of_a_three_axis_grid_share_a_safetensors_file(sh):
    sh.succeeds(*NUMBER_PROGRAMS, "-o", "ids=y.safetensors", "-o", "squares=y.safetensors")
    buffers = load_file(sh / "y.safetensors")
    np.testing.assert_array_equal(buffers["ids"], np.arange(24, dtype=np.int32), strict=True)
    np.testing.assert_array_equal(buffers["squares"], np.arange(24) ** 2, strict=True)


def test_a_bare_output_is_refused_when_several_buffers_are_stored_to(sh):
    assert "stores to ids, squares" in sh.fails(*NUMBER_PROGRAMS, "-o", "y.npy")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["-o", "y.npy"], "--grid N[,N[,N]]"),
        (["--grid", "1,1,1,1", "-o", "y.npy"], "not '1,1,1,1'"),
        (["--grid", "8x2", "-o", "y.npy"], "not '8x2'"),
        (["--grid=-1", "-o", "y.npy"], "not '-1'"),
        (["--grid", "8", "-o", "src=y.npy"], "does not store to 'src'; it stores to dst"),
        (["--grid", "8", "-o", "out=y.npy"], "has no parameter 'out'; it stores to dst"),
        (["--grid", "8", "-o", "y.safetensors", "-o", "y.safetensors"], "twice"),
    ],
)
def test_options_must_suit_a_pointer_kernel(sh, options, cause):
    sh.random("x.npy", (8, 100))
    assert cause in sh.fails(*UNIT_ROWS, "dst=f32[8,100]", *options)


def test_a_fault_in_the_simulator_is_located_and_writes_nothing(sh):
    sh.random("x.npy", (8, 100))
    options = ["--grid", "8", "-o", "y.npy", "--target", "sim:sm_90"]
    message = sh.fails(*UNIT_ROWS, "dst=f32[7,100]", *options)
    assert "k.py:32" in message
    assert "dst" in message


def test_a_fault_on_the_cpu_points_to_the_simulator(sh):
    arguments = ["src=f32[8]", "dst=f32[8]", f"stride={2**50}", "N=8", "eps=1.0"]
    message = sh.fails("run", "k.py:unit_rows", *arguments, "--grid", "4", "-o", "y.npy")
    assert message.count("invalid memory access") == 1
    assert "--target sim:" in message


def test_a_misspelt_bool_is_not_taken_as_true(sh):
    message = sh.fails("run", "rms_norm", "x=f32[2,8]", "zero_centered=flase", "-o", "y.npy")
    assert "'zero_centered' is the string 'flase'; write True or False" in message


def test_one_program_too_many_is_caught_before_any_output(sh):
    operands = "src=f32[8,64]", "dst=f32[8,64]", "stride=64", "N=64", "eps=1e-6"
    message = sh.fails("run", "k.py:unit_rows", *operands, "--grid", "9", "-o", "y.npy")
    assert "invalid memory access" in message
