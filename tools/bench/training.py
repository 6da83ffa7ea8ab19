"""Turns an op into a training step: its forward pass, then the gradient of every input."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from .operations.common import (
    Function,
    Inputs,
    Operation,
    as_tuple,
    normal,
    per_row,
    unit_rms,
    widen,
)


def incoming_gradient(x: Tensor, random: torch.Generator) -> Tensor:
    """Noise, plus a random multiple of each row and of a constant.

    Those are the two directions that a norm's backward pass projects out. Noise alone has so
    little of them in a wide row that a kernel could skip the projection and pass the check.
    """
    rows, width = x.shape
    along_row = per_row(random, rows, -1, 1) * unit_rms(widen(x))
    return (normal(random, rows, width) + along_row + per_row(random, rows, -1, 1)).to(x.dtype)


def train(function: Function, inputs: Inputs, incoming: Inputs) -> Inputs:
    """Returns the results, then the gradient of every input."""
    # New leaves on each call. Autograd ties a leaf to the stream of its first use, and a capture
    # breaks if the backward pass has to wait for another stream.
    leaves = [tensor.detach().requires_grad_() for tensor in inputs]
    results = as_tuple(function(*leaves))
    # Not `backward`, which would also time copies and sums into each leaf's `grad`.
    gradients = torch.autograd.grad(results, leaves, incoming)
    return *(result.detach() for result in results), *gradients


def as_training(operation: Operation) -> Operation:
    """Appends a gradient for each result to the inputs, and one for each input to the results."""
    count = operation.outputs

    def make_inputs(rows: int, width: int, dtype: torch.dtype, random: torch.Generator) -> Inputs:
        inputs = operation.make_inputs(rows, width, dtype, random)
        return *inputs, *(incoming_gradient(inputs[0], random) for _ in range(count))

    def step(function: Function) -> Function:
        return lambda *tensors: train(function, tensors[:-count], tensors[-count:])

    def adapter(adapt: Callable[..., Inputs]) -> Callable[..., Inputs]:
        return lambda *tensors: (*adapt(*tensors[:-count]), *tensors[-count:])

    adapters = {name: adapter(adapt) for name, adapt in operation.adapters.items()}
    return replace(operation.wrapped(step), make_inputs=make_inputs, adapters=adapters)
