"""What works on a stock model works on a patched one, and `unpatch` gives the stock one back."""

import copy
import gc
import io
import pickle
import weakref

import pytest
import torch
from harness import random, run_python
from patch_support import (
    NormAct,
    distance,
    hf,
    launches_normc,
    one_thread,  # noqa: F401
    patched_pair,
)
from tensor_support import image, order_of
from torch import bfloat16, nn
from torch.autograd import forward_ad
from torch.nn.utils import parametrize
from torch.utils.checkpoint import checkpoint

import normc

SHAPE = (6, 8, 4, 6)
FLOAT32 = 1e-5
INCOMING = random(*SHAPE, seed=5)


class RoundingNorm(nn.Module):
    """Of the family t5, which has no ONNX form."""

    def __init__(self, width):
        super().__init__()
        self.weight, self.eps = nn.Parameter(torch.ones(width)), 1e-6

    def forward(self, x):
        y = x * torch.rsqrt(x.float().pow(2).mean(-1, keepdim=True) + self.eps)
        if self.weight.dtype in [torch.float16, torch.bfloat16]:
            y = y.to(self.weight.dtype)
        return self.weight * y


class ChannelNorm(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.gamma = nn.Parameter(torch.ones(width, 1, 1))

    def forward(self, x):
        wide = x.float()
        return (wide * (wide.pow(2).mean(1, keepdim=True) + 1e-6).rsqrt()).to(x.dtype) * self.gamma


def models(training=False):
    """A model with a layer of each sort, stock and patched, and the report."""
    torch.manual_seed(0)
    layers = nn.Conv2d(8, 8, 1), nn.BatchNorm2d(8), nn.GroupNorm(2, 8), ChannelNorm(8)
    model = nn.Sequential(*layers, nn.LayerNorm(6), RoundingNorm(6)).train(training)
    stock, patched, report = patched_pair(model)
    assert list(report.swapped.values()) == ["traced"] * 3 + ["torch layer", "t5"]
    return stock, patched, report


def loss(y):
    return (y * INCOMING[: len(y)]).sum()


def _penalty(model, x):
    (dx,) = torch.autograd.grad(loss(model(x.requires_grad_())), x, create_graph=True)
    return torch.autograd.grad(dx.square().sum(), model[0].weight)[0]


def _dual(model, x):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(model(forward_ad.make_dual(x, x.cos()))).tangent


def _per_sample(model, x):
    def of_one(parameters, sample):
        return loss(torch.func.functional_call(model, parameters, sample[None]))

    parameters = {name: p.detach() for name, p in model.named_parameters()}
    gradients = torch.func.vmap(torch.func.grad(of_one), (None, 0))(parameters, x)
    return torch.cat([gradient.flatten() for gradient in gradients.values()])


def _checkpointed(model, x):
    y = checkpoint(model, x.requires_grad_(), use_reentrant=False)
    return torch.autograd.grad(loss(y), x)[0]


def _inference(model, x):
    with torch.inference_mode():
        return model(x.clone())


def _ensemble(model, x):
    state = torch.func.stack_module_state([model, copy.deepcopy(model)])
    return torch.func.vmap(lambda s: torch.func.functional_call(model, s, x))(state)


LAUNCHING = {
    "gradient penalty": _penalty,
    "dual tensors": _dual,
    "jvp": lambda model, x: torch.func.jvp(model, (x,), (x.cos(),))[1],
    "vmap": lambda model, x: torch.func.vmap(model)(torch.stack([x, x.sin()])),
    "gradients for each sample": _per_sample,
    "ensemble": _ensemble,
    "checkpoint": _checkpointed,
    "inference mode": _inference,
    "deepcopy": lambda model, x: copy.deepcopy(model)(x),
    "pickle": lambda model, x: pickle.loads(pickle.dumps(model))(x),
    "change of the result": lambda m, x: torch.autograd.grad(loss(m(x).relu_()), m[0].weight)[0],
}


@pytest.mark.parametrize("name", LAUNCHING)
def test_it_works_on_normcs_kernels(name):
    stock, patched, report = models()
    x = image(*SHAPE)
    assert distance(LAUNCHING[name](patched, x), LAUNCHING[name](stock, x)) < FLOAT32
    assert not report.fallbacks


def test_a_gradient_penalty_in_training_updates_the_statistics_once():
    stock, patched, report = models(training=True)
    assert distance(_penalty(patched, image(*SHAPE)), _penalty(stock, image(*SHAPE))) < FLOAT32
    torch.testing.assert_close(patched.state_dict(), stock.state_dict())
    assert not report.fallbacks


def _scripted(model, x):
    torch.jit.save(torch.jit.script(model), stored := io.BytesIO())
    return torch.jit.load(io.BytesIO(stored.getvalue()))(x)


def _made_fx(model, x):
    from torch.fx.experimental.proxy_tensor import make_fx

    return make_fx(model)(x.sin())(x)


def _compiled(model, x):
    torch.compiler.reset()
    compiled = torch.compile(model, backend="aot_eager", fullgraph=True, dynamic=True)
    return torch.autograd.grad(loss(compiled(x.requires_grad_())), x)[0]


class Tagged(torch.Tensor):
    pass


def _subclass(model, x):
    y = model(x.as_subclass(Tagged))
    assert type(y) is Tagged
    return y


TOOLS = {
    "TorchScript": _scripted,
    "jit.trace": lambda model, x: torch.jit.trace(model, x.sin(), check_trace=False)(x),
    "make_fx": _made_fx,
    "functionalize": lambda model, x: torch.func.functionalize(model)(x),
    "compile": _compiled,
    "export": lambda model, x: torch.export.export(model, (x.sin(),)).module()(x),
    "strict export": lambda m, x: torch.export.export(m, (x.sin(),), strict=True).module()(x),
    "subclass": _subclass,
}


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("name", TOOLS)
def test_a_tool_gives_the_stock_result_and_leaves_the_patch(name):
    if name in ("TorchScript", "jit.trace") and not hasattr(torch.jit, "trace"):
        pytest.skip("this PyTorch has no TorchScript")
    stock, patched, _ = models(training=True)
    assert (
        distance(TOOLS[name](patched, image(*SHAPE)), TOOLS[name](stock, image(*SHAPE))) < FLOAT32
    )
    assert all(launches_normc(layer(image(*SHAPE))) for layer in patched[1:])


def test_a_graph_break_in_the_layers_own_forward_is_no_error():
    stock, patched, _ = patched_pair(
        nn.Sequential(*(nn.BatchNorm2d(8, momentum=None) for _ in "ab"))
    )
    torch.compiler.reset()
    compiled = torch.compile(patched, backend="eager")
    for seed in range(12):
        x = image(*SHAPE, seed=seed)
        assert distance(compiled(x), stock(x)) < FLOAT32
    torch.testing.assert_close(patched.state_dict(), stock.state_dict())


def test_symbolic_trace_gives_the_stock_graph():
    stock, patched, _ = models()
    graphs = [torch.fx.symbolic_trace(model[:5]) for model in (stock, patched)]
    assert graphs[0].code == graphs[1].code
    y = graphs[1](x := image(*SHAPE))
    assert launches_normc(y)
    assert distance(y, stock[:5](x)) < FLOAT32


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dynamo", [True, False])
def test_onnx(dynamo, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    # The exporter of PyTorch 2.6 fails on any batch norm.
    stock, patched = (model[2:].eval() for model in models()[:2])
    x, path = image(*SHAPE), str(tmp_path / "model.onnx")
    torch.onnx.export(patched, (x.sin(),), path, dynamo=dynamo, input_names=["x"], verbose=False)
    (y,) = onnxruntime.InferenceSession(path).run(None, {"x": x.numpy()})
    assert distance(torch.from_numpy(y), stock(x)) < FLOAT32


def test_another_process_runs_an_exported_program_and_a_pickle(tmp_path):
    stock, patched, _ = patched_pair(nn.Sequential(nn.GroupNorm(2, 8), nn.LayerNorm(6)))
    x = image(*SHAPE)
    torch.export.save(torch.export.export(patched, (x,)), tmp_path / "program.pt2")
    torch.save((patched, x, stock(x).detach()), tmp_path / "saved.pt")
    script = f"""
        import torch
        model, x, y = torch.load({str(tmp_path / "saved.pt")!r}, weights_only=False)
        for each in model, torch.export.load({str(tmp_path / "program.pt2")!r}).module():
            torch.testing.assert_close(each(x), y)
        print(type(model[0](x).grad_fn).__name__)
    """
    assert run_python(script) == type(patched[0](x).grad_fn).__name__


def test_a_meta_input_gives_a_meta_result():
    _, patched, _ = models(training=True)
    y = patched.to("meta")(torch.empty(SHAPE, device="meta"))
    assert (y.is_meta, y.shape) == (True, SHAPE)


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested")
@pytest.mark.parametrize("layout", [torch.jagged, torch.strided], ids=["jagged", "strided"])
def test_a_nested_tensor_is_counted(layout):
    stock, patched, report = patched_pair(nn.LayerNorm(6))
    x = torch.nested.nested_tensor([random(2, 6), random(5, 6)], layout=layout)
    torch.testing.assert_close(patched(x).unbind(), stock(x).unbind())
    assert report.reasons[""] == {"an input is nested or sparse": 1}


def test_a_dtensor_is_counted():
    distributed = pytest.importorskip("torch.distributed")
    from torch.distributed.tensor import Replicate, distribute_module, distribute_tensor

    stock, patched, report = patched_pair(nn.Sequential(ChannelNorm(8), nn.LayerNorm(6)))
    distributed.init_process_group("gloo", store=distributed.HashStore(), rank=0, world_size=1)
    try:
        mesh, x = distributed.init_device_mesh("cpu", (1,)), image(*SHAPE)
        y = distribute_module(patched, mesh)(distribute_tensor(x, mesh, [Replicate()]))
        assert distance(y.full_tensor(), stock(x)) < FLOAT32
    finally:
        distributed.destroy_process_group()
    assert report.reasons == {"0": {"an input is a DTensor": 1}, "1": {}}


@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (lambda: nn.BatchNorm2d(8), (3, 8, 5)),
        (lambda: nn.BatchNorm2d(8), (3, 7, 5, 6)),
        (lambda: nn.BatchNorm2d(8), (1, 8, 1, 1)),
        (lambda: nn.GroupNorm(2, 8), (3, 6, 5, 6)),
        (lambda: nn.InstanceNorm2d(8, affine=True), (3, 7, 5, 6)),
    ],
)
def test_a_bad_input_gives_pytorchs_error(make, shape):
    stock, patched, _ = patched_pair(make())
    errors = []
    for layer in stock, patched:
        layer(image(*SHAPE))
        with pytest.raises((RuntimeError, ValueError)) as caught:
            layer(image(*shape))
        errors.append(repr(caught.value))
    assert errors[0] == errors[1]
    torch.testing.assert_close(patched.state_dict(), stock.state_dict())
    assert launches_normc(patched(image(*SHAPE)))


def test_an_empty_batch_leaves_the_statistics_as_pytorch_does():
    stock, patched, report = patched_pair(nn.BatchNorm2d(8))
    assert patched(torch.empty(0, 8, 5, 6)).shape == stock(torch.empty(0, 8, 5, 6)).shape
    torch.testing.assert_close(patched.state_dict(), stock.state_dict())
    assert report.reasons[""] == {"an input is empty": 1}


@pytest.mark.parametrize("modes", [(True, True), (True, False), (False, True)], ids=str)
def test_two_forwards_of_a_batch_norm_may_share_a_backward(modes):
    gradients = []
    for layer in patched_pair(nn.BatchNorm2d(8, momentum=1e-7))[:2]:
        x = image(*SHAPE).requires_grad_()
        sum(loss(layer.train(trains)(x)) for trains in modes).backward()
        gradients.append(torch.cat([x.grad.flatten(), layer.weight.grad]))
    assert distance(*gradients) < FLOAT32


@pytest.mark.parametrize(
    "make",
    [lambda: hf("llama", "LlamaRMSNorm")(6), lambda: ChannelNorm(8)],
    ids=["family", "traced"],
)
def test_the_input_may_be_changed_where_the_layer_kept_a_copy(make):
    stock, patched, _ = patched_pair(make().to(bfloat16))
    for step in range(4):
        gradients = []
        for layer in stock, patched:
            leaf = image(*SHAPE, dtype=bfloat16, seed=step).requires_grad_()
            x = leaf.clone()
            y = layer(x)
            x += y
            gradients.append(torch.autograd.grad(loss(x), leaf)[0])
        assert launches_normc(y)
        assert distance(*gradients) < torch.finfo(bfloat16).eps


def test_the_buffers_of_a_frozen_batch_norm_may_be_overwritten_before_the_backward():
    gradients = []
    for layer in patched_pair(hf("detr", "DetrFrozenBatchNorm2d")(8))[:2]:
        y = layer(x := image(*SHAPE).requires_grad_())
        for buffer in layer.buffers():
            buffer.add_(1)
        gradients += torch.autograd.grad(loss(y), x)
    assert launches_normc(y)
    assert distance(*gradients) < FLOAT32


@pytest.mark.parametrize("compiles", [False, True], ids=["eager", "compiled"])
def test_transposed_heads_keep_their_layout(compiles):
    stock, patched, _ = patched_pair(hf("gemma3", "Gemma3RMSNorm")(6))
    x = random(2, 5, 4, 6).transpose(1, 2)
    y = (torch.compile(patched, backend="eager", fullgraph=True) if compiles else patched)(x)
    assert order_of(y) == order_of(stock(x))
    assert distance(y, stock(x)) < FLOAT32
    assert compiles or launches_normc(y)


def test_a_hook_on_a_held_activation_runs_while_it_is_there():
    stock, patched, report = patched_pair(NormAct(8))
    x, seen = image(*SHAPE), []
    patched(x)
    with patched.act.register_forward_hook(lambda module, inputs, y: seen.append(y) or 2 * y):
        assert distance(patched(x), 2 * stock(x)) < FLOAT32
    with nn.modules.module.register_module_forward_pre_hook(lambda m, inputs: seen.append(m)):
        patched(x)
    assert seen[1:] == [patched, patched.act]
    assert launches_normc(patched(x))
    assert report.fallbacks == {"": 2}


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_pytorchs_conversions():
    from torch.ao.quantization import fuse_modules

    stock, patched, _ = models()
    x = image(*SHAPE)
    fused = nn.utils.fuse_conv_bn_eval(patched[0], patched[1])
    assert distance(fused(x), stock[:2](x)) < FLOAT32
    assert distance(fuse_modules(patched, ["0", "1"])(x), stock(x)) < FLOAT32
    converted = nn.SyncBatchNorm.convert_sync_batchnorm(patched)
    assert type(converted[1]) is nn.SyncBatchNorm
    assert distance(converted(x), stock(x)) < FLOAT32


def test_a_dropped_layer_is_freed_at_once():
    _, patched, report = models()
    patched(image(*SHAPE)), patched(image(*SHAPE).as_subclass(Tagged))
    gc.collect()
    weights = [weakref.ref(parameter) for parameter in patched.parameters()]
    del patched
    assert [weight() for weight in weights] == [None] * len(weights)
    assert len(report.fallbacks) == 5


def test_unpatch_restores_the_model():
    stock, patched, report = models(training=True)
    x = image(*SHAPE)
    patched[1].forward = patched[1].forward  # As accelerate leaves it.
    assert normc.unpatch(patched) is None
    assert all(type(ours) is type(theirs) for ours, theirs in zip(patched, stock, strict=True))
    assert torch.equal(patched(x), stock(x))
    assert repr(patched) == repr(stock)
    assert b"normc" not in pickle.dumps(patched)
    assert normc.patch(patched) == report
    with pytest.raises(normc.ArgumentError, match=r"unpatch\(\) takes a torch.nn.Module"):
        normc.unpatch(None)


@pytest.mark.parametrize("is_first", [True, False], ids=["parametrized first", "patched first"])
@pytest.mark.parametrize("undo", ["unpatch", "parametrization"])
def test_a_parametrization_and_the_patch_come_and_go_in_any_order(is_first, undo):
    layer, x = nn.GroupNorm(2, 8), image(*SHAPE)
    expected = layer(x) * torch.tanh(torch.tensor(1.0))
    steps = [normc.patch, lambda m: parametrize.register_parametrization(m, "weight", nn.Tanh())]
    for step in reversed(steps) if is_first else steps:
        step(layer)
    assert launches_normc(layer(x))
    steps = [normc.unpatch, lambda m: parametrize.remove_parametrizations(m, "weight")]
    for step in steps if undo == "unpatch" else reversed(steps):
        step(layer)
        assert distance(layer(x), expected) < FLOAT32
    assert type(layer) is nn.GroupNorm


@pytest.mark.parametrize(
    "make",
    [lambda: patched_pair(NormAct(8))[1], lambda: normc.nn.BatchNorm2d(8, activation="silu")],
    ids=["patched", "module"],
)
def test_training_does_not_change_the_backward_of_an_earlier_evaluation(make):
    layer, x = make().eval(), image(*SHAPE).requires_grad_()
    (expected,) = torch.autograd.grad(loss(layer(x)), x)
    y = layer(x)
    layer.train()(5 * x.detach() + 3)
    assert torch.equal(torch.autograd.grad(loss(y), x)[0], expected)


def test_a_compiled_model_may_change_the_input_of_a_norm_that_kept_a_copy():
    def gradient(layer):
        def block(x):
            h = x * 2
            h += layer(h)
            return h

        x = image(*SHAPE, dtype=bfloat16).requires_grad_()
        y = torch.compile(block, backend="aot_eager", fullgraph=True)(x)
        return torch.autograd.grad(loss(y), x)[0]

    stock, patched, _ = patched_pair(hf("llama", "LlamaRMSNorm")(6).to(bfloat16))
    assert distance(gradient(patched), gradient(stock)) < torch.finfo(bfloat16).eps


@pytest.mark.parametrize("make", [lambda: nn.GroupNorm(2, 8), lambda: nn.LayerNorm(6)])
def test_expanded_weights_give_gradients_for_each_sample(make):
    from torch.nn.utils._per_sample_grad import call_for_per_sample_grads

    stock, patched, _ = patched_pair(make())
    for layer in stock, patched:
        loss(call_for_per_sample_grads(layer)(image(*SHAPE))).backward()
    assert distance(patched.weight.grad_sample, stock.weight.grad_sample) < FLOAT32
