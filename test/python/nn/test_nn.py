"""The modules: parameters, state dicts, the meta device, autocast, quantised inputs, margins."""

import copy
import functools
import pickle

import pytest
import torch
from harness import assert_right, random, reference_rms_norm, run_python
from ops_support import OPS, assert_rows_right, check, formula, saved_by

import normc
from normc import nn
from normc._core import _library

SHAPE = (2, 3, 72)
every_module = pytest.mark.parametrize("kind", [nn.RMSNorm, nn.LayerNorm, nn.RMSNormGated])


def trained(module):
    """Gives the parameters values that a norm cannot ignore unnoticed."""
    for seed, parameter in enumerate(module.parameters(), 3):
        parameter.detach().copy_(random(*parameter.shape, seed=seed))
    return module


def inputs_of(module, device="cpu", dtype=torch.float32, shape=SHAPE):
    names = ["x", "g"] if isinstance(module, nn.RMSNormGated) else ["x"]
    return {
        name: random(*shape, dtype=dtype, device=device, seed=seed).requires_grad_()
        for seed, name in enumerate(names)
    }


def check_module(module, inputs, **settings):
    """Checks the result, and the gradients of the inputs and the parameters."""
    settings = {"eps": 1e-5, "centre": isinstance(module, nn.LayerNorm), **settings}
    operands = inputs | dict(module.named_parameters())
    return check(lambda **_: module(**inputs), functools.partial(formula, **settings), operands)[0]


def test_pytorch_is_imported_only_when_the_modules_are_used():
    script = """
        import sys
        from normc import *
        import normc
        print("torch" in sys.modules, normc.nn.RMSNorm.__name__, hasattr(normc, "mm"))
    """
    assert run_python(script) == "False RMSNorm False"


def test_simple_rms_norm_has_no_state_and_uses_its_eps(backend):
    module = nn.SimpleRMSNorm(72, 0.5)
    assert not module.state_dict()
    check_module(module, inputs_of(module, backend.device), eps=0.5)


@every_module
def test_the_result_has_the_dtype_of_the_input(backend, kind):
    module = trained(kind(72, device=backend.device))
    y = check_module(module, inputs_of(module, backend.device, torch.bfloat16))
    assert y.dtype == torch.bfloat16


@every_module
def test_shape_eps_and_zero_centring_reach_the_kernel(backend, kind):
    module = trained(kind([2, 36], eps=0.5, zero_centered_gamma=True, device=backend.device))
    inputs = inputs_of(module, backend.device, shape=(2, 3, 2, 36))
    check_module(module, inputs, eps=0.5, zero_centered=True)


def test_the_gated_module_takes_an_activation_and_a_residual(backend):
    module = trained(nn.RMSNormGated(72, activation="sigmoid", device=backend.device))
    inputs = OPS["rms_norm_gated"].operands(backend.device)
    x, g, residual = inputs["x"], inputs["g"], inputs["residual"]
    check(
        lambda **_: module(x, g, residual, prenorm=True),
        functools.partial(formula, eps=1e-5, activation="sigmoid", prenorm=True),
        {"x": x, "g": g, "residual": residual, "weight": module.weight},
    )
    assert module(x.half(), g, prenorm=True, residual_in_fp32=True)[1].dtype == torch.float32


@pytest.mark.parametrize("name", ["RMSNorm", "LayerNorm"])
def test_a_state_dict_loads_into_the_module_of_pytorch_and_back(name):
    ours, back = trained(getattr(nn, name)((2, 36))), getattr(nn, name)((2, 36))
    theirs = getattr(torch.nn, name)((2, 36), eps=1e-5, dtype=torch.float64)
    theirs.load_state_dict(ours.state_dict())
    back.load_state_dict(theirs.state_dict())
    x = random(6, 2, 36)
    assert_rows_right(ours(x), theirs(x.double()))
    assert torch.equal(back(x), ours(x))


@every_module
def test_a_module_can_be_copied_and_pickled(kind):
    module = trained(kind(72, sm_margin={"inference": 2}))
    inputs = inputs_of(module)
    for twin in (copy.deepcopy(module), pickle.loads(pickle.dumps(module))):
        assert repr(twin) == repr(module)
        assert torch.equal(twin(**inputs), module(**inputs))


def assert_initial(module, scale):
    for name, parameter in module.named_parameters():
        assert parameter.unique().tolist() == [scale if name == "weight" else 0]


@every_module
@pytest.mark.parametrize("zero_centered", [False, True])
def test_meta_parameters_are_filled_by_to_empty_and_reset(kind, zero_centered):
    assert_initial(kind(72, zero_centered_gamma=zero_centered), 1 - zero_centered)
    module = kind(72, device="meta", dtype=torch.bfloat16, zero_centered_gamma=zero_centered)
    assert all(parameter.is_meta for parameter in module.parameters())
    weight = trained(module.to_empty(device="cpu")).weight
    module.reset_parameters()
    assert module.weight is weight
    assert weight.dtype == torch.bfloat16
    assert_initial(module, 1 - zero_centered)


@every_module
def test_the_first_input_fills_the_meta_parameters_that_an_optimiser_holds(backend, kind):
    with torch.device("meta"):
        module = kind(72)
    module.weight.tag = "kept"
    optimiser = torch.optim.SGD(module.parameters(), lr=1.0)
    inputs = inputs_of(module, backend.device)
    with torch.inference_mode():
        module(**inputs)
    assert_initial(module, 1)
    assert module.weight.tag == "kept"
    module(**inputs).backward(inputs["x"].detach())
    optimiser.step()
    assert torch.equal(module.weight, 1 - module.weight.grad)
    assert module.weight.grad.all()


@every_module
def test_nothing_is_launched_on_meta(kind):
    module = kind(72, device="meta")
    assert module(**inputs_of(module, "meta")).is_meta
    assert module.weight.is_meta


@every_module
def test_autocast_rounds_the_result_once_and_casts_no_input(backend, kind):
    module = trained(kind(72, device=backend.device))
    inputs = inputs_of(module, backend.device)
    with torch.autocast(backend.device, torch.bfloat16):
        assert check_module(module, inputs).dtype == torch.bfloat16
        assert any(tensor is inputs["x"] for tensor in saved_by(module, **inputs))


def test_reset_moves_a_meta_parameter_to_the_default_device_with_its_hooks():
    module, calls = nn.RMSNorm(8, device="meta"), []
    weight = module.weight
    weight.register_hook(calls.append)
    weight.register_post_accumulate_grad_hook(calls.append)
    module.reset_parameters()
    assert module.weight is weight
    assert weight.tolist() == [1] * 8
    module(random(3, 8)).sum().backward()
    assert len(calls) == 2


def test_autocast_leaves_float64_alone():
    with torch.autocast("cpu", torch.bfloat16):
        assert nn.RMSNorm(72)(random(*SHAPE, dtype=torch.float64)).dtype == torch.float64


@every_module
def test_saved_activations_can_be_offloaded(backend, kind):
    module = trained(kind(72, device=backend.device))
    with torch.autograd.graph.save_on_cpu():
        check_module(module, inputs_of(module, backend.device))


class Halves(torch.Tensor):
    """Keeps its values as int8 counts of a half, as a library's quantised tensor might."""

    @staticmethod
    def __new__(cls, x):
        self = torch.Tensor._make_wrapper_subclass(cls, x.shape, dtype=x.dtype)
        self.counts = (2 * x).to(torch.int8)
        return self

    @classmethod
    def __torch_dispatch__(cls, *args, **kwargs):
        raise NotImplementedError

    def dequantize(self):
        return self.counts / 2


QUANTISERS = {
    "qint8": lambda x: torch.quantize_per_tensor(x, 0.5, 0, torch.qint8),
    "float8": lambda x: x.to(torch.float8_e4m3fn),
    "subclass": Halves,
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("kind", [nn.SimpleRMSNorm, nn.RMSNorm, nn.LayerNorm, nn.RMSNormGated])
@pytest.mark.parametrize("quantise", QUANTISERS.values(), ids=QUANTISERS)
def test_a_quantised_input_is_dequantised(kind, quantise):
    module = trained(kind(72))
    inputs = {name: (2 * t.detach()).round() / 2 for name, t in inputs_of(module).items()}
    with torch.no_grad():
        y = module(**{name: quantise(tensor) for name, tensor in inputs.items()})
        assert torch.equal(y, module(**inputs))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_quantised_weight_is_dequantised():
    module, x, weight = nn.RMSNorm(72, eps=1e-6), random(*SHAPE), (2 * random(72)).round() / 2
    del module.weight
    module.register_buffer("weight", QUANTISERS["qint8"](weight))
    assert_right(module(x), reference_rms_norm(x, weight))


@every_module
def test_a_margin_leaves_the_values_right(backend, kind):
    module = trained(kind(72, device=backend.device, sm_margin=1))
    check_module(module, inputs_of(module, backend.device))


@pytest.mark.parametrize(
    ("sm_margin", "training", "expected"),
    [
        (0, True, {}),
        (4, True, {"schedule": 4, "_backward_schedule": 4}),
        (4, False, {"schedule": 4}),
        ({"forward": 1, "backward": 2, "inference": 3}, False, {"schedule": 3}),
        ({"forward": 1, "inference": 3}, True, {"schedule": 1}),
        ({"backward": 2}, True, {"_backward_schedule": 2}),
    ],
    ids=str,
)
def test_each_stage_is_launched_with_its_own_margin(monkeypatch, sm_margin, training, expected):
    monkeypatch.setattr(_library, "LAYER_NORM", lambda x, **keywords: keywords)
    with torch.set_grad_enabled(training):
        keywords = nn.LayerNorm(72, sm_margin=sm_margin)(random(*SHAPE))
    assert {k: v.sm_margin for k, v in keywords.items() if "schedule" in k} == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"sm_margin": -1}, "'sm_margin' must be an integer of at least 0, not -1"),
        ({"sm_margin": {"forward": 0.5}}, "'sm_margin' must be an integer"),
        ({"sm_margin": {"train": 1}}, "'train'.*'forward', 'backward', 'inference'"),
        ({"normalized_shape": ()}, "'normalized_shape' must be one or more extents"),
        ({"normalized_shape": 7.5}, "'normalized_shape' must be one or more extents"),
        ({"eps": None}, "'eps' must be a number"),
        ({"activation": "gelu"}, "'gelu'.*'swish', 'silu', 'sigmoid'"),
    ],
)
def test_a_wrong_setting_is_refused_at_construction(arguments, message):
    with pytest.raises(normc.ArgumentError, match=message):
        nn.RMSNormGated(**{"normalized_shape": 8, **arguments})


@every_module
def test_an_input_of_the_wrong_shape_is_an_error_that_names_both(kind):
    module = kind((4, 72))
    with pytest.raises(ValueError, match=r"\(4, 72\).*\(2, 3, 72\)"):
        module(**inputs_of(module))
