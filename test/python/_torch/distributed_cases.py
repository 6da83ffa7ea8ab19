"""What each rank runs for test_distributed.py. Every rank makes the same random data."""

import itertools

import pytest
import torch
import torch.distributed as dist
from harness import assert_right, random, reference_rms_norm
from ops_support import OPS, as_tuple, assert_rows_right, check, formula
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard
from torch.distributed.tensor.debug import CommDebugMode
from torch.distributed.tensor.parallel import SequenceParallel, parallelize_module
from torch.nn.parallel import DistributedDataParallel
from user_kernels import add_rms_norm

import normc
from normc import nn, ops

RANKS = 4
CASES = {}


def case(function):
    CASES[function.__name__] = function
    return function


def spread(tensor, mesh, *placements):
    """Distributes a tensor that every rank has whole, as a leaf."""
    replicated = [Replicate() if p.is_partial() else p for p in placements]
    result = DTensor.from_local(tensor.detach().clone(), mesh).redistribute(placements=replicated)
    if placements != tuple(replicated):
        # Scaling by powers of two keeps the sum exact.
        part = tensor.detach() * [2.0, -1.0, 0.0, 0.0][dist.get_rank()]
        result = DTensor.from_local(part, mesh, placements)
    return result.requires_grad_(tensor.requires_grad)


def check_spread(function, reference, operands, mesh, layout, expected):
    """Checks the values, and that the results have the placements `expected`."""

    class Whole(torch.autograd.Function):
        @staticmethod
        def forward(ctx, tensor, name):
            ctx.placements = layout.get(name, [Replicate()] * mesh.ndim)
            return spread(tensor, mesh, *ctx.placements).detach()

        @staticmethod
        def backward(ctx, gradient):
            assert not any(placement.is_partial() for placement in gradient.placements)
            return gradient.full_tensor(), None

    def distributed(**whole):
        results = as_tuple(function(**{name: Whole.apply(t, name) for name, t in whole.items()}))
        assert all(list(result.placements) == expected for result in results)
        return tuple(result.full_tensor().clone() for result in results)

    check(distributed, reference, operands)


def rows_along(op, *placements):
    return {name: placements for name in op.names if name not in ("weight", "bias")}


@case
def sharded_rows_run_locally_and_the_weight_gradient_is_summed(mesh):
    for op in OPS.values():
        operands = op.operands("cpu", (2, 8, 72))
        check_spread(op.function, op.formula, operands, mesh, rows_along(op, Shard(1)), [Shard(1)])

    x = spread(random(8, 72).requires_grad_(), mesh, Shard(0))
    weight = spread(random(72).requires_grad_(), mesh, Replicate())
    with CommDebugMode() as forward:
        y = ops.rms_norm(x, weight)
    with CommDebugMode() as backward:
        y.backward(y.detach())
    assert (forward.get_total_counts(), backward.get_total_counts()) == (0, 1)
    assert weight.grad.placements == (Replicate(),)


@case
def shards_may_be_uneven_or_empty(mesh):
    op = OPS["layer_norm"]
    for rows, expected in [(7, Shard(0)), (2, Shard(0)), (1, Replicate())]:
        operands = op.operands("cpu", (rows, 72))
        check_spread(op.function, op.formula, operands, mesh, {"x": [Shard(0)]}, [expected])


@case
def a_partial_row_is_made_whole(mesh):
    op = OPS["layer_norm"]
    operands = op.operands("cpu", (5, 70))
    check_spread(op.function, op.formula, operands, mesh, {"x": [Partial()]}, [Replicate()])


@case
def of_several_normalised_axes_only_equal_shards_of_the_first_stay(mesh):
    op = OPS["rms_norm"]
    for height, axis, expected in [
        (6, 0, Shard(0)),
        (6, 1, Replicate()),
        (8, 1, Shard(1)),
        (8, 2, Replicate()),
    ]:
        operands, layout = op.operands("cpu", (5, height, 10), axes=2), {"x": [Shard(axis)]}
        layout["weight"] = [Shard(axis % 2)]
        check_spread(op.function, op.formula, operands, mesh, layout, [expected])

    # The gradient arrives sharded on a normalised axis.
    factor = (random(5, 6, 10, seed=7) > 0) + 1.0
    check_spread(
        lambda x, weight: ops.rms_norm(x, weight) * spread(factor, mesh, Shard(2)),
        lambda x, weight: formula(x, weight=weight) * factor,
        op.operands("cpu", (5, 6, 10), axes=2),
        mesh,
        {},
        [Shard(2)],
    )


def check_broadcast(function, mesh, layout, expected):
    def reference(x, residual, weight):
        return formula(x + residual) * weight, x + residual

    shapes = {"x": (4, 6, 16), "residual": (4, 1, 16), "weight": (6, 16)}
    operands = {n: random(*s, seed=len(n)).requires_grad_() for n, s in shapes.items()}
    check_spread(function, reference, operands, mesh, layout, expected)


@case
def a_row_function_broadcasts_over_a_mesh_of_two_dimensions(mesh):
    mesh = init_device_mesh("cpu", (2, 2))
    for x, expected in [
        ([Shard(0), Shard(1)], [Shard(0), Shard(1)]),
        ([Shard(1), Shard(1)], [Shard(1), Shard(1)]),
        ([Shard(0), Shard(2)], [Shard(0), Shard(2)]),
    ]:
        check_broadcast(add_rms_norm, mesh, {"x": x, "weight": [Replicate(), Shard(1)]}, expected)


@case
def dtensors_are_compiled(mesh):
    function = torch.compile(add_rms_norm, backend="aot_eager", fullgraph=True)
    check_broadcast(function, mesh, {"x": [Shard(0)], "weight": [Shard(1)]}, [Shard(0)])
    op = OPS["rms_norm"]
    function = torch.compile(op.function, backend="aot_eager", fullgraph=True, dynamic=True)
    operands = op.operands("cpu", (12, 2, 8), axes=2)
    check_spread(function, op.formula, operands, mesh, {"x": [Shard(0)]}, [Shard(0)])


@case
def out_keeps_its_placement(mesh):
    whole = random(6, 2, 16)
    with torch.inference_mode():
        for placement, axes in itertools.product([Shard(0), Shard(2), Partial()], [1, 2]):
            weight = random(*whole.shape[-axes:], seed=1)
            x = spread(whole, mesh, placement)
            assert ops.rms_norm(x, spread(weight, mesh, Replicate()), out=x) is x
            assert x.placements == (placement,)
            assert_right(x.full_tensor().clone(), formula(whole.double(), weight=weight.double()))


@case
def sequence_parallel_shards_the_tokens(mesh):
    for kind in (nn.RMSNorm, nn.LayerNorm):
        module, x = kind(16), random(2, 8, 16)
        weight = random(16, seed=1)
        module.weight.data.copy_(weight)
        parallelize_module(module, mesh, SequenceParallel())
        y = module(x.chunk(RANKS, 1)[dist.get_rank()])
        assert y.placements == (Shard(1),)
        wide = weight.double().requires_grad_()
        expected = formula(x.double(), weight=wide, centre=kind is nn.LayerNorm, eps=1e-5)
        assert_rows_right(y.full_tensor().clone(), expected)
        y.to_local().sum().backward(), expected.sum().backward()
        assert_rows_right(module.weight.grad.to_local().clone(), wide.grad)


@case
def a_collective_is_waited_for(mesh):
    def gathered(tensor):
        sharded = spread(tensor, mesh, Shard(0))
        return sharded.redistribute(placements=[Replicate()], async_op=True).to_local()

    x, dy, weight = random(8, 16), random(8, 16, seed=1), random(16, seed=2).requires_grad_()
    wide = weight.detach().double().requires_grad_()
    expected = reference_rms_norm(x, wide)
    expected.backward(dy.double())
    for rows, gradient in [(gathered(x), dy), (x, gathered(dy))]:
        assert type(rows) is not type(gradient)
        y = ops.rms_norm(rows, weight)
        assert_rows_right(y, expected)
        assert_rows_right(torch.autograd.grad(y, weight, gradient)[0], wide.grad)


@case
def mistakes_are_named(mesh):
    x, weight = spread(random(8, 16), mesh, Shard(0)), random(16)
    other = init_device_mesh("cpu", (2, 2))
    with torch.device("meta"):
        deferred = parallelize_module(nn.RMSNorm(16), mesh, SequenceParallel(sequence_dim=0))
    for call, message in [
        (lambda: ops.rms_norm(x, weight), "'x' is a DTensor, but 'weight' is a plain tensor"),
        (lambda: ops.rms_norm(x, out=random(8, 16)), "'out' is a plain tensor"),
        (lambda: ops.rms_norm(x, weight.numpy()), "cannot take an ndarray"),
        (lambda: ops.rms_norm(x, spread(weight, other, Shard(0), Shard(0))), "'weight' is on Dev"),
        (lambda: ops.rms_norm_backward(x, x, None, x), "'dy' is a DTensor"),
        (lambda: deferred(x), "'weight' is a DTensor on the meta device"),
    ]:
        with pytest.raises(normc.ArgumentError, match=message):
            call()


def make_model():
    return torch.nn.Sequential(nn.LayerNorm(18), nn.RMSNorm(18, zero_centered_gamma=True))


def check_training(model, parameters, whole):
    """Takes two steps on a batch of each rank's own, beside float64 on the whole batch."""
    optimiser = torch.optim.SGD(parameters, lr=0.125)
    for step in range(2):
        x, target = random(RANKS, 3, 18, seed=step), random(RANKS, 3, 18, seed=9)
        wide = [whole(p).detach().double().requires_grad_() for p in parameters]
        y = formula(x.double(), weight=wide[0], bias=wide[1], centre=True, eps=1e-5)
        y = formula(y, weight=wide[2], zero_centered=True, eps=1e-5)
        ((y * target).sum() / RANKS).backward()

        optimiser.zero_grad()
        (model(x[dist.get_rank()]) * target[dist.get_rank()]).sum().backward()
        for parameter, expected in zip(parameters, wide, strict=True):
            assert_rows_right(whole(parameter.grad), expected.grad)
        optimiser.step()


@case
def changing_what_the_backward_keeps_is_an_error(mesh):
    for changed, is_kept in [("x", False), ("weight", True), ("y", False), ("total", True)]:
        x = spread(random(8, 72).requires_grad_(), mesh, Shard(0)) * 1
        weight = spread(random(72).requires_grad_(), mesh, Replicate()) * 1
        y, total = add_rms_norm(x, x * 2, weight)
        {"x": x, "weight": weight, "y": y, "total": total}[changed].mul_(3)
        if is_kept:
            with pytest.raises(RuntimeError, match="modified by an inplace operation"):
                y.sum().backward()
        else:
            y.sum().backward()

    y = spread(random(8, 72), mesh, Shard(0))
    product = (spread(random(8, 72).requires_grad_(), mesh, Shard(0)) * y).sum()
    ops.rms_norm(y, out=y)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        product.backward()


@case
def norms_over_parts_of_a_sharded_row_gather_it(mesh):
    x, weight = random(4, 6, 8), random(8, seed=1)
    module = torch.nn.RMSNorm((6, 8), 1e-6, elementwise_affine=False)
    assert normc.patch(module).swapped
    y = module(spread(x, mesh, Shard(2)))
    assert_right(y.full_tensor().flatten(1), reference_rms_norm(x.flatten(1)))
    y = ops.grouped_rms_norm(spread(x, mesh, Shard(2)), spread(weight, mesh, Shard(0)), 4)
    assert_right(y.full_tensor(), reference_rms_norm(x.view(4, 6, 2, 4)).flatten(2) * weight)


@case
def ddp_averages_the_gradients(mesh):
    model = DistributedDataParallel(make_model())
    check_training(model, list(model.parameters()), lambda tensor: tensor)


@case
def fsdp_shards_a_model_made_on_the_meta_device(mesh):
    with torch.device("meta"):
        model = make_model()
    for module in [*model, model]:
        fully_shard(module, mesh=mesh)
    model[0].reset_parameters()
    assert isinstance(model[0].weight, DTensor) and model[0].weight.is_meta
    model.to_empty(device="cpu")
    for module in model:
        module.reset_parameters()
    parameters = list(model.parameters())
    assert [p.full_tensor().unique().tolist() for p in parameters] == [[1], [0], [0]]
    check_training(model, parameters, lambda tensor: tensor.full_tensor().clone())
