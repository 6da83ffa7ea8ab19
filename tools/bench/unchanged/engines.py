"""Launches of some of vLLM's and SGLang's norm kernels, at the sizes of a served model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from normc import ops, serving

TOKENS = (1, 32, 8192)
_WIDTH, _HEADS, _HEAD, _ROWS, _EPS = 4096, 32, 128, 8, 1e-6
_FP8 = torch.float8_e4m3fn


class Tensors:
    """Makes the operands of one launch. Two of these make the same."""

    def __init__(self, device: str) -> None:
        self._device, self._random = device, torch.Generator(device).manual_seed(0)
        self.outputs: list[Tensor] = []

    def input(self, *shape: int, dtype: torch.dtype = torch.bfloat16) -> Tensor:
        return torch.randn(shape, generator=self._random, device=self._device).to(dtype)

    def output(self, *shape: int, dtype: torch.dtype = torch.bfloat16) -> Tensor:
        self.outputs.append(torch.full(shape, 255.0, device=self._device).to(dtype))
        return self.outputs[-1]

    def positions(self, tokens: int) -> Tensor:
        return torch.randperm(tokens, generator=self._random, device=self._device)


class Launch(NamedTuple):
    grid: tuple[int, ...]
    arguments: list[Any]
    operator: Callable[[], Any] | None = None
    """The call of normc's library that does the same job. Its first result is the first output."""


def restore(outputs: Sequence[Tensor]) -> Tensor:
    """Returns the first one's values, times its blocks' scales if another output holds those."""
    values = outputs[0].float()
    for scales in outputs[1:]:
        if scales.itemsize == 1:
            values = values.view(scales.numel(), -1)
            values = values * scales.view(torch.float8_e8m0fnu).float().view(-1, 1)
    return values.flatten()


def _looping(t: Tensors, n: int) -> Launch:
    x, weight = t.input(n, _WIDTH), t.input(_WIDTH)
    arguments = [x, weight, t.output(n, _WIDTH), _WIDTH, _WIDTH, _WIDTH, _EPS, 1024, True]
    return Launch((n,), arguments, lambda: serving.rmsnorm(x, weight, _EPS))


def _add_mxfp8(t: Tensors, n: int) -> Launch:
    x, residual, weight = t.input(n, _WIDTH), t.input(n, _WIDTH), t.input(_WIDTH)
    outputs = t.output(n, _WIDTH, dtype=_FP8), t.output(n, _WIDTH)
    scales = t.output(n, _WIDTH // 32, dtype=torch.uint8)
    sizes = _WIDTH, _WIDTH, 1, _WIDTH, 1
    options = _EPS, _WIDTH, True, False, 448.0, 2.0**-126
    return Launch(
        (n,),
        [x, residual, weight, *outputs, scales, None, *sizes, *options],
        lambda: ops.rms_norm_quant(
            x,
            weight,
            _EPS,
            scale="block",
            block_size=32,
            scale_dtype=torch.float8_e8m0fnu,
            residual=residual,
            zero_centered=True,
        ),
    )


def _block_fp8(t: Tensors, n: int) -> Launch:
    groups = _WIDTH // 128
    outputs = t.output(n, _WIDTH), t.output(n, _WIDTH, dtype=_FP8)
    tensors = t.input(n, _WIDTH), t.input(_WIDTH), *outputs, t.output(groups, n, dtype=torch.uint8)
    return Launch((n,), [*tensors, n, *[_WIDTH] * 4, _EPS, _WIDTH, 128, groups])


def _qk_rope(t: Tensors, n: int) -> Launch:
    rows = n * _HEADS
    qkv, weights = t.input(n, 3 * _HEADS, _HEAD), (t.input(_HEAD), t.input(_HEAD))
    table = t.input(n, 1, _HEAD, dtype=torch.float32)
    tensors = *qkv.chunk(3, 1)[:2], *weights, table, t.output(rows, _HEAD), t.output(rows, _HEAD)
    return Launch(
        (rows // _ROWS, 2),
        [*tensors, rows, n, _HEADS, qkv.stride(0), _HEAD, _EPS, _ROWS],
        lambda: ops.qk_norm_rope(
            qkv, *weights, table, None, _EPS, heads=_HEADS, kv_heads=_HEADS, interleaved=True
        ),
    )


def _ordered_heads(t: Tensors, n: int) -> Launch:
    rows = n * _HEADS
    x, weight, table = t.input(n, _HEADS, _HEAD), t.input(_HEAD), t.input(n, _HEAD)
    positions = t.positions(n)
    tensors = t.output(rows, _HEAD), x, weight, table, positions
    return Launch(
        (rows // _ROWS,),
        [*tensors, x.stride(0), _HEADS, rows, _EPS, _HEAD, _HEAD, _ROWS, 64],
        lambda: ops.rms_norm_rope(x, weight, table, None, _EPS, positions=positions),
    )


@dataclass(frozen=True)
class Case:
    module: str
    kernel: str
    make_launch: Callable[[Tensors, int], Launch]

    def load(self, folder: Path) -> Any:
        sources = import_module("tools.engines.sources")  # It imports Triton.
        return sources.find_module(folder.resolve(), self.module).get(self.kernel)


_SGLANG = "sglang.kernels.ops."
CASES = {
    "vllm_rms": Case(
        "vllm.model_executor.determinism.batch_invariant", "_rms_norm_kernel", _looping
    ),
    "vllm_add_mxfp8": Case(
        "vllm.models.minimax_m3.amd.ops.gemma_rmsnorm",
        "_gemma_fused_add_rmsnorm_kernel",
        _add_mxfp8,
    ),
    "sglang_block_fp8": Case(
        _SGLANG + "layernorm.rmsnorm_fp8_e8m0", "_rmsnorm_fp8_e8m0_kernel", _block_fp8
    ),
    "sglang_qk_rope": Case(
        _SGLANG + "diffusion.rope.flux2_qknorm_rope_triton",
        "_flux2_strided_qknorm_rope_kernel",
        _qk_rope,
    ),
    "sglang_ordered_heads": Case(
        _SGLANG + "diffusion.norm.aten_head_rmsnorm_triton",
        "_aten_head_rmsnorm_kernel",
        _ordered_heads,
    ),
}
