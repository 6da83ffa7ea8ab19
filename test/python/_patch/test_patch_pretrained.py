"""Patched models with real weights give the results and the gradients of stock ones.

These download about 600 MB, and run only with NORMC_TEST_PRETRAINED=1.
"""

import collections
import copy
import os

import pytest
import torch
from harness import random
from patch_support import distance, launches_normc, one_thread  # noqa: F401
from tensor_support import assert_near

import normc

pytestmark = pytest.mark.skipif(
    not os.environ.get("NORMC_TEST_PRETRAINED"), reason="set NORMC_TEST_PRETRAINED=1 to download"
)
# Float32 sums in another order, through every layer.
FLOAT32 = 1e-5


def _pictures():
    """Smooth, as real ones are, so that the layers' own statistics roughly fit them."""
    coarse = random(4, 3, 8, 8)
    return {"pixel_values": torch.nn.functional.interpolate(coarse, 96, mode="bicubic")}


def _speech():
    prompt = torch.tensor([[50258, 50259, 50359, 50363]])
    return {"input_features": 0.5 * random(1, 80, 3000), "decoder_input_ids": prompt}


# The class, the inputs, and how many norms it has of each form.
MODELS = {
    "microsoft/resnet-50": ("ResNetForImageClassification", _pictures, {"traced": 53}),
    "facebook/wav2vec2-base-960h": (
        "Wav2Vec2ForCTC",
        lambda: {"input_values": random(2, 8000)},
        {"traced": 1, "torch layer": 26},
    ),
    "openai/whisper-tiny": ("WhisperForConditionalGeneration", _speech, {"torch layer": 22}),
}


def load(name):
    transformers = pytest.importorskip("transformers")
    try:
        return getattr(transformers, MODELS[name][0]).from_pretrained(name, dtype=torch.float32)
    except OSError as error:
        pytest.skip(f"{name} cannot be downloaded: {type(error).__name__}")


def run(model, inputs):
    """Returns the logits, all the gradients and all the buffers."""
    logits = model(
        **{k: v.to(model.dtype) if v.is_floating_point() else v for k, v in inputs.items()}
    ).logits
    (logits * random(*logits.shape, seed=1)).sum().backward()
    gradients = [p.grad.flatten() for p in model.parameters() if p.grad is not None]
    buffers = [b.flatten().double() for b in model.buffers()] or [torch.ones(1)]
    return logits, torch.cat(gradients), torch.cat(buffers)


@pytest.mark.parametrize(
    ("name", "trains"), [*((name, False) for name in MODELS), ("microsoft/resnet-50", True)]
)
def test_it_is_as_near_to_float64_as_the_stock_model(name, trains):
    _, make_inputs, forms = MODELS[name]
    stock = load(name).train(trains)
    exact, patched = copy.deepcopy(stock).double(), copy.deepcopy(stock)
    report, launched = normc.patch(patched), []
    assert (collections.Counter(report.swapped.values()), report.left) == (forms, {})

    def check_norm(module, inputs, y):
        """On its real input. That is far more telling than the model's sum of roundings."""
        normc.unpatch(twin := copy.deepcopy(module))
        assert_near(y, twin.double().forward(inputs[0].double()))
        launched.append(launches_normc(y))

    for norm in map(patched.get_submodule, report.swapped):
        norm.register_forward_hook(check_norm)
    results = [run(model, make_inputs()) for model in (patched, stock, exact)]
    assert launched == [True] * len(report.swapped)
    assert torch.equal(results[0][0].argmax(-1), results[1][0].argmax(-1))
    for ours, theirs, right in zip(*results, strict=True):
        # Where roundings tip ReLUs over, the stock model's own gradients are further off.
        assert distance(ours, right) < max(FLOAT32, 2 * distance(theirs, right))
