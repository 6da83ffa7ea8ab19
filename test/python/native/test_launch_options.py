"""`launch_pdl=` and `enable_fp_fusion=` get to the extension, whichever way a call goes."""

import pytest
import torch
from harness import random
from user_kernels import scale, unit_rows

import normc
from normc import _native


class Off:
    """False, which counts how often a call has been bound with it."""

    def __init__(self):
        self.reads = 0

    def __bool__(self):
        self.reads += 1
        return False


class Scales(torch.nn.Module):
    def forward(self, x):
        return scale(x, launch_pdl=False) + scale(x.detach(), out=x.detach() + 1, launch_pdl=False)


def saved(x, folder):
    torch.export.save(torch.export.export(Scales(), (x,), strict=False), folder / "saved.pt2")
    return torch.export.load(folder / "saved.pt2").module()


@pytest.mark.parametrize("tracked", [False, True])
@pytest.mark.parametrize("route", ["aot_eager", "inductor", "export"])
def test_a_graph_keeps_launch_pdl(route, tracked, tmp_path, monkeypatch):
    x, seen, launch = random(3, 8).requires_grad_(tracked), [], _native.launch

    def spy(kernel, values, keywords, wanted):
        seen.append(dict(zip(keywords, values[-len(keywords) :], strict=True))["launch_pdl"])
        return launch(kernel, values, keywords, wanted)

    if route == "export":
        graph = saved(x, tmp_path)
    else:
        graph = torch.compile(Scales(), backend=route, fullgraph=True)
    graph(x)
    monkeypatch.setattr(_native, "launch", spy)
    y = graph(x)
    assert torch.equal(y, x * 4)
    assert seen == [False, False]
    if tracked:
        assert torch.autograd.grad(y.sum(), x)[0].eq(2).all()


def configs(kind, **options):
    return [kind({"BLOCK_SIZE_N": block, **options}) for block in (8, 16)]


def through_triton(**options):
    triton = pytest.importorskip("triton", "3.3", "before that, its autotune needs a GPU")
    import triton.language as tl

    @triton.autotune(configs(triton.Config, **options), [])
    @triton.heuristics({"N": lambda arguments: 8})
    @triton.jit
    def copy(src, dst, stride, N, eps, BLOCK_SIZE_N: tl.constexpr):
        tl.store(dst, tl.load(src))

    return normc.from_triton(copy)


def through_normc(**options):
    inner = normc.heuristics({"N": lambda arguments: 8})(unit_rows)
    return normc.autotune(configs(normc.Config, **options), [])(inner)


@pytest.mark.parametrize("name", ["launch_pdl", "enable_fp_fusion"])
@pytest.mark.parametrize("wrap", [through_normc, through_triton])
@pytest.mark.parametrize("giver", ["call", "config", "heuristics"])
def test_the_wrappers_pass_an_option_on(giver, wrap, name):
    off = Off()
    kernel = wrap(**{name: off} if giver == "config" else {})
    if giver == "heuristics":
        kernel = normc.heuristics({name: lambda arguments: off})(kernel)
    options = {name: off} if giver == "call" else {}
    kernel[(1,)](random(8), torch.empty(8), 8, eps=0.0, **options)
    assert off.reads > 2, "the trials must have it too"
    off.reads = 0
    kernel[(1,)](random(8), torch.empty(8), 8, eps=0.0, **options)
    assert off.reads == 1
