"""Tensor functions in the command, in artifacts and in the tuning table."""

import json

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from harness import random
from tensor_support import assert_near, check_training, image

import normc

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


def load(sh, name):
    return torch.from_numpy(sh.load(name))


@pytest.mark.parametrize("target", ["cpu", "sim:sm_90", "sim:gfx942"])
def test_run_writes_results_and_what_changed_in_place(sh, target):
    x = torch.from_numpy(sh.random("x.npy", (6, 8, 5))).double()
    np.save(sh / "ones.npy", np.ones(8, np.float32))
    call = ["batch_norm", "x=x.npy", "running_mean=f32[8]", "running_var=ones.npy", "training=True"]
    sh.succeeds("run", *call, "-o", "y.npy", "-o", "running_var=var.npy", "--target", target)
    mean, variance = torch.zeros(8).double(), torch.ones(8).double()
    assert_near(load(sh, "y.npy"), F.batch_norm(x, mean, variance, training=True))
    assert_near(load(sh, "var.npy"), variance)
    assert (sh.load("ones.npy") == 1).all()
    assert "changes no such argument" in sh.fails("run", *call, "-o", "x=y.npy")


def test_a_tuple_is_an_argument(sh):
    x = torch.from_numpy(sh.random("x.npy", (3, 4, 5))).double()
    sh.succeeds("run", "rms_norm_over", "x=x.npy", "dim=(0,2)", "-o", "y.npy")
    assert_near(load(sh, "y.npy"), x * (x.square().mean((0, 2), True) + 1e-6).rsqrt())
    assert "a tuple holds integers" in sh.fails(
        "run", "rms_norm_over", "x=x.npy", "dim=(a,)", "-o", "z.npy"
    )


def test_compile_shows_each_form(sh):
    call = ["compile", "group_norm", "x=bf16[1,64,512,512]", "num_groups=2"]
    assert "norm.reduce squares" in sh.succeeds(*call, "--emit=norm").stdout
    assert sh.succeeds(*call, "--target=sm_90").stdout.count(".entry") == 3
    assert "takes 3 kernels" in sh.fails(*call, "--target=gfx942", "-o", "k.hsaco")


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("layout", ["contiguous", "channels_last"])
def test_an_artifact_serves_open_extents_with_no_compile(sh, layout, device):
    x = "x=f32[?,16,?,?]" + ":channels_last" * (layout == "channels_last")
    call = ["group_norm", x, "num_groups=4", "weight=f32[16]", "bias=f32[16]", "--backward"]
    target = "x86-64-v3" if device == "cpu" else "sm_80"
    sh.succeeds("compile", *call, "--target", target, "-o", "k.normc")
    assert "group_norm" in sh.succeeds("inspect", "k.normc").stdout
    kernel, before = normc.load(sh / "k.normc").group_norm, normc.stats().compiles
    for shape in [(2, 16, 8, 8), (1, 16, 37, 61), (3, 16, 1, 1), (1, 16, 128, 160)]:
        check_training(
            lambda x, w, b: kernel(x, 4, w, b),
            lambda x, w, b: F.group_norm(x, 4, w, b),
            image(*shape, layout=layout, device=device),
            *(random(16, device=device, seed=seed) for seed in (1, 2)),
        )
    assert normc.stats().compiles == before
    with pytest.raises(normc.ArgumentError, match="group_norm"):
        kernel(image(2, 16, 8, device=device), 4)


def test_a_tuned_schedule_serves_its_own_shape(sh):
    sh.env["NORMC_TUNING_FILE"] = str(sh / "table.json")
    call = ["group_norm", "x=f32[4,16,32,32]", "num_groups=4"]
    assert "schedule(s) timed" in sh.succeeds("tune", *call).stdout
    table = json.loads((sh / "table.json").read_text())
    table["entries"][0]["schedule"] = "vector_width=2"
    (sh / "table.json").write_text(json.dumps(table))
    assert "vector_width      2" in sh.succeeds("explain", *call).stdout
    call[1] = "x=f32[4,16,16,64]"
    assert "vector_width      2" not in sh.succeeds("explain", *call).stdout
    assert "give every extent" in sh.fails("tune", call[0], "x=f32[?,16,8,8]", call[2])
