"""Checks a row function's gradients against PyTorch's autograd of the same source in float64."""

import math
import textwrap
from types import SimpleNamespace

import torch
from harness import assert_right, random

import normc


def _tensor(value):
    return value if torch.is_tensor(value) else torch.tensor(value, dtype=torch.float64)


def _reduction(function):
    return lambda x: function(x, -1, keepdim=True)


def _in_groups(function):
    def reduce(x, size):
        parts = x.split(size, -1)
        return torch.cat([function(part, -1, keepdim=True).expand_as(part) for part in parts], -1)

    return reduce


def _swap(x, distance):
    padded = torch.nn.functional.pad(x, (0, -x.shape[-1] % (2 * distance)))
    return padded.unflatten(-1, (-1, 2, distance)).flip(-2).flatten(-3)[..., : x.shape[-1]]


TORCH_LANGUAGE = SimpleNamespace(
    **{n: getattr(torch, n) for n in ["abs", "sqrt", "rsqrt", "exp", "log", "tanh", "sigmoid"]},
    sum=_reduction(torch.sum),
    mean=_reduction(torch.mean),
    max=_reduction(torch.amax),
    min=_reduction(torch.amin),
    group_sum=_in_groups(torch.sum),
    group_max=_in_groups(torch.amax),
    group_min=_in_groups(torch.amin),
    per_group=lambda x, size: x[..., ::size],
    swap=_swap,
    maximum=lambda x, y: torch.maximum(_tensor(x), _tensor(y)),
    minimum=lambda x, y: torch.minimum(_tensor(x), _tensor(y)),
    clamp=lambda x, low, high: torch.clamp(x, _tensor(low), _tensor(high)),
    where=lambda condition, x, y: torch.where(condition, _tensor(x), _tensor(y)),
    widen=lambda x: x,
    constexpr=None,
    float16=torch.float64,
    cast=lambda x, dtype: x.to(dtype),
    arange=lambda start, end: torch.arange(start, end, dtype=torch.float64),
    zeros=lambda shape, dtype: torch.zeros(shape, dtype=dtype),
    full=lambda shape, value, dtype: torch.full(shape, value, dtype=dtype),
)


class Formula:
    """One `def f`, as a kernel and as a function of PyTorch tensors."""

    def __init__(self, source):
        self.source = textwrap.dedent(source).strip()
        header = "import normc\nimport normc.language as nl\n@normc.rowwise\n"
        self.kernel = normc.parse(f"{header}{self.source}\n").f
        scope = {"nl": TORCH_LANGUAGE}
        exec(self.source, scope)
        self.reference = scope["f"]


# The large eps bounds the factor that a row is scaled by, also at a width of 1.
RMS_NORM = Formula("""
    def f(x, weight, eps=0.25):
        v = nl.widen(x)
        return (v * nl.rsqrt(nl.mean(v * v) + eps) * weight).to(x.dtype)
""")

ADD_RMS_NORM = Formula("""
    def f(x, residual, weight, eps=0.25):
        s = nl.widen(x) + residual
        y = s * nl.rsqrt(nl.mean(s * s) + eps) * weight
        return y.to(x.dtype), s.to(residual.dtype)
""")

LAYER_NORM = Formula("""
    def f(x, weight=None, bias=None, eps=0.25):
        centred = nl.widen(x) - nl.mean(x)
        y = centred * nl.rsqrt(nl.mean(centred * centred) + eps)
        if weight is not None:
            y = y * weight
        if bias is not None:
            y = y + bias
        return y.to(x.dtype)
""")


def leaves(backend, *shapes, dtype=torch.float32):
    """Returns a different random tensor that requires grad for each shape, and None for None."""
    return [
        None
        if shape is None
        else random(*shape, dtype=dtype, device=backend.device, seed=seed).requires_grad_()
        for seed, shape in enumerate(shapes)
    ]


def as_tuple(results):
    return results if isinstance(results, tuple) else (results,)


def tracked(args):
    return [arg for arg in args if torch.is_tensor(arg) and arg.requires_grad]


def random_gradients(results):
    return [
        random(*y.shape, dtype=y.dtype, device=y.device, seed=100 + index)
        for index, y in enumerate(as_tuple(results))
    ]


def gradients_of(results, args, incoming, **options):
    """Leaves out the results whose incoming gradient is None."""
    pairs = [pair for pair in zip(as_tuple(results), incoming, strict=True) if pair[1] is not None]
    outputs, given = zip(*pairs, strict=True)
    return torch.autograd.grad(outputs, tracked(args), given, **options)


def _widen_on_host(value):
    if not torch.is_tensor(value):
        return value
    dtype = torch.float64 if value.is_floating_point() else value.dtype
    return value.detach().to("cpu", dtype).requires_grad_(value.requires_grad)


def reference_gradients(formula, args, incoming):
    wide, given = list(map(_widen_on_host, args)), list(map(_widen_on_host, incoming))
    # The kernel's results all require grad, even one that no tracked argument reaches.
    results = [
        y if dy is None else (y if y.requires_grad else y.detach().requires_grad_()).expand_as(dy)
        for y, dy in zip(as_tuple(formula.reference(*wide)), given, strict=True)
    ]
    return gradients_of(tuple(results), wide, given, materialize_grads=True)


def assert_gradients(actual, formula, args, incoming):
    """Checks one gradient for each tracked argument, on data of about unit size.

    A gradient is a difference of terms, or a sum over rows, so the working precision is relative
    to the size of those. The backward repeats the forward and has up to three operations for each
    of its own, hence four times a forward's allowance.
    """
    elements = math.prod(torch.broadcast_shapes(*(a.shape for a in args if torch.is_tensor(a))))
    expected = reference_gradients(formula, args, incoming)
    for gradient, right, operand in zip(actual, expected, tracked(args), strict=True):
        assert gradient.dtype == operand.dtype
        terms = right.abs().max() + math.sqrt(elements / operand.numel())
        assert gradient.shape == operand.shape
        flat = gradient.detach().cpu().reshape(-1)
        assert_right(flat, right.reshape(-1), width=elements, magnitude=4 * terms)


def check_gradients(formula, *args, incoming=None, **options):
    """Runs the forward and the backward, checks the gradients, and returns them."""
    results = formula.kernel(*args, **options)
    incoming = incoming or random_gradients(results)
    actual = gradients_of(results, args, incoming)
    assert_gradients(actual, formula, args, incoming)
    return actual
