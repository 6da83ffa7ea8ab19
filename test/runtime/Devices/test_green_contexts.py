"""Calls on a part of an NVIDIA GPU's multiprocessors."""

import contextlib
import ctypes

import pytest
import torch
from autograd_support import LAYER_NORM, check_gradients, leaves
from conftest import Backend
from harness import assert_right, check_rms_norm, operands, random, reference_rms_norm

import normc
from normc import ops

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(bool(torch.version.hip), reason="needs an NVIDIA GPU"),
]

GPU = Backend("cuda", "cuda", "cuda")
# The SMs, and whether they may be scattered. On an H100 these fit clusters of 8, 2 and 4.
PARTITIONS = [(8, False), (4, True), (64, True)]


def driver(function, *arguments):
    assert getattr(ctypes.CDLL("libcuda.so.1"), function)(*arguments) == 0, function


def made_by(function, *arguments):
    handle = ctypes.c_void_p()
    driver(function, ctypes.byref(handle), *arguments)
    return handle


def create_green_context(count, scattered):
    torch.cuda.synchronize()
    whole, part = (ctypes.create_string_buffer(144) for _ in range(2))
    driver("cuDeviceGetDevResource", 0, whole, 1)
    groups = ctypes.byref(ctypes.c_uint(1))
    driver("cuDevSmResourceSplitByCount", part, groups, whole, None, int(scattered), count)
    return made_by("cuGreenCtxCreate", made_by("cuDevResourceGenerateDesc", part, 1), 0, 1)


@contextlib.contextmanager
def as_current(green):
    driver("cuCtxPushCurrent_v2", made_by("cuCtxFromGreenCtx", green))
    try:
        # Autograd's own thread would be in the primary context.
        with torch.autograd.set_multithreading_enabled(False):
            yield
    finally:
        torch.cuda.current_stream().synchronize()
        made_by("cuCtxPopCurrent_v2")


def by_stream(green):
    stream = made_by("cuGreenCtxStreamCreate", green, 1, 0)
    return torch.cuda.stream(torch.cuda.ExternalStream(stream.value))


@pytest.fixture(params=[as_current, by_stream])
def way_in(request):
    return request.param


@pytest.fixture(params=PARTITIONS, ids=str)
def partition(request, way_in):
    with way_in(create_green_context(*request.param)):
        yield
    torch.cuda.synchronize()


def test_a_norm_reads_what_a_slow_kernel_ahead_of_it_writes(partition):
    x, later = random(64, 4096, device="cuda"), random(64, 4096, device="cuda", seed=1)
    ops.rms_norm(x)
    torch.cuda._sleep(50_000_000)
    x.copy_(later)
    assert_right(ops.rms_norm(x), reference_rms_norm(later))


@pytest.mark.parametrize("width", [4096, 32768, 65539])
def test_rows_of_any_width_train(partition, width):
    check_rms_norm(ops.rms_norm, *operands(GPU, 37, width))
    check_gradients(LAYER_NORM, *leaves(GPU, (37, width), (width,), (width,)))


@pytest.mark.parametrize("out", [[], ["out=@x"]], ids=["apart", "in place"])
def test_a_group_whose_blocks_do_not_all_fit_has_the_same_bits(sh, way_in, out):
    """An artifact's plan is for a whole GPU, so here its blocks must do each other's work."""
    signature = ["group_norm", "x=f32[1,4,1024,1024]", "num_groups=2", *out]
    sh.succeeds("compile", *signature, "--target=cuda", "-o", "k.normc")
    function, x = normc.load(sh / "k.normc").group_norm, random(1, 4, 1024, 1024, device="cuda")
    whole = ops.group_norm(x, 2)
    with way_in(create_green_context(8, False)):
        part = function(x, 2, out=x if out else None)
    torch.cuda.synchronize()
    assert torch.equal(part, whole)


def test_an_artifact_runs(sh, partition):
    sh.succeeds("compile", "rms_norm", "x=f32[?,65536]", "--target=cuda", "-o", "k.normc")
    check_rms_norm(normc.load(sh / "k.normc").rms_norm, random(9, 65536, device="cuda"))


def test_a_first_call_can_be_captured():
    x = random(9, 65536, device="cuda")
    with by_stream(create_green_context(4, True)):
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
            y = ops.rms_norm(ops.rms_norm(x, eps=0.0), eps=0.0)
        y.fill_(torch.nan)
        graph.replay()
        assert_right(y, reference_rms_norm(ops.rms_norm(x, eps=0.0), eps=0.0))


def test_contexts_may_come_and_go():
    x = random(9, 65536, device="cuda")
    for partition in 2 * PARTITIONS:
        green = create_green_context(*partition)
        with as_current(green):
            check_rms_norm(ops.rms_norm, x)
        driver("cuGreenCtxDestroy", green)
    check_rms_norm(ops.rms_norm, x)
