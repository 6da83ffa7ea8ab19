"""The model benchmark, at its tiny size."""

import json

import pytest
import torch
from backend_support import Rewriting
from patch_support import distance, one_thread  # noqa: F401

pytest.importorskip("transformers")

from transformers import DynamicCache

from tools.bench.model import comparison, llama, zoo
from tools.bench.model.__main__ import main
from tools.bench.model.steps import Decode

TINY = llama.SIZES["tiny"]


def run(tmp_path, *options, device="cpu"):
    path = tmp_path / "model.json"
    common = ["--device", device, "--size", "tiny", "--rounds", "2", "--json", str(path)]
    status = main([*common, "--models", "llama-1b", *options])
    return status, json.loads(path.read_text())["models" if "--models" in options else "steps"]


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
    size = llama.SIZES["full"]
    model = llama.build(size, torch.device("meta"))
    assert model.num_parameters() == 1_235_814_400


@pytest.fixture
def has_zoo():
    for package in "diffusers", "timm":
        pytest.importorskip(package)


@pytest.fixture
def backend_without_inductor(has_zoo, monkeypatch):
    backend = Rewriting()
    monkeypatch.setitem(comparison.CONTENDERS, "inductor", lambda model: model)
    monkeypatch.setitem(comparison.CONTENDERS, "backend", backend.compile)
    return backend


@pytest.mark.parametrize("name", zoo.ZOO)
def test_each_model_takes_a_step(name, has_zoo, tmp_path):
    status, models = run(tmp_path, "--models", name, "--rounds", "1", "--contenders", "eager")
    assert status == 0
    assert models[name]["eager"]["timing"]["median_us"] > 0
    assert all(0 < error < 0.5 for error in models[name]["eager"]["differences"].values())


@pytest.mark.parametrize("name", ["wan", "qwen"])
def test_the_backend_agrees_with_float32(name, backend_without_inductor, tmp_path):
    status, models = run(tmp_path, "--models", name, "--rounds", "1", "--contenders", "backend")
    ours = models[name]["backend"]
    assert (status, ours["error"]) == (0, None)
    assert list(ours["differences"]) == ["output", "gradients"][: 1 + zoo.ZOO[name].trains]
    assert backend_without_inductor.taken
    assert not backend_without_inductor.reasons


def test_the_table_and_the_plot_have_both_speed_ups(backend_without_inductor, tmp_path, capsys):
    pytest.importorskip("matplotlib")
    plot = tmp_path / "models.svg"
    status, models = run(tmp_path, "--models", "flux", "--plot", str(plot))
    times = {name: result["timing"]["median_us"] for name, result in models["flux"].items()}
    gains = times["eager"] / times["patch"], times["inductor"] / times["backend"]
    assert status == 0
    assert capsys.readouterr().out.split()[-4:-2] == [f"{gain:.3f}x" for gain in gains]
    assert all(f"{gain:.2f}x" in plot.read_text() for gain in gains)


def test_a_wrong_contender_in_the_zoo_is_named(has_zoo, tmp_path, monkeypatch, capsys):
    def forget_the_weights(model):
        torch.nn.init.ones_(model.norm.weight)
        return model

    monkeypatch.setitem(comparison.CONTENDERS, "patch", forget_the_weights)
    status, _ = run(tmp_path, "--models", "vit", "--contenders", "patch")
    assert status == 1
    assert "ViT, patch failed: an error of" in capsys.readouterr().out
