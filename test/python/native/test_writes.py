"""What a launch writes: autograd hears of it, and its library must have allowed it."""

import numpy as np
import pytest
import torch
from harness import random

import normc
import normc.language as nl
from normc import ops, serving


@normc.jit
def scatter(factor, source, stored, added, optional, WRITES: nl.constexpr = False):
    at = nl.arange(0, 8)
    v = nl.load(source + at) * factor
    nl.store(stored + at, v)
    nl.atomic_add(added + at, v)
    if WRITES:
        nl.store(optional + at, v)


def test_a_pointer_level_kernel_bumps_the_versions_of_what_it_writes_alone(backend):
    tensors = [torch.ones(2, 8, device=backend.device) for _ in range(4)]

    def versions_after(grid, **options):
        scatter[grid](2.0, *(tensor[1] for tensor in tensors), **options)
        return [tensor._version for tensor in tensors]

    assert versions_after((1,)) == [0, 1, 1, 0]
    assert versions_after((1,), WRITES=True) == [0, 2, 2, 1]
    assert versions_after((0,)) == [0, 2, 2, 1]


def test_a_backward_refuses_a_saved_tensor_that_an_atomic_has_changed():
    weight, saved = random(8).requires_grad_(), torch.ones(8)
    loss = (weight * saved).sum()
    scatter[(1,)](1.0, saved, np.ones(8, np.float32), torch.ones(8), None)
    loss.backward(retain_graph=True)
    scatter[(1,)](1.0, np.ones(8, np.float32), torch.ones(8), saved, None)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_fault_in_the_simulator_counts_as_a_write_and_a_refusal_does_not(monkeypatch):
    monkeypatch.setenv("NORMC_TARGET", "sim:sm_90")
    stored = torch.zeros(8)
    with pytest.raises(normc.CompileError):
        scatter[(1,)](1.0, torch.ones(8), stored, None, None)
    assert stored._version == 0
    with pytest.raises(normc.SimulatorError):
        scatter[(1,)](1.0, torch.ones(8), stored, torch.ones(4), None)
    assert stored._version == 1


def test_a_tensor_of_inference_mode_has_no_version_to_bump():
    with torch.inference_mode():
        stored = torch.zeros(8)
        scatter[(1,)](2.0, torch.ones(8), stored, torch.ones(8), None)
    assert stored.eq(2).all()


class Unversioned:
    """Like an array of JAX, which is immutable, and whose capsule has no place to say so."""

    def __init__(self, array):
        self.array, self.shape, self.strides = array, array.shape, array.strides

    def __dlpack__(self, **_):
        return self.array.__dlpack__()

    def reshape(self, *shape):
        return Unversioned(self.array.reshape(shape))


def frozen(array):
    view = array.view()
    view.flags.writeable = False
    return view


def ones(*shape):
    return np.ones(shape or (2, 8), np.float32)


def tuned(**options):
    configs = [normc.Config({"WRITES": writes}) for writes in (False, True)]
    return normc.autotune(configs, [], **options)(scatter)[(1,)]


WRITERS = {
    "out": lambda t: ops.rms_norm(ones(), out=t),
    "one of several": lambda t: ops.rms_norm(ones(), return_rstd=True, out=(t, None)),
    "several axes": lambda t: ops.layer_norm(ones(), ones(), out=t),
    "serving's out": lambda t: serving.rmsnorm(ones(), ones(8), out=t),
    "serving's input": lambda t: serving.fused_add_rmsnorm(t, ones(), ones(8)),
    "serving's residual": lambda t: serving.gemma_fused_add_rmsnorm(ones(), t, ones(8)),
    "store": lambda t: scatter[(1,)](2.0, ones(), t, ones(), None),
    "atomic": lambda t: scatter[(1,)](2.0, ones(), ones(), t, None),
    "autotune": lambda t: tuned()(2.0, ones(), t, ones(), ones()),
    "reset_to_zero": lambda t: tuned(reset_to_zero=["source"])(2.0, t, ones(), ones(), ones()),
}


@pytest.mark.parametrize("wrap", [Unversioned, frozen])
@pytest.mark.parametrize("writer", WRITERS)
def test_an_array_is_written_only_if_it_says_that_it_is_writable(writer, wrap):
    array = ones() * 3
    with pytest.raises(normc.ArgumentError, match="read-only"):
        WRITERS[writer](wrap(array))
    assert (array == 3).all()
    WRITERS[writer](array)
    assert (array != 3).any()


@pytest.mark.parametrize("wrap", [Unversioned, frozen])
def test_such_an_array_can_be_read(wrap):
    out = ones()
    scatter[(1,)](2.0, wrap(ones()), out, ones(), wrap(ones()))
    assert out.tolist() == [[2] * 8, [1] * 8]
    ops.rms_norm(wrap(ones() * -4), wrap(ones(8) * 3), 0.0, out=out)
    assert (out == -3).all()
