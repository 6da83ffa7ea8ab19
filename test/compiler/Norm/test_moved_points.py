"""Tensor functions that flip, that slice or pad a norm, or that write rows by an index."""

import re

import pytest
import torch
from harness import random
from tensor_support import HEADER, as_tuple, assert_near, check_training, define
from torch._inductor.utils import run_and_get_code

import normc

NORM = "y = F.rms_norm(x, x.shape[-1:], eps=1e-6)\n"


def count_steps(sh, body, parameters, *arguments):
    lines = "".join(f"    {line}\n" for line in body.split("\n"))
    (sh / "f.py").write_text(f"{HEADER}@normc.fuse\ndef f({parameters}):\n{lines}")
    text = sh.succeeds("explain", "f.py:f", *arguments, "--target=sm_90").stdout
    return int(re.search(r"step 1 of (\d+)", text)[1])


@pytest.mark.parametrize(
    ("body", "shape"),
    [
        ("return x.flip(0, 2) * x", (3, 5, 37)),
        ("return torch.flip(x.flatten(1), (1,)).softmax(0)", (4, 5, 6)),
        (NORM + "return y.unflatten(-1, (-1, 2, 16)).flip(-2).flatten(-3) * y", (5, 96)),
        (NORM + "return y.unflatten(-1, (2, -1)).flip(-2).flatten(-2) * y", (5, 48)),
        ("return x.unflatten(-1, (-1, 2)).flip(-1).flatten(-2) * x", (3, 9000)),
        (NORM + "return F.layer_norm(y.view(5, 2, 8), (8,)).flip(1).flatten(1) * y", (5, 16)),
        ("return x.sum(1, keepdim=True).expand(x.shape).flip(0, 1)", (3, 8)),
    ],
)
def test_a_flip_and_its_gradient(backend, body, shape):
    check_training(*define(body), random(*shape, device=backend.device))


SLICES = NORM + "return y[:, :3] * w, y[:, 3].half(), x[:, 4:] + torch.arange(2)[:, None].to(x)"


@pytest.mark.parametrize("tokens", [1, 7])
def test_slices_of_a_norm_are_stored_by_the_rows_that_have_them(backend, tokens):
    function, formula = define(SLICES.replace("(2)", "(2, device=x.device)"), "x, w")
    x, w = random(tokens, 6, 40, device=backend.device), random(3, 40, device=backend.device)
    wide = formula(x.double(), w.double())
    for actual, right in zip(function(x, w), wide, strict=True):
        assert_near(actual, right if right.dtype == torch.float64 else formula(x, w)[1].double())


def test_slices_of_a_norm_take_no_step_of_their_own(sh):
    assert count_steps(sh, SLICES, "x, w", "x=bf16[64,6,128]", "w=bf16[3,128]") == 1


PADS = [
    NORM + "return y, F.pad(y, (0, 0, 2, 3), value=1.5) * 2",
    NORM + "return y, F.pad(y.unflatten(-1, (-1, 8)).amax(-1), (0, 0, 0, 9))",
]


@pytest.mark.parametrize("body", PADS)
def test_padded_rows_take_no_step_of_their_own(sh, body):
    assert count_steps(sh, body, "x", "x=bf16[4,7,128]") == 1


def test_much_padding_takes_a_step_of_its_own(sh):
    body = NORM + "return F.pad(y, (0, 0, 0, 10000))"
    assert count_steps(sh, body, "x", "x=bf16[7,4096]") == 2


@pytest.mark.parametrize("shape", [(1, 40), (2, 3, 40)], ids=str)
@pytest.mark.parametrize(
    "body",
    [
        *PADS,
        NORM + "return F.pad(x.amax(-1), (0, 5)), F.pad(y, (0, 0, 0, 5))",
        NORM + "return F.pad(y, (0, 0, 1, 0)), F.pad(y, (0, 0, 0, 1)), torch.cat((y, x), -2)",
    ],
)
def test_padded_rows_and_their_gradient(backend, body, shape):
    check_training(*define(body), random(*shape, device=backend.device))


@pytest.mark.parametrize("rows", [1, 5])
def test_the_programs_of_padding_overwrite_no_row(backend, rows):
    function, formula = define(NORM + "return x + y, F.pad(y, (0, 0, 3, 4))")
    x = random(rows, 96, device=backend.device)
    expected = formula(x.double())
    for actual, right in zip(function(x, out=(x, None)), expected, strict=True):
        assert_near(actual, right)


@pytest.mark.parametrize("width", [6, 96, 1000, 1026])
def test_a_row_that_is_turned_may_overwrite_itself(backend, width):
    function, formula = define(NORM + "a, b = y.chunk(2, -1)\nreturn torch.cat((-b, a), -1) + y")
    x = random(37, width, device=backend.device)
    right = formula(x.double())
    assert_near(function(x, out=x), right)


@pytest.mark.parametrize(
    ("body", "shape", "rows"),
    [
        (NORM + "cache.index_copy_(0, index, y)", (9, 3, 40), (5, 3, 40)),
        (NORM + "cache.index_copy_(0, index, y.sum(-1))\nreturn y", (9,), (5, 40)),
        ("cache.index_copy_(1, index, x * 2)", (3, 9, 40), (3, 5, 40)),
        ("cache.index_copy_(-1, index, x)", (3, 9), (3, 5)),
        ("cache.view(9, -1).index_copy_(0, index, x)", (3, 3, 5, 8), (5, 40)),
        ("cache.T.index_copy_(0, index, x.softmax(0))", (70, 9), (5, 70)),
        ("cache.index_put_((index // 3, index % 3 - 3), x)", (3, 3, 40), (40,)),
        ("cache.index_put_((index[:, None], index[:2] % 4), x)", (9, 4), (5, 2)),
        (NORM + "cache.index_put_((index[1:3],), y[1:3])", (9, 40), (5, 40)),
    ],
)
def test_rows_are_written_by_an_index(backend, body, shape, rows):
    function, formula = define(body, "x, cache, index")
    x, cache = random(*rows, device=backend.device), random(*shape, device=backend.device, seed=1)
    index, right = torch.tensor([7, 0, 8, 2, 4], device=x.device), cache.double()
    result, expected = function(x, cache, index), formula(x.double(), right, index)
    assert_near(cache, right)
    if expected is not None:
        assert_near(result, expected)


@pytest.mark.parametrize("dtype", [torch.int32, torch.int64])
@pytest.mark.parametrize("slots", [0, 1, 4])
def test_an_index_out_of_range_writes_nothing(backend, dtype, slots):
    function, _ = define("a.index_copy_(0, index, x)\nb.index_put_((index,), x)", "x, a, b, index")
    info = torch.iinfo(dtype)
    index = torch.tensor([-1, 4, info.min, info.max, -5, 1], dtype=dtype, device=backend.device)
    x, memory = random(6, 24, device=backend.device), torch.zeros(2, 12, 24, device=backend.device)
    function(x, memory[0, 4 : 4 + slots], memory[1, 4 : 4 + slots], index)
    right = torch.zeros_like(memory)
    if slots > 1:
        right[:, 5] = x[5]
    if slots:
        right[1, 3 + slots] = x[0]
    assert torch.equal(memory, right)


def test_rows_are_written_through_a_view_of_any_layout():
    function, formula = define("cache.view(-1, 8).index_copy_(0, index, x)", "x, cache, index")
    x, index = random(3, 8), torch.tensor([5, 0, 7])
    for cache in random(4, 2, 8).transpose(0, 1), random(2, 2, 4, 8)[:, 1]:
        right = cache.contiguous()
        function(x, cache, index), formula(x, right, index)
        assert torch.equal(cache, right)


CACHED = NORM + "cache.index_copy_(0, index, y.detach())\nreturn y * y"


def cached_call(device="cpu"):
    index = torch.tensor([4, 1, 2], device=device)
    return random(3, 16, device=device), random(6, 16, device=device, seed=1), index


@pytest.mark.parametrize("how", ["eager", "compiled"])
def test_a_function_that_writes_rows_has_a_gradient(how):
    function, formula = define(CACHED, "x, cache, index")
    if how == "compiled":
        function = torch.compile(lambda *args, f=function: f(*args), backend="aot_eager")
    x, cache, index = cached_call()
    right = cache.double()
    check_training(
        lambda x: function(x, cache, index), lambda x: formula(x, right.detach(), index), x
    )
    assert_near(cache, right.detach())


def test_each_sample_of_a_vmap_writes_its_own_rows():
    function, formula = define(CACHED, "x, cache, index")
    x, cache = random(2, 3, 16), random(2, 6, 16, seed=1)
    index, right = torch.tensor([[4, 1, 2], [0, 5, 1]]), cache.double()
    expected = torch.stack([formula(*each) for each in zip(x.double(), right, index, strict=True)])
    assert_near(torch.vmap(function)(x, cache, index), expected)
    assert_near(cache, right)


def test_a_compiled_graph_copies_no_cache():
    function, formula = define(CACHED, "x, cache, index")
    x, cache, index = cached_call()
    right = cache.double()
    compiled = torch.compile(lambda x, cache: function(x, cache, index), fullgraph=True)
    y, (code,) = run_and_get_code(compiled, x, cache)
    assert_near(y, formula(x.double(), right, index))
    assert_near(cache, right)
    assert "cpp_fused" not in code


@pytest.mark.parametrize("returns", [False, True])
def test_an_exported_program_writes_rows(returns):
    function, formula = define(CACHED if returns else CACHED.rpartition("\n")[0], "x, cache, index")

    class Model(torch.nn.Module):
        def forward(self, x, cache, index):
            y = function(x, cache, index)
            assert returns or y is None
            return x + 1 if y is None else y

    program = torch.export.export(Model(), cached_call())
    for module in program.module(), program.run_decompositions().module():
        x, cache, index = cached_call()
        right = cache.double()
        expected = formula(x.double(), right, index)
        assert_near(as_tuple(module(x, cache, index))[0], expected if returns else x.double() + 1)
        assert_near(cache, right)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("cache.index_copy_(0, index, x + cache[:3])", "cannot be changed in place"),
        ("cache.index_copy_(0, index, x + cache.sum())", "cannot also be read"),
        ("cache.index_copy_(0, index, x)\nreturn cache * 2", r":\d+:\d+: .*cannot also be read"),
        ("return cache.index_copy_(0, index, x)", "cannot also be read or returned"),
        ("cache.index_copy_(0, index, x).index_copy_(0, index, x)", "changed again"),
        ("cache.mul_(2).index_copy_(0, index, x)", "still unchanged"),
        ("return cache.clone().index_copy_(0, index, x)", "only an argument"),
        ("cache.index_copy_(0, index, x.half())", "convert them"),
        ("cache.index_copy_(0, index, x[:2])", "needs a source of shape"),
        ("cache.index_copy_(0, x[:, 0], x)", "signed integers"),
        ("cache.index_put_((index,), x, True)", "cannot accumulate"),
        ("cache.index_put_(index, x)", "needs a tuple"),
        ("cache.index_put_((index,), x[None])", "cannot be written into rows of shape"),
        ("return x.flip(0, -2)", "twice"),
    ],
)
def test_mistakes_are_named(body, cause):
    function, _ = define(body, "x, cache, index")
    with pytest.raises(normc.Error, match=cause):
        function(*cached_call())


BLOCKS = (
    NORM
    + "y = y.unflatten(-1, (-1, 32))\npeak = y.abs().amax(-1, keepdim=True)\n"
    + "cache.index_copy_(0, slots, (y / peak).flatten(-2))\n"
)


def test_rows_with_block_scales_are_written_in_their_own_step(sh):
    arguments = "x=f32[64,4096]", "cache=f32[100,4096]", "slots=i64[64]"
    assert count_steps(sh, BLOCKS + "return peak", "x, cache, slots", *arguments) == 1


@normc.fuse
def cache_blocks(x, cache, peaks, slots):
    y = (x * x.square().mean(-1, keepdim=True).rsqrt()).unflatten(-1, (-1, 32))
    peak = y.abs().amax(-1, keepdim=True)
    cache.index_copy_(0, slots, (y / peak).flatten(-2))
    peaks.index_copy_(0, slots, peak.squeeze(-1))
    return peak


def test_rows_and_their_block_scales_are_written_by_an_index(backend):
    given = random(3, 96), torch.zeros(5, 96), torch.zeros(5, 3), torch.tensor([4, 0, 2])
    own = [each.to(backend.device, copy=True) for each in given]
    right = [each.double() if each.is_floating_point() else each for each in given]
    assert_near(cache_blocks(*own), cache_blocks.__wrapped__(*right).to(backend.device))
    for actual, expected in zip(own[1:3], right[1:3], strict=True):
        assert_near(actual, expected.to(backend.device))
