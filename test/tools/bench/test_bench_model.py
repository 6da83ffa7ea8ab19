"""The model benchmark, at its tiny size."""

import json

import pytest
import torch
from patch_support import distance, one_thread  # noqa: F401

pytest.importorskip("transformers")

from transformers import DynamicCache

from tools.bench.model import llama
from tools.bench.model.__main__ import main
from tools.bench.model.steps import Decode

TINY = llama.SIZES["tiny"]


def run(tmp_path, *options, device="cpu"):
    path = tmp_path / "model.json"
    common = ["--device", device, "--size", "tiny", "--rounds", "2", "--json", str(path)]
    return main([*common, *options]), json.loads(path.read_text())["steps"]


def test_each_step_has_figures_for_those_that_can_run(tmp_path, capsys):
    status, steps = run(tmp_path)
    assert status == 0
    for kind, checked in ("training", {"loss", "gradients"}), ("decode", {"logits"}):
        for name in "stock", "normc":
            assert steps[kind][name]["timing"]["median_us"] > 0
        assert steps[kind]["normc"]["differences"].keys() == checked
    assert capsys.readouterr().out.count("liger failed: RuntimeError: Liger runs only on") == 2


@pytest.mark.gpu
def test_on_a_gpu_every_contender_has_a_time_and_a_peak(tmp_path):
    pytest.importorskip("liger_kernel")
    status, steps = run(tmp_path, device="cuda")
    for results in steps.values():
        for result in results.values():
            assert result["error"] is None
            assert result["timing"]["median_us"] > 0
            assert result["peak_bytes"] > 0
    assert status == 0


def test_a_wrong_norm_is_named_and_fails_the_run(tmp_path, monkeypatch):
    def forget_the_weights(model):
        for parameter in model.parameters():
            if parameter.ndim == 1:
                torch.nn.init.ones_(parameter)

    monkeypatch.setitem(llama.CONTENDERS, "normc", forget_the_weights)
    status, steps = run(tmp_path)
    assert status == 1
    assert "in the gradients" in steps["training"]["normc"]["error"]
    assert "in the logits" in steps["decode"]["normc"]["error"]


def test_a_failure_while_timing_loses_no_other_figure(tmp_path, monkeypatch):
    def fail_late(model):
        lives = [None, None]
        model.model.norm.register_forward_hook(lambda *_: lives.pop())

    monkeypatch.setitem(llama.CONTENDERS, "liger", fail_late)
    status, steps = run(tmp_path, "--steps", "training")
    assert status == 0
    assert steps["training"]["liger"]["error"].startswith("IndexError")
    timed = [name for name, result in steps["training"].items() if result["timing"]["median_us"]]
    assert timed == ["stock", "normc"]


def test_the_decode_step_is_the_models_own():
    model = llama.build(TINY, torch.device("cpu"))
    step, cache = Decode(model, TINY), DynamicCache()
    for layer, (keys, values) in enumerate(step.cache.entries):
        cache.update(keys[:, :, :-1], values[:, :, :-1], layer)
    expected = model(step.tokens, past_key_values=cache).logits
    for _ in range(2):
        assert distance(step()["logits"], expected) < torch.finfo(torch.bfloat16).eps


def test_the_full_size_has_a_billion_parameters():
    size = llama.SIZES["1b"]
    model = llama.build(size, torch.device("meta"))
    assert model.num_parameters() == 1_235_814_400
