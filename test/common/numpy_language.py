"""Runs a pointer-level kernel as plain Python on NumPy arrays, a program at a time."""

import dataclasses
import textwrap
from types import SimpleNamespace

import numpy as np
import torch

import normc


@dataclasses.dataclass
class Pointer:
    memory: np.ndarray
    offsets: object = 0

    def __add__(self, steps):
        return Pointer(self.memory, self.offsets + steps)


def _load(pointer, mask=True, other=0):
    return np.where(mask, pointer.memory[np.where(mask, pointer.offsets, 0)], other)


def _select(pointer, value, mask):
    offsets, value, mask = np.broadcast_arrays(pointer.offsets, value, mask)
    return offsets[mask], value[mask]


def _store(pointer, value, mask=True):
    pointer.memory.put(*_select(pointer, value, mask))


def _atomic_add(pointer, value, mask=True):
    found = _load(pointer, mask)
    np.add.at(pointer.memory, *_select(pointer, value, mask))
    return found


def _reduction(function):
    return lambda x, axis=None, keep_dims=False: function(x, axis, keepdims=keep_dims)


def _language(program):
    return SimpleNamespace(
        **{name: getattr(np, name) for name in ["arange", "zeros", "float64"]},
        **{name: _reduction(getattr(np, name)) for name in ["sum", "max", "min", "argmax", "mean"]},
        program_id=lambda axis: program,
        range=range,
        static_range=range,
        constexpr=None,
        load=_load,
        store=_store,
        atomic_add=_atomic_add,
    )


def check_kernel(backend, source, programs, *args, **options):
    """Compares all that `def f` leaves in its float64 arrays with what NumPy computes."""
    source = textwrap.dedent(source)
    header = "import normc\nimport normc.language as nl\n"
    kernel = normc.parse(header + source.replace("def ", "@normc.jit\ndef ")).f
    # An array that is passed twice stays one array.
    arrays = {id(arg): arg for arg in args if isinstance(arg, np.ndarray)}
    actual = {key: torch.tensor(array, device=backend.device) for key, array in arrays.items()}
    expected = {key: Pointer(array.copy()) for key, array in arrays.items()}
    kernel[(programs,)](*(actual.get(id(arg), arg) for arg in args), **options)
    for program in range(programs):
        scope = {"nl": _language(program)}
        exec(source, scope)
        scope["f"](*(expected.get(id(arg), arg) for arg in args))
    for key, pointer in expected.items():
        np.testing.assert_allclose(actual[key].cpu(), pointer.memory, rtol=1e-10, atol=1e-10)
