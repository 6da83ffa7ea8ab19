"""More for each rank of test_distributed.py: norms whose reduced axes are sharded."""

import copy
import functools
from unittest import mock

import torch
import torch.distributed as dist
from derivative_cases import per_channel, silu, standardise
from distributed_cases import RANKS, case, spread
from harness import random
from tensor_support import as_tuple, assert_near, define, image, order_of
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Replicate, Shard, distribute_module
from torch.utils._python_dispatch import TorchDispatchMode

from normc import nn, ops, patch


class Traffic(TorchDispatchMode):
    """Lists the collectives, with the bytes that each rank puts in."""

    def __init__(self):
        super().__init__()
        self.sent = []

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if any(each is not torch.Tensor and each.__name__ == "DTensor" for each in types):
            return NotImplemented
        name = op.overloadpacket.__name__
        if "c10d" in op.namespace and not name.startswith(("wait", "_wrap")):
            self.sent.append((name.partition("_tensor")[0], args[0].nbytes))
        return op(*args, **kwargs or {})


def unwatched():
    """Dynamo compiles nothing under a dispatch mode."""
    return mock.patch.multiple(Traffic, __enter__=lambda self: self, __exit__=lambda *_: None)


def check(function, formula, mesh, operands, expected):
    """`operands` are tensors with their placements. Returns the collectives of each way."""
    wide = [t.detach().double().requires_grad_() for t, *_ in operands]
    shards = [spread(t.requires_grad_(), mesh, *placements) for t, *placements in operands]
    shards = [shard.detach().requires_grad_() for shard in shards]
    with Traffic() as forward:
        results = as_tuple(function(*shards))
    assert [list(result.placements) for result in results] == expected
    incoming = [random(*y.shape, seed=5, dtype=y.dtype) for y in results]
    given = [spread(dy, mesh, *y.placements) for y, dy in zip(results, incoming, strict=True)]
    with Traffic() as backward:
        gradients = torch.autograd.grad(results, shards, given)
    right = as_tuple(formula(*wide))
    right += torch.autograd.grad(right, wide, [dy.double() for dy in incoming])
    for actual, value in zip(results + gradients, right, strict=True):
        assert_near(actual.full_tensor().clone(), value, units=64)
    return forward.sent, backward.sent


def layer(x, weight, bias):
    return standardise(x, -1) * weight + bias


@case
def a_sharded_hidden_axis_exchanges_its_statistics_once_each_way(mesh):
    # Even shards, uneven ones, a shard of one column, and an empty shard.
    for width in 64, 70, 7, 5:
        shapes = [(6, width), (width,), (width,)]
        operands = [(random(*s, seed=i), Shard(len(s) - 1)) for i, s in enumerate(shapes)]
        sent = check(ops.layer_norm, layer, mesh, operands, [[Shard(1)]])
        size = 4 * (2 * 6 + 1)  # Each row's mean and squares, and their count.
        assert sent == ([("all_gather_into", size)], [("reduce_scatter", RANKS * size)])


@case
def a_gradient_penalty_goes_through_dtensors(mesh):
    def formula(x, weight):
        rstd = (x.square().mean(-1, keepdim=True) + 1e-6).rsqrt()
        return x * rstd * weight, rstd

    def penalise(function, x, weight, dy, drstd):
        results = function(x, weight)
        first = torch.autograd.grad(results, (x, weight), (dy, drstd), create_graph=True)
        return torch.autograd.grad(first, (x, weight, dy, drstd), (dy.detach(), weight.detach()))

    shapes = (6, 10), (10,), (6, 10), (6, 1)
    tensors = [random(*shape, seed=i).requires_grad_() for i, shape in enumerate(shapes)]
    expected = penalise(formula, *(t.detach().double().requires_grad_() for t in tensors))
    for own, of_rstd in (Shard(0), Shard(0)), (Shard(1), Replicate()), (Replicate(), Replicate()):
        placed = zip(tensors, [own, Replicate(), own, of_rstd], strict=True)
        shards = [spread(t, mesh, p).detach().requires_grad_() for t, p in placed]
        found = penalise(functools.partial(ops.rms_norm, return_rstd=True), *shards)
        for actual, right in zip(found, expected, strict=True):
            assert_near(actual.full_tensor().clone(), right, units=256)


@case
def a_patched_layer_places_its_result_as_the_stock_one_does(mesh):
    class WrittenNorm(torch.nn.Module):
        eps = 1e-6

        def forward(self, x):
            wide = x.float()
            return (wide * (wide.square().sum(-1, True) / x.shape[-1] + self.eps).rsqrt()).to(
                x.dtype
            )

    x = spread(random(4, 8), mesh, Shard(1))
    for layer in distribute_module(torch.nn.LayerNorm(8), mesh), WrittenNorm():
        expected, report = layer(x), patch(layer)
        assert layer(x).placements == expected.placements
        assert report.swapped and not report.fallbacks


@case
def a_replicated_result_counts_once(mesh):
    def formula(x, weight):
        rstd = (x.square().mean(-1, keepdim=True) + 1e-6).rsqrt()
        return x * rstd * weight, rstd

    function = functools.partial(ops.rms_norm, return_rstd=True)
    operands = [(random(3, 18), Shard(1)), (random(18, seed=1), Replicate())]
    forward, _ = check(function, formula, mesh, operands, [[Shard(1)], [Replicate()]])
    assert forward == [("all_gather_into", 4 * 3)]


def group(x, weight, bias):
    normed = standardise(x.unflatten(1, (4, -1)), (2, 3, 4)).flatten(1, 2)
    return silu(per_channel(normed, weight, bias))


def our_group(x, weight, bias):
    return ops.group_norm(x, 4, weight, bias, activation="silu")


def with_parameters(x, *placements):
    replicated = [Replicate()] * len(placements)
    return [(x, *placements), *((random(x.shape[1], seed=i), *replicated) for i in (1, 2))]


@case
def an_image_is_split_across_the_ranks(mesh):
    for height, layout in (10, "contiguous"), (3, "channels_last"):
        operands = with_parameters(image(2, 8, height, 2, layout=layout), Shard(2))
        forward, backward = check(our_group, group, mesh, operands, [[Shard(2)]])
        size = 4 * (2 * 2 * 4 + 1)
        assert forward == [("all_gather_into", size)]
        # The weight's gradient and the bias's are summed, as for any replicated parameter.
        assert sorted(backward) == [*[("all_reduce", 4 * 8)] * 2, ("reduce_scatter", RANKS * size)]
    x = spread(image(2, 8, 8, 2, layout="channels_last"), mesh, Shard(2))
    y = ops.group_norm(x, 4)
    assert order_of(y) == order_of(x) and order_of(y.to_local()) == order_of(x.to_local())


@case
def whole_groups_and_samples_need_no_exchange(mesh):
    for dim in 0, 1:
        operands = with_parameters(image(6, 8, 3, 3), Shard(dim))
        assert not check(our_group, group, mesh, operands, [[Shard(dim)]])[0]


@case
def shards_that_cut_across_groups_are_gathered(mesh):
    function, formula = define("return F.group_norm(x, 2)")
    check(function, formula, mesh, [(image(2, 6, 4), Shard(1))], [[Replicate()]])
    function, formula = define("return x[:, 1:] / x.square().sum(1, True)")
    check(function, formula, mesh, [(image(2, 6, 4), Shard(1))], [[Replicate()]])


@case
def a_video_is_split_over_a_mesh_of_two_dimensions(mesh):
    mesh = init_device_mesh("cpu", (2, 2))
    for placements in [Shard(2), Shard(3)], [Shard(0), Shard(3)]:
        operands = with_parameters(image(3, 8, 5, 7), *placements)
        check(our_group, group, mesh, operands, [placements])


@case
def a_mean_far_from_zero_loses_nothing_between_ranks(mesh):
    x = random(2, 4000) + 1000
    y = ops.layer_norm(spread(x, mesh, Shard(1)))
    assert_near(y.full_tensor().clone(), standardise(x.double(), -1), units=256)


@case
def reductions_that_depend_on_each_other_take_turns(mesh):
    function, formula = define("return (x.softmax(1) * x.shape[1], x.relu().amin(1))")
    for width in 22, 3:
        operands = [(random(3, width), Shard(1))]
        forward, _ = check(function, formula, mesh, operands, [[Shard(1)], [Replicate()]])
        assert len(forward) == 2


@case
def batch_norm_on_shards_updates_its_running_statistics(mesh):
    x = image(6, 4, 5, 5)
    running = [spread(t, mesh, Replicate()) for t in (torch.zeros(4), torch.ones(4))]
    y = ops.batch_norm(spread(x, mesh, Shard(0)), *running, training=True)
    assert_near(y.full_tensor().clone(), standardise(x.double(), (0, 2, 3)))
    assert_near(running[0].to_local(), 0.1 * x.double().mean((0, 2, 3)))
    assert_near(running[1].to_local(), 0.9 + 0.1 * x.double().var((0, 2, 3)))


@case
def the_exchange_is_compiled(mesh):
    function = torch.compile(our_group, backend="aot_eager", fullgraph=True)
    with unwatched():
        check(function, group, mesh, with_parameters(image(2, 8, 8, 6), Shard(2)), [[Shard(2)]])


def train_in_parts(ours, sizes, layout="contiguous", order=1):
    """Compares a step with float64 on the whole batch. Returns the collectives of each way."""
    whole = image(sum(sizes), 4, 2, 2, layout=layout) + 100
    dy, rank = random(*whole.shape, seed=3), dist.get_rank()
    stock = torch.nn.BatchNorm2d(4, momentum=None, dtype=torch.float64)
    stock.load_state_dict({k.removeprefix("_orig_mod."): v for k, v in ours.state_dict().items()})

    def differentiate(y, dy, x, module):
        if order == 2:
            (y,) = torch.autograd.grad(y, x, dy, create_graph=True)
        return torch.autograd.grad(y, (x, module.weight), dy)

    wide, x = whole.double().requires_grad_(), whole.split(sizes)[rank].requires_grad_()
    with Traffic() as forward:
        y = ours(x)
    with Traffic() as backward:
        dx, dweight = differentiate(y, dy.split(sizes)[rank], x, ours)
    dist.all_reduce(dweight)
    right = silu(stock(wide))
    right_dx, right_dweight = differentiate(right, dy.double(), wide, stock)
    assert order_of(y) == order_of(x) or not sizes[rank]
    for actual, value in [
        (y, right.split(sizes)[rank]),
        (dx, right_dx.split(sizes)[rank]),
        (dweight, right_dweight),
    ]:
        assert_near(actual, value, units=2048)  # The mean is about 100 deviations.
    assert_near(ours.running_mean, stock.running_mean)
    assert_near(ours.running_var, stock.running_var, units=256)
    return forward.sent, backward.sent


@case
def sync_batch_norm_takes_uneven_and_empty_batches(mesh):
    plain = nn.BatchNorm2d(4, momentum=None, activation="silu")
    plain.weight.data.copy_(random(4))
    (ours,) = nn.SyncBatchNorm.convert_sync_batchnorm(torch.nn.Sequential(plain))
    assert isinstance(ours, torch.nn.SyncBatchNorm) and ours.weight is plain.weight
    size = 4 * (2 * 4 + 1)
    for sizes, layout in ([2, 2, 2, 2], "contiguous"), ([3, 0, 1, 2], "channels_last"):
        sent = train_in_parts(ours, sizes, layout)
        assert sent == ([("all_gather_into", size)], [("reduce_scatter", RANKS * size)])
    train_in_parts(ours, [2, 2, 2, 2], order=2)

    x = image(2, 4, 3, 5)
    with Traffic() as traffic:
        assert torch.equal(copy.deepcopy(ours).eval()(x), plain.eval()(x))
    assert not traffic.sent


@case
def sync_batch_norm_is_compiled(mesh):
    ours = nn.SyncBatchNorm(4, momentum=1.0, activation="silu")
    with unwatched():
        train_in_parts(torch.compile(ours, backend="aot_eager", fullgraph=True), [2, 3, 2, 2])


@case
def sync_batch_norm_keeps_to_its_group(mesh):
    pairs, rank = init_device_mesh("cpu", (2, 2)).get_group(1), dist.get_rank()
    x = image(8, 4, 3)
    y = nn.SyncBatchNorm(4, process_group=pairs)(x.chunk(RANKS)[rank])
    assert_near(y, standardise(x.double().chunk(2)[rank // 2], (0, 2)).chunk(2)[rank % 2])


@case
def sync_batch_norm_takes_transforms_and_dtensors(mesh):
    ours, rank = nn.SyncBatchNorm(4, affine=False, track_running_stats=False), dist.get_rank()
    x, dy = image(8, 4, 3), random(8, 4, 3, seed=2)

    def derive(function, x, dy):
        gradient = torch.func.grad(lambda x: (function(x) * dy).sum())(x)
        return gradient, torch.func.jvp(function, (x,), (dy,))[1]

    found = derive(ours, x.chunk(RANKS)[rank], dy.chunk(RANKS)[rank])
    expected = derive(lambda x: standardise(x, (0, 2)), x.double(), dy.double())
    for actual, right in zip(found, expected, strict=True):
        assert_near(actual, right.chunk(RANKS)[rank], units=64)
    y = ours(spread(x, mesh, Shard(0)))
    assert_near(y.full_tensor().clone(), standardise(x.double(), (0, 2)))
