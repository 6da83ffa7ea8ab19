"""Checks and times one case."""

import functools
import math
import time
from collections.abc import Callable, Mapping

import torch

from ..accuracy import GRADIENT_SLACK, TOLERANCES, WrongResultError
from ..devices import Device
from ..kernels import COPIES, COPY_PASSES, interleave, rotate
from ..operations.common import OURS, Function, Inputs, as_tuple
from ..results import Timing
from ..training import train
from .cases import NORMS, Case

LIMIT = "limit"
FIRST_CALL = "first call"
_FORWARD_PASSES, _BACKWARD_PASSES = 2, 3  # x, y; and x, dy, dx


def _step(function: Function, trains: bool) -> Callable[..., Inputs]:
    """It takes the result's gradient last, and in training also returns those of the inputs."""
    if trains:
        return lambda *tensors: train(function, tensors[:-1], tensors[-1:])
    return lambda *tensors: as_tuple(function(*tensors[:-1]))


def _compare(outputs: Inputs, expected: Inputs) -> None:
    """A ReLU's gradient jumps at zero, so a rounding can rightly change a few of its elements."""
    for index, (actual, right) in enumerate(zip(outputs, expected, strict=True)):
        allowed = GRADIENT_SLACK * TOLERANCES[actual.dtype] * right.abs().max()
        is_wrong = ~((actual - right).abs_() <= allowed)
        if is_wrong.sum() > (actual.numel() // 10_000 if index == 1 else 0):
            raise WrongResultError(f"output {index} has {is_wrong.sum()} wrong elements")


def measure(
    device: Device,
    case: Case,
    dtype: torch.dtype,
    contenders: Mapping[str, Function],
    trains: bool,
) -> dict[str, Timing]:
    """The input sets together exceed the cache."""
    random = torch.Generator(device.torch_device).manual_seed(0)
    size = math.prod(case.shape) * dtype.itemsize
    count = min(math.ceil(2 * device.cache_bytes / size) + 1, 32)
    sets = [
        (*case.make_inputs(dtype, random), case.make_image(dtype, random)) for _ in range(count)
    ]
    laps = math.ceil(device.calls_per_loop(16 * size) / count)
    expected = _step(NORMS[case.norm].formula, trains)(*(each.double() for each in sets[0]))

    def sampler(function: Function, factor: float = 1) -> Callable[[], float]:
        loop, _ = rotate(function, sets, laps)
        device.warm_up(loop)
        replay = device.record(loop)
        return lambda: device.seconds(replay) / (count * laps) * factor

    passes = _FORWARD_PASSES + trains * _BACKWARD_PASSES
    copy = functools.partial(sampler, factor=passes / COPY_PASSES)
    samplers, timings = {name: copy(function) for name, function in COPIES.items()}, {}
    for name, function in contenders.items():
        try:
            device.synchronize()
            start = time.perf_counter()
            outputs = _step(function, trains)(*sets[0])
            if name == OURS:
                timings[FIRST_CALL] = Timing.of([time.perf_counter() - start])
            _compare(outputs, expected)
            samplers[name] = sampler(_step(function, trains))
        except Exception as error:  # Whatever stops one contender is its result.
            timings[name] = Timing.failed(error)
    timings |= interleave(samplers, rounds=7)
    copies = [timings.pop(name) for name in COPIES]
    return {LIMIT: min(copies, key=lambda timing: timing.median_us or 0), **timings}
