"""Tensor functions under torch.compile and torch.export."""

import copy

import pytest
import torch
import torch.nn.functional as F
from harness import random
from tensor_support import assert_near, check_training, image, order_of

import normc
from normc import nn, ops

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


@pytest.fixture(autouse=True)
def fresh_dynamo():
    torch.compiler.reset()


@normc.fuse
def pooled(x, weight, groups=2):
    g = x.reshape(x.shape[0], groups, -1)
    y = (g - g.mean(-1, keepdim=True)).reshape(x.shape) * weight[:, None, None]
    return y[..., ::2], y.sum()


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("layout", ["contiguous", "channels_last"])
@pytest.mark.parametrize("compiler", ["aot_eager", "inductor"])
def test_one_graph_serves_any_image_size(compiler, layout, device):
    def ours(x, weight, bias):
        return ops.group_norm(x, 2, weight, bias, activation="silu")

    function = torch.compile(ours, backend=compiler, fullgraph=True, dynamic=True)
    for stance, shape in [("default", (3, 8, 5, 6)), ("fail_on_recompile", (4, 8, 9, 7))]:
        x = image(*shape, layout=layout, device=device)
        with torch.compiler.set_stance(stance):
            y, dx, *_ = check_training(
                function,
                lambda x, w, b: F.silu(F.group_norm(x, 2, w, b)),
                x,
                *(random(8, device=device, seed=seed) for seed in (1, 2)),
            )
        assert order_of(y) == order_of(dx) == order_of(x)


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_users_function_has_results_of_other_shapes(dynamic):
    function = torch.compile(
        lambda x, w: pooled(x, w, 2), backend="aot_eager", fullgraph=True, dynamic=dynamic
    )
    for shape in [(3, 4, 5, 6), (2, 4, 7, 9), (1, 4, 1, 1)]:
        check_training(function, pooled.__wrapped__, image(*shape), random(4, seed=1))


@pytest.mark.parametrize("compiler", ["eager", "aot_eager", "inductor"])
def test_running_statistics_are_updated_once_a_step(compiler):
    module = nn.BatchNorm2d(8, activation="relu")
    twin = copy.deepcopy(module)
    function = torch.compile(module, backend=compiler, fullgraph=True)
    for seed, trains in enumerate([True, True, False]):
        x = image(3, 8, 4, 5, seed=seed)
        module.train(trains), twin.train(trains)
        y, expected = function(x), twin(x)
        (y.square().sum() + expected.square().sum()).backward()
        assert torch.equal(y, expected)
    assert all(map(torch.equal, module.buffers(), twin.buffers()))
    assert torch.equal(module.weight.grad, twin.weight.grad)


def test_out_and_dim_work_in_a_graph():
    def function(x, out):
        return ops.rms_norm(x, dim=(1, 2), out=out)

    x, out = image(2, 4, 6), torch.full((2, 4, 6), torch.nan)
    torch.compile(function, backend="aot_eager", fullgraph=True)(x, out)
    assert_near(out, F.rms_norm(x.double(), (4, 6), eps=1e-6))


@pytest.mark.parametrize("strict", [False, True])
def test_an_exported_program_takes_other_sizes_and_layouts(strict, tmp_path):
    model = torch.nn.Sequential(nn.GroupNorm(2, 8, activation="silu"), nn.BatchNorm2d(8))
    free = torch.export.Dim.DYNAMIC
    shapes = [{0: free, 2: free, 3: free}]
    program = torch.export.export(model, (image(3, 8, 4, 5),), dynamic_shapes=shapes, strict=strict)
    torch.export.save(program, tmp_path / "model.pt2")
    loaded = torch.export.load(tmp_path / "model.pt2").module()
    for layout in ("contiguous", "channels_last"):
        x = image(2, 8, 7, 9, layout=layout)
        assert torch.equal(loaded(x), model(x))
    torch.testing.assert_close(loaded.state_dict(), model.state_dict(), rtol=0, atol=0)


def test_checkpointing_recomputes_a_tensor_function():
    def checkpointed(x, weight):
        return torch.utils.checkpoint.checkpoint(pooled, x, weight, use_reentrant=False)

    check_training(checkpointed, pooled.__wrapped__, image(3, 4, 5, 6), random(4, seed=1))
