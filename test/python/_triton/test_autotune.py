"""`autotune`, `heuristics` and `from_triton`."""

import numpy as np
import pytest
import torch
from harness import random, run_python

import normc
import normc.language as nl
from normc import Config


@normc.jit
def accumulate(x, total, n, bias, BLOCK: nl.constexpr, HAS_BIAS: nl.constexpr, WASTE: nl.constexpr):
    nl.static_assert(BLOCK > 1, "too small")
    at = nl.program_id(0) * BLOCK + nl.arange(0, BLOCK)
    v = nl.load(x + at, at < n)
    for _ in range(WASTE):
        v = nl.maximum(v, nl.tanh(v) - 100)
    nl.atomic_add(total, nl.sum(v))
    nl.store(x + at, v + (nl.load(bias) if HAS_BIAS else 1), at < n)


SLOW, FAST, BROKEN = (Config({"BLOCK": b, "WASTE": w}) for b, w in [(8, 5000), (16, 0), (1, 0)])


def tuned(configs=(SLOW, FAST), **options):
    options = {"reset_to_zero": ["total"], "restore_value": ["x"]} | options
    inner = normc.heuristics({"HAS_BIAS": lambda a: a["bias"] is not None})(accumulate)
    return normc.autotune(configs, ["n"], **options)(inner)


def check(kernel, device="cpu", n=100, dtype=torch.float32):
    x = random(n, dtype=dtype, device=device).round()
    before, total = x.clone(), x.new_zeros(1)
    kernel[lambda a: (normc.cdiv(a["n"], a["BLOCK"]),)](x, total, n, bias=None)
    assert torch.equal(x, before + 1)
    assert total == before.sum()


def test_the_fastest_that_can_run_is_chosen_and_trials_leave_no_trace(backend):
    kernel = tuned([SLOW, BROKEN, FAST])
    check(kernel, backend.device)
    # The simulator's times say nothing, so it takes the first.
    assert kernel.best_config is (SLOW if backend.name == "sim" else FAST)


def test_it_tunes_again_only_for_a_new_key_or_dtype():
    trials = []
    kernel = tuned(post_hook=lambda arguments, exception: trials.append(arguments["n"]))
    counts = []
    for options in [{}, {}, {"n": 50}, {"dtype": torch.float64}, {"n": 50}]:
        check(kernel, **options)
        counts.append(len(trials))
    assert counts == [counts[0] * factor for factor in (1, 1, 2, 3, 3)]
    assert counts[0] > 0


def test_a_choice_is_kept_on_disk_and_a_damaged_one_is_made_again(cache_dir):
    def trials():
        seen = []
        check(tuned(post_hook=lambda arguments, exception: seen.append(1)))
        return len(seen)

    assert trials() > 0
    assert trials() == 0
    for entry in cache_dir.iterdir():
        entry.write_bytes(entry.read_bytes()[:-1] + b"0")
    assert trials() > 0


LEAST = 1


@normc.jit
def bounded(x, BLOCK: nl.constexpr, WASTE: nl.constexpr):
    nl.static_assert(BLOCK != LEAST)
    accumulate(x, x + 1, 1, None, BLOCK, False, WASTE)


def test_a_choice_on_disk_does_not_outlive_a_constant_or_a_body(monkeypatch):
    def choice(kernel):
        kernel = normc.autotune([SLOW, FAST], [])(kernel)
        kernel[(1,)](torch.ones(2))
        return kernel.best_config

    assert choice(bounded) is FAST
    monkeypatch.setitem(globals(), "LEAST", 16)
    assert choice(bounded) is SLOW
    source = "from normc import jit, language as nl\n@jit\n"
    source += "def k(x, BLOCK: nl.constexpr, WASTE: nl.constexpr): assert BLOCK == {}"
    assert choice(normc.parse(source.format(8)).k) is SLOW
    assert choice(normc.parse(source.format(16)).k) is FAST


def test_a_first_launch_resets_whether_or_not_its_choice_is_on_disk():
    for _ in range(2):
        total = torch.full([1], 5.0)
        tuned()[(1,)](torch.ones(1), total, 1, None)
        assert total == 1


def test_pruning_can_leave_nothing_to_time():
    def prune(configs, arguments, **keywords):
        return [config for config in configs if config.kwargs["BLOCK"] < arguments["n"] // 10]

    for pruning in [
        {"early_config_prune": prune},
        {"perf_model": lambda BLOCK, **others: BLOCK, "top_k": 1},
    ]:
        kernel = tuned(prune_configs_by=pruning)
        check(kernel)
        assert kernel.best_config is SLOW


def test_mistakes_name_their_cause():
    with pytest.raises(normc.CompileError, match="too small"):
        check(tuned([BROKEN, BROKEN]))
    with pytest.raises(normc.ArgumentError, match="no parameter 'totl'"):
        check(tuned(reset_to_zero=["totl"]))
    with pytest.raises(normc.ArgumentError, match="the call gives BLOCK, and so does a Config"):
        tuned()[(1,)](torch.ones(4), torch.ones(1), 4, None, BLOCK=4)
    with pytest.raises(normc.ArgumentError, match=r"expected a @normc\.jit kernel"):
        normc.heuristics({})(check)
    with pytest.raises(normc.ArgumentError, match=r"takes a @triton\.jit kernel, not a function"):
        normc.from_triton(check)


@pytest.mark.gpu
def test_nothing_is_timed_during_graph_capture():
    kernel, graph = tuned(), torch.cuda.CUDAGraph()
    x, total = torch.ones(16, device="cuda"), torch.zeros(1, device="cuda")
    with torch.cuda.graph(graph):
        kernel[(2,)](x, total, 16, None)
    graph.replay()
    assert total.item() == 16
    kernel[(2,)](x, total, 16, None)
    assert kernel.best_config is FAST


TRITON_SCRIPT = """
    import numpy as np
    import triton
    import triton.language as tl
    from triton.language.extra.libdevice import rsqrt

    import normc

    EPS: tl.constexpr = tl.constexpr(0.5)

    @triton.jit
    def mean_square(v, n):
        return tl.sum(v * v) / n

    @triton.heuristics({"DTYPE": lambda arguments: tl.float32})
    @triton.autotune([triton.Config({"BLOCK": n}) for n in (8, 64)], key=["n"], restore_value=["x"])
    @triton.jit
    def normalise(x, n, BLOCK: tl.constexpr, DTYPE: tl.constexpr):
        at = tl.arange(0, BLOCK)
        v = tl.load(x + at, at < n).to(DTYPE)
        tl.store(x + at, v * rsqrt(mean_square(v, n) + EPS), at < n)

    x = np.full(5, 2, np.float32)
    normc.from_triton(normalise)[(1,)](x, 5)
    np.testing.assert_allclose(x, 2 / 4.5**0.5, rtol=1e-6)
    print(normc.stats().compiles)
"""


def test_from_triton_takes_the_wrappers_and_a_second_process_compiles_nothing():
    pytest.importorskip("triton", "3.3", "before that, its autotune needs a GPU")
    assert run_python(TRITON_SCRIPT) == "2"
    assert run_python(TRITON_SCRIPT) == "0"


def test_keys_and_tensors_are_told_from_numpy_scalars_and_dtypes():
    @normc.autotune([normc.Config({})], key=["count", "dtype"])
    @normc.jit
    def fill(value, y, count, dtype):
        nl.store(y, nl.cast(value, dtype))

    y = torch.zeros(1)
    for dtype in (np.float16, np.float32, np.float32):
        for count in (torch.tensor(1), np.array(1, np.int64)):
            fill[(1,)](np.float32(2), y, count, dtype)
    assert {key[:3] for key in fill.cache} == {(y.device, (), t) for t in (np.float16, np.float32)}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"configs": [], "key": "mode"}, "'key' must be a list"),
        ({"configs": [{"BLOCK": 1}], "key": []}, "must be a Config, not a dict"),
    ],
)
def test_mistakes_in_the_decorator_are_named(options, cause):
    with pytest.raises(normc.ArgumentError, match=cause):

        @normc.autotune(**options)
        @normc.jit
        def kernel(mode):
            pass
