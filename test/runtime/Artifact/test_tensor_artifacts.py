"""A tensor function's artifact is preloaded, and says what a call lacks."""

import pytest
import torch
from harness import random, run_python

import normc

SOURCE = """
import torch
import normc

@normc.fuse
def grouped(x, weight, groups=4):
    h = x.unflatten(1, (groups, -1))
    return (h * torch.rsqrt(h.square().mean((2, 3), keepdim=True))).flatten(1, 2) * weight[:, None]
"""
TENSORS = "x=f32[3,16,5]", "weight=f32[16]"


def build(sh, *options, target="cpu"):
    (sh / "k.py").write_text(SOURCE)
    return sh.succeeds("compile", "k.py:grouped", *options, f"--target={target}", "-o", "k.normc")


@pytest.mark.parametrize(
    ("device", "target"), [("cpu", "cpu"), pytest.param("cuda", "sm_80", marks=pytest.mark.gpu)]
)
def test_a_preloaded_one_trains_with_no_compile(sh, device, target):
    build(sh, *TENSORS, "--backward", target=target)
    script = f"""
        import sys, torch, normc
        sys.path.append({str(sh.folder)!r})
        from k import grouped
        torch.set_default_device({device!r})

        def step(*shape):
            leaves = torch.randn(shape).requires_grad_(), torch.randn(16).requires_grad_()
            dy = torch.randn(shape)
            wide = [leaf.detach().double().requires_grad_() for leaf in leaves]
            y, exact = grouped(*leaves), grouped.__wrapped__(*wide)
            actual = y, *torch.autograd.grad(y, leaves, dy)
            expected = exact, *torch.autograd.grad(exact, wide, dy.double())
            torch.testing.assert_close(actual, tuple(each.float() for each in expected))
            print(normc.stats().compiles > 0)

        normc.preload({str(sh / "k.normc")!r})
        step(3, 16, 5)
        step(3, 16, 1)
    """
    assert run_python(script, PYTHONDONTWRITEBYTECODE=1).split() == ["False", "True"]


def test_a_preload_says_that_it_leaves_out_open_extents(sh):
    build(sh, "x=f32[?,16,5]", "weight=f32[16]")
    with pytest.warns(RuntimeWarning, match=r"grouped with a \? in its signature"):
        normc.preload(sh / "k.normc")


def test_each_block_of_a_description_names_its_signature(sh):
    build(sh, *TENSORS, "k.py:grouped", "x=f32[1,16,5]", "weight=f32[16]", "--backward")
    _, many, one = sh.succeeds("inspect", "k.normc").stdout.split("grouped(")
    assert many.count("built for x=[3, 16, 5], weight=[16], groups=4\n") == 1
    assert "saved 0 has the shape [x.shape[0], groups]\n" in many
    assert "built for x=[1, 16, 5], weight=[16], groups=4\n" in one
    assert "saved 0 has the shape [groups]\n" in one


def test_an_integer_that_shapes_the_code_is_named(sh):
    warning = build(sh, *TENSORS, "groups=8").stderr
    assert "pass groups=8 in each call of grouped, as its default stays 4" in warning
    built, x, weight = normc.load(sh / "k.normc").grouped, random(3, 16, 5), random(16, seed=1)
    assert built(x, weight, 8).shape == x.shape
    with pytest.raises(normc.ArgumentError, match=r"has no code for grouped .* groups=16"):
        built(x, weight, 16)


def test_a_result_that_does_not_fit_is_named(sh):
    build(sh, *TENSORS)
    out = torch.empty(3, 5, 16).transpose(1, 2)
    with pytest.raises(normc.ArgumentError, match=r"and strides \[80, 1, 16\]"):
        normc.load(sh / "k.normc").grouped(random(3, 16, 5), random(16), out=out)
