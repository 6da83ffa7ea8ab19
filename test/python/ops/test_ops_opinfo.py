"""PyTorch's own samples for the norms with channels."""

import pytest
import torch
import torch.nn.functional as F
from tensor_support import assert_near, define

from normc import ops

NORMALIZE, _ = define("return F.normalize(x, p, dim, eps)", "x, p=2.0, dim=1, eps=1e-12")
OURS = {
    "group_norm": ops.group_norm,
    "instance_norm": ops.instance_norm,
    "batch_norm": ops.batch_norm,
    "normalize": NORMALIZE,
}


def find_opinfo(name):
    pytest.importorskip("expecttest", reason="PyTorch's samples need expecttest")
    from torch.testing._internal.common_methods_invocations import op_db

    return next(op for op in op_db if op.name == f"nn.functional.{name}")


def run(function, sample, dtype):
    """The result, the arguments after the call, and the gradients."""
    tensors = []

    def convert(x):
        if not isinstance(x, torch.Tensor):
            return x
        tensors.append(x.detach().to(dtype, copy=True).requires_grad_(x.requires_grad))
        return tensors[-1]

    arguments = [convert(x) for x in (sample.input, *sample.args)]
    y = function(*arguments, **{name: convert(x) for name, x in sample.kwargs.items()})
    dy = torch.arange(y.numel(), device=y.device).reshape(y.shape).remainder(5).to(dtype)
    leaves = [x for x in tensors if x.requires_grad]
    return [y, *tensors, *torch.autograd.grad(y, leaves, dy, materialize_grads=True)]


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("name", OURS)
def test_samples_give_pytorchs_values_and_gradients(name, device):
    torch.manual_seed(0)
    samples = list(find_opinfo(name).sample_inputs(device, torch.float32, requires_grad=True))
    assert samples
    for sample in samples:
        expected = run(getattr(F, name), sample, torch.float64)
        for actual, right in zip(run(OURS[name], sample, torch.float64), expected, strict=True):
            torch.testing.assert_close(actual, right)
        assert_near(run(OURS[name], sample, torch.float32)[0], expected[0])


def test_what_pytorch_refuses_is_refused():
    errors = list(find_opinfo("group_norm").error_inputs("cpu"))
    assert errors
    for error in errors:
        sample = error.sample_input
        with pytest.raises(error.error_type):
            ops.group_norm(sample.input, *sample.args, **sample.kwargs)
