"""Programs that hold their chunks and wait for each other.

The simulator runs one block at a time, so there each group's first block waits in vain.
"""

import pytest
import torch
import torch.nn.functional as F
from harness import random
from tensor_support import assert_near, check_training, define, image

from normc import ops


def takes_one_pass(sh, *call):
    return "one pass" in sh.succeeds("explain", *call, "--target=sm_90").stdout


@pytest.mark.parametrize(
    ("dtype", "name"), [(torch.bfloat16, "bf16"), (torch.float64, "f64")], ids=str
)
def test_a_batch_norm_updates_its_running_statistics_once(sh, backend, dtype, name):
    assert takes_one_pass(sh, "batch_norm", f"x={name}[50,2,56,56]", "training=True")
    x = image(50, 2, 56, 56, dtype=dtype, device=backend.device)
    ours, right = (
        list(torch.full((2, 2), 0.5, dtype=each, device=backend.device))
        for each in (dtype, torch.float64)
    )
    check_training(
        lambda *given: ops.batch_norm(given[0], *ours, *given[1:], True, activation="silu"),
        lambda *given: F.silu(F.batch_norm(given[0], *right, *given[1:], True)),
        x,
        *random(2, 2, dtype=dtype, device=backend.device),
    )
    for actual, expected in zip(ours, right, strict=True):
        assert_near(actual, expected)


@pytest.mark.parametrize(
    "body",
    [
        "return x.softmax(1)",
        "y = F.layer_norm(x, x.shape[1:])\nreturn F.rms_norm(y.tanh(), x.shape[1:])",
        "size = x.abs().amax(1, True)\nreturn x / size, size",
    ],
)
def test_other_reductions(backend, body):
    check_training(*define(body), random(2, 140_000, device=backend.device))


@pytest.mark.parametrize("start", [0, 1])
def test_a_result_may_overwrite_the_input(backend, start):
    x = random(2 * 150_000 + 1, device=backend.device)[start:][:300_000].view(2, 1, -1)
    expected = F.group_norm(x.double(), 1)
    assert_near(ops.group_norm(x, 1, out=x), expected)


def test_a_nan_is_not_taken_for_a_missing_result(backend):
    x = random(2, 150_000, device=backend.device)
    x[0].view(torch.int32).fill_(-1)
    function, plain = define("return x - x.amax(1, True), x - x.sum(1, True) / 1000")
    for actual, expected in zip(function(x), plain(x.double()), strict=True):
        assert_near(actual, expected)


@pytest.mark.gpu
def test_kernels_that_crowd_each_other_out_end_with_the_same_bits():
    x = image(1, 32, 1024, 512, dtype=torch.bfloat16, device="cuda")

    def step():
        leaf, copy = x.detach().requires_grad_(), x.clone()
        (gradient,) = torch.autograd.grad(ops.group_norm(leaf, 8, activation="silu"), leaf, x)
        return gradient, ops.group_norm(copy, 4, out=copy)

    alone, results = step(), []
    torch.cuda.synchronize()
    for stream in [torch.cuda.Stream(priority=-(i % 3)) for i in range(12)] * 4:
        with torch.cuda.stream(stream):
            results.append(step())
    torch.cuda.synchronize()
    assert all(all(map(torch.equal, each, alone)) for each in results)
