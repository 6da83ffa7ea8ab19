"""Kernels that start before the one ahead of them has ended."""

import ctypes
import inspect
from pathlib import Path

import pytest
import torch
from autograd_support import LAYER_NORM
from harness import random

import normc
from normc import ops, serving

pytestmark = pytest.mark.gpu


def chain(x, weight, product, wait):
    """Each step reads what the last one wrote, and overwrites what it read."""
    a, b = x.clone(), torch.empty_like(x)
    for step in range(24):
        for call in (
            lambda: ops.rms_norm(a, weight, out=b),
            lambda: ops.layer_norm(b, weight, out=a),
            lambda: ops.rms_norm(a.flip(0), a[0], out=b),
            lambda: ops.rms_norm(b, out=b),
            (lambda: torch.mm(b, product, out=a)) if step % 2 else (lambda: a.add_(b)),
        ):
            call()
            wait()
    return a


@pytest.mark.parametrize("rows", [2, 300, 8192])
@pytest.mark.parametrize("width", [1024, 1027])
def test_a_chain_gives_the_bits_that_it_gives_one_kernel_at_a_time(rows, width):
    shapes = (rows, width), (width,), (width, width)
    operands = [random(*shape, device="cuda", seed=i) for i, shape in enumerate(shapes)]
    expected = chain(*operands, wait=torch.cuda.synchronize)
    assert expected.isfinite().all()
    assert torch.equal(chain(*operands, wait=lambda: None), expected)

    # A graph leaves no gaps between the kernels.
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = chain(*operands, wait=lambda: None)
    for _ in range(5):
        result.fill_(torch.nan)
        graph.replay()
        assert torch.equal(result, expected)


def test_a_kernel_that_starts_alongside_a_slow_one_waits_for_its_result():
    x, weight = random(4096, 1024, device="cuda"), random(1024, device="cuda", seed=1)
    expected = ops.rms_norm(x.cumsum(0)[-4:].clone(), weight)
    sums = torch.empty_like(x)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        sums.fill_(torch.nan)
        # A few blocks with no shared memory, which write the last rows last.
        torch.cumsum(x, 0, out=sums)
        result = ops.rms_norm(sums[-4:], weight)
    for _ in range(5):
        graph.replay()
        assert torch.equal(result, expected)


@pytest.fixture
def hopper():
    if torch.version.hip or torch.cuda.get_device_capability() < (9, 0):
        pytest.skip("needs a GPU with programmatic dependent launch")


@pytest.fixture
def copy_before_waiting(hopper):
    """Copies an element, as a dependent launch that reads it too soon."""
    triton = pytest.importorskip("triton")
    tl = triton.language

    @triton.jit
    def copy(source, target):
        value = tl.load(source, volatile=True)
        tl.extra.cuda.gdc_wait()
        tl.store(target, value)

    return lambda source, target: copy[(1,)](source, target, launch_pdl=True)


@pytest.mark.parametrize("captured", [False, True], ids=["eager", "graph"])
@pytest.mark.parametrize("source", ["jit", "stored"])
def test_a_kernel_that_reads_before_it_waits_sees_the_result(copy_before_waiting, source, captured):
    stored = Path(__file__).parents[2] / "fixtures" / "format-1-sm_90.normc"
    norm = ops.rms_norm if source == "jit" else normc.load(stored).rms_norm
    x = random(8, 32768, device="cuda")
    y, z, seen = torch.empty_like(x), torch.empty_like(x), x.new_empty(20)

    def steps():
        for place in seen:
            # The GPU must not wait for the host.
            torch.cuda._sleep(1_000_000)
            z.fill_(torch.nan)
            norm(x, out=y)
            norm(y, out=z)
            copy_before_waiting(z, place)

    steps()
    if captured:
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            steps()
    seen.fill_(torch.nan)
    graph.replay() if captured else steps()
    assert torch.equal(seen, z[0, :1].expand_as(seen))


def count_pdl_launches(step):
    """Of the edges in a graph of `step` twice over, those that are programmatic."""
    step()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph(keep_graph=True)):
        step(), step()
    sources, targets, edges = ((ctypes.c_uint64 * 64)() for _ in range(3))
    count = ctypes.c_size_t(len(edges))
    handle = ctypes.c_void_p(graph.raw_cuda_graph())
    get_edges = ctypes.CDLL("libcuda.so.1").cuGraphGetEdges_v2
    assert get_edges(handle, sources, targets, edges, ctypes.byref(count)) == 0
    return sum(map(bool, edges[: count.value]))


def make_argument(parameter):
    """For a function of `serving`, by its parameter's name."""
    if parameter == "out":
        return random(8, 4096, device="cuda").to(torch.float8_e4m3fn)
    if parameter == "block_scale":
        return random(32, 8, device="cuda")
    if parameter == "scale":
        return random(1, device="cuda")
    if parameter in ("input", "branch", "residual", "gate", "normed_out"):
        return random(8, 4096, device="cuda", dtype=torch.bfloat16)
    return random(4096, device="cuda", dtype=torch.bfloat16)


PARAMETERS = {
    name: inspect.signature(getattr(serving, name)).parameters
    for name in serving.__all__
    if not name.startswith("supports_")
}


@pytest.mark.parametrize("name", [name for name, own in PARAMETERS.items() if "enable_pdl" in own])
def test_enable_pdl_says_whether_a_kernel_starts_early(hopper, name):
    required = [each.name for each in PARAMETERS[name].values() if each.default is each.empty]
    arguments = [*map(make_argument, required)]
    counts = [
        count_pdl_launches(lambda on=on: getattr(serving, name)(*arguments, enable_pdl=on))
        for on in (None, True, False)
    ]
    assert counts == [1, 1, 0]


def test_launch_pdl_holds_for_the_backward_too(hopper):
    x, weight = random(8, 4096, device="cuda"), random(4096, device="cuda")

    def step(**options):
        leaves = x.detach().requires_grad_(), weight.detach().requires_grad_()
        torch.autograd.grad(LAYER_NORM.kernel(*leaves, weight, **options), leaves, x)

    assert count_pdl_launches(step) == 5
    assert count_pdl_launches(lambda: step(launch_pdl=False)) == 0
