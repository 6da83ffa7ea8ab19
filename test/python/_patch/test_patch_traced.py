"""Layers of no family run their traced forward as a kernel, and follow later changes."""

import copy
import sys
import types

import pytest
import torch
import torch.nn.functional as F
from harness import dtype_id, random
from patch_support import (
    NormAct,
    check_against_float64,
    distance,
    hf,
    launches_normc,
    one_thread,  # noqa: F401
    patched_pair,
)
from tensor_support import LAYOUTS, image, order_of
from torch import bfloat16, float32, nn

import normc
from normc._patch._records import record_of

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
# The shape that `patch` tries, so that the check and the test share a compile.
SHAPE = (6, 16, 4, 5)
LARGER = (3, 16, 10, 12)


def timm_layer(name, **options):
    return lambda: getattr(pytest.importorskip("timm.layers"), name)(16, **options)


def wan():
    module = pytest.importorskip("diffusers.models.autoencoders.autoencoder_kl_wan")
    return module.WanRMS_norm(16, images=True, bias=True)


def frozen():
    layer = hf("detr", "DetrFrozenBatchNorm2d")(16)
    for seed, buffer in enumerate(layer.buffers()):
        buffer.copy_(random(16, seed=seed).exp())
    return layer


class Counting(nn.Module):
    """A norm that keeps statistics by hand, and has a property."""

    def __init__(self):
        super().__init__()
        self.offset, self.eps = nn.Parameter(torch.zeros(16)), 1e-5
        self.register_buffer("calls", torch.tensor(0))
        self.register_buffer("power", torch.ones(16))

    @property
    def scale(self):
        return (1 + self.offset)[:, None, None]

    def forward(self, x):
        power = x.square().mean((0, 2, 3))
        self.calls += 1
        with torch.no_grad():
            self.power.mul_(0.9).add_(power, alpha=0.1)
        return x * (power + self.eps).rsqrt().view(-1, 1, 1) * self.scale


LAYERS = {
    "by hand": Counting,
    "group": lambda: nn.GroupNorm(4, 16),
    "instance": lambda: nn.InstanceNorm2d(16, affine=True, track_running_stats=True),
    "batch": lambda: nn.BatchNorm2d(16),
    "cumulative": lambda: nn.BatchNorm2d(16, momentum=None),
    "untracked": lambda: nn.BatchNorm2d(16, affine=False, track_running_stats=False),
    "frozen": frozen,
    "convnext": lambda: hf("convnext", "ConvNextLayerNorm")(16, data_format="channels_first"),
    "wan": wan,
    "LayerNorm2d": timm_layer("LayerNorm2d"),
    "BatchNormAct2d": timm_layer("BatchNormAct2d"),
    "GroupNormAct": timm_layer("GroupNormAct", num_groups=4, act_layer="silu"),
    "EvoNorm2dB0": timm_layer("EvoNorm2dB0"),
}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", LAYERS)
def test_values_gradients_and_statistics(name, device):
    stock, patched, report = patched_pair(LAYERS[name](), device)
    assert report.swapped == {"": "traced"}
    for seed, trains in enumerate([True, True, False]):
        x = image(*SHAPE, device=device, seed=seed)
        check_against_float64(stock.train(trains), patched.train(trains), x)
    assert not report.fallbacks


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("layout", LAYOUTS[1:])
@pytest.mark.parametrize("name", ["group", "instance", "convnext"])
def test_a_result_has_the_layout_that_the_layer_gave_it(name, layout, device):
    stock, patched, _ = patched_pair(LAYERS[name](), device)
    x = image(*LARGER, layout=layout, device=device)
    assert order_of(patched(x)) == order_of(stock(x))
    check_against_float64(stock, patched, x)


def test_on_a_simulated_gpu(monkeypatch):
    stock, patched, _ = patched_pair(NormAct(16))
    monkeypatch.setenv("NORMC_TARGET", "sim:sm_90")
    check_against_float64(stock, patched, image(*SHAPE, layout="channels_last"))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("autocast", [False, True], ids=["bfloat16", "autocast"])
@pytest.mark.parametrize("name", ["group", "batch", "convnext", "wan"])
def test_16_bits_give_the_layers_dtype_and_no_more_than_its_error(name, autocast, device):
    stock, patched, report = patched_pair(
        LAYERS[name]().to(float32 if autocast else bfloat16), device
    )
    x = image(*SHAPE, dtype=bfloat16, device=device)
    exact = copy.deepcopy(stock).double()(x.double())
    with torch.autocast(device, bfloat16, enabled=autocast):
        ours, theirs = patched(x), stock(x)
    assert ours.dtype == theirs.dtype
    assert distance(ours, exact) < 1.05 * distance(theirs, exact) + 1e-6
    assert not report.fallbacks


@pytest.mark.parametrize("dtype", [bfloat16, float32], ids=dtype_id)
def test_an_autocast_that_widens_is_followed(dtype):
    """A GPU's autocast does this to group norm."""

    def widened(x, groups, weight=None, bias=None, *options):
        with torch.autocast("cpu", enabled=False):
            return torch.group_norm(x.float(), groups, weight.float(), bias.float(), *options)

    stock, patched, _ = patched_pair(type("Fresh", (nn.GroupNorm,), {})(4, 16, dtype=dtype))
    x = image(*SHAPE, dtype=bfloat16)
    with torch.library._scoped_library("aten", "IMPL") as library, torch.autocast("cpu"):
        library.impl("group_norm", widened, "AutocastCPU")
        y = patched(x)
        assert (y.dtype, launches_normc(y)) == (float32, True)
        assert distance(y, stock(x)) < 1e-6


class Branching(nn.Module):
    """A norm that computes with its input's sizes, and branches on one."""

    def __init__(self):
        super().__init__()
        self.gain, self.eps = nn.Parameter(torch.ones(1)), 1e-3
        self.config = types.SimpleNamespace(groups=4, offsets=[0.0])

    def forward(self, x, scale=None, *, centre=False):
        batch, channels, *_ = x.shape
        groups = x.reshape(batch, self.config.groups, channels // self.config.groups, -1)
        if centre:
            groups = groups - groups.mean((2, 3), keepdim=True)
        squares = groups.square().sum((2, 3), keepdim=True) / (1.0 * groups.shape[2:].numel())
        y = (groups * (squares + self.eps).rsqrt()).view_as(x) * self.gain * FACTOR
        y = y + self.config.offsets[0] + (1 if self.eps > 0.1 else 0)
        return (y if scale is None else y * scale) * (2 if x.shape[-1] > 20 else 1)


FACTOR = 1.5


def test_one_trace_serves_all_sizes_but_a_branch_on_them_is_followed():
    stock, patched, report = patched_pair(Branching())
    check_against_float64(stock, patched, image(*LARGER))
    for shape in (5, 16, 9, 11), (2, 32, 14, 12):
        assert launches_normc(patched(image(*shape)))
    assert record_of(patched).traces <= 1
    for shape in (5, 16, 9, 11), (3, 16, 10, 24), (3, 16, 9, 12), (2, 16, 3, 30):
        check_against_float64(stock, patched, image(*shape))
    assert not report.fallbacks


def test_optional_arguments_and_keywords():
    stock, patched, _ = patched_pair(Branching())
    x = image(*SHAPE)
    for options in {"centre": True}, {"scale": 0.5}, {"scale": random(16, 1, 1), "centre": True}:
        y = patched(x=x, **options)
        assert launches_normc(y)
        assert distance(y, stock(x, **options)) < 1e-6


def _set(path, value):
    def change(layer):
        *owners, name = path.split(".")
        for owner in owners:
            layer = getattr(layer, owner)
        setattr(layer, name, copy.deepcopy(value))

    return change


class Doubled(nn.Module):
    def forward(self, weight):
        return 2 * weight


def _parametrize(layer):
    nn.utils.parametrize.register_parametrization(layer, "weight", Doubled())


def _prune(layer):
    from torch.nn.utils import prune

    prune.l1_unstructured(layer, "weight", 4)


def _qwen():
    return hf("qwen3_next", "Qwen3NextRMSNormGated")(12)


CHANGES = {
    "eps": (lambda: NormAct(16), _set("eps", 0.5)),
    "momentum": (lambda: NormAct(16), _set("momentum", 0.7)),
    "no momentum": (lambda: NormAct(16), _set("momentum", None)),
    "frozen": (lambda: NormAct(16), _set("track_running_stats", False)),
    "activation": (lambda: NormAct(16), _set("act", nn.Sequential(nn.GELU(), nn.Tanh()))),
    "its setting": (lambda: NormAct(16), _set("act.negative_slope", 0.6)),
    "its parameter": (lambda: NormAct(16), _set("weight", nn.Parameter(random(16)))),
    "no weight": (lambda: NormAct(16), _set("weight", None)),
    "parametrized": (lambda: NormAct(16), _parametrize),
    "groups": (lambda: nn.GroupNorm(4, 16), _set("num_groups", 2)),
    "configuration": (Branching, _set("config.groups", 2)),
    "list": (Branching, lambda layer: layer.config.offsets.insert(0, 3.0)),
    "branch on a float": (Branching, _set("eps", 0.5)),
    "family: no bias": (lambda: nn.LayerNorm(5), _set("bias", None)),
    "family: bias": (lambda: nn.LayerNorm(5, bias=False), _set("bias", nn.Parameter(random(5)))),
    "family: parametrized": (lambda: nn.LayerNorm(5), _parametrize),
    "family: shape": (lambda: nn.LayerNorm(5, 0.1, False), _set("normalized_shape", (4, 5))),
    "family: a weight for each head": (
        lambda: hf("llama", "LlamaRMSNorm")(5),
        _set("weight", nn.Parameter(random(4, 5))),
    ),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_later_change_takes_effect(name):
    make, change = CHANGES[name]
    stock, patched, report = patched_pair(make())
    x = image(*SHAPE)
    stock(x), patched(x)
    change(stock), change(patched)
    check_against_float64(stock, patched, x)
    assert not report.fallbacks


def test_a_new_activation_of_a_gated_family_takes_effect():
    stock, patched, report = patched_pair(_qwen())
    assert report.swapped == {"": "qwen silu gated"}
    patched.activation, patched._a_mark = "silu", True
    assert "qwen silu gated" in repr(patched)
    stock.activation = patched.activation = "sigmoid"
    x, gate = random(5, 12), random(5, 12, seed=1)
    assert launches_normc(patched(x, gate))
    assert distance(patched(x, gate), stock(x, gate)) < 1e-6


def test_a_new_value_of_a_global_takes_effect(monkeypatch):
    stock, patched, _ = patched_pair(Branching())
    patched(x := image(*SHAPE))
    monkeypatch.setattr(sys.modules[__name__], "FACTOR", 4.0)
    check_against_float64(stock, patched, x)


@pytest.mark.parametrize("make", [lambda: NormAct(16), lambda: nn.LayerNorm(5)])
def test_a_pruned_weight_takes_effect(make):
    stock, patched, _ = patched_pair(make())
    _prune(stock), _prune(patched)
    y = patched(x := image(*SHAPE))
    assert launches_normc(y)
    assert distance(y, stock(x)) < 1e-6


def test_a_schedule_of_momentum_compiles_once():
    stock, patched, _ = patched_pair(nn.BatchNorm2d(16))
    stock(x := image(*SHAPE)), patched(x)
    compiles = normc.stats().compiles
    for step in range(100):
        stock.momentum = patched.momentum = 0.4 * 0.97**step
        assert launches_normc(patched(x + step))
        stock(x + step)
    assert normc.stats().compiles == compiles
    torch.testing.assert_close(patched.state_dict(), stock.state_dict())


def test_a_held_module_that_normc_cannot_compile_is_run_and_counted():
    stock, patched, report = patched_pair(NormAct(16))
    x = image(*SHAPE)
    for stock.act in nn.Dropout(0.5), nn.Softshrink(), nn.Dropout(0.0):
        patched.act, results = stock.act, []
        for layer in stock, patched:
            torch.manual_seed(0)
            results.append(layer(x))
        torch.testing.assert_close(*results)
    assert list(report.reasons[""])[:2] == [
        "its forward draws random numbers",
        "its forward calls torch.nn.functional.softshrink, which normc does not compile",
    ]


def test_a_layer_that_changes_at_every_call_stops_being_traced(monkeypatch):
    class Stepped(nn.GroupNorm):
        def forward(self, x):
            return super().forward(x) + (self.step > 1000)

    monkeypatch.setattr("normc._patch._dispatch._MAX_TRACES", 3)
    layer, x = Stepped(4, 16), image(*SHAPE)
    layer.step = 0
    report = normc.patch(layer)
    for layer.step in range(5):
        torch.testing.assert_close(layer(x), F.group_norm(x, 4))
    assert report.fallbacks == {"": 2}


@pytest.mark.gpu
@pytest.mark.parametrize("is_warm", [True, False])
def test_a_traced_layer_is_captured_in_a_cuda_graph(is_warm):
    stock, patched, report = patched_pair(type("Fresh", (Branching,), {})(), "cuda")
    x, graph = image(2, 16, 3, 5, 6 + is_warm, device="cuda"), torch.cuda.CUDAGraph()
    with torch.no_grad():
        patched(x) if is_warm else stock(x)
        with torch.cuda.graph(graph):
            y = patched(x)
    x.mul_(3).add_(1)
    graph.replay()
    assert distance(y, stock(x)) < 1e-6
    assert not is_warm or not report.fallbacks
