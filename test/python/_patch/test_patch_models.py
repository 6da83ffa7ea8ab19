"""Patched Hugging Face models give the logits, the gradients and the loss curve of stock ones."""

import collections
import copy
import dataclasses
import inspect
import pickle

import pytest
import torch
from harness import dtype_id, random
from patch_support import (
    MODELS,
    assert_same_roundings,
    distance,
    hf,
    launches_normc,
    one_thread,  # noqa: F401
    randomise,
    small_model,
    tokens,
)
from torch import bfloat16, float32

import normc
from normc._patch._swap import form_of, swap

PRETRAINED = "HuggingFaceTB/SmolLM2-135M-Instruct"
STEPS = 50
# Float32 sums in another order, through every layer. One rounding to 16 bits is far more.
FLOAT32 = 1e-5
# On a GPU, the gated model would take its linear attention from another package.
PLACES = [
    *((name, "cpu") for name in MODELS),
    *(pytest.param(name, "cuda", marks=pytest.mark.gpu) for name in ("llama", "gemma", "qwen")),
]


@pytest.fixture(autouse=True)
def _plain_attention(request, monkeypatch):
    """Where fla is installed, transformers calls its GPU kernels on CPU tensors too."""
    if "qwen-gated" in request.node.name:
        name = "torch_chunk_gated_delta_rule"
        function = inspect.unwrap(hf("qwen3_5", name))
        monkeypatch.setattr(inspect.getmodule(function), name, function)


def pair(name, dtype=float32, device="cpu"):
    stock = small_model(name).to(device, dtype)
    patched = copy.deepcopy(stock)
    report = normc.patch(patched)
    assert collections.Counter(report.swapped.values()) == MODELS[name][3]
    assert not report.left
    return stock, patched


def logits_and_gradients(model, batch):
    output = model(batch, labels=batch, use_cache=False)
    model.zero_grad()
    output.loss.backward()
    return output.logits.detach(), torch.cat([p.grad.flatten() for p in model.parameters()])


def loss_curve(model, batches, parameters, rate):
    optimiser, losses = torch.optim.AdamW(parameters, lr=rate), []
    for batch in batches:
        loss = model(batch, labels=batch, use_cache=False).loss
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    return torch.tensor(losses, dtype=torch.float64)


def check_each_norm(model, batch):
    """Compares each patched norm with its class's own forward, on the input that it gets."""
    checked = []

    def compare(module, inputs, y):
        assert launches_normc(y)
        assert_same_roundings(y, type(module).__base__.forward(module, *inputs))
        checked.append(module)

    norms = [module for module in model.modules() if form_of(module)]
    handles = [norm.register_forward_hook(compare) for norm in norms]
    model(batch, use_cache=False)
    assert norms
    assert set(checked) == set(norms)
    for handle in handles:
        handle.remove()


@pytest.mark.parametrize(("name", "device"), PLACES)
def test_float32_logits_and_gradients(name, device):
    stock, patched = pair(name, float32, device)
    batch = tokens(device=device)
    expected, actual = logits_and_gradients(stock, batch), logits_and_gradients(patched, batch)
    assert max(map(distance, actual, expected)) < FLOAT32


@pytest.mark.parametrize(("name", "device"), PLACES)
def test_bfloat16_rounds_as_stock_does_and_is_as_near_to_float64(name, device):
    stock, patched = pair(name, bfloat16, device)
    batch = tokens(device=device)
    check_each_norm(patched, batch)
    exact = logits_and_gradients(copy.deepcopy(stock).to("cpu", torch.float64), batch.cpu())
    theirs, ours = logits_and_gradients(stock, batch), logits_and_gradients(patched, batch)
    for our, their, right in zip(ours, theirs, exact, strict=True):
        assert distance(our, right) < 1.25 * distance(their, right)


@pytest.mark.parametrize(
    ("name", "right", "wrong"),
    [("llama", "llama", "rms"), ("qwen-gated", "qwen silu gated", "silu gated")],
)
def test_the_check_catches_a_wrong_order_of_roundings(name, right, wrong):
    stock, patched = pair(name, bfloat16)
    for module, twin in zip(stock.modules(), patched.modules(), strict=True):
        if (form := form_of(twin)) and form.family == right:
            swap(module, dataclasses.replace(form, family=wrong))
    with pytest.raises(AssertionError, match="round differently"):
        check_each_norm(stock, tokens())


@pytest.mark.parametrize("dtype", [float32, bfloat16], ids=dtype_id)
@pytest.mark.parametrize(("name", "device"), PLACES)
def test_loss_curve(name, device, dtype):
    """In bfloat16 it is mixed-precision training: float32 weights under autocast."""
    batches = [tokens(step, device) for step in range(STEPS)]
    with_autocast = dtype == bfloat16
    curves = []
    for model in pair(name, float32, device):
        model.forward = torch.autocast(device, bfloat16, enabled=with_autocast)(model.forward)
        curves.append(loss_curve(model, batches, model.parameters(), 1e-3))
    expected, actual = curves
    assert expected[-1] < 0.75 * expected[0]
    tolerance = torch.finfo(bfloat16).eps if with_autocast else FLOAT32
    torch.testing.assert_close(actual, expected, rtol=tolerance, atol=0)


@pytest.mark.parametrize("reentrant", [False, True])
def test_gradient_checkpointing_gives_the_same_gradients(reentrant):
    _, patched = pair("qwen")
    _, expected = logits_and_gradients(patched, tokens())
    patched.gradient_checkpointing_enable({"use_reentrant": reentrant})
    calls = []
    patched.model.layers[0].input_layernorm.register_forward_pre_hook(lambda *_: calls.append(1))
    _, actual = logits_and_gradients(patched, tokens())
    assert len(calls) == 2
    assert torch.equal(actual, expected)


def test_copies_pickles_and_checkpoints_give_the_same_logits(tmp_path):
    stock, patched = pair("gemma")
    patched.save_pretrained(tmp_path)
    loaded = type(stock).from_pretrained(tmp_path)
    assert torch.equal(loaded(tokens()).logits, stock(tokens()).logits)
    normc.patch(loaded)
    for twin in loaded, copy.deepcopy(patched), pickle.loads(pickle.dumps(patched)):
        assert form_of(twin.model.norm)
        assert torch.equal(twin(tokens()).logits, patched(tokens()).logits)


@pytest.mark.parametrize(("name", "initial"), [("llama", 1), ("gemma", 0)])
def test_a_model_patched_on_the_meta_device_initialises_its_norms(name, initial):
    stock = small_model(name)
    with torch.device("meta"):
        model = type(stock)(stock.config)
    swapped = normc.patch(model).swapped
    for parameter in model.to_empty(device="cpu").parameters():
        parameter.detach().fill_(torch.nan)
    model.apply(model._init_weights)
    weights = torch.cat([model.get_submodule(norm).weight for norm in swapped])
    assert weights.unique().tolist() == [initial]
    check_each_norm(model, tokens())


@pytest.mark.gpu
def test_a_patched_norm_is_captured_in_a_cuda_graph():
    stock, patched = pair("llama", bfloat16, "cuda")
    x = torch.zeros(64, 64, dtype=bfloat16, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.no_grad(), torch.cuda.graph(graph):
        y = patched.model.norm(x)
    x.copy_(torch.randn(64, 64))
    graph.replay()
    assert_same_roundings(y, stock.model.norm(x))


def test_a_pretrained_model():
    from huggingface_hub import snapshot_download
    from transformers import AutoModelForCausalLM, AutoTokenizer

    try:
        folder = snapshot_download(
            PRETRAINED, allow_patterns=["config.json", "model.safetensors", "tokenizer*.json"]
        )
    except Exception as error:  # The client raises its own errors and its HTTP library's.
        pytest.skip(f"{PRETRAINED} cannot be downloaded: {type(error).__name__}")
    text = "The harbour froze in January, so the ferry stayed at the quay until spring."
    batch = AutoTokenizer.from_pretrained(folder)(text, return_tensors="pt").input_ids
    stock = AutoModelForCausalLM.from_pretrained(folder, dtype=float32)
    patched = copy.deepcopy(stock)
    report = normc.patch(patched)
    assert (len(report.swapped), report.left) == (61, {})

    results, curves = [], []
    for model in stock, patched:
        # Only the norms learn, which keeps this quick. Their gradients pass through every layer.
        for parameter in model.parameters():
            parameter.requires_grad_(parameter.ndim == 1)
        norms = [parameter for parameter in model.parameters() if parameter.requires_grad]
        output = model(batch, labels=batch, use_cache=False)
        results.append((output.logits, torch.cat(torch.autograd.grad(output.loss, norms))))
        curves.append(loss_curve(model, [batch] * STEPS, norms, 3e-4))
    assert max(map(distance, *results)) < FLOAT32
    assert curves[0][-1] < 0.75 * curves[0][0]
    torch.testing.assert_close(*curves, rtol=FLOAT32, atol=0)
    check_each_norm(patched.to(bfloat16), batch)


@pytest.mark.parametrize("groups", [1, 2])
def test_every_norm_of_mamba_2_is_swapped_and_compiles(groups):
    cls = hf("mamba2", "Mamba2Model")
    sizes = {"hidden_size": 32, "num_heads": 4, "head_dim": 16, "state_size": 8, "vocab_size": 8}
    model = randomise(cls(cls.config_class(**sizes, num_hidden_layers=1, n_groups=groups)))
    norm = model.layers[0].mixer.norm
    x, gate = random(2, 5, 64), random(2, 5, 64, seed=1)
    expected, report = norm(x, gate), normc.patch(model)
    assert (report.swapped["layers.0.mixer.norm"], report.left) == ("mamba gated", {})
    assert_same_roundings(norm(x, gate), expected)
    assert_same_roundings(torch.compile(norm, backend="eager", fullgraph=True)(x, gate), expected)
