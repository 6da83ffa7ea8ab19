"""Runs a case with normc."""

import contextlib
import dataclasses
import os
import re
from collections.abc import Iterator
from typing import Any
from unittest import mock

import ml_dtypes
import numpy as np
import torch
from torch import Tensor

import normc
from normc._native import Kernel
from tools.differential.cases import MARGIN, Case
from tools.differential.dtypes import DTYPES, PAIRS, Array, DType
from tools.differential.targets import Target

_SPECIALISED_WIDTHS = 64


@dataclasses.dataclass(frozen=True)
class Actual:
    memories: dict[str, Array]
    results: list[tuple[Array, DType]]
    incoming: list[Array]
    """The gradients that the results were given."""
    gradients: dict[str, tuple[Array, DType]]


class ScheduleRefused(Exception):
    def __init__(self, field: str) -> None:
        self.field = field
        """That of the case."""


def _to_tensor(numbers: Array, dtype: DType, target: Target) -> Tensor:
    # PyTorch's own allocation is aligned, which NumPy's need not be.
    return torch.tensor(numbers).to(getattr(torch, dtype.name)).to(target.device)


def _from_tensor(tensor: Tensor) -> tuple[Array, DType]:
    tensor = tensor.detach().cpu()
    if str(tensor.dtype) == f"torch.{PAIRS.name}":
        pairs = tensor.view(torch.uint8)
        codes = torch.stack([pairs & 15, pairs >> 4], -1).flatten(-2).numpy()
        return codes.view(ml_dtypes.float4_e2m1fn).astype(np.float64), PAIRS
    numbers = (tensor.double() if tensor.is_floating_point() else tensor).numpy()
    return numbers, DTYPES[str(tensor.dtype).removeprefix("torch.")]


@contextlib.contextmanager
def _scheduled_by(case: Case, field: str) -> Iterator[None]:
    try:
        yield
    except normc.Error as error:
        # Too few threads may pass the limit on what each keeps of a long tile.
        refusal = r"the schedule |\S+ error: the kernel carries or overwrites long tiles"
        if getattr(case, field) and re.match(refusal, str(error)):
            raise ScheduleRefused(field) from error
        raise


def parse(case: Case) -> Kernel:
    decorator = "jit(do_not_specialize=['S', 'n'])" if case.is_general else "jit"
    header = "import normc\nimport normc.language as nl\n@normc."
    text = f"{header}{'rowwise' if case.is_row_function else decorator}\n{case.source}"
    kernel: Kernel = normc.parse(text).f
    return kernel


def use_up_widths(kernel: Kernel, arguments: list[Tensor]) -> None:
    """Makes later widths share general variants. A refused call counts, and compiles nothing."""
    width = max(x.shape[-1] for x in arguments)
    for other in range(width + 1, width + 1 + _SPECIALISED_WIDTHS):
        rows = [x.new_empty(other if x.shape[-1] > 1 else 1) for x in arguments]
        with contextlib.suppress(normc.ArgumentError):
            kernel(*rows, schedule=normc.Schedule(vector_width=3))


def launch(case: Case, target: Target) -> Actual:
    host_target = "cpu" if target.device == "cuda" else target.name
    with mock.patch.dict(os.environ, NORMC_TARGET=host_target):
        return _launch(case, target)


def _launch(case: Case, target: Target) -> Actual:
    memories = {name: _to_tensor(*data, target) for name, data in case.contents().items()}
    values: dict[str, Any] = dict(case.sizes)
    for operand in case.operands:
        layout = case.shape(operand), case.strides(operand), MARGIN + operand.offset
        view = memories[operand.memory].as_strided(*layout)
        values[operand.name] = view.requires_grad_(operand.name in case.differentiated)
    arguments = [values[name] for name in case.parameters() if name not in case.left_out]
    options: dict[str, Any] = {"schedule": normc.Schedule(**case.schedule)}
    kernel = parse(case)
    results: Any = ()
    with _scheduled_by(case, "schedule"):
        if case.is_row_function:
            if case.is_general:
                use_up_widths(kernel, arguments)
            if case.differentiated:
                options["_backward_schedule"] = normc.Schedule(**case.backward_schedule)
            elif any(name.startswith("out") for name in values):
                options["out"] = tuple(values.get(f"out{i}") for i in range(case.count_results()))
            results = kernel(*arguments, **options)
        else:
            kernel[(case.sizes["P"],)](*arguments, **options)
    results = results if isinstance(results, tuple) else (results,)
    found = [_from_tensor(result) for result in results]
    incoming, gradients = [], {}
    if case.differentiated:
        for index, (y, dtype) in enumerate(found):
            incoming.append(case.numbers(f"dy{index}", y.size, dtype, "fine").reshape(y.shape))
        given = [_to_tensor(dy, y[1], target) for dy, y in zip(incoming, found, strict=True)]
        leaves = [values[name] for name in case.differentiated]
        with _scheduled_by(case, "backward_schedule"):
            tensors = torch.autograd.grad(results, leaves, given)
        gradients = dict(zip(case.differentiated, map(_from_tensor, tensors), strict=True))
    after = {name: np.asarray(_from_tensor(memory)[0]) for name, memory in memories.items()}
    return Actual(after, found, incoming, gradients)
