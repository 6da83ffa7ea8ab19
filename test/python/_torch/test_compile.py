"""Operators, modules and row functions under torch.compile."""

import functools

import numpy as np
import pytest
import torch
from harness import assert_right, random, reference_rms_norm, reference_rstd
from ops_support import OPS, assert_rows_right, check, formula
from torch._dynamo.testing import CompileCounterWithBackend
from torch._inductor.utils import run_and_get_code
from user_kernels import add_rms_norm

import normc
import normc.language as nl
from normc import nn, ops

FACTOR, FUNCTION = 2.0, nl.exp
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


@pytest.fixture(autouse=True)
def fresh_dynamo():
    torch.compiler.reset()


def compiled(function, backend="aot_eager", **options):
    return torch.compile(function, backend=backend, fullgraph=True, dynamic=True, **options)


def check_on_two_shapes(op, backend, device, dtype):
    function = compiled(op.function, backend)
    check(function, op.formula, op.operands(device, (2, 3, 72), dtype))
    with torch.compiler.set_stance("fail_on_recompile"):
        check(function, op.formula, op.operands(device, (5, 4, 72), dtype))


@normc.rowwise
def captures(x):
    return FUNCTION(x) * FACTOR


@normc.rowwise
def shift(x, amount, times: nl.constexpr = 1):
    return ((x + amount * times).to(nl.float64 if times > 1 else x.dtype),)


@normc.rowwise
def quantise(x, dtype, mode="peak"):
    scale = nl.max(nl.abs(x)) / 127 if mode == "peak" else nl.mean(nl.abs(x))
    return nl.rint(x / scale).to(dtype), scale


@pytest.mark.parametrize("name", OPS)
def test_an_operator_trains_on_any_number_of_rows_with_one_graph(name):
    check_on_two_shapes(OPS[name], "aot_eager", "cpu", torch.float32)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", ["gemma_fused_add_rmsnorm", "layer_norm_gated"])
def test_inductor_trains_on_any_number_of_rows_with_one_graph(device, name):
    check_on_two_shapes(OPS[name], "inductor", device, torch.bfloat16)


def test_several_axes_are_normalised_together():
    op = OPS["layer_norm"]
    check(compiled(op.function), op.formula, op.operands("cpu", (5, 3, 4, 8), axes=2))


def test_a_row_function_broadcasts_and_gives_only_the_gradients_needed():
    def reference(x, residual, weight):
        s = x + residual
        return formula(s) * weight, s

    function = compiled(add_rms_norm)
    operands = {"weight": random(3, 72), "residual": random(5, 1, 72), "x": random(5, 3, 72)}
    operands["weight"].requires_grad_(), operands["residual"].requires_grad_()
    check(function, reference, operands, through=[0])


def test_a_parsed_kernel_may_be_compiled_by_itself():
    kernel = normc.parse("import normc\n@normc.rowwise\ndef square(x):\n    return x * x").square
    check(compiled(kernel), lambda x: x * x, {"x": random(3, 8).requires_grad_()})


@pytest.mark.parametrize("kind", [nn.RMSNorm, nn.LayerNorm, nn.RMSNormGated])
def test_a_module_keeps_its_autocast_dtype_and_margins(kind):
    module = kind(72, zero_centered_gamma=True, sm_margin=1)
    torch.nn.init.normal_(module.weight)
    inputs = [random(5, 72), random(5, 72, seed=1)][: 2 if kind is nn.RMSNormGated else 1]
    with torch.autocast("cpu", torch.bfloat16):
        y = compiled(module)(*inputs)
    assert y.dtype == torch.bfloat16
    weight = module.weight.detach().double().requires_grad_()
    options = {"eps": 1e-5, "zero_centered": True, "centre": kind is nn.LayerNorm}
    expected = formula(*(t.double() for t in inputs), weight=weight, **options)
    assert_rows_right(y, expected)
    y.sum().backward(), expected.sum().backward()
    assert_rows_right(module.weight.grad, weight.grad)


def test_the_library_tells_the_shapes_and_dtypes_of_results():
    x, schedule = random(3, 5, 16), functools.partial(normc.Schedule, vector_width=4)
    codes, scale = compiled(lambda x: quantise(x, nl.int8, mode="peak", schedule=schedule()))(
        x.requires_grad_()
    )
    assert (codes.dtype, codes.requires_grad) == (torch.int8, False)
    assert_right(scale.detach(), x.detach().double().abs().amax(-1, keepdim=True) / 127)
    assert torch.equal(codes, (x / scale).round().to(torch.int8))


@pytest.mark.parametrize("device", DEVICES)
def test_a_result_may_be_float8_or_have_a_number_for_each_block(device):
    function = compiled(lambda x, w: ops.rms_norm_quant(x, w, scale="block"), "inductor")
    x, weight = random(3, 256, device=device), random(256, device=device, seed=1)
    codes, scales = function(x, weight)
    blocks = reference_rms_norm(x, weight).view(3, 2, 128)
    assert_right(scales, blocks.abs().amax(-1) / 448, width=256)
    assert codes.dtype == torch.float8_e4m3fn
    assert torch.equal(codes.float(), ops.rms_norm_quant(x, weight, scale="block")[0].float())


def test_an_integer_stays_symbolic_unless_it_is_a_constexpr():
    counter, x = CompileCounterWithBackend("aot_eager"), random(3, 8)
    function = compiled(shift, counter)
    for amount in (5, 6, 7):
        (y,) = function(x, amount, 1)
        assert torch.equal(y, x + amount)
    assert counter.frame_count == 1
    for times in (2, 3):
        assert torch.equal(function(x, 5, times)[0], (x + 5 * times).double())


def test_a_new_float_is_not_mistaken_for_the_last():
    function, x = compiled(ops.simple_rms_norm), random(3, 8)
    for eps in (0.5, 0.25):
        assert_right(function(x, eps), reference_rms_norm(x, eps=eps))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_results_may_overwrite_the_inputs(device, backend):
    def step(x, residual, weight):
        return add_rms_norm(x, residual, weight, out=(x, residual))

    function = compiled(step, backend)
    for rows in (3, 6):
        x, residual, weight = (
            random(*shape, device=device, seed=seed)
            for seed, shape in enumerate([(rows, 72), (rows, 72), (72,)])
        )
        s = x.double() + residual
        y, returned = function(x, residual, weight)
        assert y.data_ptr() == x.data_ptr() and returned.data_ptr() == residual.data_ptr()
        assert_right(x, reference_rms_norm(s, weight))
        assert_right(residual, s)


@pytest.mark.parametrize("device", DEVICES)
def test_inductor_normalises_slices_of_a_buffer_in_place_with_no_copy(device):
    def step(qkv, weight):
        for part in (qkv[:, :32], qkv[:, 32:48]):
            heads = part.unflatten(-1, (-1, 16))
            ops.rms_norm(heads, weight, out=heads)

    qkv, weight = random(5, 64, device=device), random(16, device=device, seed=1)
    before = qkv.clone()
    with torch.inference_mode():
        _, (code,) = run_and_get_code(compiled(step, "inductor"), qkv, weight)
    assert_right(
        qkv[:, :48].view(5, 3, 16), reference_rms_norm(before.view(5, 4, 16), weight)[:, :3]
    )
    assert torch.equal(qkv[:, 48:], before[:, 48:])
    assert "empty_strided" not in code.partition("def call(")[2]


def test_out_may_leave_a_result_out_and_have_axes_that_do_not_merge():
    def step(x, weight, out):
        return ops.rms_norm(x, weight, return_rstd=True, out=out)[1]

    x, weight, out = random(5, 4, 8), random(4, 8, seed=1), torch.zeros(5, 8, 4).transpose(1, 2)
    rstd = compiled(step)(x, weight, out)
    assert_right(out, formula(x.double(), weight=weight.double()))
    assert_right(rstd, reference_rstd(x.flatten(1)).unsqueeze(-1))


def test_the_explicit_backward_is_traced():
    x, weight, dy = (
        random(*s, seed=len(s), dtype=torch.bfloat16) for s in [(5, 72), (72,), (1, 72)]
    )
    dy = dy.expand(5, 72)
    dx, dweight = compiled(ops.rms_norm_backward)(dy, x, weight, reference_rstd(x).float())
    wide = x.double().requires_grad_(), weight.double().requires_grad_()
    expected = torch.autograd.grad(reference_rms_norm(*wide), wide, dy.double())
    assert dweight.dtype == torch.float32
    assert_rows_right(dx, expected[0])
    assert_rows_right(dweight, expected[1])


def test_activation_checkpointing_is_traced():
    op = OPS["rms_norm"]
    checkpoint = functools.partial(torch.utils.checkpoint.checkpoint, use_reentrant=False)
    function = compiled(lambda x, weight: checkpoint(op.function, x, weight))
    check(function, op.formula, op.operands("cpu"))


def test_a_rebound_name_compiles_again(monkeypatch):
    function, x = compiled(captures), random(3, 8)
    assert_right(function(x), x.double().exp() * 2)
    monkeypatch.setitem(globals(), "FACTOR", 3.0)
    assert_right(function(x), x.double().exp() * 3)
    monkeypatch.setitem(globals(), "FUNCTION", nl.tanh)
    assert_right(function(x), x.double().tanh() * 3)


@torch._functorch.config.patch(enable_autograd_cache=True)  # It is off in PyTorch 2.6.
def test_the_disk_caches_serve_only_a_function_that_means_the_same():
    def run(power):
        torch.compiler.reset()
        torch._dynamo.utils.counters.clear()
        text = f"import normc\n@normc.rowwise\ndef power(x):\n    return x ** {power}"
        kernel, x = normc.parse(text).power, random(3, 8).requires_grad_()
        check(compiled(kernel, "inductor"), lambda x: x**power, {"x": x})
        return torch._dynamo.utils.counters["aot_autograd"]["autograd_cache_hit"]

    run(2), run(3)
    assert run(2) == 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: ops.rms_norm(x, x[0, :4]), "not the trailing shape"),
        (lambda x: add_rms_norm(x, x[:2], x[0]), "'residual' .* does not broadcast"),
        (lambda x: add_rms_norm(x, x, x[0, :4]), "'weight' .* does not broadcast"),
        (lambda x: add_rms_norm(x, x, weigth=x), "no parameter 'weigth'"),
        (lambda x: ops.rms_norm(x, out=x.double()), "'out' is .*float64"),
        (lambda x: ops.rms_norm(x, torch.ones(8, device="meta")), "'weight' is on meta"),
    ],
)
def test_a_mistake_is_named_while_tracing(call, message):
    with pytest.raises(Exception, match=message):
        compiled(call, "eager")(random(3, 8))


def test_out_is_refused_when_a_gradient_is_needed():
    with pytest.raises(Exception, match=r"out= .* 'x' requires grad"):
        compiled(lambda x, y: captures(x, out=y))(random(3, 8).requires_grad_(), random(3, 8))


def test_what_no_graph_can_hold_breaks_the_graph():
    @normc.jit
    def double(pointer):
        nl.store(pointer + nl.arange(0, 8), nl.load(pointer + nl.arange(0, 8)) * 2)

    def step(array, x):
        double[(1,)](x)
        return ops.rms_norm(array), captures(array)

    x, ones = random(3, 8), torch.ones(8)
    y, z = torch.compile(step, backend="eager")(x.numpy(), ones)
    assert isinstance(y, np.ndarray) and ones.eq(2).all()
    assert_right(torch.from_numpy(y), reference_rms_norm(x))
    assert_right(torch.from_numpy(z), x.double().exp() * 2)


@pytest.mark.gpu
def test_reduce_overhead_replays_a_training_step():
    op = OPS["gemma_fused_add_rmsnorm"]
    function = torch.compile(op.function, mode="reduce-overhead", fullgraph=True)
    torch._dynamo.utils.counters.clear()
    # The first step warms up, the second is captured, and the rest replay.
    for step in range(4):
        torch.compiler.cudagraph_mark_step_begin()
        operands = op.operands("cuda", (4, 64, 1024), torch.bfloat16)
        operands["weight"] = (operands["weight"].detach() * (1 + step)).requires_grad_()
        check(function, op.formula, operands)
    assert not torch._dynamo.utils.counters["inductor"]["cudagraph_skips"]


@pytest.mark.gpu
def test_a_cuda_graph_captures_a_compiled_call_in_place():
    def step(x, residual, weight):
        add_rms_norm(x, residual, weight, out=(x, residual))

    function, weight = torch.compile(step, fullgraph=True), random(1024, device="cuda", seed=9)
    x, residual = torch.zeros(5, 1024, device="cuda"), torch.zeros(5, 1024, device="cuda")
    function(x, residual, weight)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        function(x, residual, weight)
    for seed in (0, 2):
        x.copy_(random(5, 1024, seed=seed)), residual.copy_(random(5, 1024, seed=seed + 1))
        s = x.double() + residual
        graph.replay()
        assert_right(x, reference_rms_norm(s, weight))
        assert_right(residual, s)
