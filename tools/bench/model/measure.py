"""Measures one step for every contender: its time, its peak memory, and whether it is right."""

import copy
import gc
import math
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ..devices import Device, Gpu
from ..kernels import interleave
from ..results import Timing
from .llama import CONTENDERS, Size
from .steps import DECODE, STEPS, Step

# For the norm of a difference over the norm of the result. In bfloat16, one rounding that falls
# the other way spreads through the later layers, until two right runs differ by a few percent.
TOLERANCES = {"loss": 0.005, "gradients": 0.15, "logits": 0.15}
# A decode step is short, so each round takes this many samples of it.
DECODE_SAMPLES = 9


@dataclass
class Result:
    timing: Timing = field(default_factory=Timing)
    peak_bytes: int | None = None
    differences: dict[str, float] = field(default_factory=dict)
    """From the results of the stock norms."""
    error: str | None = None
    kernels: dict[str, float] = field(default_factory=dict)
    """The microseconds of each in a step, if they were asked for."""

    def fail(self, error: Exception) -> None:
        self.error = self.error or Timing.failed(error).error


def peak_bytes(
    device: Device, step: Callable[[], object], resident: Callable[[], Iterable[Tensor]]
) -> int | None:
    """Returns what the step would need with the GPU to itself, less the libraries' workspaces."""
    if not isinstance(device, Gpu):
        return None
    # Requested bytes, as the size of a reused block depends on who has run before.
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_stats()["requested_bytes.all.current"]
    step()
    device.synchronize()
    added: int = torch.cuda.memory_stats()["requested_bytes.all.peak"] - before
    return added + sum(tensor.nbytes for tensor in resident())


def _wall_seconds(device: Device, step: Step) -> float:
    device.synchronize()
    start = time.perf_counter()
    step()
    device.synchronize()
    return time.perf_counter() - start


def _prepare(
    device: Device, step: Step, result: Result, *, in_graph: bool
) -> tuple[dict[str, Tensor], Callable[[], float]]:
    outputs = step()  # The first step, which every contender takes from the same weights.
    result.peak_bytes = peak_bytes(device, step, step.resident)
    if not in_graph:
        return outputs, partial(_wall_seconds, device, step)

    def loop() -> None:
        outputs.update(step())

    device.warm_up(loop)
    replay = device.record(loop)
    # What is checked is the replay itself: a launch that escaped the capture leaves NaN.
    for tensor in outputs.values():
        tensor.fill_(math.nan)
    replay()
    device.synchronize()
    return outputs, partial(device.seconds, replay)


def _compare(outputs: dict[str, Tensor], reference: dict[str, Tensor], result: Result) -> None:
    for name, expected in reference.items():
        difference = float((outputs[name] - expected).norm() / expected.norm())
        result.differences[name] = difference
        if difference > TOLERANCES[name]:
            result.error = (
                f"a difference of {difference:.3g} in the {name}, over {TOLERANCES[name]}"
            )


def guarded(sampler: Callable[[], float], result: Result) -> float:
    try:
        return sampler()
    except Exception as error:  # Whatever stops one contender is its result.
        result.fail(error)
        return math.nan


def measure(device: Device, model: Any, size: Size, kind: str, rounds: int) -> dict[str, Result]:
    """Gives each contender a copy of `model`. One whose results differ is timed all the same."""
    results = {name: Result() for name in CONTENDERS}
    samplers: dict[str, Callable[[], float]] = {}
    reference: dict[str, Tensor] = {}
    for name, result in results.items():
        # Garbage would count against the peak, and a graph in it would break a capture.
        gc.collect()
        try:
            own = copy.deepcopy(model)
            CONTENDERS[name](own)
            outputs, sampler = _prepare(
                device, STEPS[kind](own, size), result, in_graph=kind == DECODE
            )
            outputs = {key: tensor.cpu().double() for key, tensor in outputs.items()}
            if not all(tensor.isfinite().all() for tensor in outputs.values()):
                raise ArithmeticError("its results are not finite")
        except Exception as error:  # Whatever stops one contender is its result.
            result.fail(error)
            continue
        if name == next(iter(CONTENDERS)):
            reference = outputs
        elif reference:
            _compare(outputs, reference, result)
        else:
            result.fail(LookupError("the stock model gave nothing to check it against"))
        samplers[name] = partial(guarded, sampler, result)

    rounds *= DECODE_SAMPLES if kind == DECODE else 1
    for name, timing in interleave(samplers, rounds).items():
        if not any(map(math.isnan, timing.samples_us)):
            results[name].timing = timing
    return results
