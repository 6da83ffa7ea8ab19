"""NumPy arrays, and tensors of libraries that normc knows only through DLPack."""

import ml_dtypes
import numpy as np
import pytest
import torch
from exchange_table import TableTensor
from harness import FLOATS, assert_right, dtype_id, random, reference_rms_norm
from user_kernels import scale, unit_rows

import normc
from normc.ops import rms_norm


def to_numpy(tensor):
    if tensor.dtype == torch.bfloat16:
        return tensor.view(torch.uint16).numpy().view(ml_dtypes.bfloat16)
    return tensor.numpy()


@pytest.mark.parametrize("dtype", FLOATS, ids=dtype_id)
def test_numpy_arrays_give_a_numpy_array(dtype):
    x, weight = random(5, 1024, dtype=dtype), random(1024, dtype=dtype, seed=1)
    y = rms_norm(to_numpy(x), to_numpy(weight))
    assert type(y) is np.ndarray
    assert y.dtype == to_numpy(x).dtype
    assert y.flags.c_contiguous
    assert_right(torch.from_numpy(y.astype(np.float64)).to(dtype), reference_rms_norm(x, weight))


def test_pytorch_wins_among_mixed_libraries():
    x, factor = random(3, 8), random(8, seed=1)
    assert torch.equal(scale(x.numpy(), factor), x * factor)


def test_a_read_only_array_can_be_read_but_not_written():
    frozen, y = np.full((2, 100), 3, np.float32), np.zeros((2, 100), np.float32)
    frozen.flags.writeable = False
    unit_rows[(2,)](frozen, y, 100, 100, 0.0)
    np.testing.assert_allclose(y, 1, rtol=2**-22)
    assert (scale(frozen) == 6).all()
    with pytest.raises(normc.ArgumentError, match=r"(?s)(?=.*dst)(?=.*read-only)"):
        unit_rows[(2,)](y, frozen, 100, 100, 0.0)
    with pytest.raises(normc.ArgumentError, match="'out' is read-only"):
        scale(y, out=frozen)
    assert (frozen == 3).all()


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.ones(4, np.complex64), "dtype complex64"),
        (np.ones(4, object), "dtype object"),
        (np.array(["a"]), "dtype <U1"),
        (np.ones(4, ">f4"), "byte order"),
        (np.zeros(4, "i1,f4")["f1"], "strides"),
        (np.frombuffer(bytearray(17), np.float32, offset=1), "multiple of its element size"),
    ],
    ids=["complex", "object", "text", "big-endian", "packed", "unaligned"],
)
def test_an_unusable_array_is_an_error(array, message):
    with pytest.raises(normc.ArgumentError, match=f"(?s)(?=.*'x')(?=.*{message})"):
        scale(array)


def test_a_mask_is_not_silently_ignored():
    with pytest.raises(normc.ArgumentError, match="MaskedArray"):
        scale(np.ma.masked_less(random(3, 8).numpy(), 0))


class Modern:
    def __init__(self, tensor):
        self.tensor = tensor

    def __dlpack__(self, *, stream=None, max_version=None):
        self.stream = stream
        return self.tensor.__dlpack__(stream=stream, max_version=max_version)


class Legacy(Modern):
    def __dlpack__(self, stream=None):
        return self.tensor.__dlpack__(stream=stream)


@pytest.mark.skipif(torch.__version__ < "2.9", reason="needs a versioned capsule")
@pytest.mark.parametrize("wrap", [Modern, Legacy])
def test_any_dlpack_tensor_works_with_out(backend, wrap):
    x = random(3, 8, device=backend.device)
    out = Modern(torch.full_like(x, torch.nan))
    assert scale(wrap(x), out=out) is out
    assert torch.equal(out.tensor, x * 2)


@pytest.mark.skipif(np.__version__ < "2.1", reason="needs a versioned capsule")
def test_the_exchange_table_of_another_library():
    x, y = random(3, 8).numpy(), np.zeros((3, 8), np.float32)
    scale(TableTensor(x), out=TableTensor(y))
    assert (y == x * 2).all()


def test_results_of_an_unknown_library_must_be_given():
    with pytest.raises(normc.ArgumentError, match="pass them with out="):
        scale(Legacy(random(3, 8)))


def test_a_dlpack_method_that_returns_no_capsule_is_an_error():
    class Broken:
        def __dlpack__(self, **_):
            return 42

    with pytest.raises(normc.ArgumentError, match="no DLPack capsule"):
        scale(Broken())


@pytest.mark.gpu
def test_another_library_is_told_the_stream_of_the_launch():
    x = Modern(random(3, 8, device="cuda"))
    with torch.cuda.stream(side := torch.cuda.Stream()):
        scale(x, torch.ones(8, device="cuda"))
    assert x.stream == side.cuda_stream
