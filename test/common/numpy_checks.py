"""A script that checks an installed normc against float64, and needs no PyTorch."""

import math
import os

import ml_dtypes
import numpy as np

import normc

random = np.random.default_rng(0)


def assert_right(actual, expected, magnitude, terms):
    """Allows what `harness.assert_right` does: one rounding, and the working precision."""
    stored = ml_dtypes.finfo(actual.dtype)
    working = float(np.finfo(np.float64 if actual.itemsize == 8 else np.float32).eps)
    rounding = float(stored.eps) / 2 * np.maximum(abs(expected), float(stored.smallest_normal))
    allowed = rounding + (4 + math.log2(terms) / 2) * working * magnitude
    excess = abs(actual.astype(np.float64) - expected) / allowed
    assert excess.max() <= 1, f"{actual.dtype}{actual.shape}: {excess.max()} times the tolerance"


def draw(shape, dtype):
    values = random.standard_normal(shape).astype(dtype)
    return values, values.astype(np.float64)


def check_centred(actual, wide, axes, weight=1.0):
    rstd = 1 / np.sqrt(wide.var(axes, keepdims=True) + 1e-5)
    expected = (wide - wide.mean(axes, keepdims=True)) * rstd * weight
    magnitude = (abs(wide) + abs(wide).mean(axes, keepdims=True)) * rstd * abs(weight)
    assert_right(actual, expected, magnitude, wide.size // rstd.size)


def check_rows(dtype, rows, width):
    (x, wide), (weight, wide_weight) = draw((rows, width), dtype), draw(width, dtype)
    expected = wide / np.sqrt((wide * wide).mean(-1, keepdims=True) + 1e-6) * wide_weight
    margined = np.full((rows + 2, width), np.nan, dtype)
    assert_right(normc.ops.rms_norm(x, weight, out=margined[1:-1]), expected, abs(expected), width)
    assert np.isnan(margined[[0, -1]].astype(np.float32)).all(), "a store outside the output"
    check_centred(normc.ops.layer_norm(x, weight), wide, -1, wide_weight)


def check_channels(dtype):
    x, wide = draw((3, 8, 5, 7), dtype)
    check_centred(normc.ops.group_norm(x, 2).reshape(3, 2, -1), wide.reshape(3, 2, -1), -1)
    check_centred(normc.ops.batch_norm(x, None, None, training=True), wide, (0, 2, 3))


@normc.fuse
def softmax_over_two_axes(x):
    e = x.exp()
    return e / e.sum((0, 2), keepdim=True)


def check_tensor_function(dtype):
    x, wide = draw((3, 64, 40), dtype)
    expected = np.exp(wide) / np.exp(wide).sum((0, 2), keepdims=True)
    assert_right(softmax_over_two_axes(x), expected, expected, 3 * 40)


def check_error():
    try:
        normc.ops.rms_norm(np.ones((2, 4)), np.ones(3))
    except normc.ArgumentError as error:
        assert "'weight'" in str(error)
    else:
        raise AssertionError("a weight of the wrong width was taken")


if __name__ == "__main__":
    for dtype in (np.float16, ml_dtypes.bfloat16, np.float32, np.float64):
        check_rows(dtype, 5, 131)
    if os.environ["NORMC_TARGET"] == "cpu":
        check_rows(ml_dtypes.bfloat16, 130, 4096)  # on several threads
    check_channels(np.float32)
    check_tensor_function(np.float16)
    check_tensor_function(np.float64)
    check_error()
    print(os.confstr("CS_GNU_LIBC_VERSION"))
