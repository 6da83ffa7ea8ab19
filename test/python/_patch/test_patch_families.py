"""Each family's patched norm gives the values, the dtypes and the gradients of the original."""

import copy
import dataclasses
import inspect
from collections.abc import Callable

import pytest
import torch
from harness import dtype_id, random
from patch_support import (
    BARE_TORCH_RMS,
    TORCH_RMS,
    assert_same_roundings,
    distance,
    hf,
    launches_normc,
    one_thread,  # noqa: F401
    randomise,
)
from torch import bfloat16, float16, float32, float64, nn

import normc
from normc._patch._families import FAMILIES

EPS = 1e-3
WIDTH = 96


def rms(v):
    return v / torch.sqrt((v * v).mean(-1, keepdim=True) + EPS)


def centred(v):
    return rms(v - v.mean(-1, keepdim=True))


def silu(v):
    return v / (1 + torch.exp(-v))


def with_activation(module, activation):
    module.activation = activation
    return module


@dataclasses.dataclass(frozen=True)
class Case:
    family: str
    make: Callable
    formula: Callable
    """Takes the inputs and then the parameters, in float64, and never rounds."""
    inputs: int = 1


def _hf(folder, name, shape=WIDTH, **options):
    return lambda: hf(folder, name)(shape, eps=EPS, **options)


def _mamba():
    """Later versions of transformers give it groups, and here it has one."""
    cls = hf("bamba", "BambaRMSNormGated")
    takes_groups = "group_size" in inspect.signature(cls).parameters
    return cls(WIDTH, *[WIDTH] * takes_groups, eps=EPS)


def in_groups(v):
    return rms(v.unflatten(-1, (-1, 24))).flatten(-2)


_QWEN = _hf("qwen3_next", "Qwen3NextRMSNormGated")
_KIMI = _hf("kimi_linear", "KimiLinearRMSNormGated")
_GROUPED = _hf("zamba2", "Zamba2RMSNormGated", group_size=24)
CASES = {
    "RMSNorm": Case(TORCH_RMS, lambda: nn.RMSNorm(WIDTH, EPS), lambda x, w: rms(x) * w),
    "RMSNorm-bare-2d": Case(
        BARE_TORCH_RMS,
        lambda: nn.RMSNorm((4, WIDTH), EPS, elementwise_affine=False),
        lambda x: rms(x.flatten(-2)).view(x.shape),
    ),
    "LayerNorm": Case(
        "torch layer", lambda: nn.LayerNorm(WIDTH, EPS), lambda x, w, b: centred(x) * w + b
    ),
    "LayerNorm-2d": Case(
        "torch layer",
        lambda: nn.LayerNorm((4, WIDTH), EPS, bias=False),
        lambda x, w: centred(x.flatten(-2)).view(x.shape) * w,
    ),
    "llama": Case("llama", _hf("llama", "LlamaRMSNorm"), lambda x, w: rms(x) * w),
    "olmo2": Case("rms", _hf("olmo2", "Olmo2RMSNorm"), lambda x, w: rms(x) * w),
    "gemma": Case("gemma", _hf("gemma3", "Gemma3RMSNorm"), lambda x, w: rms(x) * (1 + w)),
    "gemma3n-bare": Case("rms", _hf("gemma3n", "Gemma3nRMSNorm", with_scale=False), rms),
    "t5": Case("t5", _hf("t5", "T5LayerNorm"), lambda x, w: rms(x) * w),
    "cohere": Case("layer", _hf("cohere", "CohereLayerNorm"), lambda x, w: centred(x) * w),
    "cohere-heads": Case(
        "layer per head",
        _hf("cohere", "CohereLayerNorm", (4, WIDTH)),
        lambda x, w: centred(x) * w,
    ),
    "qwen-silu": Case("qwen silu gated", _QWEN, lambda x, g, w: rms(x) * w * silu(g), 2),
    "qwen-sigmoid": Case(
        "qwen sigmoid gated",
        lambda: with_activation(_QWEN(), "sigmoid"),
        lambda x, g, w: rms(x) * w * g.sigmoid(),
        2,
    ),
    "kimi-sigmoid": Case("sigmoid gated", _KIMI, lambda x, g, w: rms(x) * w * g.sigmoid(), 2),
    "kimi-silu": Case(
        "silu gated",
        lambda: with_activation(_KIMI(), "silu"),
        lambda x, g, w: rms(x) * w * silu(g),
        2,
    ),
    "mamba": Case("mamba gated", _mamba, lambda x, g, w: rms(x * silu(g)) * w, 2),
    "mamba-no-gate": Case("mamba gated", _mamba, lambda x, w: rms(x) * w),
    "groups": Case("mamba gated", _GROUPED, lambda x, g, w: in_groups(x * silu(g)) * w, 2),
    "groups-no-gate": Case("mamba gated", _GROUPED, lambda x, w: in_groups(x) * w),
}
DTYPES = [(bfloat16, bfloat16), (float32, float32), (bfloat16, float32)]
RARER_DTYPES = [(float16, float16), (float32, float16), (float16, bfloat16)]
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


def pair(case, dtype, device):
    """Returns the original on the CPU, where it takes most mixes of dtypes, and a patched copy."""
    stock = randomise(case.make()).to(dtype)
    patched = copy.deepcopy(stock).to(device)
    assert normc.patch(patched).swapped == {"": case.family}
    return stock, patched


def inputs_of(case, dtype, device):
    scales = random(8, 4, 1, seed=9).exp()
    rows = [(random(8, 4, WIDTH) + 0.5) * scales, random(8, 4, WIDTH, seed=1)]
    return [tensor.to(device, dtype).requires_grad_() for tensor in rows[: case.inputs]]


def check(case, x_dtype, weight_dtype, device, gradients=True):
    stock, patched = pair(case, weight_dtype, device)
    inputs = inputs_of(case, x_dtype, device)
    y = patched(*inputs)
    assert launches_normc(y)
    assert_same_roundings(y, stock(*(tensor.cpu() for tensor in inputs)))

    operands = [*inputs, *patched.parameters()]
    exact = [tensor.detach().cpu().double().requires_grad_() for tensor in operands]
    expected = case.formula(*exact)
    # At most three roundings, each of at most half of this.
    unit = max(torch.finfo(x_dtype).eps, torch.finfo(weight_dtype).eps, 1e-6)
    assert distance(y, expected) < unit
    if gradients:
        dy = random(*y.shape, dtype=y.dtype, seed=3)
        actual = torch.autograd.grad(y, operands, dy.to(device))
        for one, other in zip(
            actual, torch.autograd.grad(expected, exact, dy.double()), strict=True
        ):
            assert distance(one, other) < unit


def test_every_family_has_a_case():
    # Only some versions of PyTorch have that one.
    assert {case.family for case in CASES.values()} | {"torch rms"} == FAMILIES.keys()


@pytest.mark.filterwarnings("ignore:Mismatch dtype")
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("x_dtype", "weight_dtype"), DTYPES, ids=dtype_id)
@pytest.mark.parametrize("name", CASES)
def test_values_and_gradients(name, x_dtype, weight_dtype, device):
    check(CASES[name], x_dtype, weight_dtype, device)


@pytest.mark.parametrize(("x_dtype", "weight_dtype"), RARER_DTYPES, ids=dtype_id)
@pytest.mark.parametrize("name", ["llama", "gemma", "t5", "qwen-silu", "mamba"])
def test_other_mixes_of_dtypes(name, x_dtype, weight_dtype):
    check(CASES[name], x_dtype, weight_dtype, "cpu", gradients=False)


@pytest.mark.parametrize(
    ("name", "x_dtype"), [("t5", float32), ("qwen-silu", bfloat16), ("mamba", bfloat16)]
)
def test_the_families_own_kernels_on_a_simulated_gpu(name, x_dtype, monkeypatch):
    monkeypatch.setenv("NORMC_TARGET", "sim:sm_90")
    check(CASES[name], x_dtype, bfloat16, "cpu")


@pytest.mark.parametrize("name", ["llama", "qwen-silu", "mamba"])
def test_float64_is_computed_in_float64(name):
    case = CASES[name]
    _, patched = pair(case, float64, "cpu")
    inputs = [tensor.detach() for tensor in inputs_of(case, float64, "cpu")]
    assert distance(patched(*inputs), case.formula(*inputs, patched.weight)) < 1e-15


@pytest.mark.filterwarnings("ignore:Mismatch dtype")
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("x_dtype", [bfloat16, float32], ids=dtype_id)
@pytest.mark.parametrize("name", ["RMSNorm", "LayerNorm", "llama", "gemma", "t5", "qwen-silu"])
def test_autocast_gives_what_the_original_gives(name, x_dtype, device):
    stock, patched = pair(CASES[name], float32, device)
    inputs = inputs_of(CASES[name], x_dtype, device)
    with torch.autocast(device, bfloat16):
        assert_same_roundings(patched(*inputs), stock.to(device)(*inputs))


class _AsIfOnGpu(torch.Tensor):
    is_cuda = True


@pytest.mark.parametrize("family", ["torch layer", "torch rms"])
def test_a_gpus_autocast_widens_pytorchs_own_norms(family, monkeypatch):
    x, weight = random(8, WIDTH, dtype=bfloat16), random(WIDTH, dtype=bfloat16, seed=1)
    launch = FAMILIES[family].launch
    assert launch(x.as_subclass(_AsIfOnGpu), None, weight, None, EPS).dtype == bfloat16
    monkeypatch.setattr(torch, "is_autocast_enabled", lambda device: device == "cuda")
    y = launch(x.as_subclass(_AsIfOnGpu), None, weight, None, EPS)
    expected = (centred if family == "torch layer" else rms)(x.double()) * weight
    assert y.dtype == float32
    assert distance(y, expected) < 1e-6


@pytest.mark.parametrize("dtype", [bfloat16, float64], ids=dtype_id)
def test_an_eps_of_none_is_pytorchs_default(dtype):
    stock = nn.RMSNorm(WIDTH, dtype=dtype)
    patched = copy.deepcopy(stock)
    assert normc.patch(patched).swapped
    x = random(32, WIDTH, dtype=dtype) * (1e-8 if dtype == float64 else 3e-4)
    assert_same_roundings(patched(x), stock(x))


def test_an_eps_that_the_class_has_built_in_is_found():
    stock, patched = (hf("olmo", "OlmoLayerNorm")(WIDTH) for _ in range(2))
    assert normc.patch(patched).swapped == {"": "layer"}
    x = random(32, WIDTH) * 3e-3
    assert_same_roundings(patched(x), stock(x))


@pytest.mark.parametrize("width", [2, 3, 4099])
@pytest.mark.parametrize("cls", [nn.RMSNorm, nn.LayerNorm])
def test_any_width_is_recognised(cls, width):
    assert normc.patch(cls(width)).swapped


@pytest.mark.parametrize(
    ("name", "shapes"),
    [
        ("llama", [(2, 5)]),
        ("LayerNorm", [(2, 1)]),
        ("cohere-heads", [(2, 3, WIDTH)]),
        ("RMSNorm-bare-2d", [(2, WIDTH)]),
        ("qwen-silu", [(2, WIDTH), (3, WIDTH)]),
        ("groups", [(2, 24), (2, 24)]),
        ("kimi-sigmoid", [(2, WIDTH)]),
    ],
)
def test_a_wrong_operand_gives_the_originals_error(name, shapes):
    errors = []
    for module in pair(CASES[name], float32, "cpu"):
        with pytest.raises((RuntimeError, AttributeError)) as caught:
            module(*(random(*shape) for shape in shapes))
        errors.append(repr(caught.value))
    assert errors[0] == errors[1]


def test_a_gate_that_broadcasts_is_traced():
    stock, patched = pair(CASES["qwen-silu"], float32, "cpu")
    x, gate = random(5, WIDTH), random(1, WIDTH, seed=1)
    y = patched(x, gate)
    assert launches_normc(y)
    assert_same_roundings(y, stock(x, gate))


def test_the_backward_keeps_the_input_the_weight_and_one_number_a_row():
    _, patched = pair(CASES["llama"], bfloat16, "cpu")
    (x,) = inputs_of(CASES["llama"], bfloat16, "cpu")
    patched(x), patched(x)  # These keep a copy, and show that nothing changes the input.
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t) or t, lambda t: t):
        patched(x)
    own = [t for t in saved if t.data_ptr() not in (x.data_ptr(), patched.weight.data_ptr())]
    assert [(t.shape, t.dtype) for t in own] == [((8, 4, 1), float32)]


@pytest.mark.parametrize("eps", [None, 1e-6])
def test_pytorchs_rms_norm_keeps_its_eps_when_compiled(eps):
    stock = nn.RMSNorm(WIDTH, eps, dtype=float16)
    patched, x = copy.deepcopy(stock), random(32, WIDTH, dtype=float16) * 3e-4
    assert normc.patch(patched).swapped
    compiled = torch.compile(patched, backend="eager", fullgraph=True, dynamic=True)
    assert_same_roundings(compiled(x), stock(x))
