"""What `patch` swaps and what it leaves, and that a swap disturbs nothing around it."""

import copy
import functools
import inspect
import pickle
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from harness import assert_right, random, reference_rms_norm, run_python
from patch_support import TORCH_RMS, launches_normc, one_thread, randomise  # noqa: F401
from torch import nn

import normc
from normc._patch._layout import layout_of
from normc._patch._probe import probe


class Scaler(nn.Module):
    """Llama's norm, under a name that does not say so."""

    def __init__(self, width=32):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(width))
        self.epsilon = 1e-6

    def unit(self, rows, axis=-1):
        wide = rows.float()
        return wide * torch.rsqrt(wide.square().mean(axis, keepdim=True) + self.epsilon)

    def forward(self, rows):
        return self.unit(rows).to(rows.dtype) * self.weight


class GatedScaler(Scaler):
    def forward(self, rows, z=None):
        gated = rows if z is None else rows * nn.functional.silu(z.float())
        return self.unit(gated).to(rows.dtype) * self.weight


def assert_runs_on_normc(module):
    x = random(5, 32).requires_grad_()
    y = module(x)
    assert launches_normc(y)
    assert_right(y.detach(), reference_rms_norm(x, module.weight, module.epsilon).detach())


def _stateful(self, x):
    self.last_shape = x.shape
    return Scaler.forward(self, x)


def _detached(self, x):
    rstd = torch.rsqrt(x.float().square().mean(-1, keepdim=True) + self.epsilon).detach()
    return (x * rstd).to(x.dtype) * self.weight


def _eps_outside(self, x):
    root = x.float().square().mean(-1, keepdim=True).sqrt()
    return (x / (root + self.epsilon)).to(x.dtype) * self.weight


def _sixteen_bit_squares(self, x):
    return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + self.epsilon) * self.weight


def _autocasts(self, x):
    y = Scaler.forward(self, x)
    return y.bfloat16() if torch.is_autocast_enabled("cpu") else y


_same = Scaler.forward
LOOK_ALIKES = {
    "scaled": lambda s, x: _same(s, x) * 1.001,
    "another axis": lambda s, x: s.unit(x, 1).to(x.dtype) * s.weight,
    "third axis": lambda s, x: s.unit(x, min(2, x.ndim - 1)).to(x.dtype) * s.weight,
    "eps outside": _eps_outside,
    "16-bit squares": _sixteen_bit_squares,
    "float32 result": lambda s, x: _same(s, x).float(),
    "input's dtype": lambda s, x: _same(s, x).to(x.dtype),
    "clamped": lambda s, x: _same(s, x.clamp(-6e4, 6e4)),
    "squeezed": lambda s, x: _same(s, x).squeeze(),
    "evaluation": lambda s, x: _same(s, x) * (1 if s.training else 2),
    "autocast": _autocasts,
    "detached": _detached,
    "residual": lambda s, x, r=None: _same(s, x if r is None else x + r),
    "flag": lambda s, x, flag=False: _same(s, x),
    "keywords": lambda s, x, **options: _same(s, x),
}


@pytest.mark.parametrize("name", LOOK_ALIKES)
def test_a_look_alike_is_of_no_family(name):
    assert probe(layout_of(Scaler())).family == "llama"
    layout = layout_of(type("LlamaRMSNorm", (Scaler,), {"forward": LOOK_ALIKES[name]})())
    assert layout is None or probe(layout) is None


class _Halved(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x: x.clone())
    backward = staticmethod(lambda ctx, dy: dy / 2)


def _logged(self, x):
    self.log.append(x.shape)
    return _same(self, x)


def _by_ranks(self, x):
    return _same(self, x) * (2 if torch.distributed.is_initialized() else 3)


_TABLE = torch.arange(32.0)
UNFIT = {
    "dropout": (lambda s, x: nn.functional.dropout(_same(s, x), 1e-9), "draws random numbers"),
    "stateful": (_stateful, "changes the module"),
    "list": (_logged, "changes the module"),
    "in place": (lambda s, x: x.copy_(_same(s, x)), "overwrites an input"),
    "view": (lambda s, x: (_same(s, x), x), "returns a view"),
    "dict": (lambda s, x: {"y": _same(s, x)}, "something other than tensors"),
    "raises": (lambda s, x: 1 / 0, "takes none of the inputs"),
    "vocabulary": (lambda s, x: _same(s, x).cumsum(-1), "calls Tensor.cumsum, which"),
    "values": (lambda s, x: _same(s, x) * (2 if x.sum() > 0 else 3), "reads the value"),
    "item": (lambda s, x: _same(s, x) * x.max().item(), "uses 'item'"),
    "outside tensor": (lambda s, x: _same(s, x) * _TABLE, "neither an input nor"),
    "own backward": (lambda s, x: _Halved.apply(_same(s, x)), "a backward of its own"),
    "process group": (_by_ranks, "the process group"),
    "sees the trace": (
        lambda s, x: _same(s, x) * (2 if type(x) is torch.Tensor else 2.001),
        "differs from its own in its values",
    ),
    "sees the stand-in": (
        lambda s, x: _same(s, x) * (2 if issubclass(type(s), Scaler) else 3),
        "differs from its own in its values",
    ),
    "hides from the trace": (
        lambda s, x: 2 * (_detached if type(x) is torch.Tensor else _same)(s, x),
        "differs from its own in its gradients",
    ),
}


@pytest.mark.parametrize("name", UNFIT)
def test_a_forward_that_no_kernel_can_stand_for_is_left_with_a_sentence(name):
    forward, reason = UNFIT[name]
    cls = type("LlamaRMSNorm", (Scaler,), {"forward": forward})
    model = nn.Sequential(Scaler(), _with(cls(), log=[]) if name == "list" else cls())
    state = torch.get_rng_state()
    report = normc.patch(model)
    assert report.swapped == {"0": "llama"}
    assert reason in report.left["1"]
    assert re.fullmatch(r"its? [\w ,.']+", report.left["1"])
    assert type(model[1]) is cls
    assert not hasattr(model[1], "last_shape") and not getattr(model[1], "log", None)
    assert torch.equal(state, torch.get_rng_state())


def _with(module, **attributes):
    for name, value in attributes.items():
        setattr(module, name, value)
    return module


def _with_own_method(name):
    module = Scaler()
    return _with(module, **{name: (lambda self, x: x).__get__(module)})


class _Final(Scaler):
    def __init_subclass__(cls):
        raise TypeError("it is final")


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: nn.SyncBatchNorm(8), "exchanges statistics"),
        (nn.LazyBatchNorm1d, "no shape yet"),
        (lambda: normc.nn.RMSNorm(8), "normc's own"),
        (lambda: _with_own_method("forward"), "forward has been replaced"),
        (lambda: Scaler().to(torch.float8_e4m3fn), "float8_e4m3fn"),
        (lambda: Scaler(0), "its weight is empty"),
        (_Final, "cannot be subclassed"),
    ],
)
def test_what_cannot_be_probed_or_swapped_is_left(make, reason):
    module = make()
    cls = type(module)
    report = normc.patch(module)
    assert not report.swapped
    assert reason in report.left[""]
    assert type(module) is cls


def test_two_layers_of_one_class_are_judged_by_their_own_settings():
    class Either(Scaler):
        def forward(self, x):
            return self.unit(x, self.axis).to(x.dtype) * self.weight

    report = normc.patch(nn.Sequential(_with(Either(), axis=-1), _with(Either(), axis=0)))
    assert report.swapped == {"0": "llama", "1": "traced"}


def test_the_report_groups_the_layers():
    model = nn.Sequential(Scaler(), nn.Linear(2, 2), Scaler(), Scaler(8), nn.SyncBatchNorm(4))
    report = normc.patch(model)
    for layer in model[0], model[0], model[2]:
        layer(random(3, 32).to(torch.int32))
    assert report.fallbacks == normc.patch(model).fallbacks == {"0": 2, "2": 1}
    assert str(report).splitlines() == [
        "swapped 3 of 4 norms",
        "  swapped Scaler (0 and 2 more): llama",
        "  left SyncBatchNorm (4): it exchanges statistics with other processes",
        "  Scaler (0 and 1 more) ran its own forward 3 times: an input is torch.int32",
    ]


def test_a_second_patch_changes_nothing():
    model = nn.Sequential(Scaler(), nn.BatchNorm1d(4))
    first = normc.patch(model)
    classes = list(map(type, model))
    assert normc.patch(model) == first
    assert list(map(type, model)) == classes


def test_modules_parameters_and_state_dict_keys_stay():
    shared, tied = randomise(Scaler()), Scaler()
    tied.weight = weight = shared.weight
    model = nn.Sequential(shared, tied, shared)
    optimiser, keys = torch.optim.SGD(model.parameters(), lr=0.1), list(model.state_dict())
    normc.patch(model)
    assert list(model) == [shared, tied, shared]
    assert all(m.weight is weight and isinstance(m, Scaler) for m in model)
    assert list(model.state_dict()) == keys
    before = weight.detach().clone()
    model(random(5, 32)).sum().backward()
    optimiser.step()
    assert not torch.equal(weight, before)
    assert_runs_on_normc(tied)
    assert not launches_normc(Scaler()(random(5, 32)))


def test_a_new_weight_and_a_new_eps_take_effect():
    module = Scaler()
    normc.patch(module)
    assert_runs_on_normc(_with(module, weight=nn.Parameter(random(32)), epsilon=0.5))


def test_the_forward_keeps_its_argument_names_and_defaults():
    module, x, z = GatedScaler(), random(5, 32), random(5, 32, seed=1)
    assert normc.patch(module).swapped == {"": "mamba gated"}
    assert str(inspect.signature(module.forward)) == "(rows, z=None)"
    torch.testing.assert_close(module(z=z, rows=x), GatedScaler()(x, z))
    torch.testing.assert_close(module(rows=x), GatedScaler()(x))


def test_hooks_stay_and_the_probe_fires_none():
    module, fired = Scaler(), []

    def hook(name):
        return lambda *arguments: fired.append(name)

    module.register_forward_pre_hook(hook("before"))
    after = module.register_forward_hook(hook("after"))
    module.register_full_backward_hook(hook("backward"))
    module.weight.register_hook(hook("weight"))
    with (
        nn.modules.module.register_module_forward_hook(hook("global")),
        nn.modules.module.register_module_parameter_registration_hook(hook("registration")),
        torch.autograd.graph.saved_tensors_hooks(hook("pack"), hook("unpack")),
    ):
        assert normc.patch(module).swapped
    assert not fired
    assert module.weight.grad is None
    module(random(5, 32).requires_grad_()).sum().backward()
    assert sorted(fired) == ["after", "backward", "before", "weight"]
    after.remove()
    assert not module._forward_hooks


def _hooked_forward(module, x):
    module._hf_hook.append("called")
    return module._old_forward(x)


def test_a_forward_wrapped_as_accelerate_does_keeps_its_wrapper():
    module = randomise(Scaler())
    module._hf_hook, module._old_forward = [], module.forward
    module.forward = functools.partial(_hooked_forward, module)
    assert normc.patch(module).swapped
    assert not module._hf_hook
    for each in copy.deepcopy(module), pickle.loads(pickle.dumps(module)), module:
        assert_runs_on_normc(each)
        assert each._hf_hook == ["called"]


def test_a_forward_that_accelerate_has_put_back_is_swapped():
    module = Scaler()
    module.forward = module.forward
    assert normc.patch(module).swapped
    assert_runs_on_normc(module)


@pytest.mark.parametrize(
    "context",
    [
        torch.inference_mode,
        torch.no_grad,
        lambda: torch.device("meta"),
        lambda: torch.autocast("cpu"),
    ],
    ids=["inference", "no_grad", "meta", "autocast"],
)
def test_the_callers_modes_do_not_reach_the_probe(context):
    model = nn.Sequential(Scaler(), nn.LayerNorm(32))
    with context():
        assert normc.patch(model).swapped == {"0": "llama", "1": "torch layer"}


def test_a_model_on_the_meta_device_is_patched_without_a_compile():
    with torch.device("meta"):
        module = Scaler()
    compiles = normc.stats().compiles
    assert normc.patch(module).swapped
    assert module.weight.is_meta
    assert normc.stats().compiles == compiles
    module.load_state_dict(randomise(Scaler()).state_dict(), assign=True)
    assert_runs_on_normc(module)


def test_a_copy_is_patched_and_has_its_own_weight():
    module = randomise(Scaler())
    normc.patch(module)
    for twin in copy.deepcopy(module), pickle.loads(pickle.dumps(module)):
        assert type(twin) is type(module)
        assert torch.equal(twin.weight, module.weight)
        assert_runs_on_normc(randomise(twin))
        assert not torch.equal(twin.weight, module.weight)


def test_another_process_loads_a_pickle_without_transformers(tmp_path):
    module, x = randomise(nn.LayerNorm(32)), random(5, 32)
    normc.patch(module)
    torch.save((module, x, module(x).detach()), tmp_path / "saved.pt")
    script = f"""
        import sys
        sys.modules["transformers"] = None
        import normc

        try:
            normc.patch("model")
        except normc.ArgumentError as error:
            print(error, "torch" in sys.modules)

        import torch

        module, x, y = torch.load({str(tmp_path / "saved.pt")!r}, weights_only=False)
        print(module, torch.equal(module(x), y), normc.patch(torch.nn.RMSNorm(4)).swapped)
    """
    first, second = run_python(script).splitlines()
    assert first == "patch() takes a torch.nn.Module, not str False"
    assert second.endswith(f"normc='torch layer') True {{'': '{TORCH_RMS}'}}")


@pytest.mark.parametrize("rank", [4, 5])
def test_a_norm_that_goes_channels_first_at_one_rank_is_traced(rank):
    class VisionNorm(nn.LayerNorm):
        def forward(self, x):
            if x.ndim != rank:
                return super().forward(x)
            return super().forward(x.movedim(1, -1)).movedim(-1, 1)

    stock = randomise(VisionNorm(8))
    patched = copy.deepcopy(stock)
    assert normc.patch(patched).swapped == {"": "traced"}
    for x in random(*[8] * rank), random(*[8] * (rank - 1)):
        assert launches_normc(patched(x))
        torch.testing.assert_close(patched(x), stock(x))


def test_an_eps_from_numpy_is_read_at_each_call():
    layer, x = torch.nn.RMSNorm(64, eps=np.float64(1e-6)), random(3, 64)
    assert normc.patch(layer).swapped
    layer.eps = 0.5
    torch.testing.assert_close(layer(x), torch.nn.functional.rms_norm(x, (64,), eps=0.5))


def test_another_thread_may_draw_random_numbers_during_a_probe():
    class SharedNorm(torch.nn.LayerNorm):
        def forward(self, x):
            with ThreadPoolExecutor(1) as other:
                drawn.append(other.submit(torch.rand, ()).result().item())
            return super().forward(x)

    drawn = []
    assert normc.patch(SharedNorm(64)).swapped
    assert torch.rand(()).item() not in drawn


def test_a_layer_that_is_odd_does_not_stop_the_others():
    class FinalNorm(torch.nn.LayerNorm):
        def __init_subclass__(cls):
            raise RuntimeError("it is final")

    shapeless = torch.nn.LayerNorm((-1,), elementwise_affine=False)
    report = normc.patch(torch.nn.Sequential(FinalNorm(64), shapeless, torch.nn.LayerNorm(64)))
    assert "cannot be subclassed" in report.left["0"]
    assert "takes none of the inputs" in report.left["1"]
    assert list(report.swapped) == ["2"]


def test_a_forward_that_seeds_is_left_and_the_generator_put_back():
    class SeedingNorm(torch.nn.LayerNorm):
        def forward(self, x):
            torch.manual_seed(1234)
            return super().forward(x)

    state = torch.get_rng_state()
    assert "seeds" in normc.patch(SeedingNorm(64)).left[""]
    assert torch.equal(state, torch.get_rng_state())
