"""How a row function behaves in PyTorch's graph."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from autograd_support import (
    ADD_RMS_NORM,
    RMS_NORM,
    Formula,
    assert_gradients,
    check_gradients,
    gradients_of,
    leaves,
    random_gradients,
)
from harness import random, reference_rstd
from torch.autograd import forward_ad
from torch.utils.checkpoint import checkpoint
from user_kernels import scale

import normc
from normc import Schedule, _native
from normc._torch import _autograd

ROWS, WEIGHT = (5, 64), (64,)


def leaves_on_host(*shapes):
    return [random(*shape, seed=seed).requires_grad_() for seed, shape in enumerate(shapes)]


def saved_by(function, *args):
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t) or t, lambda t: t):
        return function(*args), saved


def test_the_scalars_that_are_saved_are_not_returned(backend):
    args = leaves(backend, ROWS, ROWS, WEIGHT)
    assert RMS_NORM.kernel(*args[::2]).shape == ROWS
    assert [y.shape for y in ADD_RMS_NORM.kernel(*args)] == [ROWS, ROWS]
    assert [y.shape for y in Formula("def f(x): return (x * 2,)").kernel(args[0])] == [ROWS]


def test_a_norm_saves_one_tensor_of_rows(backend):
    x, residual, weight = leaves(backend, ROWS, ROWS, WEIGHT)
    _, saved = saved_by(RMS_NORM.kernel, x, weight)
    assert [t.data_ptr() for t in saved if t.shape == ROWS] == [x.data_ptr()]
    (_, total), saved = saved_by(ADD_RMS_NORM.kernel, x, residual, weight)
    assert [t.data_ptr() for t in saved if t.shape == ROWS] == [total.data_ptr()]


def test_shared_addends_are_saved_and_not_their_sum_in_every_row():
    formula = Formula("""
        def f(x, a, b):
            s = nl.widen(a) + b
            return x * s, s.to(x.dtype)
    """)
    y, _ = formula.kernel(*(arg.bfloat16() for arg in leaves_on_host((5, 8), (8,), (8,))))
    assert [tuple(saved.shape) for saved in y.grad_fn.saved_tensors] == [(5, 8), (8,), (8,)]


def test_an_input_that_is_not_saved_is_freed():
    (leaf,) = leaves_on_host(ROWS)
    x = leaf * 1
    y, storage = scale(x), weakref.ref(x.untyped_storage())
    del x
    assert storage() is None
    y.sum().backward()
    assert leaf.grad.eq(2).all()


def test_a_saved_result_is_freed_without_the_garbage_collector():
    gc.disable()
    try:
        total = weakref.ref(ADD_RMS_NORM.kernel(*leaves_on_host(ROWS, ROWS, WEIGHT))[1])
        assert total() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("used", [(0, 1), (0,), (1,)], ids=str)
def test_gradients_arrive_on_both_results_or_one_and_are_not_written(backend, used):
    args = leaves(backend, ROWS, ROWS, WEIGHT)
    incoming, pristine = (random_gradients(tuple(args[:2])) for _ in range(2))
    given = [dy if i in used else None for i, dy in enumerate(incoming)]
    check_gradients(ADD_RMS_NORM, *args, incoming=given)
    assert all(map(torch.equal, incoming, pristine))


class DropGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.clone()

    @staticmethod
    def backward(ctx, gradient):
        return None


def test_no_gradient_in_gives_none_out():
    args = leaves_on_host(ROWS, WEIGHT)
    DropGradient.apply(RMS_NORM.kernel(*args)).sum().backward()
    assert [arg.grad for arg in args] == [None, None]


def test_equal_gradients_are_computed_once(backend):
    args = leaves(backend, ROWS, ROWS, WEIGHT)
    dx, dresidual, _ = check_gradients(ADD_RMS_NORM, *args)
    assert dx.data_ptr() == dresidual.data_ptr()
    for _ in range(2):
        ADD_RMS_NORM.kernel(*args)[0].backward(torch.ones_like(dx))
    assert args[0].grad.data_ptr() != args[1].grad.data_ptr()
    twice = [torch.full_like(dx, 2), None]
    assert_gradients([arg.grad for arg in args], ADD_RMS_NORM, args, twice)


def test_equal_gradients_of_another_shape_or_dtype_are_their_own(backend):
    x, residual, weight = leaves(backend, ROWS, ROWS, WEIGHT)
    check_gradients(ADD_RMS_NORM, x, residual[0], weight)
    check_gradients(ADD_RMS_NORM, x.bfloat16(), residual, weight)


def test_one_tensor_as_two_operands_gets_both_gradients(backend):
    (x,) = leaves(backend, ROWS)
    Formula("def f(a, b): return a * b + a").kernel(x, x).sum().backward()
    assert torch.equal(x.grad, x + (x + 1))


def test_a_result_that_is_no_float_has_no_gradient(backend):
    (x,) = leaves(backend, ROWS)
    mask, y = Formula("def f(x): return x > 0, x * x").kernel(x)
    assert not mask.requires_grad
    y.sum().backward()
    assert torch.equal(x.grad, 2 * x)
    assert not Formula("def f(x): return x > 0").kernel(x).requires_grad


def test_a_numpy_operand_is_a_constant():
    (x,), factor = leaves_on_host(ROWS), random(*WEIGHT, seed=3)
    scale(x, factor.numpy().copy()).sum().backward()
    assert torch.equal(x.grad, factor.expand(ROWS))


IMPLICIT = {
    "sparse": lambda dy: dy.to_sparse(),
    "negated": torch._neg_view,
    "zero": lambda dy: torch._efficientzerotensor(dy.shape),
}


@pytest.mark.parametrize("kind", IMPLICIT)
def test_a_gradient_whose_memory_is_not_its_values(kind):
    (x,), dy = leaves_on_host(ROWS), IMPLICIT[kind](random(*ROWS, seed=4))
    scale(x).backward(dy)
    assert torch.equal(x.grad, 2 * dy.to_dense().clone())


def test_a_retained_graph_runs_again_and_a_freed_one_does_not(backend):
    args = leaves(backend, ROWS, WEIGHT)
    y = RMS_NORM.kernel(*args)
    incoming = random_gradients(y)
    for retain in [True, False]:
        actual = gradients_of(y, args, incoming, retain_graph=retain)
        assert_gradients(actual, RMS_NORM, args, incoming)
    with pytest.raises(RuntimeError, match="a second time"):
        gradients_of(y, args, incoming)


def offloaded(function, *args):
    with torch.autograd.graph.save_on_cpu():
        return function(*args)


def restrided(function, *args):
    def unpack(tensor):
        return torch.stack([tensor, tensor], -1)[..., 0]

    with torch.autograd.graph.saved_tensors_hooks(torch.Tensor.detach, unpack):
        return function(*args)


WRAPPERS = {
    "checkpoint": lambda *call: checkpoint(*call, use_reentrant=False),
    "reentrant checkpoint": lambda *call: checkpoint(*call, use_reentrant=True),
    "save_on_cpu": offloaded,
    "hooks that change strides": restrided,
}


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_saved_tensors_may_be_moved_or_recomputed(backend, wrapper):
    args = leaves(backend, ROWS, ROWS, WEIGHT)
    results = WRAPPERS[wrapper](ADD_RMS_NORM.kernel, *args)
    incoming = random_gradients(results)
    torch.autograd.backward(results, incoming)
    assert_gradients([arg.grad for arg in args], ADD_RMS_NORM, args, incoming)


@pytest.mark.parametrize("weight_is_tracked", [True, False])
def test_a_weight_changed_before_the_backward_is_an_error(backend, weight_is_tracked):
    x, weight = leaves(backend, ROWS, WEIGHT)
    y = RMS_NORM.kernel(x, weight.requires_grad_(weight_is_tracked))
    with torch.no_grad():
        weight.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


@pytest.mark.parametrize(
    "expression", ["x * x", "nl.exp(x)", "nl.rsqrt(nl.sum(x) + 100) * nl.arange(0, x.shape[-1])"]
)
def test_a_second_derivative_goes_through_what_is_saved(expression):
    def penalise(function, x):
        (dx,) = torch.autograd.grad(function(x).sum(), x, create_graph=True)
        return torch.autograd.grad((dx * dx).sum() + x.sum(), x)

    formula = Formula(f"def f(x): return {expression}")
    x = random(*ROWS, dtype=torch.float64).requires_grad_()
    torch.testing.assert_close(penalise(formula.kernel, x), penalise(formula.reference, x))


def test_a_derivative_by_the_incoming_gradient():
    x, dy = leaves_on_host(ROWS, ROWS)
    (dx,) = torch.autograd.grad(scale(x), x, dy, create_graph=True)
    assert torch.equal(dx, 2 * dy)
    assert torch.equal(torch.autograd.grad(dx.sum() + dy.sum(), dy)[0], torch.full(ROWS, 3.0))


@pytest.mark.filterwarnings("ignore:.*torch.jit.script.*")
def test_a_tangent_of_the_incoming_gradient():
    (x,), dy = leaves_on_host(ROWS), random(*ROWS)
    y = scale(x)
    with forward_ad.dual_level():
        (dx,) = torch.autograd.grad(y, x, forward_ad.make_dual(dy, dy.cos()))
        assert torch.equal(forward_ad.unpack_dual(dx).tangent, 2 * dy.cos())


def test_a_tracked_call_inside_vmap():
    (x,), factors = leaves_on_host(ROWS), random(2, *ROWS)
    torch.vmap(lambda z: z * scale(x))(factors).sum().backward()
    assert torch.equal(x.grad, 2 * factors.sum(0))


def test_a_pending_backward_keeps_its_kernel_and_the_values_that_it_captured():
    factor = 3.0

    @normc.rowwise
    def times(x):
        return x * x * factor

    (x,) = leaves_on_host(ROWS)
    first = times(x)
    factor = 5.0
    second = times(x)
    del times
    gc.collect()
    for y, expected in [(first, 6), (second, 10)]:
        torch.testing.assert_close(torch.autograd.grad(y.sum(), x)[0], expected * x)


def test_autocast_leaves_the_gradients_alone(backend):
    with torch.autocast(backend.device, torch.bfloat16):
        check_gradients(RMS_NORM, *leaves(backend, ROWS, WEIGHT))


def test_new_threads_share_one_derivative_from_its_first_call(backend):
    formula = Formula("def f(x, w): return x * nl.mean(x * w)")

    def train(rows):
        check_gradients(formula, *leaves(backend, (rows, 32), (32,)))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(train, range(2, 10)))


@pytest.mark.gpu
def test_the_backward_is_ordered_on_the_stream_of_its_forward():
    args = [arg.detach().cuda().requires_grad_() for arg in leaves_on_host(ROWS, WEIGHT)]
    check_gradients(RMS_NORM, *args)
    source = random(*ROWS, device="cuda", seed=5)
    dy = torch.zeros_like(source)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        y = RMS_NORM.kernel(*args)
        # A launch on any other stream would overtake the copy, and read zeros.
        torch.cuda._sleep(200_000_000)
        actual = gradients_of(y, args, [dy.copy_(source)])
    torch.cuda.synchronize()
    assert_gradients(actual, RMS_NORM, args, [source])


@pytest.mark.gpu
def test_the_first_backward_may_happen_during_graph_capture():
    formula = Formula("def f(x, w): return x * w * nl.mean(x)")
    args = [arg.detach().cuda().requires_grad_() for arg in leaves_on_host(ROWS, WEIGHT)]
    dy = torch.zeros(ROWS, device="cuda")
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        actual = gradients_of(formula.kernel(*args), args, [dy])
    for seed in range(5, 7):
        dy.copy_(random(*ROWS, seed=seed))
        graph.replay()
        assert_gradients(actual, formula, args, [dy])


@pytest.mark.gpu
def test_a_backward_on_a_device_that_is_not_current():
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    check_gradients(RMS_NORM, *(arg.to("cuda:1") for arg in leaves_on_host(ROWS, WEIGHT)))


def launch_plain(x, weight, **options):
    return _native.launch_plain_norm(RMS_NORM.kernel, x, weight, 0.25, **options)


@pytest.mark.parametrize("function", [RMS_NORM.kernel, launch_plain], ids=["call", "plain norm"])
def test_the_backward_has_a_schedule_of_its_own(monkeypatch, function):
    monkeypatch.setenv("NORMC_TARGET", "sim:sm_90")
    args = leaves_on_host(ROWS, WEIGHT)
    y = function(*args, _backward_schedule=Schedule(vector_width=3))
    with pytest.raises(normc.ArgumentError, match="vector_width"):
        y.sum().backward()


def test_the_schedule_of_the_forward_does_not_reach_the_backward(monkeypatch):
    monkeypatch.setenv("NORMC_TARGET", "sim:sm_90")
    args = leaves_on_host(ROWS, WEIGHT)
    check_gradients(RMS_NORM, *args)
    y = RMS_NORM.kernel(*args, schedule=Schedule(threads_per_row=2, rows_per_block=16))
    before = normc.stats().compiles
    y.backward(torch.ones(ROWS))
    assert normc.stats().compiles == before


@pytest.mark.parametrize("margin", [0, 2, 20])
def test_any_sm_margin_is_right(backend, margin):
    schedule = Schedule(sm_margin=margin)
    args = leaves(backend, (301, 8), (8,))
    check_gradients(RMS_NORM, *args, schedule=schedule, _backward_schedule=schedule)


@pytest.mark.parametrize("margin", [-1, 1.0, True])
def test_sm_margin_must_be_a_non_negative_integer(margin):
    with pytest.raises(normc.ArgumentError, match="sm_margin must be a non-negative integer"):
        Schedule(sm_margin=margin)


WITH_RSTD = Formula("""
    def f(x, weight):
        v = nl.widen(x)
        rstd = nl.rsqrt(nl.mean(v * v) + 0.25)
        return (v * rstd * weight).to(x.dtype), rstd
""")


def test_backward_of_gives_gradients_in_the_order_and_dtypes_asked_for(backend):
    x, weight = (arg.detach() for arg in leaves(backend, ROWS, WEIGHT, dtype=torch.bfloat16))
    saved, incoming = (None, reference_rstd(x, 0.25).float()), (*random_gradients(x), None)
    dweight, dx = _autograd.backward_of(
        WITH_RSTD.kernel, (x, weight), (1, 0), saved, incoming, (torch.float32, x.dtype)
    )
    args = x.requires_grad_(), weight.float().requires_grad_()
    assert_gradients([dx, dweight], WITH_RSTD, args, incoming)


def test_backward_of_refuses_what_it_cannot_use():
    x, weight, rstd = random(*ROWS), random(*WEIGHT), torch.ones(5, 1)

    def call(wanted=(0,), saved=(None, rstd), incoming=(x, None), dtypes=(x.dtype,)):
        return _autograd.backward_of(WITH_RSTD.kernel, (x, weight), wanted, saved, incoming, dtypes)

    for mistake, message in [
        ({"wanted": (2,)}, "argument 2 .* no gradient"),
        ({"saved": (None, None)}, "needs result 1"),
        ({"incoming": (x,)}, r"2 result\(s\), but got 1"),
        ({"incoming": (x[:, :8], None)}, r"must have the shape \[5, 64\]"),
        ({"dtypes": (torch.complex64,)}, "cannot have the dtype"),
    ]:
        with pytest.raises(normc.ArgumentError, match=message):
            call(**mistake)
