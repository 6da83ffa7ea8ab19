"""The formula of every operator in plain PyTorch, and a check of an operator against it."""

import dataclasses
import functools
from collections.abc import Callable

import torch
from harness import assert_right, random

from normc import ops

ACTIVATIONS = {
    "swish": torch.nn.functional.silu,
    "silu": torch.nn.functional.silu,
    "sigmoid": torch.sigmoid,
}


def formula(
    x,
    g=None,
    weight=None,
    bias=None,
    residual=None,
    *,
    eps=1e-6,
    centre=False,
    zero_centered=False,
    activation="swish",
    prenorm=False,
):
    s = x if residual is None else x + residual
    parameter = bias if weight is None else weight
    axes = tuple(range(-1 if parameter is None else -parameter.ndim, 0))
    y = s - s.mean(axes, keepdim=True) if centre else s
    y = y / (y.square().mean(axes, keepdim=True) + eps).sqrt()
    if weight is not None:
        y = y * (1 + weight if zero_centered else weight)
    if bias is not None:
        y = y + bias
    if g is not None:
        y = y * ACTIVATIONS[activation](g)
    return (y, s) if prenorm else y


@dataclasses.dataclass(frozen=True)
class Op:
    function: Callable
    names: tuple[str, ...]
    """Its tensor parameters."""
    formula: Callable

    def operands(self, device, shape=(2, 3, 72), dtype=torch.float32, axes=1, **dtypes):
        """Returns leaves that require grad. `dtypes` overrides `dtype` for the named ones."""
        values = {
            name: random(*(shape[-axes:] if name in ("weight", "bias") else shape), seed=seed)
            for seed, name in enumerate(self.names)
        }
        # The rows differ in scale, so that mixing up their sums shows.
        values["x"] *= random(*shape[:-1], 1, seed=9).exp()
        if "residual" in values:
            # The backward may read the rounded sum. These add up exactly, even in bfloat16.
            for name in ("x", "residual"):
                values[name] = (values[name] * 16).round().clamp(-128, 128) / 16
        return {
            name: value.to(device, dtypes.get(name, dtype)).requires_grad_()
            for name, value in values.items()
        }


def _op(function, names, **settings):
    return Op(function, tuple(names.split()), functools.partial(formula, **settings))


OPS = {
    op.function.__name__: op
    for op in [
        _op(ops.simple_rms_norm, "x"),
        _op(ops.rms_norm, "x weight"),
        _op(ops.layer_norm, "x weight bias", centre=True, eps=1e-5),
        _op(ops.gemma_rmsnorm, "x weight", zero_centered=True),
        _op(ops.gemma_fused_add_rmsnorm, "x residual weight", zero_centered=True, prenorm=True),
        _op(ops.rms_norm_gated, "x g weight bias residual"),
        _op(ops.layer_norm_gated, "x g weight bias residual", centre=True),
    ]
}


def as_tuple(results):
    return results if isinstance(results, tuple) else (results,)


def in_float64(operands):
    return {
        name: None if tensor is None else tensor.detach().double().requires_grad_()
        for name, tensor in operands.items()
    }


def assert_rows_right(actual, expected):
    """`assert_right` for sums that cancel, whose error follows the terms and not the result.

    In a row of random data the largest element stands for those terms. It counts twice, because a
    gate or a backward doubles the chain of roundings.
    """
    expected = expected.detach()
    assert_right(actual.detach(), expected, magnitude=2 * expected.abs().amax(-1, keepdim=True))


def check(function, reference, operands, through=None):
    """Checks the results, and the gradients that arrive `through` those with these indices."""
    wide = in_float64(operands)
    results, expected = as_tuple(function(**operands)), as_tuple(reference(**wide))
    for result, right in zip(results, expected, strict=True):
        assert_rows_right(result, right)

    through = range(len(results)) if through is None else through
    incoming = {i: random(*results[i].shape, seed=20 + i).to(results[i]) for i in through}
    names = [name for name, t in operands.items() if t is not None and t.requires_grad]

    def gradients(outputs, inputs):
        return torch.autograd.grad(
            [outputs[i] for i in incoming],
            [inputs[name] for name in names],
            [gradient.to(outputs[i].dtype) for i, gradient in incoming.items()],
            materialize_grads=True,
        )

    for actual, right in zip(gradients(results, operands), gradients(expected, wide), strict=True):
        assert_rows_right(actual, right)
    return results


def check_op(op, operands, through=None, **options):
    function, reference = (functools.partial(f, **options) for f in (op.function, op.formula))
    results = check(function, reference, operands, through)
    assert results[0].dtype == operands["x"].dtype
    return results


def saved_by(function, *arguments, **keywords):
    """Returns the tensors that a call saves for its backward."""
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t) or t, lambda t: t):
        function(*arguments, **keywords)
    return saved
