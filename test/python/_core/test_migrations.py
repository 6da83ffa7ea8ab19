"""What 0.1.0 stored gives the results that it gave then, and new files name nothing private."""

import inspect
import pickle
import pickletools
import re
import zipfile
from pathlib import Path

import numpy as np
import pytest
import stored_cases
import torch
from harness import random, run_python

import normc
import normc.language as nl
from normc import nn

FOLDER = Path(__file__).parents[2] / "fixtures" / "0.1.0"


def load(name):
    return torch.load(FOLDER / name, weights_only=False)


@pytest.fixture(params=["as released", "pickled again"])
def stored(request):
    objects = load("objects.pt")
    return objects if request.param == "as released" else pickle.loads(pickle.dumps(objects))


@pytest.mark.parametrize(
    ("name", "key"), [("modules.pt", "modules"), ("patched-model.pt", "patched")]
)
def test_a_pickled_model(name, key):
    expected = load("expected.pt")
    torch.testing.assert_close(load(name)(expected["x"]), expected[key])


def test_a_pickle_loads_in_a_process_that_has_not_imported_normc():
    script = f"""
        import torch
        print(torch.load({str(FOLDER / "patched-model.pt")!r}, weights_only=False))
    """
    assert "normc='torch layer'" in run_python(script)


def test_a_state_dict():
    expected = load("expected.pt")
    model = torch.nn.Sequential(
        nn.LayerNorm(64), torch.nn.Linear(64, 64), nn.RMSNorm(64, zero_centered_gamma=True)
    )
    model.load_state_dict(torch.load(FOLDER / "modules-state.pt"))
    torch.testing.assert_close(model(expected["x"]), expected["modules"])


def test_an_artifact_and_its_backward_compile_nothing():
    shapes = [(300, 64), (64,), (64,)]
    x, weight, bias = inputs = [random(*s, seed=i).requires_grad_() for i, s in enumerate(shapes)]
    incoming, compiles = random(300, 64, seed=3), normc.stats().compiles
    results = (
        normc.load(FOLDER / "artifact.normc").layer_norm(x, weight, bias),
        torch.nn.functional.layer_norm(x, [64], weight, bias),
    )
    actual, expected = ([y, *torch.autograd.grad(y, inputs, incoming)] for y in results)
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-4)
    assert normc.stats().compiles == compiles


def test_an_exported_model():
    expected, program = load("expected.pt"), torch.export.load(FOLDER / "modules.pt2")
    torch.testing.assert_close(program.module()(expected["x"]), expected["modules"])


@pytest.mark.parametrize("name", ["kernels.pt2", "kernels-decomposed.pt2"])
def test_an_exported_program_of_own_kernels_schedules_and_out(name):
    x, expected, gradient = load("objects.pt")["program"]
    results = torch.export.load(FOLDER / name).module()(x.requires_grad_())
    torch.testing.assert_close(results, expected)
    torch.testing.assert_close(torch.autograd.grad(sum(results).sum(), x), gradient)


def test_a_kernel_has_the_key_that_it_had():
    keys = load("objects.pt")["keys"]
    for kernel in stored_cases.captures_each_kind, stored_cases.PARSED.triple:
        assert kernel._key.rpartition(":")[0] == keys[kernel.__name__].rpartition(":")[0]


def test_modules_and_layers_of_every_patched_family(stored):
    for module, text, operands, expected in stored["modules"]:
        assert repr(module) == text
        torch.testing.assert_close(module(*operands), expected)
    families = re.findall(r"normc='(.*?)'", str([module for module, *_ in stored["modules"]]))
    assert len(set(families)) == 13


def test_public_functions_and_classes(stored):
    assert len(stored["public"]) > 100
    for path, value in stored["public"].items():
        assert value is eval(path), path


def test_values(stored):
    assert stored["values"] == [
        normc.Schedule(num_warps=4, sm_margin=2),
        nl.bfloat16,
        nl.constexpr(3),
        stored_cases.captures_each_kind,
    ]
    assert stored["values"][0]._text == normc.Schedule(num_warps=4, sm_margin=2)._text
    assert stored["config"].all_kwargs() == {"N": 8, "num_warps": 2, "num_stages": 3}
    assert stored["stats"] == normc.Stats(compiles=0, disk_hits=0)
    assert (type(stored["error"]), str(stored["error"])) == (normc.ArgumentError, "a mistake")


def test_a_report(stored):
    report = stored["report"]
    assert (report.swapped, report.fallbacks) == ({"0": "torch layer"}, {})
    assert report.classes == {"0": "LayerNorm", "1": "BatchNorm1d"}
    assert "left BatchNorm1d (1): it has buffers" in str(report)


def test_a_kernel_under_heuristics(stored):
    out = np.zeros(1, np.float32)
    stored["heuristics"][(1,)](out)
    assert out == 7


def list_strings(value, protocol):
    """Every name in its pickle: of a module, a class, a function or an attribute."""
    operations = pickletools.genops(pickle.dumps(value, protocol))
    return {word for _, text, _ in operations if isinstance(text, str) for word in text.split()}


@pytest.mark.parametrize("protocol", [2, pickle.HIGHEST_PROTOCOL])
def test_a_new_pickle_names_nothing_private(protocol):
    packages = normc, normc.ops, normc.serving, nl, nn
    exported = [getattr(package, name) for package in packages for name in package.__all__]
    objects = load("objects.pt") | {"exported": [v for v in exported if not inspect.ismodule(v)]}
    objects["modules"] = [module for module, *_ in objects["modules"]]
    del objects["program"], objects["keys"]

    def private(strings):
        return {s for s in strings if re.fullmatch(r"(\w+\.)*_[\w.]*", s, re.ASCII)}

    of_pytorch = list_strings([torch.nn.LayerNorm(8), torch.nn.Sequential()], protocol)
    strings = list_strings(objects, protocol) - of_pytorch
    assert {"normc.nn", "rebuild_patched", "PatchReport", "given_eps"} <= strings
    assert not private(strings)


def test_a_new_program_names_nothing_private(tmp_path):
    model = torch.nn.Sequential(torch.nn.LayerNorm(8), nn.RMSNorm(8, sm_margin=1))
    normc.patch(model)
    torch.export.save(torch.export.export(model, (random(3, 8),)), tmp_path / "saved.pt2")
    with zipfile.ZipFile(tmp_path / "saved.pt2") as archive:
        contents = b"".join(map(archive.read, archive.namelist()))
    assert b"normc.nn.RMSNorm" in contents and b", backward_schedule=Schedule(" in contents
    assert not re.findall(rb"normc(?:\.\w+)*\._\w+|, _\w+=", contents)
    x = random(3, 8, seed=1)
    assert torch.equal(torch.export.load(tmp_path / "saved.pt2").module()(x), model(x))


@pytest.mark.parametrize("change", [{"family": "later"}, {"a_later_field": 1}])
def test_a_layer_that_a_later_release_has_patched_is_refused(change):
    normc.patch(layer := torch.nn.LayerNorm(8))
    rebuild, (cls, form), _ = layer.__reduce_ex__(2)
    with pytest.raises(normc.Error, match=r"cannot rebuild a LayerNorm patched as .*later"):
        rebuild(cls, form | change)
