"""Calls of Liger's and fla's functions that between them launch each of their norm kernels."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from types import ModuleType
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ..operations.common import EPS, Outputs, as_tuple, unit_rms

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Workload:
    module_name: str
    call: Callable[..., Outputs]  # takes the module, then the inputs
    formula: Callable[..., Outputs]
    # An input is "x" for the shape of the case, "w" for its last axis, "c" for its second axis,
    # "0" for a scalar, or another digit for a vector of that length.
    inputs: str
    shapes: tuple[Shape, ...]

    @property
    def module(self) -> ModuleType:
        return import_module(self.module_name)

    def make_inputs(self, shape: Shape, dtype: torch.dtype, device: str) -> list[Tensor]:
        random = torch.Generator(device).manual_seed(0)
        shapes = {"x": shape, "w": shape[-1:], "c": shape[1:2], "0": (), "1": (1,), "3": (3,)}
        return [
            torch.randn(shapes[kind], generator=random, device=device).to(dtype)
            for kind in self.inputs
        ]

    def train(self, inputs: list[Tensor], exact: bool = False) -> list[Tensor]:
        """Returns the results and the gradients: the package's, or the formula's in float64."""
        leaves = [(x.double() if exact else x.clone()).requires_grad_() for x in inputs]
        results = as_tuple(self.formula(*leaves) if exact else self.call(self.module, *leaves))
        random = torch.Generator(inputs[0].device).manual_seed(1)
        incoming = [
            torch.randn(y.shape, generator=random, device=y.device).to(inputs[0]).to(y)
            for y in results
        ]
        return [*(y.detach() for y in results), *torch.autograd.grad(results, leaves, incoming)]

    def error(self, inputs: list[Tensor]) -> float:
        """The largest error of a result or a gradient, relative to its norm."""
        pairs = zip(self.train(inputs), self.train(inputs, exact=True), strict=True)
        errors = [(actual - right).norm() / right.norm() for actual, right in pairs]
        return float(torch.stack(errors).max())


@contextmanager
def replaced_kernels(module: ModuleType, replace: Callable[[str, Any], Any]) -> Iterator[None]:
    """Makes the module's host code launch `replace(name, kernel)` in place of each kernel."""
    interface = import_module("triton.runtime").KernelInterface
    kernels = {name: value for name, value in vars(module).items() if isinstance(value, interface)}
    vars(module).update({name: replace(name, kernel) for name, kernel in kernels.items()})
    try:
        yield
    finally:
        vars(module).update(kernels)


def _layer(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return unit_rms(x - x.mean(-1, keepdim=True)) * weight + bias


def _groups(x: Tensor) -> int:
    return max(4, x.shape[1] // 8)


def _poly(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return torch.stack([unit_rms(x**power) for power in (3, 2, 1)], -1) @ weight + bias


_LIGER, _FLA = "liger_kernel.ops.", "fla.modules.norm."
_WIDE, _NARROW = (16384, 4096), (524288, 128)

WORKLOADS = {
    "liger_rms": Workload(
        _LIGER + "rms_norm",
        lambda m, x, w: m.LigerRMSNormFunction.apply(x, w, EPS),
        lambda x, w: unit_rms(x) * w,
        "xw",
        (_WIDE, _NARROW),
    ),
    "liger_add_rms": Workload(
        _LIGER + "fused_add_rms_norm",
        lambda m, x, r, w: m.LigerFusedAddRMSNormFunction.apply(x, r, w, EPS),
        lambda x, r, w: (unit_rms(x + r) * w, x + r),
        "xxw",
        (_WIDE,),
    ),
    "liger_layer": Workload(
        _LIGER + "layer_norm",
        lambda m, x, w, b: m.LigerLayerNormFunction.apply(x, w, b, EPS),
        _layer,
        "xww",
        (_WIDE,),
    ),
    "liger_group": Workload(
        _LIGER + "group_norm",
        lambda m, x, w, b: m.LigerGroupNormFunction.apply(x, w, b, x.shape[1], _groups(x), EPS),
        lambda x, w, b: functional.group_norm(x, _groups(x), w, b, EPS),
        "xcc",
        # Few samples: the kernel adds each one's weight gradient to a bfloat16 total.
        ((16, 2048, 2048),),
    ),
    "liger_poly": Workload(
        _LIGER + "poly_norm",
        lambda m, x, w, b: m.LigerPolyNormFunction.apply(x, w, b, EPS),
        _poly,
        "x30",
        (_WIDE,),
    ),
    "liger_dyt": Workload(
        _LIGER + "dyt",
        lambda m, *inputs: m.LigerDyTFunction.apply(*inputs),
        lambda x, alpha, w, b: torch.tanh(alpha * x) * w + b,
        "x1ww",
        (_WIDE,),
    ),
    "liger_softmax": Workload(
        _LIGER + "softmax",
        lambda m, x: m.LigerSoftmaxFunction.apply(x),
        lambda x: x.softmax(-1),
        "x",
        (_WIDE, (512, 131072)),
    ),
    "fla_gated": Workload(
        _FLA + "fused_norm_gate",
        lambda m, x, g, w: m.rms_norm_gated(x, g, w, None, eps=EPS),
        lambda x, g, w: unit_rms(x) * w * functional.silu(g),
        "xxw",
        (_WIDE, _NARROW),
    ),
    "fla_group_gated": Workload(
        _FLA + "layernorm_gated",
        lambda m, x, g, w, b: m.layernorm_fn(x, w, b, g, EPS),
        lambda x, g, w, b: _layer(x, w, b) * functional.silu(g),
        "xxww",
        (_WIDE,),
    ),
    "fla_layer": Workload(
        _FLA + "layernorm",
        lambda m, x, w, b: m.layer_norm(x, w, b, eps=EPS),
        _layer,
        "xww",
        (_WIDE, _NARROW),
    ),
    "fla_l2": Workload(
        _FLA + "l2norm",
        lambda m, x: m.l2norm(x, EPS),
        lambda x: x * (x.square().sum(-1, keepdim=True) + EPS).rsqrt(),
        "x",
        (_WIDE, _NARROW),
    ),
}


def compile_under_triton(dtype: torch.dtype, name: str, shape: Shape) -> None:
    """Fills Triton's disk cache. What its autotuner picks here, beside other processes, is lost."""
    WORKLOADS[name].train(WORKLOADS[name].make_inputs(shape, dtype, "cuda"))
