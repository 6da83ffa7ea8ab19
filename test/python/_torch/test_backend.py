"""torch.compile(backend="normc") as users call it, with inductor behind it."""

import subprocess
import sys

import pytest
import torch
import torch.nn.functional as F
from backend_support import check_model
from tensor_support import image
from torch import nn
from torch.utils.checkpoint import checkpoint

import normc

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


@pytest.fixture(autouse=True)
def takes_and_reports_all(monkeypatch):
    torch.compiler.reset()
    monkeypatch.setenv("NORMC_BACKEND_TAKE_ALL", "1")
    monkeypatch.setenv("NORMC_BACKEND_REPORT", "1")
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)


class Network(nn.Module):
    def __init__(self, checkpoints=False):
        super().__init__()
        self.first, self.second = nn.Conv2d(4, 8, 3), nn.Conv2d(8, 8, 1)
        self.batch, self.group = nn.BatchNorm2d(8), nn.GroupNorm(2, 8)
        self.checkpoints = checkpoints

    def branch(self, y):
        return F.silu(self.group(self.second(y)) + y)

    def forward(self, x):
        y = F.relu(self.batch(self.first(x)), inplace=True)
        y = checkpoint(self.branch, y, use_reentrant=False) if self.checkpoints else self.branch(y)
        return y.view(y.shape[0], -1)


def compile_with(**options):
    return lambda model: torch.compile(model, backend="normc", fullgraph=True, **options)


@pytest.mark.parametrize("device", DEVICES)
def test_a_network_trains_at_any_size_and_the_report_names_its_norms(device, capsys):
    inputs = [image(*shape, device=device) for shape in [(3, 4, 7, 9), (5, 4, 10, 6)]]
    check_model(Network(checkpoints=True).to(device), compile_with(dynamic=True), *inputs)
    assert [line for line in capsys.readouterr().err.splitlines() if " took " in line][:3] == [
        "normc took 2 of the 2 norm(s) in a graph",
        "  took 1 x batch_norm of float32[3, 8, 5, 7]: add, batch_norm, relu",
        "  took 1 x group_norm of float32[3, 8, 5, 7]: add, group_norm, add, silu",
    ]
    assert normc.stats().compiles


def test_inductors_code_goes_round_the_dispatcher():
    pytest.importorskip("torch._inductor.codegen.custom_extern_kernel_codegen")
    from torch._inductor.utils import run_and_get_code

    compiled, x = compile_with()(nn.GroupNorm(2, 4)), image(2, 4, 3, 3).requires_grad_()
    _, sources = run_and_get_code(lambda: compiled(x).backward(x.detach()))
    for name, source in zip(["launch", "launch_backward"], sources, strict=True):
        assert f"normc.{name}.default.directly(" in source


@pytest.mark.gpu
def test_a_training_step_is_replayed_as_a_cuda_graph():
    from torch._inductor.cudagraph_trees import get_manager

    def compile_and_copy(model):
        compiled = compile_with(mode="reduce-overhead")(model)
        return lambda x: compiled(x).clone()

    inputs = [image(3, 4, 7, 9, device="cuda", seed=seed) for seed in range(4)]
    with torch._inductor.config.patch({"triton.cudagraph_or_error": True}):
        check_model(Network().cuda(), compile_and_copy, *inputs)
    assert list(get_manager(0, create_if_none_exists=False).get_roots())


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, {"layout_optimization": False}),
        ({"mode": "reduce-overhead"}, {"triton.cudagraphs": True, "layout_optimization": False}),
        ({"options": {"max-autotune": True}}, {"max_autotune": True, "layout_optimization": False}),
    ],
)
def test_the_mode_and_the_options_reach_inductor(given, expected, monkeypatch):
    received = []

    def inductor(module, inputs, options):
        received.append(options)
        return module

    monkeypatch.setattr(torch._inductor, "compile", inductor)
    check_model(Network(), compile_with(**given), image(3, 4, 7, 9))
    assert received == [expected]


def test_it_is_found_without_importing_normc_and_says_why_it_leaves_a_norm(monkeypatch):
    monkeypatch.delenv("NORMC_BACKEND_TAKE_ALL")
    script = (
        "import torch, torch._inductor\n"
        "torch._inductor.compile = lambda module, *_: module\n"
        "torch.compile(torch.nn.LayerNorm(8), backend='normc')(torch.randn(2, 8))"
    )
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert "left 1 x layer_norm of float32[2, 8]: it is too small" in run.stderr
