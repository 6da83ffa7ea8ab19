"""How a call binds and converts its arguments, and what it refuses."""

import sys

import ml_dtypes
import numpy as np
import pytest
import torch
from harness import random
from user_kernels import add_rms_norm, scale

import normc
import normc.language as nl

X = random(3, 8)


@normc.rowwise
def convert(x, dtype):
    return x.to(dtype)


def test_arguments_bind_by_position_keyword_or_default():
    assert torch.equal(scale(X), X * 2)
    assert torch.equal(scale(X, 3.0), X * 3)
    assert torch.equal(scale(factor=4.0, x=X), X * 4)
    assert torch.equal(scale(X, out=None, schedule=None, num_warps=None), X * 2)


def test_a_keyword_built_at_run_time_binds():
    out = torch.empty_like(X)
    assert scale(X, **{"".join(["fac", "tor"]): 4.0, "".join(["o", "ut"]): out}) is out
    assert torch.equal(out, X * 4)


def test_a_default_is_the_value_that_python_computed():
    factors = [0.5, 4.0]

    @normc.rowwise
    def scaled(x, factor=factors[1], *, dtype=torch.float64):
        return (x * factor).to(dtype)

    assert torch.equal(scaled(X), (X * 4).double())


def test_a_parameter_wins_over_a_launch_option_of_its_name():
    @normc.rowwise
    def blend(x, out, schedule, num_warps):
        return x * schedule + out * num_warps

    assert torch.equal(blend(X, out=X.clone(), schedule=2.0, num_warps=-1), X)


def test_many_parameters():
    names = [f"x{i}" for i in range(48)]
    text = f"import normc\n@normc.rowwise\ndef total({', '.join(names)}):\n"
    total = normc.parse(f"{text}    return {' + '.join(names)}\n").total
    assert total(*(torch.full((2, 4), i) for i in range(48))).unique().tolist() == [sum(range(48))]


@pytest.mark.parametrize(
    "factor", [np.float64(2), np.float32(2), np.float16(2), ml_dtypes.bfloat16(2), np.uint8(2), 2]
)
def test_a_numpy_scalar_is_a_number(factor):
    y = scale(X, factor)
    assert y.dtype == X.dtype
    assert torch.equal(y, X * 2)


def test_a_numpy_bool_is_a_compile_time_value():
    @normc.rowwise
    def maybe_both(x, both):
        return (x, -x) if both else x

    assert len(maybe_both(X, np.True_)) == 2
    assert torch.equal(maybe_both(X, np.False_), X)


@pytest.mark.parametrize(
    "dtype", [nl.bfloat16, torch.bfloat16, ml_dtypes.bfloat16, np.dtype(ml_dtypes.bfloat16)]
)
def test_a_dtype_of_any_library_is_an_argument(dtype):
    y = convert(X, dtype)
    assert y.dtype == torch.bfloat16
    assert torch.equal(y, X.bfloat16())


@pytest.mark.parametrize(
    ("args", "keywords", "message"),
    [
        ((), {}, "'x'"),
        ((X, 1.0, 2.0), {}, r"scale\(\) takes at most 2 arguments, but got 3"),
        ((X,), {"x": X}, "two values for 'x'"),
        ((X,), {"facter": 1.0}, r"no parameter 'facter'; it takes \(x, factor\)"),
        (([1.0],), {}, "'x' of scale.* not a list"),
        ((X, 1j), {}, "'factor' of scale.* not a complex"),
        ((X, np.timedelta64(1, "s")), {}, "'factor' of scale.* not a timedelta64"),
        ((X, torch.complex64), {}, "not the dtype complex64"),
        ((X, 2**63), {}, "'factor' does not fit"),
        ((X, "a\0b"), {}, "'factor' holds a NUL"),
        ((X, "\ud800"), {}, "'factor' holds a NUL or a surrogate"),
        ((1.0, 2.0), {}, "tensor"),
        ((X,), {"num_warps": 0}, "num_warps must be a positive integer, not 0"),
        ((X,), {"num_warps": 2.0}, "num_warps must be a positive integer, not 2.0"),
        ((X,), {"schedule": {}}, "schedule must be a normc.Schedule, not dict"),
        ((X,), {"out": [X]}, "'out' must be a tensor, not list"),
        ((X,), {"out": ()}, "'out' is empty"),
        ((X,), {"out": (X.clone(), X.clone())}, "result"),
        ((X,), {"out": torch.empty(3, 9)}, r"(?s)(?=.*3, ?9)(?=.*3, ?8)"),
        ((X,), {"out": X.double()}, "(?s)(?=.*float64)(?=.*float32)"),
        ((X,), {"out": torch.empty(8).expand(3, 8)}, "overlap"),
        ((X, torch.ones(7)), {}, r"(?s)(?=.*'x')(?=.*'factor')(?=.*7)(?=.*8)"),
        ((X, torch.ones(2, 8)), {}, r"(?s)(?=.*'x')(?=.*'factor')(?=.*2, ?8)(?=.*3, ?8)"),
    ],
)
def test_a_wrong_argument_is_an_error_that_names_the_cause(args, keywords, message):
    with pytest.raises(normc.ArgumentError, match=message):
        scale(*args, **keywords)


def test_out_must_have_an_entry_for_each_result():
    with pytest.raises(normc.ArgumentError, match="result"):
        add_rms_norm(X, X, X[0], out=torch.empty_like(X))


def test_an_unknown_target_is_an_error(monkeypatch):
    monkeypatch.setenv("NORMC_TARGET", "abacus")
    with pytest.raises(normc.ArgumentError, match="abacus"):
        scale(X)


@pytest.mark.parametrize("kind", [normc.Error, ValueError, TypeError])
def test_an_argument_error_is_caught_as_any_of_its_kinds(kind):
    with pytest.raises(kind):
        scale([])


@pytest.mark.parametrize("x", [X.clone(), X.numpy().copy()], ids=["torch", "numpy"])
def test_a_call_keeps_no_reference(x):
    out = x * 0
    before = sys.getrefcount(x), sys.getrefcount(out)
    y = scale(x)
    scale(x, out=out)
    with pytest.raises(normc.ArgumentError):
        scale(x, x[:, :3], out=out)
    assert (sys.getrefcount(x), sys.getrefcount(out)) == before
    unshared = x * 0
    assert sys.getrefcount(y) == sys.getrefcount(unshared)
