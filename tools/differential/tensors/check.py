"""Runs a tensor function with normc, and compares that with its reference."""

import dataclasses
import os
from collections.abc import Iterator
from random import Random
from typing import Any
from unittest import mock

import torch
from torch import Tensor

import normc
from tools.differential.targets import Target
from tools.differential.tensors.cases import HEADER, Argument, TensorCase
from tools.differential.tensors.reference import differentiate, find_expected
from tools.differential.tensors.writer import pick_layout
from tools.differential.verdicts import Verdict


def _order_of(x: Tensor) -> list[int]:
    return sorted((dim for dim in range(x.dim()) if x.shape[dim] > 1), key=x.stride)


def _has_one_format(case: TensorCase) -> bool:
    """Otherwise PyTorch's choice depends on strides that have no effect on any address."""
    is_expanded = any(argument.expanded is not None for argument in case.arguments)
    is_unclear = any(word in case.source for word in (".reshape((", ".expand(", ".narrow("))
    return not (is_expanded or is_unclear or min(case.arguments[0].shape, default=2) < 2)


def _launch(
    case: TensorCase, target: Target, plain: tuple[Tensor, ...], incoming: list[Tensor]
) -> Iterator[tuple[str, int, Tensor]]:
    """Each tensor that it leaves, with its place among those of the reference."""
    function = normc.parse(f"{HEADER}import normc\n@normc.fuse\n{case.source}").f
    options: dict[str, Any] = {"schedule": normc.Schedule(**case.schedule)}
    random = Random(case.seed)

    arguments = [argument.make(case.seed, target.device) for argument in case.arguments]
    outputs = [
        pick_layout(random, y.dim()).allocate(y.shape, y.dtype, target.device) for y in plain
    ]
    function(*arguments, out=tuple(y for _, y in outputs), **options)
    for index, (memory, y) in enumerate(outputs):
        yield f"out[{index}]", index, y.clone()
        y.fill_(torch.nan)
        if not memory.isnan().all():
            raise AssertionError(f"there is a store beside out[{index}]")
    for index, (argument, x) in enumerate(zip(case.arguments, arguments, strict=True), len(plain)):
        yield f"argument {argument.name}", index, x

    arguments = [
        x.make(case.seed, target.device).requires_grad_(x.is_differentiated) for x in case.arguments
    ]
    results = function(*arguments, **options)
    for index, y in enumerate(results):
        yield f"result {index}", index, y
    names = [argument.name for argument in case.arguments if argument.is_differentiated]
    gradients = differentiate(results, arguments, [dy.to(target.device) for dy in incoming])
    for index, (name, dx) in enumerate(
        zip(names, gradients, strict=True), len(plain) + len(arguments)
    ):
        yield f"gradient {name}", index, dx


def _compare(case: TensorCase, target: Target) -> Verdict:
    try:
        plain = case.define()(*(argument.make(case.seed) for argument in case.arguments))
        random = Random(case.seed)
        incoming = [
            Argument(
                f"dy{i}",
                str(y.dtype).removeprefix("torch."),
                tuple(y.shape),
                pick_layout(random, y.dim()),
            ).make(case.seed)
            for i, y in enumerate(plain)
        ]
        expected = find_expected(case, incoming)
    except (IndexError, NameError, RuntimeError, ValueError) as reason:
        return Verdict(case, detail=str(reason), is_undefined=True)

    elements = sharp = 0
    for name, index, found in _launch(case, target, plain, incoming):
        right, allowed = expected[index]
        if name.startswith("result"):
            model = plain[index]
            if (found.dtype, found.shape) != (model.dtype, model.shape):
                found_type, right_type = (f"{x.dtype} {list(x.shape)}" for x in (found, model))
                return Verdict(case, "wrong type", f"{name} is {found_type}, not {right_type}")
            if _has_one_format(case) and model.numel() and _order_of(found) != _order_of(model):
                return Verdict(
                    case,
                    "wrong format",
                    f"{name} has the strides {found.stride()}, not {model.stride()}",
                )
        if not found.is_floating_point():
            continue
        stored, numbers = torch.finfo(found.dtype), found.detach().cpu().double()
        rounding = stored.eps / 2 * (right.abs() + allowed).clamp(min=stored.smallest_normal)
        is_right = ((numbers - right).abs() <= allowed + rounding) | (
            numbers == right.to(found.dtype)
        )
        # PyTorch's own choice between NaN and an infinity depends on its formula.
        is_right |= ~right.isfinite() & ~numbers.isfinite()
        # Over no elements, PyTorch's group norm gives its weight the gradient NaN.
        if 0 in case.arguments[0].shape and name.startswith("gradient"):
            is_right |= right.isnan() & (numbers == 0)
        if not is_right.all():
            at = tuple((~is_right).nonzero()[0].tolist())
            detail = (
                f"{name} is {numbers[at]} at {list(at)}, and should be {right[at]} within "
                f"{(allowed + rounding)[at]:.3g}; {(~is_right).sum()} elements are wrong"
            )
            return Verdict(case, "wrong gradient" if "gradient" in name else "wrong value", detail)
        if not name.startswith("argument"):
            elements += right.numel()
            sharp += int((allowed <= rounding + right.abs() / 1000).sum())
    return Verdict(case, elements=elements, sharp_elements=sharp)


def check_tensor_function(case: TensorCase, target: Target) -> Verdict:
    with mock.patch.dict(
        os.environ, NORMC_TARGET="cpu" if target.device == "cuda" else target.name
    ):
        try:
            return _compare(case, target)
        except normc.Error as error:
            if case.schedule and str(error).startswith("the schedule "):
                return _compare(dataclasses.replace(case, schedule={}), target)
            return Verdict.of_error(case, error)
