"""The trials of `autotune` leave no trace, and its hooks mean what Triton's do."""

import numpy as np
import pytest
import torch

import normc
import normc.language as nl
from normc import Config
from normc._core import _native
from normc._triton import _shadows


@normc.jit
def step(source, target, count, spare, n, first=0, SPARE: nl.constexpr = False):
    at = first + nl.arange(0, 16)
    nl.store(target + at, nl.load(source + at, at < first + n) + 1, at < first + n)
    nl.atomic_add(count, 1.0)
    if SPARE:  # This is the slow one.
        v = nl.load(spare)
        for _ in range(200_000):
            v = nl.maximum(v, nl.tanh(v) - 100)
        nl.store(spare, v + 1)


def tuned(configs=None, kernel=step, **options):
    configs = configs or [Config({"SPARE": True}), Config({"SPARE": False})]
    return normc.autotune(configs, [], **options)(kernel)[(1,)]


class Foreign:
    """An array that has nothing but DLPack."""

    def __init__(self, tensor):
        self.array = tensor.numpy()

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)


LIBRARIES = [
    pytest.param(lambda t: t, "cpu", id="torch"),
    pytest.param(lambda t: t, "cuda", id="cuda", marks=pytest.mark.gpu),
    pytest.param(torch.Tensor.numpy, "cpu", id="numpy"),
    pytest.param(
        Foreign,
        "cpu",
        id="other",
        marks=pytest.mark.skipif(np.__version__ < "2.1", reason="needs a versioned capsule"),
    ),
]
# With a post_hook the trials run in place, and are undone.
both_ways = pytest.mark.parametrize(
    "options", [{}, {"post_hook": lambda *_, **__: None}], ids=["on copies", "in place"]
)


@both_ways
@pytest.mark.parametrize(("wrap", "device"), LIBRARIES)
@pytest.mark.parametrize("stride", [1, 3])
def test_a_kernel_is_applied_once_to_all_between_a_views_ends(wrap, device, stride, options):
    whole, count, spare = (torch.zeros(n, device=device) for n in (20, 1, 1))
    view = whole[2:12:stride]
    tuned(**options)(wrap(view), wrap(view), wrap(count), wrap(spare), 10)
    assert whole.tolist() == [0] * 2 + [1] * 10 + [0] * 8
    assert (count.item(), spare.item(), spare._version) == (1, 0, 0)


@both_ways
def test_arrays_of_two_libraries_may_share_memory_and_run_backwards(options):
    whole = torch.zeros(12)
    backwards = whole.numpy()[9::-1]
    tuned(**options)(backwards, backwards, whole[10:], whole[11:], 10, -9)
    assert whole.tolist() == [1] * 11 + [0]


@pytest.mark.parametrize("wrap", [lambda t: t, torch.Tensor.numpy], ids=["torch", "numpy"])
def test_a_copy_keeps_the_values_the_aliasing_and_the_alignment(wrap):
    whole, apart = torch.arange(40.0), torch.zeros(1)
    args = (*(wrap(whole)[start : start + 10] for start in (3, 21, 35)), wrap(apart), 10)
    shadows = _shadows.Shadows(step, args, {})
    moved, *others = shadows.offsets
    assert moved and moved % 256 == 0
    assert others == [moved, moved, 0]
    assert _native.time_launch(step, args, (), (1,), shadows.offsets) > 0
    assert whole.tolist() == list(range(40))
    shadows.copy_back()
    assert whole[21:31].tolist() == list(range(4, 14))


def test_what_another_writes_during_a_trial_is_kept():
    whole, launches = torch.zeros(4, 2), []

    def grid(arguments):
        launches.append(whole[:, 1].add_(1))
        return (1,)

    kernel = normc.autotune([Config({}), Config({}, num_warps=2)], [])(step)
    kernel[grid](whole[:, 0], whole[:, 0], torch.zeros(1), None, 1)
    assert len(launches) > 2
    assert whole.T.tolist() == [[1, 0, 0, 0], [len(launches)] * 4]


def test_wrappers_inside_may_decide_what_is_written():
    x, count, spare = torch.zeros(4), torch.zeros(1), torch.zeros(1)
    inner = normc.autotune([Config({"first": 0}), Config({"first": 0}, num_warps=2)], [])(step)
    inner = normc.heuristics({"SPARE": lambda a: True, "spare": lambda a: spare})(inner)
    tuned([Config({"n": 4}), Config({"n": 4}, num_warps=2)], inner)(x, x, count)
    assert (x.tolist(), count.item(), spare.item()) == ([1] * 4, 1, 1)


def test_the_hooks_run_in_tritons_order_and_see_each_trial():
    x, count, log = torch.zeros(4), torch.zeros(1), []

    def note(name):
        return lambda arguments, **options: log.append((name, arguments["count"].item(), *options))

    configs = [Config({}, num_warps=warps, pre_hook=note("config")) for warps in (1, 2)]
    tuned(configs, pre_hook=note("pre"), post_hook=note("post"))(x, x, count, None, 4)
    trial = [("config", 0), ("pre", 0), ("post", 1, "exception")]
    assert log == trial * 14 + [("pre", 0, "reset_only"), ("config", 0)]
    assert count == 1


@pytest.mark.parametrize("target", ["cpu", "sim:sm_90"])
def test_reset_to_zero_comes_before_the_first_launch_alone(target, monkeypatch):
    monkeypatch.setenv("NORMC_TARGET", target)
    x, count = torch.zeros(4), torch.full([1], 5.0)
    launch = tuned([Config({}), Config({}, num_warps=2)], reset_to_zero=["count"])
    for expected in (1, 2):
        launch(x, x, count, None, 4)
        assert count == expected


def test_with_no_room_for_a_copy_the_first_configuration_runs_once(monkeypatch):
    def refuse(*_):
        raise torch.OutOfMemoryError

    x, count, spare = torch.zeros(4), torch.zeros(1), torch.zeros(1)
    monkeypatch.setattr(torch.Tensor, "new_empty", refuse)
    tuned()(x, x, count, spare, 4)
    assert (x.tolist(), count.item(), spare.item()) == ([1] * 4, 1, 1)


@pytest.mark.parametrize("wrap", [lambda t: t, torch.Tensor.numpy], ids=["torch", "numpy"])
def test_a_compiled_function_may_be_the_first_to_launch(wrap):
    x, count, launch = torch.zeros(4), torch.zeros(1), tuned()

    @torch.compile(backend="eager")
    def function(x, count, spare):
        launch(x, x, count, spare, 4)

    function(wrap(x), wrap(count), wrap(torch.zeros(1)))
    assert (x.tolist(), count.item()) == ([1] * 4, 1)
