"""Hugging Face's norms and small models, and the checks that a patched one must pass."""

import copy
import importlib

import pytest
import torch
from harness import random
from tensor_support import assert_near

import normc

# The share of elements that may round the other way. Another order of roundings moves over 1 in 5.
FLIPS = 0.01
# The family of `torch.nn.RMSNorm`, which later versions let a GPU's autocast widen.
_IS_WIDENED = torch._C._dispatch_has_kernel_for_dispatch_key("aten::rms_norm", "AutocastCUDA")
BARE_TORCH_RMS = "torch rms" if _IS_WIDENED else "rms"
TORCH_RMS = "llama" if torch.__version__ < "2.7" else BARE_TORCH_RMS


@pytest.fixture(autouse=True)
def one_thread():
    """Small models spend their time waiting for threads when other tests hold the cores."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def hf(family, name):
    pytest.importorskip("transformers")
    return getattr(importlib.import_module(f"transformers.models.{family}.modeling_{family}"), name)


def randomise(module):
    """Moves every vector parameter off its initial value, which would hide mistakes."""
    with torch.no_grad():
        for seed, parameter in enumerate(module.parameters()):
            if parameter.ndim == 1 or not module._modules:
                parameter.add_(0.3 * random(*parameter.shape, seed=100 + seed).to(parameter))
    return module


def distance(actual, expected):
    """The norm of the difference over that of `expected`."""
    actual, expected = actual.detach().double().cpu(), expected.detach().double().cpu()
    return float((actual - expected).norm() / expected.norm())


def assert_same_roundings(actual, expected):
    """Allows for float32 arithmetic, and for the rare 16-bit rounding which that tips over."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    actual, expected = actual.detach().double().cpu(), expected.detach().double().cpu()
    error = (actual - expected).abs() / expected.abs().amax(-1, keepdim=True).clamp(min=1e-30)
    share = float((error > 4e-6).double().mean())
    assert share <= FLIPS, f"{share:.1%} of the elements round differently"
    assert error.max() <= 2.0**-6


def launches_normc(y):
    """Whether a kernel of normc made `y`, which needs a gradient."""
    node = y.grad_fn
    while type(node).__name__.startswith("View"):
        node = node.next_functions[0][0]
    return type(node).__name__ == "RowFunctionBackward"


class NormAct(torch.nn.BatchNorm2d):
    """A batch norm that holds its activation."""

    def __init__(self, channels):
        super().__init__(channels)
        self.act = torch.nn.LeakyReLU(0.2, inplace=True)

    def forward(self, x):
        return self.act(super().forward(x))


def patched_pair(module, device="cpu"):
    """Returns the module with random parameters, a patched copy, and the report on that."""
    stock = randomise(module).to(device)
    patched = copy.deepcopy(stock)
    report = normc.patch(patched)
    assert report.swapped and not report.left, report
    return stock, patched, report


def check_against_float64(stock, patched, x):
    """Checks a launch's result, gradients and buffers. Both layers then have seen `x`."""
    exact, x = copy.deepcopy(stock).double(), x.detach().requires_grad_()
    y, expected = patched(x), exact(x.double())
    assert launches_normc(y)
    dy = random(*y.shape, seed=3).to(y)
    gradients = torch.autograd.grad(y, [x, *patched.parameters()], dy)
    right = torch.autograd.grad(expected, [x, *exact.parameters()], dy.double())
    for actual, value in zip(
        [y, *gradients, *patched.buffers()], [expected, *right, *exact.buffers()], strict=True
    ):
        assert_near(actual.float(), value.double())
    stock(x)


_SMALL = {
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "head_dim": 32,
    "vocab_size": 64,
    "initializer_range": 0.1,
}
_GATED = {
    # The gated norm's rows pass close to zero. With the usual eps that makes training chaotic: a
    # change in the last bit of the stock model's weights moves its own curve by 5e-4.
    "rms_norm_eps": 1e-3,
    "layer_types": ["linear_attention", "full_attention"],
    "linear_key_head_dim": 16,
    "linear_value_head_dim": 32,
    "linear_num_key_heads": 1,
    "linear_num_value_heads": 2,
}
# The folder, the class, its own settings, and how many norms it has of each family.
MODELS = {
    "llama": ("llama", "LlamaForCausalLM", {}, {"llama": 5}),
    "gemma": ("gemma3", "Gemma3ForCausalLM", {}, {"gemma": 13}),
    "qwen": ("qwen3", "Qwen3ForCausalLM", {}, {"llama": 9}),
    "qwen-gated": ("qwen3_5", "Qwen3_5ForCausalLM", _GATED, {"gemma": 7, "qwen silu gated": 1}),
}


def small_model(name):
    folder, class_name, settings, _ = MODELS[name]
    cls = hf(folder, class_name)
    torch.manual_seed(0)
    return randomise(cls(cls.config_class(**_SMALL, **settings)))


def tokens(seed=0, device="cpu"):
    """Sequences that count upwards, which a model can learn."""
    starts = torch.randint(64, (4, 1), generator=torch.Generator().manual_seed(seed))
    return ((starts + torch.arange(16)) % 64).to(device)
