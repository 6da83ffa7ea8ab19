"""How the decorators find a function's source and the outside names that it uses."""

import copy
import gc
import inspect
import linecache
import math
import pickle
import runpy
import types
import weakref

import numpy as np
import pytest
import torch
from user_kernels import scale

import normc
import normc.language as nl
from normc.language import float64, maximum

ONES = np.ones((2, 4), np.float32)
FACTOR = 2.0


def value_of(kernel):
    (value,) = np.unique(kernel(ONES))
    return value


@normc.jit
def times_factor(v):
    return v * FACTOR


@normc.jit
def through_helper(v):
    return times_factor(v)


def test_a_rebound_global_is_seen_through_two_helpers(monkeypatch):
    @normc.rowwise
    def kernel(x):
        return through_helper(x)

    assert value_of(kernel) == 2
    monkeypatch.setitem(globals(), "FACTOR", 3.0)
    assert value_of(kernel) == 3


def test_a_rebound_helper_is_seen(monkeypatch):
    @normc.rowwise
    def kernel(x):
        return through_helper(x)

    @normc.jit
    def negate(v):
        return -v

    assert value_of(kernel) == 2
    monkeypatch.setitem(globals(), "times_factor", negate)
    assert value_of(kernel) == -1


def test_a_rebound_closure_value_is_seen_even_if_it_compares_equal():
    factor = 0.0

    @normc.rowwise
    def kernel(x):
        return x * factor

    assert not np.signbit(value_of(kernel))
    factor = -0.0
    assert np.signbit(value_of(kernel))


def test_each_link_of_a_dotted_name_is_watched():
    config = types.SimpleNamespace(norm=types.SimpleNamespace(factor=2.0))

    @normc.rowwise
    def kernel(x):
        return x * config.norm.factor

    assert value_of(kernel) == 2
    config.norm.factor = np.float32(3)
    assert value_of(kernel) == 3
    config.norm = types.SimpleNamespace(factor=4)
    assert value_of(kernel) == 4
    del config.norm.factor
    with pytest.raises(normc.CompileError, match=r"config\.norm\.factor"):
        kernel(ONES)


def test_a_new_object_of_the_same_value_compiles_and_loads_nothing():
    class Config:
        factor = property(lambda self: float("2.5"))

    config = Config()

    @normc.rowwise
    def kernel(x):
        return x * config.factor

    assert value_of(kernel) == 2.5
    before = normc.stats()
    assert value_of(kernel) == 2.5
    assert normc.stats() == before


def test_a_name_may_be_defined_after_the_function_and_a_failed_call():
    @normc.rowwise
    def kernel(x):
        return x * late

    with pytest.raises(normc.CompileError, match="late"):
        kernel(ONES)
    late = 5.0
    assert value_of(kernel) == 5


def test_a_local_hides_a_global():
    @normc.rowwise
    def kernel(x):
        FACTOR = 7.0
        return x * FACTOR

    assert value_of(kernel) == 7


def test_constants_of_other_modules_and_python_builtins():
    @normc.rowwise
    def kernel(x):
        return nl.minimum(x.to(torch.float64) * math.pi * max(1, 2), float("inf"))

    assert value_of(kernel) == 2 * math.pi


def test_the_language_is_recognised_under_any_name():
    language, biggest = nl, maximum

    @normc.rowwise
    def kernel(x):
        return biggest(language.abs(-x), normc.language.sum(x) * normc.cdiv(3, 2)).to(float64)

    assert kernel(ONES).dtype == np.float64
    assert value_of(kernel) == 8


def test_the_default_of_a_helper_keeps_the_value_that_it_had():
    def make(factor):
        @normc.jit
        def helper(v, by=factor):
            return v * by

        return helper

    helper = make(6.0)

    @normc.rowwise
    def kernel(x):
        return helper(x)

    assert value_of(kernel) == 6


def test_a_captured_tuple_may_hold_constants_helpers_builtins_and_tuples():
    steps = (times_factor, (nl.maximum, 5.0), nl.float64, ())

    @normc.rowwise
    def kernel(x):
        helper, (builtin, floor), dtype, _ = steps
        return (helper(x) + builtin(x, floor)).to(dtype)

    assert (value_of(kernel), kernel(ONES).dtype) == (7, np.float64)
    key, steps = kernel._key, (times_factor, (nl.maximum, 6.0), nl.float64, ())
    assert value_of(kernel) == 8
    assert kernel._key != key


def test_a_default_of_a_helper_may_be_a_list_that_holds_a_helper():
    parts = [times_factor, [3.0]]

    @normc.jit
    def helper(v, parts=parts):
        first = parts[0]
        return first(v) * parts[1][0]

    @normc.rowwise
    def kernel(x):
        return helper(x)

    assert value_of(kernel) == 6


def test_an_unusable_item_of_a_tuple_is_named():
    factors = (1.0, (2.0, [3.0]))

    @normc.rowwise
    def kernel(x):
        return x * factors[0]

    with pytest.raises(normc.CompileError, match=r"'factors\[1\]\[1\]': it is a list"):
        kernel(ONES)


@pytest.mark.parametrize(
    ("thing", "description"),
    [([1.0], "a list"), (ONES, "an ndarray"), (value_of, "without @normc.jit"), (2**70, "64 bits")],
    ids=["list", "array", "function", "integer"],
)
def test_an_unusable_name_is_an_error_only_where_it_is_used(thing, description):
    @normc.rowwise
    def kernel(x, use=False):
        return x * thing if use else x

    assert value_of(kernel) == 1
    line = kernel.__wrapped__.__code__.co_firstlineno + 2
    with pytest.raises(normc.CompileError, match=rf"decorators\.py:{line}:20: .*{description}"):
        kernel(ONES, True)


def test_mutual_recursion_is_an_error():
    @normc.rowwise
    def ping(x):
        return pong(x)

    @normc.rowwise
    def pong(x):
        return ping(x)

    for kernel in (ping, pong, ping):
        with pytest.raises(normc.CompileError, match="recurs"):
            kernel(ONES)


CELL = "import normc\n@normc.rowwise\ndef triple(x):\n    return x * 3\n"


def test_a_kernel_typed_in_a_notebook(monkeypatch):
    # IPython registers each cell like this.
    name = "<ipython-input-1-0123456789ab>"
    monkeypatch.setitem(linecache.cache, name, (len(CELL), None, CELL.splitlines(True), name))
    scope = {}
    exec(compile(CELL, name, "exec"), scope)
    assert value_of(scope["triple"]) == 3


def test_a_kernel_without_source_is_an_error_that_points_to_parse():
    scope = {}
    exec(compile(CELL, "<no source>", "exec"), scope)
    with pytest.raises(normc.CompileError, match=r"normc\.parse"):
        scope["triple"](ONES)


@pytest.mark.parametrize("edited", [CELL.replace("3", "70"), "#\n" * 3 + CELL, ""])
def test_an_edit_after_the_import_changes_nothing(tmp_path, edited):
    path = tmp_path / "edited.py"
    path.write_text(CELL)
    triple = runpy.run_path(path)["triple"]
    path.write_text(edited)
    assert value_of(triple) == 3


def test_another_function_at_the_same_line_is_not_compiled_in_its_place(tmp_path):
    path, scope = tmp_path / "edited.py", {}
    path.write_text(CELL.replace("triple", "other"))
    exec(compile(CELL, path, "exec"), scope)
    triple = scope["triple"]
    with pytest.raises(normc.CompileError, match="reload"):
        triple(ONES)


@pytest.mark.parametrize(
    "thing", [lambda x: x, len, 3, scale], ids=["lambda", "len", "3", "kernel"]
)
def test_only_a_def_can_be_decorated(thing):
    with pytest.raises(normc.ArgumentError, match="written with def"):
        normc.rowwise(thing)


def test_a_kernel_passes_for_its_function():
    assert (scale.__name__, scale.__doc__) == ("scale", "Multiplies by a factor.")
    assert str(inspect.signature(scale)) == "(x, factor=2.0)"
    assert copy.deepcopy(scale) is scale
    assert pickle.loads(pickle.dumps(scale)) is scale


def test_a_kernel_in_a_reference_cycle_is_collected():
    def make():
        config = types.SimpleNamespace(factor=2.0)

        @normc.rowwise
        def kernel(x):
            return x * config.factor

        config.kernel = kernel
        assert value_of(kernel) == 2
        return weakref.ref(kernel)

    reference = make()
    gc.collect()
    assert reference() is None


def test_names_are_normalised_as_in_python(tmp_path):
    micro = "\N{MICRO SIGN}"
    path = tmp_path / "micro.py"
    path.write_text(
        f"import normc\n{micro}0 = 2\n@normc.rowwise\ndef f(x, {micro}=1, unit='{micro}m'):\n"
        f"    return x * {micro} + {micro}0 if unit == '{micro}m' else x\n"
        f"def call(x): return f(x, {micro}=3, unit='{micro}m')\n",
        encoding="utf-8",
    )
    assert value_of(runpy.run_path(path)["call"]) == 5


def test_a_constexpr_converts_as_its_value_does():
    assert (float(nl.constexpr(0.5)), int(nl.constexpr(2.5)), "abc"[nl.constexpr(1)]) == (
        0.5,
        2,
        "b",
    )
