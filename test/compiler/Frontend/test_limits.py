"""Past a limit of the language the refusal has a place, and just below one a kernel compiles."""

import json
import re
import subprocess

import numpy as np
import pytest

import normc
from tools.bench.limits.measure import compile_source
from tools.bench.limits.sources import (
    GROWING,
    MIB,
    PAST_A_LIMIT,
    Source,
    lines,
    pointer_kernel,
    row_function,
)


@pytest.fixture
def error_of(normc_cli, tmp_path):
    return lambda source: compile_source(normc_cli, tmp_path, source, ["--target=sm_90"]).error


@pytest.mark.parametrize("name", PAST_A_LIMIT)
def test_a_refusal_has_its_place_and_names_the_limit(error_of, name):
    make, cause = PAST_A_LIMIT[name]
    first = error_of(make()).partition("\n")[0]
    assert re.match(r"k\.py:\d+:\d+: error: ", first)
    assert cause in first


def test_a_file_may_have_16_mib_of_host_code_and_no_more(error_of):
    source = row_function("", "def host():\n" + "    result = compute(first, 2)\n" * 500_000)
    room = 16 * MIB - len(source.text)
    assert error_of(Source(source.text + "#" * room, source.arguments)) == ""
    longer = Source(source.text + "#" * (room + 1), source.arguments)
    assert "k.py is larger than 16 MiB" in error_of(longer)


@pytest.mark.parametrize("name", GROWING)
def test_ten_times_a_usual_kernel_compiles(error_of, name):
    assert error_of(GROWING[name](10)) == ""


@pytest.mark.parametrize(
    ("body", "before", "expected"),
    [
        ("t = (" + "1, " * 4095 + ")\nk = 0\nfor i in range(4095): k += t[i]\nx += k", "", 4095),
        ("x += A", "A = 0\n" * 200_000 + "A = 7\n", 7),
        ("x += A", "TABLE = [" + "1, " * 1_100_000 + "]\nA = 7\n", 7),
        ("x += g9999(2)", lines("@normc.jit\ndef g{i}(v): return v + {i}", 10_000), 10_001),
        ("x += 0." + "5" + "0" * 4000, "", 0.5),
    ],
    ids=["indexed tuple", "assignments", "host's table", "helpers", "digits"],
)
def test_what_is_large_but_within_the_limits_runs(body, before, expected):
    kernel = normc.parse(row_function(body, before).text).f
    assert kernel(np.zeros((1, 2), np.float32)).tolist() == [[expected] * 2]


def test_a_long_name_is_cut_short_in_an_error(error_of):
    error = error_of(row_function(f"{'v' * MIB}a = 1\nx = {'v' * MIB}b"))
    assert "vvvb' is not defined" in error
    assert len(error) < 3000


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({f"V{i}": [f"{{V{i + 1}}}" * 1000] for i in range(9)}, "expand to more than 256 MiB"),
        ({f"V{i}": [1, 2] for i in range(40)}, "more than 100000 combinations"),
        ({f"V{i}": [1] for i in range(5000)}, "more than 4096 keys"),
    ],
)
def test_a_manifest_that_explodes_is_refused(sh, variables, message):
    kernel = {"kernel": "rms_norm", "for": variables, "signatures": [{"x": "{V0}"}]}
    (sh / "m.json").write_text(json.dumps({"version": 1, "targets": ["cpu"], "kernels": [kernel]}))
    assert message in sh.fails("build", "m.json")


@pytest.mark.parametrize("target", ["cpu", "sm_90"])
@pytest.mark.parametrize(
    "steps",
    ["for _ in nl.static_range(100): at = at ** 64", "m = m & (at > 0) & (m & (at < 9))\n" * 60],
    ids=["scalars", "masks"],
)
def test_long_chains_of_addresses_and_masks_compile_on_a_small_stack(sh, normc_cli, target, steps):
    body = f"""at, lanes = nl.program_id(0), nl.arange(0, 515)
m = lanes < n + at
{steps}
nl.store(p + (at * 515 + lanes), nl.load(p + (at * 515 + lanes), m) * 2, m)"""
    source = pointer_kernel(body)
    (sh / "k.py").write_text(source.text)
    command = [normc_cli, "compile", "k.py:f", *source.arguments, f"--target={target}"]
    limited = ["sh", "-c", 'ulimit -s 400 && exec "$@"', "sh", *command]
    subprocess.run(limited, cwd=sh.folder, env=sh.env, check=True, stdout=subprocess.DEVNULL)


def test_the_limit_on_private_memory_names_the_kernels_line(error_of):
    body = """lanes = nl.arange(0, 2**24)
v = nl.load(p + lanes)
for i in range(nl.program_id(0)): v = v / nl.sum(v)
nl.store(p + lanes, v)"""
    assert re.search(r"k\.py:4:\d+: error: .* a GPU allows 65536", error_of(pointer_kernel(body)))


def test_a_chain_of_norms_grows_in_proportion_on_a_cpu(sh):
    def count_lines(size):
        source = GROWING["norms"](size)
        (sh / "k.py").write_text(source.text)
        process = sh.succeeds("compile", "k.py:f", *source.arguments, "--target=cpu")
        return process.stdout.count("\n")

    assert count_lines(40) < 5 * count_lines(10)


def test_a_long_tile_is_changed_in_place_with_no_copy_only_if_its_offsets_cannot_repeat(error_of):
    body = """lanes = nl.arange(0, 2**24)
at = p + (n + lanes * 2)
nl.store(at, nl.load(at, lanes > 5) * 2, lanes > 5)"""
    assert "overwrites long tiles" in error_of(pointer_kernel(body.replace("* 2)", "* n)")))
    assert error_of(pointer_kernel(body)) == ""
