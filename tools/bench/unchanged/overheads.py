"""The host time and the compile time of Liger's RMSNorm wrapper, under each compiler."""

import statistics
from collections.abc import Callable
from typing import Any

import torch

import normc

from ..devices import Gpu
from ..operations.common import EPS
from ..overheads import HOST_CALLS, host_seconds
from .workloads import WORKLOADS, replaced_kernels


def measure_overheads(gpu: Gpu) -> dict[str, dict[str, float]]:
    module = WORKLOADS["liger_rms"].module

    def microseconds(width: int, calls: int) -> float:
        x = torch.randn(1, width, dtype=torch.bfloat16, device=gpu.torch_device)
        inputs = x, x[0].clone(), EPS, 0.0, "llama", None
        return host_seconds(gpu, module.rms_norm_forward, inputs, calls) * 1e6

    replacements: dict[str, Callable[[str, Any], Any]] = {
        "triton": lambda _, kernel: kernel,
        "normc": lambda _, kernel: normc.from_triton(kernel),
    }
    host, variant = {}, {}
    for compiler, replace in replacements.items():
        with replaced_kernels(module, replace):
            microseconds(4096, 1)
            host[compiler] = statistics.median(microseconds(4096, HOST_CALLS) for _ in range(21))
            variant[compiler] = statistics.median(
                microseconds(2**n, 1) for n in (9, 10, 11, 13, 14)
            )
    return {"host time of Liger's rms_norm_forward": host, "one more variant": variant}
