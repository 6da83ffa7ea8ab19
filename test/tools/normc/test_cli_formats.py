"""How the `normc` command reads and encodes .npy and .safetensors files."""

import io
import json
import os
import struct

import ml_dtypes
import numpy as np
import pytest
from cli_support import assert_close, rms_norm
from safetensors.numpy import load_file, save, save_file

NPY_DTYPES = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]


def random_values(sh, dtype, shape=(3, 5)):
    dtype = np.dtype(dtype)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        return sh.rng.integers(limits.min, limits.max, shape, dtype)
    values = sh.rng.standard_normal(shape)
    return values > 0 if dtype.kind == "b" else values.astype(dtype)


def npy_of(values, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, values, version)
    return file.getvalue()


def npy(header, data=b""):
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header.encode() + data


def npy_with_shape(shape, data=b""):
    return npy(f"{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}}}", data)


def safetensors(header, size=0):
    text = (header if isinstance(header, str) else json.dumps(header)).encode()
    return struct.pack("<Q", len(text)) + text + bytes(size)


def entry(begin=0, end=8, shape=(2,), dtype="F32"):
    return {"dtype": dtype, "shape": shape, "data_offsets": [begin, end]}


def read_back(sh, source):
    sh.succeeds("run", "k.py:copy", f"x={source}", "-o", "y.npy")
    return sh.load("y.npy")


def refusal(sh, name, content):
    (sh / name).write_bytes(content)
    message = sh.fails("run", "k.py:copy", f"x={name}", "-o", "y.npy")
    assert message.startswith(f"normc: error: x: cannot read '{name}': ")
    return message


@pytest.mark.parametrize("dtype", NPY_DTYPES)
def test_npy_keeps_every_dtype_in_either_byte_order(sh, dtype):
    x = random_values(sh, dtype)
    for order in "<>":
        np.save(sh / "x.npy", x.astype(x.dtype.newbyteorder(order)))
        np.testing.assert_array_equal(read_back(sh, "x.npy"), x, strict=True)


@pytest.mark.parametrize("dtype", [*NPY_DTYPES, ml_dtypes.bfloat16])
def test_safetensors_keeps_every_dtype(sh, dtype):
    x = random_values(sh, dtype)
    save_file({"anything": x}, sh / "x.safetensors", metadata={"format": "np", "a": "b"})
    sh.succeeds("run", "k.py:copy", "x=x.safetensors", "-o", "y.safetensors")
    np.testing.assert_array_equal(load_file(sh / "y.safetensors")["result"], x, strict=True)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_every_npy_version_is_read(sh, version):
    x = random_values(sh, "f4", (7,))
    (sh / "x.npy").write_bytes(npy_of(x, version))
    np.testing.assert_array_equal(read_back(sh, "x.npy"), x, strict=True)


@pytest.mark.parametrize("shape", [(3, 5), (2, 3, 1, 4)])
def test_fortran_order_is_read(sh, shape):
    x = random_values(sh, "f8", shape)
    np.save(sh / "x.npy", np.asfortranarray(x.astype(">f8")))
    np.testing.assert_array_equal(read_back(sh, "x.npy"), x, strict=True)


def test_a_pointer_kernel_sees_a_fortran_file_in_row_major_order(sh):
    x = random_values(sh, "f4", (4, 6))
    np.save(sh / "x.npy", np.asfortranarray(x))
    arguments = ["src=x.npy", "dst=f32[4,6]", "stride=6", "N=6", "eps=1e-6"]
    sh.succeeds("run", "k.py:unit_rows", *arguments, "--grid", "4", "-o", "y.npy")
    assert_close(sh.load("y.npy"), rms_norm(x))


@pytest.mark.parametrize(
    "header",
    [
        '{ "shape":(2,3),"fortran_order":False,\t"descr":"=f4"}',
        "{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3, ),\n}",
    ],
)
def test_npy_headers_of_other_writers_are_read(sh, header):
    x = random_values(sh, "f4", (2, 3))
    (sh / "X.NPY").write_bytes(npy(header, x.tobytes()))
    np.testing.assert_array_equal(read_back(sh, "X.NPY"), x)


BAD_NPY = {
    "the file is empty": b"",
    "magic string": b"1.0,2.0,3.0\n",
    "zip archive": b"PK\3\4" + bytes(40),
    "version 4.0": b"\x93NUMPY\4\0" + bytes(40),
    "claims 4294967295 bytes": b"\x93NUMPY\2\0\xff\xff\xff\xff{",
    "ends inside its header": b"\x93NUMPY\1\0\xff\xff{",
    "describes 8 bytes of data, but it holds 7": npy_with_shape("(2,)", bytes(7)),
    "trailing bytes": npy_with_shape("(2,)", bytes(9)),
    "describes 4000000000000000 bytes": npy_with_shape((10**15,)),
    "f32[4294967296,4294967296] overflows": npy_with_shape((2**32, 2**32)),
    "f32[0,4611686018427387904] overflows": npy_with_shape((0, 2**62)),
    "'shape' must be a list of integers": npy_with_shape((-1, 2)),
    "integers from 0 to 2^63 - 1": npy_with_shape((2**64,)),
    "damaged header: '{'descr'": npy_with_shape("(" * 60_000),
    "65 axes": npy_with_shape((1,) * 65, bytes(4)),
    "of descr, fortran_order and shape": npy("{'descr': '<f4', 'fortran_order': False}"),
    "'{'?[2J': 1}' is not": npy("{'\x1b[2J': 1}"),
    "'fortran_order': 0": npy("{'descr': '<f4', 'fortran_order': 0, 'shape': ()}"),
    "'{'descr' is not a dictionary": npy("{'descr"),
    "'<c8' is not supported": npy_of(np.zeros(2, np.complex64)),
    "'|O' is not supported": npy_of(np.array([None])),
    "structured array": npy_of(np.zeros(2, [("a", "f4")])),
    "cannot name bfloat16: use a .safetensors": npy_of(np.zeros(2, ml_dtypes.bfloat16)),
}


@pytest.mark.parametrize("cause", BAD_NPY)
def test_a_bad_npy_file_is_refused_with_the_cause(sh, cause):
    assert cause in refusal(sh, "x.npy", BAD_NPY[cause])


BAD_SAFETENSORS = {
    "it is a .npy file": npy_of(np.zeros(2)),
    "claims 18446744073709551615 bytes": b"\xff" * 16,
    "ends inside its header": struct.pack("<Q", 99_000_000) + b"{}",
    "not a JSON object": safetensors("[]"),
    "invalid JSON": safetensors('{"x": {'),
    "a number overflows": safetensors('{"x": {"shape": [1e999]}}'),
    "too many items": safetensors('{"x": {"shape": ' + "[" * 1_000_000),
    "holds no tensors": safetensors({"__metadata__": None}),
    "an object of strings": safetensors({"__metadata__": {"a": 1}, "x": entry()}, 8),
    "described by an object": safetensors({"x": [1]}),
    "appears twice": safetensors(json.dumps({"x": entry(), "y": entry()}).replace('y"', 'x"'), 8),
    "'dtype' must be a string": safetensors({"x": entry(dtype=4)}, 8),
    "'x': 'shape' must be": safetensors({"x": entry(shape=[-2])}, 8),
    "'y': 'shape' must be": safetensors({"x": entry(), "y": entry(8, 16, [2.0])}, 16),
    "'data_offsets' must be a list": safetensors({"x": entry(end=2**63)}, 8),
    "a start and an end": safetensors({"x": entry(8, 0)}, 8),
    "takes 12 bytes, but 'data_offsets' spans 8": safetensors({"x": entry(shape=[3])}, 8),
    "overflows 64 bits": safetensors({"x": entry(0, 0, [2**32, 2**32])}),
    "'y' overlaps": safetensors({"x": entry(), "y": entry(4, 12)}, 12),
    "'y' comes after a gap": safetensors({"x": entry(), "y": entry(12, 20)}, 20),
    "truncated: its header describes 16": safetensors({"x": entry(), "y": entry(8, 16)}, 15),
    "describes 4000000000000000 bytes": safetensors({"x": entry(0, 4 * 10**15, [10**15])}),
    "trailing bytes": safetensors({"x": entry()}, 9),
    "'C64' of 'x' is not supported": safetensors({"x": entry(shape=[1], dtype="C64")}, 8),
}


@pytest.mark.parametrize("cause", BAD_SAFETENSORS)
def test_a_bad_safetensors_file_is_refused_with_the_cause(sh, cause):
    assert cause in refusal(sh, "x.safetensors", BAD_SAFETENSORS[cause])


@pytest.mark.parametrize(
    ("name", "content"),
    [("x.npy", npy_of(np.ones(3))), ("x.safetensors", save({"x": np.ones(3)}))],
    ids=["npy", "safetensors"],
)
def test_a_file_cut_anywhere_is_refused(sh, name, content):
    for size in range(1, len(content), 5):
        assert "truncated" in refusal(sh, name, content[:size])


@pytest.mark.parametrize("make", [os.mkdir, os.mkfifo])
def test_an_input_must_be_a_regular_file(sh, make):
    make(sh / "x.npy")
    assert "not a regular file" in sh.fails("run", "k.py:copy", "x=x.npy", "-o", "y.npy")


def test_a_tensor_is_chosen_by_key_else_by_parameter(sh):
    tensors = {name: random_values(sh, "f4") for name in ["a", "x", "layers.0:w.npy"]}
    save_file(tensors, sh / "m.safetensors")
    np.testing.assert_array_equal(read_back(sh, "m.safetensors"), tensors["x"])
    for key, values in tensors.items():
        np.testing.assert_array_equal(read_back(sh, f"m.safetensors:{key}"), values)


@pytest.mark.parametrize(("source", "wanted"), [("m.safetensors", "x"), ("m.safetensors:c", "c")])
def test_a_missing_key_lists_those_present(sh, source, wanted):
    save_file({"a": np.ones(2), "b": np.ones(2)}, sh / "m.safetensors")
    message = sh.fails("run", "k.py:copy", f"x={source}", "-o", "y.npy")
    assert f"no tensor named '{wanted}'" in message
    assert "'a', 'b'" in message


def test_an_unsupported_dtype_elsewhere_in_the_file_does_no_harm(sh):
    x = random_values(sh, "f4", (2,))
    header = {"q": entry(0, 3, [3], "F8_E8M0"), "x": entry(3, 11)}
    (sh / "m.safetensors").write_bytes(safetensors(header, 3) + x.tobytes())
    np.testing.assert_array_equal(read_back(sh, "m.safetensors"), x)
