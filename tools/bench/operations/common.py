"""The description of an op, and the parts that the ops share."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

OURS = "normc"
PEERS = ("torch", "compile", "liger", "fla", "quack")
EPS = 1e-6

Inputs = tuple[Tensor, ...]
Outputs = Tensor | tuple[Tensor, ...]
Function = Callable[..., Outputs]
# Imports a contender and returns its function, or raises to say why it cannot run here.
Loader = Callable[[torch.device], Function]


@dataclass(frozen=True)
class Operation:
    # Tensors as large as the first input that must be read or written. A copy moves two.
    forward_passes: int
    backward_passes: int
    make_inputs: Callable[[int, int, torch.dtype, torch.Generator], Inputs]
    # Plain PyTorch. On float64 inputs it is the reference.
    formula: Function
    contenders: Mapping[str, Loader]
    # How many results there are. Each has the shape of the first input.
    outputs: int = 1
    # An element of a result that is smaller than this is held to the error allowed at this size.
    small: float = 0.01
    # Rewrites the inputs, before any timing, for a contender that takes them in another form.
    adapters: Mapping[str, Callable[..., Inputs]] = field(default_factory=dict)

    def wrapped(self, wrap: Callable[[Function], Function]) -> "Operation":
        """With `wrap` around the formula and around every contender."""

        def loader(load: Loader) -> Loader:
            return lambda device: wrap(load(device))

        contenders = {name: loader(load) for name, load in self.contenders.items()}
        return replace(self, formula=wrap(self.formula), contenders=contenders)


def as_tuple(outputs: Outputs) -> tuple[Tensor, ...]:
    return outputs if isinstance(outputs, tuple) else (outputs,)


def compiled(formula: Function) -> Loader:
    def load(device: torch.device) -> Function:
        # Each case starts with no variants. With fullgraph, reaching the recompile limit is an
        # error, where it would otherwise fall back to eager mode in silence.
        torch.compiler.reset()
        return torch.compile(formula, fullgraph=True, dynamic=False)

    return load


def require_gpu(device: torch.device, peer: str) -> None:
    if device.type != "cuda":
        raise RuntimeError(f"{peer} runs only on a GPU")


def widen(x: Tensor) -> Tensor:
    return x if x.dtype == torch.float64 else x.float()


def unit_rms(v: Tensor) -> Tensor:
    return v * torch.rsqrt((v * v).mean(-1, keepdim=True) + EPS)


def normal(random: torch.Generator, *shape: int) -> Tensor:
    return torch.randn(shape, device=random.device, generator=random)


def per_row(random: torch.Generator, rows: int, low: float, high: float) -> Tensor:
    return torch.empty(rows, 1, device=random.device).uniform_(low, high, generator=random)


def random_rows(random: torch.Generator, rows: int, width: int) -> Tensor:
    # Rows of unlike size and mean, or one that is not normalised or centred would pass the check.
    shifted = normal(random, rows, width) + per_row(random, rows, -0.5, 0.5)
    return shifted * per_row(random, rows, 1.5, 8.0)


def random_weight(random: torch.Generator, width: int) -> Tensor:
    # Around one: weights of both signs would cancel in the row sums of the backward pass, and the
    # check could not tell whether those were computed.
    return 1 + normal(random, width) / 2
