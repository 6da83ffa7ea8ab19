"""FX graphs written as tensor functions."""

import gc
import math
import operator

import pytest
import torch
import torch.nn.functional as F
from harness import random
from tensor_support import check_training
from torch import fx

import normc
from normc._core import _registry
from normc._torch import _writer


def by_hand(x, w):
    h = x - x.mean(-1, keepdim=True)
    return -h * torch.rsqrt(h.pow(2).mean(dim=[-1], keepdim=True) + 1e-6) * (1 + w) / 2


def by_calls(x, w):
    y = F.layer_norm(x, x.shape[-1:], w) + F.normalize(x, dim=-1)
    y = F.gelu(y, approximate="tanh") + torch._C._nn.silu(y) + F.softmax(y, dim=-1)
    return y, torch.linalg.vector_norm(x, dim=0) * math.sqrt(x.size(0))


def by_parts(x, w):
    h = (x * w)[1:, None, ..., ::2].to(x.dtype)
    return torch.cat([abs(h), (-2) ** 2 * h.clamp(-math.inf, 0.5)], -1).contiguous()


@pytest.mark.parametrize("function", [by_hand, by_calls, by_parts])
def test_the_kernel_computes_what_the_graph_does(function):
    kernel = _writer.define(fx.symbolic_trace(function).graph)
    check_training(kernel, function, random(3, 5, 8), random(8, seed=1))


def graph_of(op, target, *args, **kwargs):
    """Returns a graph of one call, whose first argument is the placeholder."""
    graph = fx.Graph()
    graph.output(graph.create_node(op, target, (graph.placeholder("x"), *args), kwargs, name="y"))
    return graph


def test_an_augmented_assignment_changes_its_operand():
    x = random(4, 8)
    expected = x + 2
    assert torch.equal(_writer.define(graph_of("call_function", operator.iadd, 2))(x), expected)
    assert torch.equal(x, expected)


def test_equal_graphs_share_a_kernel_that_its_key_finds():
    first = _writer.define(fx.symbolic_trace(lambda x: x - x.mean()).graph)
    assert first is _writer.define(fx.symbolic_trace(lambda other: other - other.mean()).graph)
    key, x = first._key, random(8)
    assert key != _writer.define(fx.symbolic_trace(lambda x: x - x.sum()).graph)._key
    del first
    gc.collect()
    torch.testing.assert_close(_registry.find(key)(x), x - x.mean())


@pytest.mark.parametrize("message", ["two axes", 'it\'s "two"\n    return a0 \\'])
def test_an_assertion_keeps_its_message(message):
    def guarded(x):
        torch._assert(x.dim() == 2, message)
        return x * 2

    kernel, x = _writer.define(fx.symbolic_trace(guarded).graph), random(2, 3)
    assert torch.equal(kernel(x), x * 2)
    with pytest.raises(normc.Error) as raised:
        kernel(random(3))
    assert message in str(raised.value)


@pytest.mark.parametrize(
    ("graph", "reason"),
    [
        (graph_of("call_function", by_hand), r"by_hand\(\) is not one of the functions"),
        (graph_of("call_function", operator.setitem, 0, 1), r"setitem\(\) is not one"),
        (graph_of("call_function", operator.getitem, [0, 1]), "index with a list"),
        (graph_of("call_function", getattr, "mine"), "not a public method or attribute"),
        (graph_of("call_method", "sum() + a0.sum"), "not a name"),
        (graph_of("call_method", "sum", **{"a b": 1}), "not a name"),
        (graph_of("call_method", "to", torch.device("cpu")), "constant device"),
        (graph_of("call_module", "norm"), "no call_module"),
    ],
)
def test_a_node_with_no_spelling_is_refused(graph, reason):
    with pytest.raises(_writer.UnwritableError, match=reason):
        _writer.write(graph)


def test_the_compiler_refuses_what_is_not_in_the_vocabulary():
    kernel = _writer.define(graph_of("call_function", torch.cumsum, 0))
    with pytest.raises(normc.CompileError, match="cumsum is not supported"):
        kernel(random(4))
