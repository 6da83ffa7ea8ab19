"""Functions of every form, each beside a formula in plain PyTorch, for the tests of derivatives."""

import dataclasses
from collections.abc import Callable

import torch
from autograd_support import ADD_RMS_NORM, Formula
from harness import random
from tensor_support import define

from normc import ops


@dataclasses.dataclass(frozen=True)
class Case:
    function: Callable
    formula: Callable
    shapes: tuple

    def make(self, device="cpu", dtype=torch.float64, seed=0):
        return tuple(
            random(*shape, dtype=torch.float64, seed=seed + i).to(device, dtype)
            for i, shape in enumerate(self.shapes)
        )


def standardise(x, dims, eps=1e-5):
    centred = x - x.mean(dims, keepdim=True)
    return centred / (centred.square().mean(dims, keepdim=True) + eps).sqrt()


def per_channel(x, weight, bias):
    return x * weight[:, None, None] + bias[:, None, None]


def silu(x):
    return x * x.sigmoid()


def rows(source, *shapes):
    formula = Formula(source)
    return Case(formula.kernel, formula.reference, shapes)


def tensors(body, parameters, *shapes):
    return Case(*define(body, parameters), shapes)


def batch_norm(x, weight, bias):
    running = (torch.ones(4, dtype=x.dtype, device=x.device) for _ in range(2))
    return ops.batch_norm(x, *running, weight, bias, training=True)


IMAGE = (2, 4, 2, 2), (4,), (4,)
CASES = {
    "rms": Case(
        ops.rms_norm,
        lambda x, w: x / (x.square().mean(-1, keepdim=True) + 1e-6).sqrt() * w,
        ((2, 3, 5), (5,)),
    ),
    "layer": Case(ops.layer_norm, lambda x, w, b: standardise(x, -1) * w + b, ((3, 5), (5,), (5,))),
    # Its backward keeps the sum, and neither addend.
    "add": Case(ADD_RMS_NORM.kernel, ADD_RMS_NORM.reference, ((3, 4), (3, 4), (4,))),
    # Its backward keeps the result alone.
    "softmax": rows(
        "def f(x):\n    e = nl.exp(x)\n    return e / nl.sum(e)",
        (3, 4),
    ),
    "groups": rows(
        "def f(x, a):\n    return nl.swap(x, 2) * a / nl.group_sum(x * x, 4), nl.max(x * x * a)",
        (2, 8),
        (2, 1),
    ),
    "group": Case(
        lambda x, w, b: ops.group_norm(x, 2, w, b, activation="silu"),
        lambda x, w, b: silu(
            per_channel(standardise(x.unflatten(1, (2, 2)), (2, 3, 4)).flatten(1, 2), w, b)
        ),
        IMAGE,
    ),
    "batch": Case(batch_norm, lambda x, w, b: per_channel(standardise(x, (0, 2, 3)), w, b), IMAGE),
    # Its backward keeps the mean, and not x.
    "statistic": tensors("return x.mean(0) * w.exp()", "x, w", (3, 4), (4,)),
    "parts": tensors(
        "a, b = x.chunk(2, -1)\n"
        "y = torch.cat([a * b.sin(), a.softmax(0) * s], -1)\n"
        "return y / x.abs().amax(-1, True), (a * a).sum()",
        "x, s",
        (3, 4),
        (),
    ),
}
