"""What PyTorch gives for a tensor function in float64, and how far rounding can move that.

As for a row function's gradients, the bound comes from running it again with noise.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch._decomp import decomposition_table
from torch.utils._python_dispatch import TorchDispatchMode

from tools.differential.tensors.cases import TensorCase

_ROUNDINGS = 32
"""The size of a disturbance."""
_HEADROOM = 4
"""Over the largest change that was seen."""
_TRIALS = 2
# Their results are some of their operands' elements, which a backward finds again.
_EXACT = {"amax", "amin", "maximum", "eq", "where", "cat", "stack", "clone", "_to_copy", "index"}


class _Disturbed(TorchDispatchMode):
    """Adds noise to the operands and results of each operator, in the backward too."""

    def __init__(self, size: float, seed: int) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._size, self._random = size, torch.Generator().manual_seed(seed)

    def _disturb(self, x: Any) -> Any:
        if not (isinstance(x, Tensor) and x.is_floating_point()):
            return x
        noise = torch.empty(x.shape).uniform_(-2, 2, generator=self._random).double()
        return torch.empty_like(x).copy_(x * (1 + self._size * noise))

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = func.overloadpacket.__name__
        if func.is_view or func._schema.is_mutable or name in _EXACT:
            return func(*args, **kwargs or {})
        if (
            self._size
            and name.endswith(("norm_backward", "softmax_backward_data"))
            and args[0].numel()
        ):
            with self:  # What cancels inside it must be disturbed too.
                return decomposition_table[func](*args, **kwargs or {})
        # It changes its running statistics, though its schema does not say so.
        count = 3 if name == "native_batch_norm" else len(args)
        result = func(*map(self._disturb, args[:count]), *args[count:], **kwargs or {})
        return (
            tuple(map(self._disturb, result))
            if isinstance(result, tuple)
            else self._disturb(result)
        )


def differentiate(
    results: Sequence[Tensor], arguments: Sequence[Tensor], incoming: Sequence[Tensor]
) -> list[Tensor]:
    """The gradient of each argument that requires one."""
    leaves = [x for x in arguments if x.requires_grad]
    pairs = [(y, dy) for y, dy in zip(results, incoming, strict=True) if y.requires_grad]
    if not pairs:
        return [torch.zeros_like(x) for x in leaves]
    outputs, gradients = zip(*pairs, strict=True)
    found = torch.autograd.grad(outputs, leaves, gradients, allow_unused=True)
    return [torch.zeros_like(x) if dx is None else dx for x, dx in zip(leaves, found, strict=True)]


def find_expected(case: TensorCase, incoming: Sequence[Tensor]) -> list[tuple[Tensor, Tensor]]:
    """Each result, each argument after the call, then each gradient; with the error allowed."""
    function = case.define(in_float64=True)
    given = [argument.make(case.seed).contiguous() for argument in case.arguments]
    wide = [dy.double().contiguous() for dy in incoming]

    def run(size: float, seed: int) -> list[Tensor]:
        arguments = [
            x.to(torch.float64, copy=True).requires_grad_(argument.is_differentiated)
            if x.is_floating_point()
            else x
            for x, argument in zip(given, case.arguments, strict=True)
        ]
        with _Disturbed(size, seed):
            results = function(*arguments)
            gradients = differentiate(results, arguments, wide)
        return [each.detach().double() for each in (*results, *arguments, *gradients)]

    is_wide = ".float()" not in case.source and all(
        x.dtype == torch.float64 or not x.is_floating_point() for x in given
    )
    working = torch.finfo(torch.float64 if is_wide else torch.float32)
    size = _ROUNDINGS * working.eps / 2
    # Each noise is tried with both signs, so that one of them tips any close comparison.
    trials = [run(sign * size, seed) for seed in range(_TRIALS) for sign in (1, -1)]
    expected = []
    for right, *others in zip(run(0, 0), *trials, strict=True):
        change = (torch.stack(others) - right).abs().amax(0).nan_to_num(0, torch.inf)
        if change.numel():
            change = (change.amax(-1, keepdim=True) + change.median()) if change.dim() else change
        expected.append(
            (right, _HEADROOM * change + size * right.abs().nan_to_num(0) + working.tiny)
        )
    return expected
