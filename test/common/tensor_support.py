"""Images in each layout, and the check of a tensor function against float64."""

import torch
from harness import random

import normc

LAYOUTS = ["contiguous", "channels_last", "sliced"]


def channels_last(x):
    return x.movedim(1, -1).contiguous().movedim(-1, 1)


def image(*shape, layout="contiguous", dtype=torch.float32, device="cpu", seed=0):
    """Its channels differ in scale and mean, so that mixing up their statistics shows."""
    scale, mean = random(2, shape[1], *[1] * (len(shape) - 2), dtype=torch.float64, seed=seed + 99)
    x = random(*shape, dtype=torch.float64, seed=seed) * (scale / 2).exp() + mean
    x = x.to(dtype).to(device)
    if layout == "sliced":
        return torch.nn.functional.pad(x, (1, 2), value=torch.nan)[..., 1:-2]
    return channels_last(x) if layout == "channels_last" else x


def order_of(x):
    """Its dimensions as they lie in memory."""
    return sorted((dim for dim in range(x.dim()) if x.shape[dim] > 1), key=x.stride)


def assert_near(actual, expected, units=32):
    """Allows one rounding, and `units` of the working precision at the largest element."""
    assert actual.shape == expected.shape
    if not actual.numel():
        return
    stored = torch.finfo(actual.dtype)
    working = torch.finfo(torch.float64 if actual.dtype == torch.float64 else torch.float32)
    slack = units * working.eps * float(expected.detach().abs().nan_to_num(0, 0, 0).max())
    torch.testing.assert_close(
        actual.detach().double(),
        expected.detach(),
        rtol=stored.eps / 2,
        atol=slack + stored.eps * stored.smallest_normal,
        equal_nan=True,
    )


def as_tuple(results):
    return results if isinstance(results, tuple) else (results,)


def check_training(function, formula, *tensors):
    """Checks the results and every gradient, and returns them."""
    leaves = [x.detach().requires_grad_() for x in tensors]
    wide = [x.detach().double().contiguous().requires_grad_() for x in tensors]
    results, expected = as_tuple(function(*leaves)), as_tuple(formula(*wide))
    incoming = [
        torch.empty_like(y).copy_(random(*y.shape, seed=7 + i)) for i, y in enumerate(results)
    ]
    gradients = torch.autograd.grad(results, leaves, incoming)
    right = torch.autograd.grad(expected, wide, [dy.double().contiguous() for dy in incoming])
    for actual, value in zip(results + gradients, expected + right, strict=True):
        assert_near(actual, value)
    return results + gradients


HEADER = "import math\nimport torch\nimport torch.nn.functional as F\nimport normc\n"


def define(body, parameters="x"):
    """Returns a tensor function with these statements, and the same function undecorated."""
    text = f"def f({parameters}):\n" + "".join(f"    {line}\n" for line in body.split("\n"))
    scope = {}
    exec(HEADER + text, scope)
    return normc.parse(f"{HEADER}@normc.fuse\n{text}").f, scope["f"]
