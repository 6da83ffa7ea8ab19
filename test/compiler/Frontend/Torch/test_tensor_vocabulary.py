"""What a tensor function may say, against the same function without its decorator."""

import pytest
import torch
import torch.nn.functional as F
from harness import random
from tensor_support import assert_near, check_training, define, image, order_of
from torch import rsqrt

import normc

EXPRESSIONS = """
x.sum()
x.sum((0, 2), keepdim=True) + torch.mean(x, dim=-1, keepdim=True)
x.var(1) + x.std(1, unbiased=False)
torch.var_mean(x, dim=(1, 2), correction=2)
torch.std_mean(x, 0, True, True)
x.amax((1, 3)) - torch.amin(x, dim=(1, 3))
x.max() * x.min()
x.norm(dim=1) + x.norm(1, 1) + torch.linalg.vector_norm(x, ord=math.inf, dim=1)
torch.logsumexp(x, (1, 2))
x.softmax(1) + F.log_softmax(x, dim=2)
F.layer_norm(x, x.shape[-2:]) + F.rms_norm(x, [8], eps=0.1)
F.group_norm(x, 3) + F.instance_norm(x) + F.batch_norm(x, None, None, training=True)
F.normalize(x) + F.normalize(x, 1.5, (2, 3))
x.reshape(6, -1).mean(0)
x.reshape(8, 2, 4, 6).sum(1)
x.flatten(1, 2).unflatten(-1, (2, -1)).mean(-2)
x.permute(2, 0, 3, 1) * 2
x.transpose(1, 3).contiguous().view(2, -1).sin()
x.movedim((0, 1), (2, 0)).cos()
x[:1].squeeze(0).unsqueeze(-1).expand(-1, -1, -1, 3).exp()
x[..., None, :, :] * x[:, :, :, None]
x[0, 0, :, :4] + x[0, 0, :, :4].T
x[:, 1::2, -3:, 2:7:3].tanh()
torch.cat([-x.chunk(2, -1)[1], x.chunk(2, -1)[0]], dim=-1)
torch.cat(x.split([1, 5], 1)[1:] + (x,), 1)
torch.stack(x.unbind(0), dim=-1)
x.repeat_interleave(3, dim=1) * 2
F.pad(x.sin(), (1, 2, 0, 0, 2, 0))
F.pad(x, [-1, 3, 1, -2], value=0.5) * 2
x.pow(2) + x.abs() ** 0.7 + 2 ** x + x.square() + (x.abs() + 1).reciprocal()
x.sign() * x.exp2() + x.expm1() + x.abs().log1p() + (x * x + 1).log2()
torch.lerp(x, x.erf(), 0.3) + torch.addcmul(x, x, x, value=2)
F.relu(x) + F.leaky_relu(x, 0.1) + F.silu(x) + F.softplus(x, 2, 3) + F.mish(x)
F.gelu(x) - F.gelu(x, approximate="tanh") / 2
x.clamp(-1, 0.5) + x.clip(min=0) + torch.minimum(x, -x) + x.masked_fill(x > 1, 0)
x * x.detach().sigmoid() + x * x.data
x.max(1).values + x.round().add(x - x.detach()).min(dim=1, keepdim=True)[0][:, 0]
torch.linalg.norm(x, dim=1) + torch.linalg.norm(x, 1, 1)
F.relu6(x * 4) + F.hardswish(x * 2) + F.elu(x, 0.5) + F.dropout(x, 0.5, False)
torch.addcdiv(x, x, x.square().clamp_(max=2).add_(1).sqrt_()) * x.gt(0) + x.new_ones(8)
sum(x.unbind(1)) * math.pow(x.shape[1], -1)
torch.lerp(x, x.sin(), 0.75) + torch.lerp(x, x.cos(), x.sigmoid())
x * torch.arange(x.size(-1)) / math.sqrt(x.shape[1] * x.dim())
x * torch.ones_like(x) + torch.zeros(x.shape[-1], dtype=x.dtype, device=x.device)
x[:1, :, :1].squeeze(0, 2) * x.new_ones(6, 8) + x.new_zeros(3, 1, 1) + x.new_full((8,), 2.5)
x.to(x.dtype, copy=True).mul_(2) * x
"""


@pytest.mark.parametrize("expression", EXPRESSIONS.strip().splitlines())
def test_an_expression_has_pytorchs_values_and_gradients(backend, expression):
    if "arange" in expression and backend.device != "cpu":
        expression = expression.replace("(-1))", "(-1), device=x.device)")
    check_training(*define(f"return {expression}"), image(2, 6, 4, 8, device=backend.device))


@pytest.mark.parametrize(
    "expression",
    [
        "x * 2.5",
        "x + y",
        "x * y[0, 0, 0, 0]",
        "x.int() / 2",
        "x.sum(1, dtype=torch.float32)",
        "(x > 0).sum(1)",
        "x.type_as(y).to(torch.float16).half().bfloat16()",
        "F.group_norm(x, 2)",
        "F.instance_norm(x)",
        "F.layer_norm(x, (8,))",
        "x.softmax(1)",
        "torch.cat([x, x], 1)",
        "y + x",
        "torch.cat([y[:, :1] * 2, y[:, 1:2] * 2], 1)",
        "~torch.full((4,), True)",
        "torch.zeros((4,), dtype=None)",
        "torch.zeros(2, 3, dtype=x.dtype) + torch.ones(4, 1, 3) + torch.ones(size=(3,))",
        "x.new_ones(2, 3, dtype=torch.int32) + x.new_zeros(())",
        "torch.ones_like(x, memory_format=torch.preserve_format)",
        "torch.zeros_like(x, memory_format=torch.contiguous_format)",
        "torch.full_like(y, 2, memory_format=torch.channels_last)",
        "x.to(torch.float32, memory_format=torch.preserve_format)",
        "x.to(copy=True, memory_format=torch.contiguous_format)",
        "x.max(1).indices",
        "y.to(memory_format=torch.channels_last)",
    ],
)
def test_dtypes_and_memory_formats_are_pytorchs(expression):
    function, plain = define(f"return {expression}", "x, y")
    x, y = image(2, 6, 4, 8, layout="channels_last", dtype=torch.bfloat16), image(2, 6, 4, 8)
    actual, expected = function(x, y), plain(x, y)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert order_of(actual) == order_of(expected)


def test_only_a_cast_rounds_sixteen_bits(backend):
    function, _ = define("return x * x / x, (x.float() * 1.001).to(x.dtype).float() - x")
    x = torch.full((4, 8), 1000.0, dtype=torch.float16, device=backend.device)
    same, step = function(x)
    assert torch.equal(same, x)
    assert (step == 1).all()


def test_an_index_tensor_picks_rows_and_one_out_of_range_gives_nan(backend):
    function, _ = define("return x * table[index]", "x, table, index")
    x, table = random(4, 16, device=backend.device), random(5, 16, device=backend.device, seed=1)
    index = torch.tensor([4, -2, 5, -(2**40)], device=backend.device)
    y = function(x, table, index)
    assert_near(y[:2], x[:2].double() * table[index[:2]])
    assert y[2:].isnan().all()


def test_arguments_change_in_place_in_the_order_of_the_source(backend):
    body = "y = x - m\nm.mul_(0.5).add_(x.mean(0), alpha=0.5)\nn += 1\nreturn y + m"
    function, plain = define(body, "x, m, n")
    x, m = random(300, 40, device=backend.device), random(40, device=backend.device, seed=1)
    n, wide = torch.tensor(2, device=backend.device), m.double()
    version = m._version
    assert_near(function(x, m, n), plain(x.double(), wide, 0))
    assert_near(m, wide)
    assert n == 3
    assert m._version > version


EPS = 1e-3


@normc.fuse
def scale_of(x, dims):
    return rsqrt(x.square().mean(dims, keepdim=True) + EPS)


@normc.fuse
def uses_a_helper(x, dims=(1, 2), act=True):
    y = x * scale_of(x, dims)
    return F.silu(y) if act else y


def test_the_decorator_takes_helpers_constants_and_imported_names():
    x = image(2, 6, 4)
    for dims in ((1, 2), [0], 1):
        expected = x.double() / (x.double().square().mean(dims, keepdim=True) + EPS).sqrt()
        assert_near(uses_a_helper(x, dims, act=False), expected)


@pytest.mark.parametrize(
    ("body", "error", "message"),
    [
        ("return x @ x", normc.CompileError, "@"),
        ("return torch.matmul(x, x)", normc.CompileError, "call it outside the function"),
        ("return x * x.sum().item()", normc.CompileError, "keep it a tensor"),
        ("return x.sofmax(1)", normc.CompileError, "softmax"),
        ("return x if x.sum() > 0 else -x", normc.CompileError, "torch.where"),
        ("return x[x > 0]", normc.CompileError, "for a mask, use torch.where"),
        ("return x[x.to(torch.uint8)[0]]", normc.CompileError, "for a mask"),
        ("return torch._pad_all((), 0)", normc.CompileError, "private"),
        ("return F.dropout(x)", normc.ArgumentError, "draw a mask outside"),
        ("y = x.int()\ny += 0.7\nreturn y", normc.CompileError, "cannot be written into"),
        ("y = x * 3\nwith torch.no_grad(): y.mul_(2)\nreturn y", normc.CompileError, "straight"),
        ("x[0].add_(1)\nreturn x", normc.CompileError, "cannot be changed in place"),
        ("return x.shape[0]", normc.CompileError, "must return a tensor"),
        ("return x.sum(2)", normc.ArgumentError, "dimension 2 is out of range"),
        ("return x.reshape(5, -1)", normc.ArgumentError, r"\[4, 6\] cannot be reshaped"),
        ("return x + x.T", normc.ArgumentError, "do not broadcast"),
        ("return x[4]", normc.ArgumentError, "out of range"),
    ],
)
def test_what_cannot_be_compiled_is_an_error_at_its_line(body, error, message):
    with pytest.raises(error, match=f"(?s):[678]:\\d+: error: .*{message}"):
        define(body)[0](random(4, 6))


def test_a_gradient_that_cannot_be_derived_is_refused():
    x = random(4, 6).requires_grad_()
    with pytest.raises(normc.CompileError, match="detach the table"):
        define("return x[i]", "x, i")[0](x, torch.tensor([1]))
    with pytest.raises(normc.ArgumentError, match="changes 'x' in place"):
        define("return x.mul_(2) + 1")[0](x)
    with pytest.raises(normc.ArgumentError, match="its backward needs the old value"):
        define("y = x * m\nm.add_(1)\nreturn y", "x, m")[0](x, random(6))


def test_a_copy_of_a_sliced_argument_is_not_taken_for_the_argument():
    function, _ = define("y = x.contiguous()\ny *= 2\nreturn y + 1")
    x = random(4, 8)
    with pytest.raises(normc.ArgumentError, match="gaps in its memory"):
        function(x[:, :4])
    function(x)
    assert torch.equal(x, 2 * random(4, 8))


@pytest.mark.parametrize("layout", ["contiguous", "channels_last"])
@pytest.mark.parametrize(
    "call",
    [
        "to(memory_format=torch.contiguous_format)",
        "to(memory_format=torch.channels_last)",
        "to(memory_format=torch.preserve_format)",
        "transpose(0, 2).to(memory_format=torch.contiguous_format)",
        "transpose(0, 2).to(torch.float64, memory_format=torch.contiguous_format)",
        "to(x.dtype, True)",
        "to(x.device, x.dtype, False, True)",
    ],
)
def test_to_copies_where_pytorchs_does(call, layout):
    function, plain = define(f"return x.{call}.mul_(2) + 1")
    x, twin = (image(2, 6, 4, 8, layout=layout) for _ in range(2))
    actual, expected = function(x), plain(twin)
    assert torch.equal(actual, expected)
    assert order_of(actual) == order_of(expected)
    assert torch.equal(x, twin)


def test_a_change_through_a_format_that_may_be_a_copy_is_refused():
    function, _ = define("return x.to(memory_format=torch.channels_last).mul_(2) + 1")
    with pytest.raises(normc.CompileError, match="in place"):
        function(random(2, 6, 1, 1))


def test_a_cast_to_the_same_dtype_gives_the_same_tensor():
    function, plain = define("y = x * 2\nz = y.to(x.dtype)\nz += 1\nreturn y")
    x = random(4, 8, dtype=torch.bfloat16)
    assert torch.equal(function(x), plain(x))


def test_a_view_that_is_taken_under_no_grad_has_no_gradient():
    body = "with torch.no_grad():\n    z = x.view(2, -1)\nreturn z * x.view(2, -1)"
    x = random(4, 8).requires_grad_()
    define(body)[0](x).sum().backward()
    assert torch.equal(x.grad, x.detach())


def test_a_weight_of_one_gives_the_end():
    function, _ = define("return torch.lerp(x, y, 1.0)", "x, y")
    assert function(torch.tensor([1e8]), torch.tensor([1.5])) == 1.5


def test_a_condition_on_a_float_compiles_once_for_each_outcome():
    function, _ = define("return x * p if p > 0.5 else x * max(p, 0.25) if p else -x", "x, p")
    x, before = torch.ones(4), normc.stats().compiles
    for p in [*(i / 1024 for i in range(1100)), 0.5, -2.0]:
        assert function(x, p)[0] == (p if p > 0.5 else max(p, 0.25) if p else -1)
    assert normc.stats().compiles - before < 6


@pytest.mark.parametrize("compiles", [False, True])
def test_only_what_depends_on_a_gradient_has_one(compiles):
    function, _ = define("return x * w.detach(), x.detach().mean(), u * 2", "x, w, u")

    def call(*arguments):
        return function(*arguments)

    x, w, u = (random(4, seed=seed).requires_grad_() for seed in range(3))
    results = (torch.compile(call, backend="aot_eager", fullgraph=True) if compiles else call)(
        x, w, u
    )
    assert [y.requires_grad for y in results] == [True, False, True]
    results[0].sum().backward()
    assert torch.equal(x.grad, w.detach())
    assert w.grad is None
    assert compiles or u.grad is None


def test_equal_gradients_each_keep_their_memory_format():
    x, y = image(2, 4, 3, 3), image(2, 4, 3, 3, layout="channels_last")
    _, dx, dy = check_training(*define("return (x + y) * 2", "x, y"), x, y)
    assert (dx.stride(), dy.stride()) == (x.stride(), y.stride())
