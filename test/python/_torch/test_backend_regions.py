"""Which nodes the backend for torch.compile takes, and that the graph still means the same."""

import pytest
import torch
import torch.nn.functional as F
from backend_support import Rewriting, check_model
from harness import random
from tensor_support import as_tuple, assert_near, check_training, image
from torch import nn
from torch.utils.checkpoint import checkpoint, create_selective_checkpoint_contexts

from normc._torch._backend import _cost

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


@pytest.fixture(autouse=True)
def fresh_dynamo():
    torch.compiler.reset()


def rms(x):
    return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6)


def residual(x, r, w):
    h = x + r
    return F.layer_norm(h, (8,), w) * (1 + w) + w, h


def written_layer(x, r, w):
    variance, mean = x.var(1, unbiased=False, keepdim=True), x.mean(1, keepdim=True)
    return (x - mean) / (variance + 1e-5).sqrt() * w + r


def written_group(x, r, w):
    variance, mean = torch.var_mean(x.view(2, 2, -1), dim=2, keepdim=True)
    y = (x.view(2, 2, -1) - mean) * (variance + 1e-5).rsqrt()
    return y.view_as(x) * F.silu(r) * w, mean


def rotary(x, r, w):
    q = (rms(x) * w).transpose(1, 2)
    return q * r[0, 0, 0] + torch.cat((-q[..., 4:], q[..., :4]), -1) * r[0, 0, 1]


def in_place(x, r, w):
    y = F.instance_norm(x)
    y += r
    y.mul_(w)
    return F.leaky_relu(y, 0.1, True)


def padded(x, r, w):
    return F.pad(F.dropout(F.normalize(x + r) * w, 0.5, training=False), (1, 1, 2, 0))


def inner(x, r, w):
    return torch.group_norm(torch.layer_norm(x, [8], w, w, 1e-3, False) @ r.mT, 2, None, None, 0.1)


def used_midway(x, r, w):
    y = rms(x) * w
    return y + (y @ r.mT).sum(-1, keepdim=True)


def unknown_activation(x, r, w):
    return F.hardshrink(F.rms_norm(x * r, (8,), w, 1e-6), 0.0) * 2


def no_norm(x, r, w):
    return (x * w).mean(-1) + r.softmax(-1).amax(-1)


@pytest.mark.parametrize(
    ("function", "taken"),
    [
        (residual, ["add layer_norm add mul add"]),
        (written_layer, ["var mean sub add sqrt truediv mul add"]),
        (written_group, ["var_mean sub add rsqrt mul silu mul mul"]),
        (rotary, ["pow mean add rsqrt mul mul mul neg cat mul add"]),
        (in_place, ["instance_norm add mul leaky_relu"]),
        (padded, ["add normalize mul pad"]),
        (inner, ["layer_norm", "group_norm"]),
        (used_midway, ["pow mean add rsqrt mul mul"]),
        (unknown_activation, ["mul rms_norm"]),
        (no_norm, []),
    ],
)
def test_a_region_has_the_norm_and_the_work_around_it(function, taken):
    backend = Rewriting()
    tensors = image(2, 4, 3, 8), random(2, 4, 3, 8, seed=1), random(8, seed=2)
    check_training(backend.compile(function), function, *tensors)
    assert (backend.taken, backend.reasons) == (taken, [])


def changes_an_input_midway(x, r):
    y = F.layer_norm(x + r, (8,))
    r.mul_(2)
    return y * r


def changes_an_input_through_the_result(x, r):
    x += r
    return rms(x)


def changes_a_result_through_a_view(x, r):
    y = rms(x)
    row = y[0]
    y.relu_()
    row.add_(1)
    return y * r, row


def changes_a_view_that_is_read_later(x, r):
    y = rms(x)
    flat = y.view(-1)
    y += r
    return flat * 2


def changes_a_shape(x, r):
    y = rms(x + r)
    z = y * 2
    y.t_()
    return rms(z), rms(y)


def returns_views(x, r):
    y = rms(x) * r
    return y, y.T, y[:, :4]


def changes_an_idle_dropout(x, r):
    y = rms(x)
    F.dropout(y, 0.0).add_(r)
    return y * 2


@pytest.mark.parametrize(
    "function",
    [
        changes_an_input_midway,
        changes_an_input_through_the_result,
        changes_a_result_through_a_view,
        changes_a_view_that_is_read_later,
        changes_a_shape,
        returns_views,
        changes_an_idle_dropout,
    ],
)
def test_changes_and_aliases_are_those_of_eager_mode(function):
    backend, inputs = Rewriting(), [random(6, 8), random(6, 8, seed=1)]
    wide = [x.double() for x in inputs]
    actual = [*as_tuple(backend.compile(function)(*inputs)), *inputs]
    expected = [*as_tuple(function(*wide)), *wide]
    for tensors in actual, expected:
        tensors[0].add_(1)
    for ours, right in zip(actual, expected, strict=True):
        assert_near(ours, right)
        assert ours.stride() == right.stride()
    assert backend.decisions


def test_an_operand_that_changes_later_is_not_kept_for_the_backward():
    def function(x, r):
        h = x @ r
        y = F.layer_norm(h + x, (8,)) @ r
        h[0] = 0
        return y + h

    backend = Rewriting()
    check_training(backend.compile(function), function, random(6, 8), random(8, 8, seed=1))
    assert backend.taken == ["layer_norm"]


def test_a_region_ends_where_the_grad_mode_changes():
    def function(x, w):
        y = rms(x)
        with torch.no_grad():
            scale = F.layer_norm(y * w, (8,)).sigmoid()
        return y * scale * w

    backend = Rewriting()
    check_training(backend.compile(function), function, random(6, 8), random(8, seed=1))
    assert backend.taken == ["pow mean add rsqrt mul", "mul layer_norm sigmoid"]


class Block(nn.Module):
    def __init__(self, norm):
        super().__init__()
        self.first, self.second = nn.Conv2d(4, 4, 3, padding=1), nn.Conv2d(4, 4, 1)
        self.norms = nn.ModuleList(norm() for _ in range(3))

    def forward(self, x):
        y = self.norms[1](self.second(F.silu(self.norms[0](self.first(x)), inplace=True)))
        y += self.norms[2](x)
        return y.tanh_()


NORMS = {
    "batch": lambda: nn.BatchNorm2d(4, momentum=0.3),
    "group": lambda: nn.GroupNorm(2, 4),
    "instance": lambda: nn.InstanceNorm2d(4, affine=True, track_running_stats=True),
}


@pytest.mark.parametrize("kind", NORMS)
def test_one_graph_serves_any_size_and_updates_the_statistics(kind):
    backend = Rewriting()
    inputs = image(3, 4, 5, 6), image(5, 4, 7, 9, seed=1)
    check_model(Block(NORMS[kind]), lambda model: backend.compile(model, dynamic=True), *inputs)
    norm = f"{kind}_norm"
    assert backend.taken[-2:] == [f"add {norm} silu", f"add {norm} {norm} add tanh"]
    graphs = len(backend.modules)
    check_model(Block(NORMS[kind]), lambda model: backend.compile(model, dynamic=True), inputs[1])
    assert len(backend.modules) == graphs


def test_a_size_that_is_read_inside_a_region_does_not_end_it():
    def function(x, w):
        y = rms(x * 2)
        return y.view(y.shape[0] * y.size(1), -1) * w / y.shape[0]

    backend = Rewriting()
    compiled = backend.compile(function, dynamic=True)
    for shape in (3, 5, 8), (6, 7, 8):
        check_training(compiled, function, random(*shape), random(8, seed=1))
    assert backend.taken == ["mul pow mean add rsqrt mul mul truediv"]


class Twice(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.BatchNorm1d(4)

    def forward(self, x):
        y = self.norm(x)
        between = self.norm.running_mean * self.norm.num_batches_tracked
        return y * between + self.norm(x * x)


def test_running_statistics_are_updated_in_the_order_of_the_source():
    backend = Rewriting()
    check_model(Twice(), backend.compile, image(6, 4), image(6, 4, seed=1))
    assert len(backend.taken) == 2


def test_a_norm_by_given_statistics_is_no_norm():
    backend = Rewriting()
    check_model(Block(NORMS["batch"]).eval(), backend.compile, image(3, 4, 5, 6))
    assert not backend.decisions


class Checkpointed(nn.Module):
    def __init__(self, kind, options):
        super().__init__()
        self.blocks, self.options = nn.ModuleList(Block(NORMS[kind]) for _ in range(2)), options

    def forward(self, x):
        for block in self.blocks:
            if torch.compiler.is_compiling():
                x = checkpoint(block, x, use_reentrant=False, **self.options)
            else:
                x = block(x)
        return x.view(x.shape[0], -1)


def keep_convolutions():
    return create_selective_checkpoint_contexts([torch.ops.aten.convolution.default])


@pytest.mark.parametrize(
    ("kind", "options"),
    [("batch", {}), ("group", {}), ("group", {"context_fn": keep_convolutions})],
)
def test_norms_inside_checkpoints_are_taken(kind, options):
    if kind == "batch" and torch.__version__ < "2.7":
        pytest.skip("this PyTorch updates a checkpointed batch norm's statistics twice")
    backend = Rewriting()
    check_model(Checkpointed(kind, options), backend.compile, image(3, 4, 5, 6), units=128)
    assert len(backend.taken) == 4


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("is_inside", [False, True])
def test_dtypes_are_those_of_autocast(device, is_inside):
    def body(x, kernel, w):
        h = F.conv2d(x, kernel, w[:4])
        y = F.group_norm(h, 2, w[:4], w[4:])
        z = F.layer_norm(h, (8,), w)
        z += x
        return F.silu(y), z, rms(h).type_as(h) * w, F.normalize(h)

    def cast(*args):
        with torch.autocast(device, torch.bfloat16):
            return body(*args)

    # The convolution is exact on these, so only the norms round.
    inputs = [
        random(*s, seed=len(s)).mul(2).round().to(device)
        for s in [(2, 4, 3, 8), (4, 4, 1, 1), (8,)]
    ]
    backend = Rewriting()
    with torch.autocast(device, torch.bfloat16, enabled=not is_inside):
        results = backend.compile(cast if is_inside else body)(*inputs)
    assert [y.dtype for y in results] == [y.dtype for y in cast(*inputs)]
    for y, right in zip(results, body(*[x.double() for x in inputs]), strict=True):
        torch.testing.assert_close(y.double(), right, rtol=2**-7, atol=1e-5)
    assert (len(backend.taken), backend.reasons) == (4, [])


def test_a_transform_and_a_size_from_data_are_left():
    def mapped(x):
        return torch.vmap(lambda row: F.layer_norm(row, (8,)))(x)

    def masked(x):
        return F.layer_norm(x[x[:, 0] > 0], (8,))

    backend, x = Rewriting(), random(6, 8)
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        for function in mapped, masked:
            assert_near(backend.compile(function)(x), function(x.double()))
    assert ["torch.func" in backend.reasons[0], "depend on data" in backend.reasons[1]] == [
        True
    ] * 2


def seen_by_strides(y):
    return y.as_strided((4, 5), (5, 1)) * 2


def seen_by_view(y):
    return (y * 2).view(y.shape[0], -1).sin()


def seen_by_the_caller(y):
    return (y + 1).chunk(2, 1)


def seen_by_a_change(y):
    flat = y.flatten(1)
    flat[:, 0] = 3
    return y


def seen_in_another_order(y):
    return y.permute(3, 0, 2, 1) * 2


@pytest.mark.parametrize(
    "tail",
    [seen_by_strides, seen_by_view, seen_by_the_caller, seen_by_a_change, seen_in_another_order],
)
def test_convolutions_become_channels_last_unseen(tail):
    def function(x, kernel):
        return tail(F.conv2d(F.group_norm(F.conv2d(x, kernel), 2), kernel))

    backend, inputs = Rewriting(), (image(2, 4, 7, 9), random(4, 4, 3, 3, seed=1) / 6)
    compiled = backend.compile(function)
    check_training(compiled, function, *inputs)
    assert backend.modules[0].code.count("memory_format = torch.channels_last") == 2
    strides = [[y.stride() for y in as_tuple(f(*inputs))] for f in (compiled, function)]
    assert strides[0] == strides[1]


def test_grouped_convolutions_keep_their_format():
    backend = Rewriting()
    model = nn.Sequential(nn.Conv2d(4, 4, 3, groups=2), nn.GroupNorm(2, 4))
    check_model(model, backend.compile, image(2, 4, 7, 9))
    assert backend.taken == ["add group_norm"]
    assert "channels_last" not in backend.modules[0].code


def between_products(x, w):
    return F.gelu(F.layer_norm(x @ w, (64,))) @ w


def of_a_sum(x, w):
    h = x @ w + x @ w.T
    return F.layer_norm(h, (64,)) @ w.repeat(1, 4) @ w.repeat(4, 1) + h


def before_a_join(x, w):
    return torch.cat([F.layer_norm(x @ w, (64,)), x]) @ w


def of_a_shared_sum(x, w):
    h = x @ w + w[0]
    return F.group_norm(h, 2) @ w[:, :4], h @ w[:, :4]


@pytest.mark.parametrize(
    ("function", "rows", "trains", "outcome"),
    [
        (between_products, 4096, True, "layer_norm gelu"),
        (between_products, 4095, True, "too small"),
        (of_a_sum, 4096, False, "add layer_norm"),
        (of_a_sum, 4096, True, "60% more bytes"),
        (before_a_join, 4096, False, "100% more bytes"),
        (of_a_shared_sum, 4096, True, "add group_norm"),
    ],
)
def test_a_region_is_left_where_it_would_not_win(function, rows, trains, outcome):
    backend = Rewriting(takes_all=False)
    backend.compile(function)(random(rows, 64), random(64, 64).requires_grad_(trains))
    (said,) = backend.taken + backend.reasons
    assert outcome in said


def test_a_sum_that_would_raise_the_peak_stays_outside():
    def function(x, w):
        h = x @ w + w[0]
        return F.group_norm(h.view(4, 8, -1), 2).view_as(h) @ w.T, h @ w.T

    backend = Rewriting(takes_all=False)
    backend.compile(function)(random(4096, 1), random(1, 64))
    assert backend.taken == ["group_norm"]


def test_a_graph_of_small_operations_is_host_bound():
    verdicts = []

    def backend(module, inputs):
        _cost._facts.read(module.graph)
        verdicts.append(_cost.is_host_bound(module.graph.nodes))
        return module

    for rows in 256, 1 << 22:
        tensors = torch.empty(rows, 64, device="meta"), torch.empty(64, 64, device="meta")
        torch.compile(between_products, backend=backend, dynamic=False)(*tensors)
    assert verdicts == [True, False]


def test_the_caller_may_change_the_terms_of_a_sum_that_pytorch_would_not_keep():
    def block(x, r):
        return F.layer_norm(x + r, (512,))

    x, r = (random(512, 512, seed=seed).requires_grad_() for seed in range(2))
    h = x.clone()
    h += Rewriting(takes_all=False).compile(block)(h, r)
    wide = x.double()
    right = wide + block(wide, r.double())
    assert_near(
        *torch.autograd.grad(h.sin().sum(), x), *torch.autograd.grad(right.sin().sum(), wide)
    )


def test_a_float_that_changes_stays_outside_the_region():
    backend, x = Rewriting(), random(3, 8)
    function = backend.compile(lambda x, scale: F.layer_norm(x, (8,)) * scale)
    for scale in 0.3, 0.7, 1.1, 1.9:
        assert_near(function(x, scale), F.layer_norm(x.double(), (8,)) * scale)
    assert backend.taken == ["layer_norm mul", "layer_norm"]


def test_a_symbolic_shape_may_say_what_to_normalise():
    backend = Rewriting()
    function = backend.compile(lambda x: F.layer_norm(x, x.shape[-1:]), dynamic=True)
    for x in random(3, 8), random(5, 8):
        assert_near(function(x), F.layer_norm(x.double(), (8,)))
    assert backend.taken == ["layer_norm"]


def test_a_function_that_views_its_operand_gets_it_in_the_old_format():
    def network(x, kernel):
        return torch.kron(F.conv2d(F.group_norm(x, 2), kernel), torch.ones(1, 1, 2, 2))

    x, kernel = image(2, 4, 5, 6), random(4, 4, 1, 1)
    assert_near(Rewriting().compile(network)(x, kernel), network(x.double(), kernel.double()), 64)
