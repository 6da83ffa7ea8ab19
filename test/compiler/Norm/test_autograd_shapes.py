"""Gradients for every width, row count, broadcast and layout."""

import pytest
import torch
from autograd_support import (
    ADD_RMS_NORM,
    LAYER_NORM,
    RMS_NORM,
    Formula,
    check_gradients,
    gradients_of,
    leaves,
    random_gradients,
)
from harness import random

import normc


@pytest.mark.parametrize("width", [1, 3, 64, 1000, 4099, 65537, 2**20])
def test_any_width(backend, width):
    if backend.name == "sim" and width > 65537:
        pytest.skip("streams as 65537 does, and takes the simulator too long")
    check_gradients(
        LAYER_NORM, *leaves(backend, (3 if width < 65537 else 2, width), *[[width]] * 2)
    )


def test_any_row_count_with_one_compile(backend):
    many = [1031, 5003] if backend.name == "sim" else [65535, 65536, 65537]
    check_gradients(LAYER_NORM, *leaves(backend, (4, 4), (4,), (4,)))
    before = normc.stats().compiles
    for rows in [1, 2, 7, 255, *many]:
        check_gradients(LAYER_NORM, *leaves(backend, (rows, 4), (4,), (4,)))
    assert normc.stats().compiles == before


BROADCASTS = {
    "shared": [(2, 3, 16), (16,), (1, 1, 16)],
    "per head": [(7, 3, 16), (3, 16), (3, 16)],
    "per sample": [(3, 7, 16), (3, 1, 16), (3, 1, 16)],
    "per head and per sample": [(5, 3, 16), (3, 16), (5, 1, 16)],
    "per head and shared": [(5, 3, 16), (3, 16), (16,)],
    "alternate axes": [(2, 3, 4, 5, 8), (3, 1, 5, 8), (2, 1, 4, 1, 8)],
    "none": [(5, 16), (5, 16), (5, 16)],
    "the input": [(16,), (5, 16), (3, 1, 16)],
    "one row": [(16,), (16,), (16,)],
    "per-row scalars": [(5, 3, 16), (5, 3, 1), (3, 1)],
    "shared scalars": [(5, 3, 16), (), (1,)],
    "per head over many rows": [(301, 3, 4), (3, 4), (4,)],
}


@pytest.mark.parametrize("pattern", BROADCASTS)
def test_a_broadcast_operand_gets_the_sum_of_its_gradients(backend, pattern):
    check_gradients(LAYER_NORM, *leaves(backend, *BROADCASTS[pattern]))


def test_broadcasts_of_rows_that_stream(backend):
    args = leaves(backend, (3, 2, 300), (2, 300), (3, 1, 1))
    streamed = normc.Schedule(BLOCK_SIZE_N=128)
    check_gradients(LAYER_NORM, *args, schedule=streamed, _backward_schedule=streamed)


def test_an_expanded_operand_gets_a_gradient_for_each_copy(backend):
    x, weight = leaves(backend, (5, 16), (16,))
    check_gradients(RMS_NORM, x, weight.expand(5, 16))


VIEWS = {
    "transposed": lambda make: (make(64, 4).T, make(64)),
    "every other weight": lambda make: (make(4, 64), make(128)[::2]),
    "half of each row": lambda make: (make(4, 128)[:, :64], make(64)),
    "heads of a fused qkv": lambda make: (make(3, 6 * 128)[:, 256:512].view(3, 2, 128), make(128)),
    "one element in": lambda make: (make(257)[1:].view(4, 64), make(65)[1:]),
}


@pytest.mark.parametrize("view", VIEWS)
def test_each_operand_has_its_own_strides(backend, view):
    check_gradients(RMS_NORM, *leaves(backend, (4, 64), (64,)))
    args = VIEWS[view](lambda *shape: random(*shape, device=backend.device, seed=shape[0]))
    for gradient in check_gradients(RMS_NORM, *(arg.requires_grad_() for arg in args)):
        assert gradient.is_contiguous()


GRADIENTS = {
    "stride 0": lambda make: make(1, 1).expand(4, 64),
    "one row": lambda make: make(64).expand(4, 64),
    "stride 2": lambda make: make(4, 128)[:, ::2],
    "transposed": lambda make: make(64, 4).T,
}


@pytest.mark.parametrize("layout", GRADIENTS)
def test_an_incoming_gradient_has_its_own_strides(backend, layout):
    dy = GRADIENTS[layout](lambda *shape: random(*shape, device=backend.device, seed=9))
    check_gradients(RMS_NORM, *leaves(backend, (4, 64), (64,)), incoming=[dy])


def test_rows_that_are_2_to_the_31_elements_apart(backend):
    # Only the pages that are written take up host memory.
    buffer = torch.empty(2**31 + 128, dtype=torch.float16, device=backend.device)
    x, dy = (buffer.as_strided((2, 64), (2**31, 1), start) for start in (0, 64))
    x.copy_(random(2, 64, seed=1))
    dy.copy_(random(2, 64, seed=2))
    check_gradients(RMS_NORM, x.detach().requires_grad_(), *leaves(backend, (64,)), incoming=[dy])


def test_an_empty_batch_gives_zero_gradients_with_no_launch(backend):
    args = leaves(backend, (3, 0, 2520), (3, 0, 2520), (3, 1, 2520))
    before = normc.stats().compiles
    results = ADD_RMS_NORM.kernel(*args)
    # This mode fills new tensors with NaNs.
    torch.use_deterministic_algorithms(True)
    try:
        gradients = gradients_of(results, args, random_gradients(results))
    finally:
        torch.use_deterministic_algorithms(False)
    for gradient, operand in zip(gradients, args, strict=True):
        assert torch.equal(gradient, torch.zeros_like(operand))
    assert normc.stats().compiles == before


def test_rows_of_no_elements_still_give_a_scalar_its_gradient(backend):
    args = leaves(backend, (3, 0), (1,))
    y = Formula("def f(x, s): return nl.sum(x) + 2 * s").kernel(*args)
    dx, ds = gradients_of(y, args, [torch.ones_like(y)])
    assert dx.shape == (3, 0)
    assert ds.tolist() == [6]


@pytest.mark.parametrize(("rows", "width"), [(1, 8), (700, 8), (9, 70_000)])
def test_a_weight_that_is_not_used_may_be_all_that_needs_a_gradient(backend, rows, width):
    (weight,) = leaves(backend, (width,))
    y = Formula("def f(x, weight): return x").kernel(
        random(rows, width, device=backend.device), weight
    )
    torch.use_deterministic_algorithms(True)  # It fills new tensors with NaNs.
    try:
        (gradient,) = gradients_of(y, [weight], [torch.ones_like(y)])
    finally:
        torch.use_deterministic_algorithms(False)
    assert torch.equal(gradient, torch.zeros_like(weight))
