"""Rows whose neighbours in memory lie in other rows."""

import re

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from harness import random
from tensor_support import assert_near, check_training, define, image

import normc
import normc.language as nl
from normc import ops


@pytest.mark.parametrize("way", [[], ["--backward"]], ids=["forward", "backward"])
@pytest.mark.parametrize("kernel", ["rms_norm", "rms_norm_over"])
def test_each_access_takes_sixteen_bytes(sh, kernel, way):
    call = [kernel, "x=bf16[4096,256]:[1,4096]", *way, "--target=sm_90", "--emit=ptx"]
    accesses = re.findall(r"(?:ld|st)\.global\S*", sh.succeeds("compile", *call).stdout)
    assert accesses
    assert all(re.search(r"\.v4\.b32|\.v2\.b64|\.b128", each) for each in accesses), accesses


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize(
    "shape", [(2, 96, 4, 20), (1, 12, 33), (3, 7, 24), (1, 1000, 16), (1, 1100, 40)], ids=str
)
def test_a_layer_norm_of_a_permuted_image(backend, shape, dtype):
    x = image(*shape, dtype=dtype, device=backend.device).movedim(1, -1)
    y, *_ = check_training(
        ops.layer_norm,
        lambda x, weight, bias: F.layer_norm(x, weight.shape, weight, bias),
        x,
        *random(2, shape[1], dtype=dtype, device=backend.device, seed=1),
    )
    assert y.is_contiguous()


@normc.rowwise
def modulated(x, scale, gain):
    centred = x - nl.mean(x)
    place = nl.arange(0, x.shape[-1])
    return centred * scale * gain + nl.max(x) * (place % 3), nl.sum(x * x)


def test_operands_broadcast_and_their_gradients_are_summed(backend):
    def formula(x, scale, gain):
        place = torch.arange(x.shape[-1], device=x.device)
        y = (x - x.mean(-1, True)) * scale * gain + x.amax(-1, True) * (place % 3)
        return y, x.square().sum(-1, True)

    x = image(3, 24, 40, device=backend.device).mT
    for shapes in [((3, 1, 24), (40, 1)), ((24,), (1,)), ((40, 24), (3, 1, 1))]:
        others = (random(*each, device=backend.device, seed=2) for each in shapes)
        check_training(modulated, formula, x, *others)


def test_a_constant_row_gives_zeros(backend):
    x = torch.full((100, 48), 1000.1, device=backend.device).T
    assert not ops.layer_norm(x).any()


def parse(body, parameters="x"):
    head = f"import normc\nimport normc.language as nl\n@normc.rowwise\ndef f({parameters}):\n"
    return normc.parse(head + "".join(f"    {line}\n" for line in body.split("\n"))).f


@pytest.mark.parametrize("mean", ["nl.sum(x) / 1500", "nl.sum(x) * (1 / 1500)"])
def test_so_does_one_whose_own_mean_is_split(backend, mean):
    x = torch.full((1500, 32), 1000.1, device=backend.device).T
    assert not parse(f"return x - {mean}")(x).any()


@pytest.mark.parametrize(("operand", "order"), [("x", "F"), ("x[0:]", "C")])
def test_each_product_is_rounded_before_it_is_summed(backend, operand, order):
    y = torch.from_numpy(np.full((32, 1024), 1 + 2**-12, np.float32, order)).to(backend.device)
    x = y.clone()
    x[:, 2:] = 0
    x[:, 512:514] = -y[:, :2]
    assert not parse(f"return nl.sum({operand} * y)", "x, y")(x, y).any()


def test_an_integer_argument_is_a_value(backend):
    x = random(64, 32, device=backend.device).T
    assert torch.equal(parse("return x * (n >> 1)", "x, n")(x, 9), x * 4)


def test_a_long_function_is_compiled(backend):
    x = expected = random(600, 32, device=backend.device).T
    for _ in range(60):
        expected = F.rms_norm(expected.double(), [600], eps=1e-6) + 1
    function = parse("for i in range(60): x = x * nl.rsqrt(nl.mean(x * x) + 1e-6) + 1\nreturn x")
    assert_near(function(x), expected)


def test_changing_widths_and_alignments_stop_compiling(monkeypatch):
    monkeypatch.setenv("NORMC_TARGET", "sim:sm_90")
    function, memory = parse("return x * nl.sum(x)"), random(3000)
    for width in range(2, 130):
        if width == 100:
            before = normc.stats().compiles
        for rows, start in [(16, 0), (17, 0), (18, 0), (20, 1)]:
            x = memory[start:][: width * rows].view(width, rows).T
            assert_near(function(x), x.double() * x.double().sum(-1, True))
    assert normc.stats().compiles - before < 10


def test_a_result_may_overwrite_the_input(backend):
    x = random(64, 48, device=backend.device).T
    expected = F.rms_norm(x.double(), [64], eps=1e-6)
    assert_near(ops.rms_norm(x, out=x), expected)


@pytest.mark.parametrize("dtype", [torch.int8, torch.bool, torch.float16, torch.int64], ids=str)
@pytest.mark.parametrize("shape", [(64, 48), (34, 50), (17, 19)], ids=str)
def test_a_transposition_moves_every_element(backend, shape, dtype):
    x = (random(*shape, device=backend.device) * 30).to(torch.int8).to(dtype)
    function, plain = define("return x.T.contiguous()")
    assert torch.equal(function(x), plain(x))
