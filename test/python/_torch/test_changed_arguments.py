"""A gradient never gets lost in an argument that a tensor function changes."""

import pytest
import torch
from harness import random
from tensor_support import assert_near, check_training, define
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx

import normc
from normc import ops

INDEX = torch.tensor([2, 0, 1])
PARAMETERS = "x, w, state, index"
WRITES = [
    "state.copy_(y)",
    "state += y.mean()",
    "state.lerp_(y, 0.1)",
    "state.index_copy_(0, index, y)",
    "state.view(3, 2, 4).index_put_((index,), y.view(3, 2, 4))",
]
REFUSAL = r":8:\d+: error: .*'state' a value that depends on 'x'.*detach"


def define_with(write, returned="x * w"):
    """The write is on line 8."""
    return define(f"y = x * 2\n{write}\nreturn {returned}", PARAMETERS)


def draw():
    return random(3, 8), random(8, seed=1), random(3, 8, seed=2)


def with_a_tangent(function, x):
    with forward_ad.dual_level():
        function(forward_ad.make_dual(x, x))


WAYS = {
    "eager": lambda f, x: f(x.requires_grad_()),
    "grad": lambda f, x: torch.func.grad(f)(x),
    "jvp": lambda f, x: torch.func.jvp(f, (x,), (x,)),
    "dual": with_a_tangent,
    "traced without gradients": lambda f, x: make_fx(f)(x)(x.requires_grad_()),
}


@pytest.mark.parametrize("write", WRITES)
def test_a_write_that_would_lose_a_gradient_is_refused_at_its_line(write):
    function, _ = define_with(write)
    x, w, state = draw()
    with pytest.raises(normc.CompileError, match=REFUSAL):
        function(x.requires_grad_(), w, state, INDEX)
    assert torch.equal(state, draw()[2])


@pytest.mark.parametrize("returned", ["x * w", "None"])
@pytest.mark.parametrize("write", [WRITES[0], WRITES[3]])
@pytest.mark.parametrize("way", WAYS)
def test_every_kind_of_derivative_refuses_it(way, write, returned):
    function, _ = define_with(write, returned)
    x, w, old = draw()

    def loss(x):
        state = old.clone()
        function(x, w, state, INDEX)
        return state.sum() + x.sum()

    with pytest.raises(normc.CompileError, match=REFUSAL):
        WAYS[way](loss, x)


def test_a_compiled_graph_refuses_it():
    torch.compiler.reset()
    function, _ = define_with(WRITES[3])
    x, w, state = draw()
    compiled = torch.compile(lambda x: function(x, w, state, INDEX), backend="aot_eager")
    with pytest.raises(Exception, match="'state' a value that depends on 'x'"):
        compiled(x.requires_grad_())


def test_the_first_write_that_brings_the_gradient_is_blamed():
    function, _ = define_with("state.mul_(0.5)\nstate.add_(y)\nstate.clamp_(0, 1)")
    x, w, state = draw()
    with pytest.raises(normc.CompileError, match=REFUSAL.replace("8", "9")):
        function(x.requires_grad_(), w, state, INDEX)


@pytest.mark.parametrize(
    "write",
    [
        "state.copy_(y.detach())",
        "state.copy_(y).copy_(x.data)",
        "state.copy_(y > 0)",
        "state.data.mul_(0.9).add_(y, alpha=0.1)",
        "state.index_copy_(0, index, y.detach())",
        "state.data.index_copy_(0, index, y)",
        "with torch.no_grad(): state.lerp_(y, 0.1)",
        "with torch.no_grad(): state.index_copy_(0, index, y)",
    ],
)
def test_a_write_with_no_gradient_leaves_the_function_differentiable(write):
    function, formula = define_with(write)
    x, w, state = draw()
    right = state.double()
    check_training(
        lambda x, w: function(x, w, state, INDEX), lambda x, w: formula(x, w, right, INDEX), x, w
    )
    assert_near(state, right)
    assert not state.requires_grad


@pytest.mark.parametrize("returned", ["x * w", "None"])
def test_only_the_gradients_that_are_needed_count(returned):
    function, _ = define_with(WRITES[3], returned)
    x, w, state = draw()
    y = function(x, w.requires_grad_(), state, INDEX)
    if returned != "None":
        assert_near(torch.autograd.grad(y.sum(), w)[0], x.double().sum(0))
    assert torch.equal(state[INDEX], 2 * x)
    with torch.no_grad():
        function((-x).requires_grad_(), w, state, INDEX)
    assert torch.equal(state[INDEX], -2 * x)


def test_a_write_through_data_has_no_gradient_in_later_reads():
    function, formula = define_with("state.data.copy_(y)", "x * w + state")
    x, w, state = draw()
    right = state.double()
    check_training(
        lambda x, w: function(x, w, state, INDEX), lambda x, w: formula(x, w, right, INDEX), x, w
    )


def test_only_an_argument_can_be_changed_through_data():
    with pytest.raises(normc.CompileError, match=r"through \.data, only an argument"):
        define_with("y.data.mul_(2)", "y")[0](*draw(), INDEX)


class Cached(torch.nn.Module):
    """Its weight needs a gradient, and its caches are views of one buffer."""

    def __init__(self, how):
        super().__init__()
        self.how, self.weight = how, torch.nn.Parameter(random(8, seed=1))
        self.register_buffer("kv", random(2, 5, 1, 8, seed=2))
        self.register_buffer("table", random(3, 1, 8, seed=3))

    def forward(self, qkv, slots):
        keys, values = self.kv.unbind(0)
        if self.how == "prologue":
            caches = {"k_cache": keys, "v_cache": values, "slots": slots}
            tensors = qkv, self.weight, self.weight, self.table, None
            return ops.qk_norm_rope(*tensors, heads=2, kv_heads=1, **caches)[0]
        if self.how == "returns":
            return cache_norm(qkv, self.weight, keys, slots)
        cache_only(qkv, self.weight, values, slots)
        return qkv * self.weight


@normc.fuse
def cache_only(x, weight, cache, slots):
    cache.index_copy_(0, slots, (x[:, :1] * weight).detach())


@normc.fuse
def cache_norm(x, weight, cache, slots):
    y = torch.nn.functional.rms_norm(x, (8,), weight)
    cache.index_copy_(0, slots, y[:, :1].detach())
    return y


@pytest.mark.parametrize("then", ["run", "saved", "compiled"])
@pytest.mark.parametrize("how", ["prologue", "returns", "only writes"])
def test_an_exported_program_writes_its_caches_and_has_gradients(how, then, tmp_path):
    qkv, slots, eager = random(3, 4, 8), torch.tensor([4, -1, 1]), Cached(how)
    program = torch.export.export(Cached(how), (qkv, slots))
    if then != "compiled":
        program = program.run_decompositions()
    if then == "saved":
        torch.export.save(program, tmp_path / "model.pt2")
        program = torch.export.load(tmp_path / "model.pt2")
    run = module = program.module()
    if then == "compiled":
        torch.compiler.reset()
        run = torch.compile(module, fullgraph=True, backend="aot_eager")

    found = []
    for function, owner in (run, module), (eager, eager):
        y = function(qkv.requires_grad_(), slots)
        gradients = torch.autograd.grad(y.square().sum(), (qkv, owner.weight))
        with torch.no_grad():
            found.append((y, gradients, function(-qkv, slots + 1), owner.kv))
        assert not owner.kv.requires_grad
    torch.testing.assert_close(*found, rtol=0, atol=0)
    assert not torch.equal(module.kv, Cached(how).kv)


def test_a_decomposed_program_compiles_only_without_gradients():
    qkv, slots, eager = random(3, 4, 8), torch.tensor([4, -1, 1]), Cached("returns")
    module = torch.export.export(Cached("returns"), (qkv, slots)).run_decompositions().module()
    torch.compiler.reset()
    compiled = torch.compile(module, fullgraph=True, backend="aot_eager")
    with pytest.raises(Exception, match="cannot be compiled with gradients"):
        compiled(qkv, slots)
    with torch.no_grad():
        assert torch.equal(compiled(qkv, slots), eager(qkv, slots))
    assert torch.equal(module.kv, eager.kv)


def test_an_argument_that_is_written_may_not_be_another_too():
    function, _ = define_with("state.add_(1)")
    x, w, _ = draw()
    with pytest.raises(normc.ArgumentError, match=r"'x' .* overlaps 'state' .* its own memory"):
        function(x, w, x, INDEX)
