"""`normc tune`, and the table that it keeps."""

import json
from pathlib import Path

import pytest
import torch
from harness import CHECK_IN_CHILD, run_python

CALL = ["rms_norm", "x=f32[?,96]", "weight=f32[96]"]
FIXTURE = Path(__file__).parents[2] / "fixtures" / "tuning-1.json"


@pytest.fixture
def sh(sh):
    sh.env["NORMC_TUNING_FILE"] = str(sh / "table.json")
    return sh


def read_entries(sh):
    return json.loads((sh / "table.json").read_text())["entries"]


def choose(sh, schedule, *options):
    """Leaves an entry with this schedule, whatever the timings were."""
    sh.succeeds("tune", *CALL, *options)
    entries = [entry | {"schedule": schedule} for entry in read_entries(sh)]
    (sh / "table.json").write_text(json.dumps({"version": 2, "entries": entries}))


def test_each_call_has_one_entry(sh):
    for options in ([], ["--backward"], []):
        assert "schedule(s) timed" in sh.succeeds("tune", *CALL, *options).stdout
    first, second = read_entries(sh)
    assert first["call"] != second["call"]
    for entry in (first, second):
        assert entry["width"] == 96
        assert 0 < entry["microseconds"] <= entry["default_microseconds"]


def test_an_entry_serves_its_own_call_alone(sh):
    choose(sh, "vector_width=2")
    assert "vector_width      2" in sh.succeeds("explain", *CALL).stdout
    for other in (
        ["rms_norm", "x=f32[?,192]", "weight=f32[192]"],
        ["rms_norm", "x=f16[?,96]", "weight=f32[96]"],
        [*CALL, "--backward"],
        [*CALL, "--schedule", "vector_width=4"],
        [*CALL, "--target", "sim:sm_90"],
    ):
        assert "vector_width      2" not in sh.succeeds("explain", *other).stdout, other


def write_kernel(sh, name, value):
    (sh / "k.py").write_text(f"import normc\n@normc.rowwise\ndef {name}(x): return {value}\n")
    return f"k.py:{name}", "x=f32[?,96]"


def is_tuned(sh, *call):
    return "vector_width      2" in sh.succeeds("explain", *call).stdout


def rewrite_entries(sh, version):
    """Gives each the schedule that `is_tuned` looks for."""
    entries = [entry | {"schedule": "vector_width=2"} for entry in read_entries(sh)]
    if version == 1:
        entries = [{k: v for k, v in entry.items() if k != "meaning"} for entry in entries]
    (sh / "table.json").write_text(json.dumps({"version": version, "entries": entries}))


def test_an_entry_follows_a_kernels_meaning_and_not_its_name(sh):
    sh.succeeds("tune", *write_kernel(sh, "f", "x * 2"))
    rewrite_entries(sh, version=2)
    assert is_tuned(sh, *write_kernel(sh, "renamed", "x * 2  # doubled"))
    assert not is_tuned(sh, *write_kernel(sh, "f", "x * 3"))
    sh.succeeds("tune", *write_kernel(sh, "f", "x * 3"))
    assert len(read_entries(sh)) == 2


def test_an_entry_of_version_1_serves_its_name_until_it_is_tuned_again(sh):
    call = write_kernel(sh, "f", "x * 2")
    sh.succeeds("tune", *call)
    rewrite_entries(sh, version=1)
    assert is_tuned(sh, *call)
    sh.succeeds("tune", *call)
    assert [bool(entry["meaning"]) for entry in read_entries(sh)] == [True]


def test_a_built_in_kernels_entry_of_version_1_serves_no_namesake(sh):
    sh.succeeds("tune", *CALL)
    rewrite_entries(sh, version=1)
    assert is_tuned(sh, *CALL)
    (sh / "k.py").write_text("@rowwise\ndef rms_norm(x, weight, eps=1e-6): return x * weight\n")
    assert not is_tuned(sh, "k.py:rms_norm", *CALL[1:])


def test_an_entry_also_serves_the_forward_of_training(sh):
    choose(sh, "vector_width=3")
    script = """
        import torch, normc, warnings

        with warnings.catch_warnings(record=True) as caught:
            normc.ops.rms_norm(torch.ones(2, 96, requires_grad=True), torch.ones(96))
        print(*(warning.message for warning in caught))
    """
    assert "tune it again" in run_python(script, NORMC_TUNING_FILE=sh / "table.json")


def test_python_runs_the_tuned_schedule(sh):
    def count_compiles():
        script = CHECK_IN_CHILD, "check(96); print(normc.stats().compiles)"
        return run_python(*script, NORMC_TUNING_FILE=sh / "table.json")

    assert [count_compiles(), count_compiles()] == ["1", "0"]
    choose(sh, "vector_width=2")
    assert [count_compiles(), count_compiles()] == ["1", "0"]


def test_a_schedule_that_no_longer_runs_gives_way_to_the_default(sh):
    choose(sh, "vector_width=3")
    process = sh.succeeds("run", "rms_norm", "x=f32[2,96]", "weight=f32[96]", "-o", "y.npy")
    assert "tune it again" in process.stderr


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"version": 1, "entries": [{"width"', "is damaged"),
        ('{"version": 1, "entries": [{}]}', "is damaged"),
        ("[]", "is damaged"),
        (
            FIXTURE.read_text().replace('"aligned"', '"straight"'),
            "aligned, peeled, unaligned or transposed",
        ),
        ('{"version": 1e300}', "is damaged"),
        ('{"version": 3}', "has version 3"),
    ],
)
def test_a_bad_table_is_neither_used_nor_overwritten(sh, text, cause):
    (sh / "table.json").write_text(text)
    assert cause in sh.fails("tune", *CALL)
    assert cause in sh.succeeds("run", "rms_norm", "x=f32[2,96]", "-o", "y.npy").stderr


def test_calls_are_named_as_in_version_1(sh):
    """Entries are found by these words, so new ones would need a migration."""
    sh.succeeds("tune", "rms_norm", "x=bf16[?,96]", "weight=bf16[96]")
    sh.succeeds("tune", "rms_norm", "x=f32[?,96]", "weight=f32[96]", "--backward")
    stored = json.loads(FIXTURE.read_text())["entries"]
    assert [entry["call"] for entry in read_entries(sh)] == [entry["call"] for entry in stored]


def test_a_table_of_version_1_is_kept_whole(sh):
    (sh / "table.json").write_bytes(FIXTURE.read_bytes())
    before = read_entries(sh)
    sh.succeeds("tune", *CALL)
    assert [entry for entry in read_entries(sh) if entry["width"] != 96] == before != []


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["rms_norm", "x=f32[8,96]"], "write their number as ?"),
        ([*CALL, "--target", "sim:sm_90"], "cannot time"),
        (["k.py:number_programs", "ids=i64[?]", "squares=i64[?]"], "normc.autotune"),
    ],
)
def test_what_cannot_be_timed_is_refused(sh, arguments, cause):
    assert cause in sh.fails("tune", *arguments)


@pytest.mark.gpu
def test_a_gpu_runs_what_was_tuned_for_it(sh):
    target = ["--target", "hip" if torch.version.hip else "cuda"]
    choose(sh, "threads_per_row=2", *target)
    assert "threads_per_row   2" in sh.succeeds("explain", *CALL, *target).stdout
    assert "schedule(s) timed" in sh.succeeds("tune", *CALL, *target, "--backward").stdout
