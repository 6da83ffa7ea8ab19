"""Measures a model of the zoo in eager mode and compiled, each with and without normc."""

import contextlib
import copy
import gc
import math
import multiprocessing
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

import normc

from ..devices import Device, Gpu
from ..environment import open_device
from ..kernels import interleave
from . import zoo
from .measure import Result, guarded, peak_bytes


def _patch(model: Any) -> Any:
    normc.patch(model)
    return model


EAGER = "eager"
CONTENDERS: Mapping[str, Callable[[Any], Any]] = {
    EAGER: lambda model: model,
    "patch": _patch,
    "inductor": partial(torch.compile, fullgraph=True, dynamic=False),
    "backend": partial(torch.compile, fullgraph=True, dynamic=False, backend="normc"),
}
COMPILED = "inductor", "backend"
# Two right runs in bfloat16 can differ by tens of percent in a deep network's gradients. So each
# is compared with the stock model in float32, and may be this many times as far from it as the
# stock model in bfloat16 is, or as one rounding.
SLACK = 2
SAMPLED_ELEMENTS = 1 << 20


@dataclass(frozen=True)
class Job:
    device: str
    tiny: bool
    contenders: Sequence[str]
    rounds: int
    profiles: bool


class Step:
    """The forward and, for a model that trains, the backward of a fixed random gradient."""

    def __init__(self, built: zoo.Built, wrap: Callable[[Any], Any], trains: bool) -> None:
        model, self._args, self._kwargs = built
        self.model = copy.deepcopy(model)
        self._call, self._trains = wrap(self.model), trains
        self._incoming: Tensor | None = None

    def _run(self) -> Tensor:
        with torch.set_grad_enabled(self._trains):
            result = self._call(*self._args, **self._kwargs)
        output: Tensor = result if isinstance(result, Tensor) else result[0]
        if self._trains:
            if self._incoming is None:
                generator = torch.Generator(output.device).manual_seed(0)
                drawn = torch.randn(output.shape, generator=generator, device=output.device)
                self._incoming = drawn.to(zoo.DTYPE).to(output.dtype)
            torch.autograd.backward(output, self._incoming)
        return output.detach()

    def __call__(self) -> None:
        self._run()
        self.model.zero_grad()

    def collect(self) -> dict[str, Tensor]:
        """Runs the step, and returns the elements of its results that are checked."""
        results = {"output": _sample(self._run())}
        if self._trains:
            parameters = self.model.parameters()
            results["gradients"] = torch.cat(
                [_sample(p.grad) for p in parameters if p.grad is not None]
            )
        self.model.zero_grad()
        return results


def _sample(tensor: Tensor) -> Tensor:
    stride = (tensor.numel() // SAMPLED_ELEMENTS) | 1
    return tensor.flatten()[::stride].to(torch.float32, copy=True)


def _widen(built: zoo.Built) -> zoo.Built:
    model, *inputs = built
    args, kwargs = tree_map_only(
        Tensor, lambda t: t.float() if t.is_floating_point() else t, inputs
    )
    wide: Any = nn.Module.float(copy.deepcopy(model))
    # In float32, attention with shared key heads would keep its scores, which take 40 GB.
    if getattr(wide, "supports_gradient_checkpointing", False):
        wide.gradient_checkpointing_enable()
    return wide, args, kwargs


def _check(
    outputs: Mapping[str, dict[str, Tensor]],
    exact: dict[str, Tensor],
    results: Mapping[str, Result],
) -> None:
    for key, expected in exact.items():
        errors = {
            name: float((own[key] - expected).norm() / expected.norm())
            for name, own in outputs.items()
        }
        allowed = SLACK * max(errors[EAGER], torch.finfo(zoo.DTYPE).eps / 2)
        for name, error in errors.items():
            results[name].differences[key] = error
            if not error <= allowed:
                results[name].error = f"an error of {error:.3g} in the {key}, over {allowed:.3g}"


def _profile(step: Step) -> dict[str, float]:
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profiler:
        step()
        torch.cuda.synchronize()
    times = {event.key: event.device_time_total for event in profiler.key_averages()}
    return {
        key: times[key] for key in sorted(times, key=times.__getitem__, reverse=True) if times[key]
    }


def _release_memory() -> None:
    gc.collect()
    torch.cuda.empty_cache()


def compare(name: str, job: Job, turn: Any = None, all_compiled: Any = None) -> dict[str, Result]:
    """Beside other processes, `turn` is the lock of the device and `all_compiled` a barrier."""
    device, turn = open_device(job.device), turn or contextlib.nullcontext()
    results = {each: Result() for each in CONTENDERS if each in (EAGER, *job.contenders)}
    steps: dict[str, Step] = {}
    outputs: dict[str, dict[str, Tensor]] = {}
    torch.compiler.reset()
    built = None
    for each in sorted(results, key=lambda each: each not in COMPILED):
        # Eager steps take the most memory, so they take turns.
        with contextlib.nullcontext() if each in COMPILED else turn:
            try:
                built = built or zoo.build(name, job.tiny, device.torch_device)
                step = Step(built, CONTENDERS[each], zoo.ZOO[name].trains)
                outputs[each], steps[each] = step.collect(), step
            except Exception as error:  # Whatever stops one contender is its result.
                results[each].fail(error)
            _release_memory()
    if all_compiled:
        all_compiled.wait()
    with turn:
        try:
            if not (built and EAGER in outputs):
                raise LookupError("the stock model gave nothing to check it against")
            exact = Step(_widen(built), CONTENDERS[EAGER], zoo.ZOO[name].trains).collect()
            _check(outputs, exact, results)
        except Exception as error:  # The other models keep their figures.
            for result in results.values():
                result.fail(error)
        _release_memory()
        _time(device, steps, results, job)
        steps.clear()
        _release_memory()
    return results


def _time(
    device: Device, steps: Mapping[str, Step], results: Mapping[str, Result], job: Job
) -> None:
    samplers = {}
    for name, step in steps.items():
        results[name].peak_bytes = peak_bytes(device, step, step.model.parameters)
        samplers[name] = partial(guarded, partial(device.seconds, step), results[name])
    for name, timing in interleave(samplers, job.rounds).items():
        if not any(map(math.isnan, timing.samples_us)):
            results[name].timing = timing
    if job.profiles and isinstance(device, Gpu):
        for name, step in steps.items():
            results[name].kernels = _profile(step)


def compare_all(
    names: Sequence[str], job: Job, jobs: int
) -> Iterator[tuple[str, dict[str, Result]]]:
    """Compiles `jobs` models side by side, and then times them one after the other."""
    if jobs == 1:
        yield from ((name, compare(name, job)) for name in names)
        return
    context = multiprocessing.get_context("spawn")
    for start in range(0, len(names), jobs):
        wave = names[start : start + jobs]
        with context.Manager() as manager, ProcessPoolExecutor(len(wave), context) as pool:
            shared = manager.Lock(), manager.Barrier(len(wave))
            futures = {pool.submit(compare, name, job, *shared): name for name in wave}
            yield from ((futures[future], future.result()) for future in as_completed(futures))
