"""Liger's and fla's own kernels, through `from_triton` and under their own host code."""

import subprocess
from types import SimpleNamespace

import pytest
import torch
from harness import dtype_id

import normc
from tools.bench.unchanged.workloads import WORKLOADS, replaced_kernels

pytest.importorskip("liger_kernel")
pytest.importorskip("fla")

# fla takes 2-D tiles up to a width of 512, and Liger from 32768 narrow rows on.
CASES = [(name, (70, 200)) for name in WORKLOADS if name != "liger_group"]
CASES += [(name, (9, 1001)) for name in WORKLOADS if name != "liger_group"]
CASES += [("liger_group", (3, 8, 50)), ("liger_rms", (32771, 8)), ("liger_softmax", (2, 70000))]


def convert(name, kernel):
    """Keeps the first and the last configuration, which have the extreme tile sizes."""
    converted = tuner = normc.from_triton(kernel)
    while hasattr(tuner, "fn") and not hasattr(tuner, "configs"):
        tuner = tuner.fn
    if hasattr(tuner, "configs"):
        tuner.configs = tuner.configs[:: len(tuner.configs) - 1]
    return converted


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=dtype_id)
@pytest.mark.parametrize(("name", "shape"), CASES, ids=str)
def test_results_and_gradients_match_float64(backend, monkeypatch, name, shape, dtype):
    workload = WORKLOADS[name]
    if name == "liger_dyt" and backend.device == "cpu":  # Its host code knows only GPUs.
        three = SimpleNamespace(multi_processor_count=3)
        monkeypatch.setattr(workload.module, "infer_device", lambda: "cuda")
        monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: three)
    with replaced_kernels(workload.module, convert):
        error = workload.error(workload.make_inputs(shape, dtype, backend.device))
    # These kernels round a few of their intermediates. A float32 one also has its sums' errors.
    assert error <= (2 if dtype == torch.bfloat16 else 32) * torch.finfo(dtype).eps


def test_the_command_compiles_an_untouched_file_with_no_python(normc_cli):
    path = WORKLOADS["fla_l2"].module.__file__
    tensors = ["x=bf16[?,96]", "y=bf16[?,96]", "rstd=f32[?]"]
    arguments = [*tensors, "eps=1e-6", "T=1000", "D=96", "BD=128", "BT=32"]
    command = [normc_cli, "compile", f"{path}:l2norm_fwd_kernel", *arguments, "--target", "sm_90"]
    ptx = subprocess.run(command, env={}, capture_output=True, text=True, check=True).stdout
    assert "ld.global.v4.b32" in ptx


@pytest.mark.parametrize("name", WORKLOADS)
def test_a_file_has_the_kernels_that_python_finds_in_it(name):
    module, found = WORKLOADS[name].module, []
    with replaced_kernels(module, lambda name, kernel: found.append(name)):
        assert list(vars(normc.load(module.__file__))) == found
