"""Runs the rewrite of the backend for torch.compile, and checks it against float64."""

import copy

import torch
from harness import random
from tensor_support import as_tuple, assert_near
from torch._dynamo.backends.registry import lookup_backend

from normc._torch._backend._rewrite import Settings, rewrite


class Rewriting:
    """The backend, with autograd's tracing but without inductor, which is slow to compile."""

    def __init__(self, takes_all=True):
        self.settings = Settings(takes_all=takes_all)
        self.decisions, self.modules = [], []

    def __call__(self, module, inputs):
        self.decisions += rewrite(module, self.settings).decisions
        self.modules.append(module)
        return lookup_backend("aot_eager")(module, inputs)

    def compile(self, function, **options):
        return torch.compile(function, backend=self, **{"fullgraph": True, **options})

    @property
    def taken(self):
        return [" ".join(each.operations) for each in self.decisions if each.reason is None]

    @property
    def reasons(self):
        return [each.reason for each in self.decisions if each.reason]


def scramble(model):
    """Weights of 1 and 0 would hide a norm that ignored them."""
    with torch.no_grad():
        for seed, parameter in enumerate(model.parameters()):
            if parameter.ndim == 1:
                parameter.add_(random(len(parameter), seed=seed).to(parameter.device) / 4)
    return model


def check_model(model, compile_model, *inputs, units=32):
    """Takes a training step on each input, and checks results, gradients and buffers."""
    wide = copy.deepcopy(scramble(model)).double()
    compiled = compile_model(model)
    for x in inputs:
        sides = []
        for module, call, own in (model, compiled, x), (wide, wide, x.double()):
            leaf = own.detach().requires_grad_()
            results = as_tuple(call(leaf))
            incoming = [random(*y.shape, seed=7).to(y) for y in results]
            first, *others = torch.autograd.grad(results, [leaf, *module.parameters()], incoming)
            # The gradient of a bias before a norm is zero but for rounding, so these share a scale.
            gradients = [torch.cat([each.flatten() for each in others])] if others else []
            sides.append([*results, first, *gradients, *module.buffers()])
        for actual, expected in zip(*sides, strict=True):
            if actual.is_floating_point():
                assert_near(actual, expected, units)
            else:
                assert torch.equal(actual, expected)
