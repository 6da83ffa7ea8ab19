"""The benchmark's method: what it refuses to time, what it rotates, and what it reports."""

import json
import subprocess
import sys
import weakref
from dataclasses import asdict, replace
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from tools.bench import accuracy
from tools.bench.__main__ import parse_arguments, select_cases
from tools.bench.cases import MODES, Case
from tools.bench.devices import Cpu, Gpu
from tools.bench.kernels import interleave, measure_case
from tools.bench.operations import OPERATIONS
from tools.bench.operations.common import as_tuple
from tools.bench.operations.fla_peer import without_hopeless
from tools.bench.results import CaseResult, Report, Timing
from tools.bench.sweep.measure import Point, Sweep, measure_points
from tools.bench.sweep.plot import plot
from tools.bench.sweep.summary import summarise
from tools.bench.table import format_report
from tools.bench.training import as_training

ROOT = Path(__file__).resolve().parents[3]
RMS = OPERATIONS["rms"]
CASE = Case("custom", "rms", 8, 512)
TRAINING_CASE = replace(CASE, mode="training")
GPU_PEERS = {"liger": "liger_kernel", "fla": "fla"}


@pytest.fixture(params=[Cpu, pytest.param(Gpu, marks=pytest.mark.gpu)], ids=["cpu", "cuda"])
def bench_device(request):
    """A device that claims a small cache, so that a few input sets exceed it."""
    device = request.param()
    device.cache_bytes = 32 * 1024
    return device


def measure(device, case=CASE, **loaders):
    operation = replace(RMS, contenders=loaders)
    return measure_case(device, case, operation, list(loaders), torch.bfloat16, rounds=2)


def with_last_element(y, value):
    y[-1, -1:].fill_(value)
    return y


WRONG = {
    "not normalised": lambda x, w: x * w,
    "no weight": lambda x, w: RMS.formula(x, torch.ones_like(w)),
    "one element off": lambda x, w: with_last_element(RMS.formula(x, w), 100.0),
    "one NaN": lambda x, w: with_last_element(RMS.formula(x, w), torch.nan),
    "wrong dtype": lambda x, w: RMS.formula(x, w).float(),
    "wrong shape": lambda x, w: RMS.formula(x, w)[None],
}


@pytest.mark.parametrize("mistake", WRONG)
def test_a_wrong_result_is_not_timed(bench_device, mistake):
    result = measure(bench_device, right=RMS.contenders["torch"], wrong=lambda _: WRONG[mistake])
    assert len(result.timings["right"].samples_us) == 2
    assert result.timings["wrong"].median_us is None
    assert result.timings["wrong"].error.startswith("WrongResultError")


def with_gradients(change):
    """A contender whose result is right, and whose backward pass gives `change(dy, dx, dw)`."""

    class Norm(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, w):
            ctx.save_for_backward(x, w)
            return RMS.formula(x, w)

        @staticmethod
        def backward(ctx, dy):
            x, w = (tensor.float() for tensor in ctx.saved_tensors)
            rstd = x.square().mean(-1, keepdim=True).rsqrt()
            unit, scaled = x * rstd, dy * w
            dx = rstd * (scaled - unit * (unit * scaled).mean(-1, keepdim=True))
            return change(dy, dx, (dy * unit).sum(0))

    return lambda _: Norm.apply


WRONG_BACKWARD = {
    "dx too large": (lambda dy, dx, dw: (dx * 1.05, dw), "gradient of input 0"),
    "one NaN": (lambda dy, dx, dw: (with_last_element(dx, torch.nan), dw), "gradient of input 0"),
    "dw too small": (lambda dy, dx, dw: (dx, dw * 0.95), "gradient of input 1"),
    "no dw": (lambda dy, dx, dw: (dx, None), "not have been used"),
    "dx written over dy": (lambda dy, dx, dw: (dy.copy_(dx), dw), "overwrites"),
}


@pytest.mark.parametrize("mistake", WRONG_BACKWARD)
def test_a_wrong_backward_pass_is_not_timed_and_spoils_no_other(bench_device, mistake):
    change, message = WRONG_BACKWARD[mistake]
    right = with_gradients(lambda dy, dx, dw: (dx, dw))
    result = measure(bench_device, TRAINING_CASE, wrong=with_gradients(change), right=right)
    assert message in result.timings["wrong"].error
    assert len(result.timings["right"].samples_us) == 2


def rms(v):
    return v.square().mean(-1, keepdim=True).sqrt()


def centre(v):
    return v - v.mean(-1, keepdim=True)


# Each has the right results, and lacks one term of a gradient.
MISSING_TERM = {
    "rms": lambda x, w: x / rms(x).detach() * w,
    "layer": lambda x, w, b: (x - x.mean(-1, keepdim=True).detach()) / rms(centre(x)) * w + b,
    "add_rms": lambda x, r, w: ((x + r) / rms(x + r).detach() * (1 + w), x + r),
    "gated_rms": lambda x, g, w: x / rms(x).detach() * w * g * g.sigmoid(),
}


@pytest.mark.parametrize("op", OPERATIONS)
def test_a_missing_term_of_a_gradient_shows_even_in_wide_rows(op):
    def rounded_once(*inputs):
        results = as_tuple(MISSING_TERM[op](*(tensor.float() for tensor in inputs)))
        return tuple(result.bfloat16() for result in results)

    step = as_training(replace(OPERATIONS[op], contenders={"wrong": lambda _: rounded_once}))
    inputs = step.make_inputs(8, 131072, torch.bfloat16, torch.Generator().manual_seed(0))
    with pytest.raises(accuracy.WrongResultError, match="gradient of input 0"):
        accuracy.Reference(step, inputs).check(step.contenders["wrong"](None)(*inputs))


@pytest.mark.parametrize("mode", ["forward", "training"])
@pytest.mark.parametrize("op", OPERATIONS)
def test_the_contenders_compute_the_same_op(bench_device, op, mode):
    # torch.compile would take seconds, and runs the formula that the others are checked against.
    on_gpu = bench_device.torch_device.type == "cuda"
    names = ["normc", "torch"]
    names += [name for name, module in GPU_PEERS.items() if on_gpu and find_spec(module)]
    names = [name for name in names if name in OPERATIONS[op].contenders]
    case = Case("custom", op, 8, 640, mode)
    result = measure_case(bench_device, case, OPERATIONS[op], names, torch.bfloat16, rounds=1)
    assert {name: timing.error for name, timing in result.timings.items()} == dict.fromkeys(names)


@pytest.mark.parametrize(
    ("op", "forward", "training"),
    [("rms", 2, 5), ("layer", 2, 5), ("add_rms", 4, 8), ("gated_rms", 3, 8)],
)
def test_the_limit_is_a_copy_of_the_tensors_that_must_move(op, forward, training):
    device = Cpu()
    device.max_input_sets = 2
    device.calls_per_loop = lambda bytes_per_call: 4
    device.seconds = lambda replay: 8e-6  # four copies of two passes each
    limits = [
        measure_case(device, Case("custom", op, 8, 64, mode), OPERATIONS[op], [], torch.float32, 1)
        for mode in ("forward", "training")
    ]
    assert [result.limit.median_us for result in limits] == [forward, training]


def test_a_replay_that_writes_nothing_is_not_timed(bench_device):
    def record_nothing(loop):
        loop()
        return lambda: None

    bench_device.record = record_nothing
    with pytest.raises(accuracy.WrongResultError, match="nan"):
        measure(bench_device)


@pytest.mark.parametrize("dtype", accuracy.TOLERANCES, ids=str)
def test_rounding_before_the_weight_passes_the_check(dtype):
    x, weight = RMS.make_inputs(256, 1024, dtype, torch.Generator().manual_seed(1))
    accuracy.Reference(RMS, (x, weight)).check(RMS.formula(x, torch.ones_like(weight)) * weight)


def test_a_missing_peer_is_reported_and_the_others_are_timed(bench_device):
    def missing(device):
        raise ModuleNotFoundError("No module named 'peer'\nand a second line")

    result = measure(bench_device, peer=missing, torch=RMS.contenders["torch"])
    assert result.timings["peer"].error == "ModuleNotFoundError: No module named 'peer'"
    assert len(result.timings["torch"].samples_us) == 2


def test_inputs_and_outputs_rotate_through_more_than_the_cache(bench_device):
    inputs, outputs, alive = [], weakref.WeakValueDictionary(), []

    def spy(x, weight):
        inputs.append(x.data_ptr())
        alive.append(len(outputs))
        outputs[len(inputs)] = y = RMS.formula(x, weight)
        return y

    result = measure(bench_device, spy=lambda _: spy)
    sets = result.input_sets
    assert result.exceeds_cache
    assert sets * CASE.rows * CASE.width * 2 > bench_device.cache_bytes
    assert len(set(inputs[-sets:])) == sets
    assert inputs[-sets:] == inputs[-2 * sets : -sets]
    assert alive[-sets:] == [sets - 1] * sets


def test_inputs_that_cannot_exceed_the_cache_are_flagged(bench_device):
    bench_device.max_input_sets = 2
    assert not measure(bench_device).exceeds_cache


@pytest.mark.parametrize(("block", "warps"), [(4096, [2, 4, 8]), (8192, [4, 8]), (32768, [8])])
def test_fla_keeps_every_candidate_that_could_win(block, warps):
    configs = [SimpleNamespace(num_warps=count) for count in (2, 4, 8)]
    assert [config.num_warps for config in without_hopeless(configs, {}, BD=block)] == warps


def test_contenders_take_turns():
    order = []

    def sampler(name, seconds):
        samples = iter(seconds)
        return lambda: order.append(name) or next(samples)

    timings = interleave({"a": sampler("a", [1, 9, 2]), "b": sampler("b", [5, 4, 3])}, rounds=3)
    assert "".join(order) == "abbaab"
    assert (timings["a"].median_us, timings["b"].median_us) == (2e6, 4e6)


def report_of(**timings):
    result = CaseResult(CASE, 2, True, Timing(90.0), timings)
    return Report("Card", "cuda", "graphs", "bfloat16", {"liger": None}, list(timings), [result])


def test_the_table_compares_with_the_best_peer_and_names_failures():
    report = report_of(
        normc=Timing(96.0), torch=Timing(150.0), compile=Timing(120.0), liger=Timing(error="broke")
    )
    lines = [" ".join(line.split()) for line in format_report(report).splitlines()]
    assert "rms 8x512 90.00 96.00 150.0 120.0 failed 1.250x 93.8%" in lines
    assert "liger not installed" in lines
    assert "liger failed on every row: broke" in lines
    assert not report.ours_failed()


def test_the_geometric_mean_covers_the_standard_cases_that_have_a_ratio():
    def result(group, mode, ours, *peers):
        timings = {"normc": ours, "torch": Timing(peers[0]), "fla": Timing(peers[1])}
        return CaseResult(replace(CASE, group=group, mode=mode), 2, True, Timing(1.0), timings)

    report = report_of(normc=Timing(1.0), torch=Timing(1.0), fla=Timing(1.0))
    report.cases += [
        result("standard", "training", Timing(10.0), 40.0, 50.0),
        result("standard", "training", Timing(10.0), 30.0, 10.0),
        result("standard", "training", Timing(error="broke"), 10.0, 10.0),
        result("awkward", "training", Timing(10.0), 90.0, 90.0),
        result("standard", "forward", Timing(10.0), 9.0, 20.0),
    ]
    assert [line for line in format_report(report).splitlines() if "mean" in line] == [
        "forward vs best peer, 1 of 14 standard cases: geometric mean 0.900x, lowest 0.900x",
        "training vs best peer, 2 of 14 standard cases: geometric mean 2.000x, lowest 1.000x",
    ]


def test_ops_and_modes_select_cases():
    options = "--cases standard,decode --shape 3x5 --ops add_rms --modes training,forward"
    assert [str(case) for case in select_cases(parse_arguments(options.split()))] == [
        "add_rms 16384x4096 training",
        "add_rms 8192x7168 training",
        "add_rms 3x5 training",
        "add_rms 16384x4096",
        "add_rms 8192x7168",
        "add_rms 32x4096",
        "add_rms 3x5",
    ]


def test_only_a_failure_of_normc_fails_the_run():
    assert report_of(normc=Timing(error="broke"), torch=Timing(1.0)).ours_failed()


def run_bench(*arguments):
    command = [sys.executable, "-m", "tools.bench", *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)


def test_a_run_prints_a_table_and_writes_every_sample(tmp_path):
    file = tmp_path / "new" / "bench.json"
    options = "--device cpu --cases overheads --shape 64x1000 --dtype float32 --peers torch,liger"
    result = run_bench(*options.split(), "--ops", "rms", "--rounds", 3, "--json", file)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "rms 64x1000 training" in result.stdout
    assert "No GPU was used" in result.stdout
    assert "Liger runs only on a GPU" in result.stdout

    report = json.loads(file.read_text())
    assert (report["format"], report["dtype"]) == (2, "float32")
    assert [case["case"]["mode"] for case in report["cases"]] == ["forward", "training"]
    for case in report["cases"]:
        samples = {name: len(timing["samples_us"]) for name, timing in case["timings"].items()}
        assert samples == {"normc": 3, "torch": 3, "liger": 0}
    assert [len(row["timings"]["normc"]["samples_us"]) for row in report["overheads"]] == [3, 3, 3]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--shape", "0x8"], "'0x8' is not ROWSxWIDTH"),
        (["--peers", "torch,other"], "'other' is not one of torch, compile, liger, fla"),
        (["--ops", "group"], "'group' is not one of rms, layer, add_rms, gated_rms"),
        (["--modes", "backward"], "'backward' is not one of forward, training"),
        (["--cases", "decode", "--modes", "training"], "nothing to time"),
        (["--rounds", "0"], "'0' is not a positive integer"),
        (["--cases", "none"], "nothing to time"),
    ],
)
def test_a_bad_option_is_refused(arguments, message, capsys):
    with pytest.raises(SystemExit):
        parse_arguments(arguments)
    assert message in capsys.readouterr().err


def test_an_op_between_products_is_checked_as_strictly(bench_device):
    case = replace(CASE, group="between")
    result = measure(
        bench_device, case, right=RMS.contenders["normc"], wrong=lambda _: WRONG["no weight"]
    )
    assert result.timings["right"].median_us > 0
    assert result.timings["wrong"].error.startswith("WrongResultError")


def test_a_sweep_names_what_is_under_its_target_and_is_drawn(bench_device, tmp_path):
    points = [Point("rms", "bfloat16", n, mode) for n in (64, 75) for mode in MODES]
    sweep = Sweep("Card", {}, list(measure_points(bench_device, points, ["torch"], 1 << 14)))
    assert [set(point.speeds) for point in sweep.points] == [{"limit", "normc", "torch"}] * 4
    for point, share in zip(points, [0.95, 0.9, 0.92, 0.89], strict=True):
        point.speeds["normc"] = share * point.speeds["limit"]
    text = summarise(sweep)
    assert "1 of 2 are under 93%\n  rms bfloat16 75 92.0%" in text
    assert "0 of 2 are under 88%" in text
    plot(Sweep.from_json(json.loads(json.dumps(asdict(sweep)))), tmp_path / "sweep.svg")
    assert "rms, training" in (tmp_path / "sweep.svg").read_text()
