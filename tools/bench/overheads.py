"""Measures what a call costs on the host: to launch a kernel, and to compile a new one."""

import time
from collections.abc import Mapping, Sequence
from functools import partial

import torch

from .accuracy import Reference
from .devices import Device
from .kernels import interleave
from .operations.common import OURS, Function, Inputs, Operation
from .results import OverheadResult, Timing
from .training import as_training

HOST_SHAPE = (1, 4096)
# Fewer than the driver can queue, so that no call waits for the GPU.
HOST_CALLS = 200
# Triton compiles once for each power of two, so these are new to every contender, provided that
# they come before the cases.
VARIANT_SHAPES = ((32, 256), (32, 512), (32, 2048))
# PyTorch's own kernels are built ahead of time.
NEVER_COMPILES = {"torch"}


def host_seconds(device: Device, function: Function, inputs: Sequence[object], calls: int) -> float:
    device.synchronize()
    start = time.perf_counter()
    for _ in range(calls):
        function(*inputs)
    return (time.perf_counter() - start) / calls


def _first_call_seconds(
    device: Device, function: Function, operation: Operation, inputs: Inputs
) -> float:
    device.synchronize()
    start = time.perf_counter()
    outputs = function(*inputs)
    device.synchronize()
    seconds = time.perf_counter() - start
    Reference(operation, inputs).check(outputs)
    return seconds


def _our_compiles() -> int:
    import normc

    return normc.stats().compiles


def _load(
    operation: Operation, contenders: Sequence[str], inputs: Inputs
) -> tuple[dict[str, Function], dict[str, Timing]]:
    """Returns the functions that are right, and the failures. This first call is never timed."""
    functions, failures = {}, {}
    for name in contenders:
        try:
            function = operation.contenders[name](inputs[0].device)
            Reference(operation, inputs).check(function(*inputs))
            functions[name] = function
        except Exception as error:  # Whatever stops one contender is its result.
            failures[name] = Timing.failed(error)
    return functions, failures


def _host_times(
    device: Device, functions: Mapping[str, Function], inputs: Inputs, rounds: int
) -> dict[str, Timing]:
    sample = partial(host_seconds, device, inputs=inputs, calls=HOST_CALLS)
    return interleave({name: partial(sample, f) for name, f in functions.items()}, rounds)


def measure_overheads(
    device: Device, operation: Operation, contenders: Sequence[str], dtype: torch.dtype, rounds: int
) -> list[OverheadResult]:
    """Needs empty compile caches, in the process and on disk."""
    random = torch.Generator(device.torch_device).manual_seed(0)
    inputs = operation.make_inputs(*HOST_SHAPE, dtype, random)
    variants = [operation.make_inputs(*shape, dtype, random) for shape in VARIANT_SHAPES]

    functions, failures = _load(operation, contenders, inputs)
    # Before the variants, as torch.compile would try their guards on each call.
    host = _host_times(device, functions, inputs, rounds)

    def compile_time(name: str) -> Timing:
        try:
            before = _our_compiles() if name == OURS else 0
            seconds = [
                _first_call_seconds(device, functions[name], operation, variant)
                for variant in variants
            ]
            if name == OURS and _our_compiles() - before != len(variants):
                raise RuntimeError("a new width did not compile exactly one variant")
        except Exception as error:
            return Timing.failed(error)
        return Timing.of(seconds)

    compiles = {name: compile_time(name) for name in functions if name not in NEVER_COMPILES}
    training = as_training(operation)
    step_inputs = training.make_inputs(*HOST_SHAPE, dtype, random)
    steps, failed_steps = _load(training, contenders, step_inputs)
    step = _host_times(device, steps, step_inputs, rounds)
    return [
        OverheadResult("host time of a call", failures | host),
        OverheadResult("host time with the backward", failed_steps | step),
        OverheadResult("one more variant", failures | compiles),
    ]
