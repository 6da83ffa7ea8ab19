"""What a backward launches and allocates."""

import json

import pytest
import torch
from autograd_support import LAYER_NORM, RMS_NORM, gradients_of, leaves, random_gradients
from harness import random
from torch.utils._python_dispatch import TorchDispatchMode

import normc


class Allocations(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.bytes = 0

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = operator(*args, **kwargs or {})
        if "empty" in operator.name():
            self.bytes += result.nbytes
        return result


def test_scratch_does_not_grow_with_the_rows(backend):
    def scratch(rows):
        args = leaves(backend, (rows, 256), (256,), (256,))
        y = LAYER_NORM.kernel(*args)
        incoming = random_gradients(y)
        with Allocations() as allocations:
            gradients = gradients_of(y, args, incoming)
        return allocations.bytes - sum(gradient.nbytes for gradient in gradients)

    rows = 64 if backend.name == "sim" else 16384
    assert scratch(rows) == scratch(4 * rows) > 0


@pytest.mark.parametrize("width", [128, 4096])
def test_the_gradient_of_a_row_has_the_same_bits_in_any_batch(backend, width):
    x, weight = leaves(backend, (37, width), (width,), dtype=torch.bfloat16)
    dy = random(37, width, dtype=torch.bfloat16, device=backend.device, seed=5)

    def first_row(rows):
        args = [x[:rows], weight]
        return gradients_of(RMS_NORM.kernel(*args), args, [dy[:rows]])[0][0]

    assert torch.equal(first_row(1), first_row(37))


def kernels_of(function, folder):
    """Returns the name and the number of blocks of each kernel that runs on the GPU."""
    function()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        function()
        torch.cuda.synchronize()
    profile.export_chrome_trace(str(folder / "trace.json"))
    events = json.loads((folder / "trace.json").read_text())["traceEvents"]
    kernels = sorted((e for e in events if e.get("cat") == "kernel"), key=lambda e: e["ts"])
    return [(kernel["name"], kernel["args"]["grid"][0]) for kernel in kernels]


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("shapes", "count"),
    [([None, None], 1), ([(64,), (64,)], 2), ([(3, 64), (5, 1, 64)], 2), ([(64,), (3, 1)], 2)],
    ids=str,
)
def test_a_backward_is_one_kernel_and_at_most_one_more(tmp_path, shapes, count):
    args = [s and random(*s, device="cuda").requires_grad_() for s in [(5, 3, 64), *shapes]]
    y = LAYER_NORM.kernel(*args)
    incoming = random_gradients(y)
    kernels = kernels_of(lambda: gradients_of(y, args, incoming, retain_graph=True), tmp_path)
    assert [name for name, _ in kernels] == ["normc_f_backward", "normc_second_stage"][:count]


@pytest.mark.gpu
def test_a_margin_keeps_the_grid_off_that_many_multiprocessors(tmp_path):
    count = torch.cuda.get_device_properties(0).multi_processor_count
    module = normc.nn.RMSNorm(1024, device="cuda", sm_margin={"forward": 3, "backward": 7})
    x = random(8192, 1024, device="cuda").requires_grad_()
    step = kernels_of(lambda: torch.autograd.grad(module(x), [x, module.weight], x), tmp_path)
    assert [blocks for _, blocks in step[:2]] == [count - 3, count - 7]


@pytest.mark.gpu
def test_a_margin_must_leave_a_multiprocessor():
    with pytest.raises(normc.ArgumentError, match="sm_margin is 1000, which leaves none"):
        normc.nn.RMSNorm(8, device="cuda", sm_margin=1000)(random(4, 8, device="cuda"))
