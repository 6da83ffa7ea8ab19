"""The modules stand in for those of `torch.nn`, on PyTorch's own samples and in its tools."""

import copy
import inspect
import pickle

import pytest
import torch
from harness import random
from patch_support import NormAct
from tensor_support import assert_near, image

import normc
from normc import nn

NAMES = [name for name in nn.__all__ if hasattr(torch.nn, name) and name != "SyncBatchNorm"]
every_module = pytest.mark.parametrize("name", NAMES)


@pytest.fixture(scope="module")
def module_infos():
    pytest.importorskip("expecttest")
    # The import seeds the generator, and would freeze PyTorch's flags for every later test.
    with torch.random.fork_rng([]), pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch.backends, "disable_global_flags", lambda: None)
        from torch.testing._internal.common_modules import module_db
    return {info.module_cls: info for info in module_db}


def samples_of(infos, name, device="cpu", dtype=torch.float32, training=True):
    info = infos[getattr(torch.nn, name)]
    torch.manual_seed(0)
    samples = info.module_inputs_func(
        info, device=device, dtype=dtype, requires_grad=True, training=training
    )
    assert samples
    return samples


def build(cls, sample, **options):
    return cls(*sample.constructor_input.args, **sample.constructor_input.kwargs | options)


def public_attributes(module):
    return {name: value for name, value in vars(module).items() if not name.startswith("_")}


@every_module
@pytest.mark.parametrize("training", [True, False], ids=["training", "evaluation"])
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_pytorchs_samples(module_infos, name, training, device):
    for sample in samples_of(module_infos, name, device, training=training):
        ours = build(getattr(nn, name), sample, device=device).train(training)
        theirs = build(getattr(torch.nn, name), sample, dtype=torch.float64).train(training)
        assert isinstance(ours, type(theirs))
        assert public_attributes(theirs).items() <= public_attributes(ours).items()
        torch.testing.assert_close(
            ours.state_dict(), theirs.state_dict(), check_dtype=False, check_device=False
        )
        for seed, parameter in enumerate(ours.parameters()):
            parameter.data.copy_(random(*parameter.shape, seed=seed))
        theirs.load_state_dict(ours.state_dict())

        (x,) = sample.forward_input.args
        wide = x.detach().cpu().double().requires_grad_()
        y, expected = ours(x), theirs(wide)
        assert_near(y.cpu(), expected)
        dy = random(*y.shape, seed=9)
        gradients = torch.autograd.grad(y, [x, *ours.parameters()], dy.to(device))
        right = torch.autograd.grad(expected, [wide, *theirs.parameters()], dy.double())
        for actual, value in zip(gradients, right, strict=True):
            assert_near(actual.cpu(), value)
        for actual, value in zip(ours.buffers(), theirs.buffers(), strict=True):
            assert_near(actual.cpu().float(), value.double())


@every_module
def test_the_arguments_are_pytorchs(module_infos, name):
    ours, theirs = getattr(nn, name), getattr(torch.nn, name)
    for method in "__init__", "forward":
        own, stock = (inspect.signature(getattr(cls, method)).parameters for cls in (ours, theirs))
        assert [(p.name, p.kind) for p in own.values()][: len(stock)] == [
            (p.name, p.kind) for p in stock.values()
        ]
    arguments = samples_of(module_infos, name)[0].constructor_input.args
    assert type(torch.nn.utils.skip_init(ours, *arguments)) is ours


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_an_eps_of_none_is_the_machine_epsilon(dtype):
    x = random(4, 32, dtype=dtype) * torch.finfo(dtype).eps ** 0.5
    expected = torch.nn.functional.rms_norm(x.double(), [32], eps=torch.finfo(dtype).eps)
    assert_near(nn.RMSNorm(32, None, dtype=dtype)(x), expected)


@pytest.mark.parametrize("kind", [nn.RMSNorm, nn.LayerNorm])
def test_a_module_without_parameters_checks_the_shape(kind):
    with pytest.raises(normc.ArgumentError, match=r"does not end in \(2, 8\)"):
        kind((2, 8), 1e-5, False)(random(4, 8))


def test_layer_norm_takes_its_input_by_either_name():
    module, x = nn.LayerNorm(8), random(3, 8)
    assert torch.equal(module(input=x), module(x=x))
    with pytest.raises(normc.ArgumentError, match="one tensor"):
        module(x, x)


class _EveryNorm(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.batch, self.gated = nn.BatchNorm2d(8, activation="relu"), nn.RMSNormGated(6)
        self.others = torch.nn.Sequential(
            nn.GroupNorm(2, 8),
            nn.InstanceNorm2d(8),
            nn.LayerNorm(6),
            nn.RMSNorm(6),
            nn.SimpleRMSNorm(6),
        )

    def forward(self, x):
        return self.gated(self.others(self.batch(x, residual=x)), x, prenorm=True)[0]


@pytest.mark.parametrize("training", [True, False])
def test_symbolic_trace_keeps_each_module_whole(training):
    model, x = _EveryNorm(), image(3, 8, 5, 6)
    model.others[2].register_forward_hook(lambda module, inputs, y: y + 1)
    traced = torch.fx.symbolic_trace(copy.deepcopy(model))
    assert sum(node.op == "call_module" for node in traced.graph.nodes) == 6
    assert torch.equal(traced.train(training)(x), model.train(training)(x))
    with pytest.raises(normc.ArgumentError, match="put it in a Sequential"):
        torch.fx.symbolic_trace(model.others[3])


@pytest.mark.parametrize("name", ["LayerNorm", "RMSNorm"])
def test_a_jagged_tensor_and_its_gradient(name):
    parts = [torch.randn(rows, 6, dtype=torch.float64) for rows in (2, 5)]
    x = torch.nested.nested_tensor(parts, layout=torch.jagged, requires_grad=True)
    ours, stock = (getattr(p, name)(6, 1e-5, dtype=x.dtype) for p in (normc.nn, torch.nn))
    y, dense = ours(x), torch.cat(parts).requires_grad_()
    (y + x).values().sin().sum().backward()
    (stock(dense) + dense).sin().sum().backward()
    torch.testing.assert_close(y.values(), stock(dense))
    torch.testing.assert_close(x.grad.values(), dense.grad)


@pytest.mark.parametrize("duplicate", [lambda layer: layer, copy.deepcopy], ids=["new", "copy"])
def test_an_encoder_layer_calls_a_zero_centred_norm_in_inference_too(duplicate):
    layer = torch.nn.TransformerEncoderLayer(8, 2, 16, batch_first=True).eval()
    x = random(2, 3, 8)
    expected = layer(x)
    layer.norm1, layer.norm2 = (nn.LayerNorm(8, zero_centered_gamma=True) for _ in range(2))
    assert b"_do_nothing" not in pickle.dumps(layer)
    with torch.no_grad():
        torch.testing.assert_close(duplicate(layer)(x), expected)


def test_the_conversion_refuses_a_batch_norm_that_does_more():
    model = torch.nn.Sequential(torch.nn.BatchNorm2d(8), NormAct(8))
    normc.patch(model)
    with pytest.raises(normc.ArgumentError, match="1 is a NormAct, whose own forward"):
        nn.SyncBatchNorm.convert_sync_batchnorm(model)
    assert not isinstance(model[0], nn.SyncBatchNorm)
    assert isinstance(nn.SyncBatchNorm.convert_sync_batchnorm(model[0]), nn.SyncBatchNorm)


def test_running_statistics_are_updated_under_grad():
    x, options = image(2, 4, 3, 3), {"track_running_stats": True, "momentum": torch.tensor(0.25)}
    stock, ours = torch.nn.InstanceNorm2d(4, **options), nn.InstanceNorm2d(4, **options)
    expected, found = (torch.func.grad(lambda x, m=m: m(x).sin().sum())(x) for m in (stock, ours))
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(ours.state_dict(), stock.state_dict())
