"""Measures one case: the time that each contender's kernels take, beside the limit."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import torch

from .accuracy import Reference, WrongResultError
from .between import INPUT_SETS, after_product
from .cases import BETWEEN, TRAINING, Case
from .devices import Device, Loop
from .operations.common import Function, Inputs, Operation, Outputs, as_tuple
from .results import CaseResult, Timing
from .training import as_training

# The limit is the faster of these. Which that is depends on the size, and in a CUDA graph the
# first becomes a memcpy node and not a kernel.
COPIES: Mapping[str, Function] = {
    "copy by memcpy": lambda x, *others: x.clone(),
    "copy by kernel": lambda x, *others: x * 1,
}
COPY_PASSES = 2


def interleave(samplers: Mapping[str, Callable[[], float]], rounds: int) -> dict[str, Timing]:
    """Takes one sample of each in every round, so that drift in the clocks hits all alike."""
    names = list(samplers)
    samples: dict[str, list[float]] = {name: [] for name in names}
    for turn in range(rounds):
        # Every other round runs backwards, so that nobody always follows the same contender.
        for name in names[::-1] if turn % 2 else names:
            samples[name].append(samplers[name]())
    return {name: Timing.of(seconds) for name, seconds in samples.items()}


def warm_up(device: Device, function: Function, inputs: Inputs) -> None:
    """Lets a contender compile and tune, which it cannot while a graph is being captured."""
    # On copies, as one that overwrote its inputs would spoil them for the other contenders.
    copies = [tensor.clone() for tensor in inputs]

    def call() -> None:
        function(*copies)

    device.warm_up(call)
    if not all(map(torch.equal, copies, inputs)):
        raise WrongResultError("it overwrites an input or an incoming gradient")


def rotate(function: Function, sets: Sequence[Inputs], laps: int) -> tuple[Loop, list[Outputs]]:
    """Returns a loop of `laps` calls on each input set, and where it keeps the results."""
    outputs: list[Outputs] = [()] * len(sets)

    def loop() -> None:
        for _ in range(laps):
            for index, inputs in enumerate(sets):
                # Each set keeps its result until its next turn. The allocator can then only
                # hand out the buffer written longest ago, which has left the cache.
                outputs[index] = ()
                outputs[index] = function(*inputs)

    return loop, outputs


def prepare(
    device: Device,
    function: Function,
    sets: Sequence[Inputs],
    laps: int,
    references: Mapping[int, Reference],
) -> Loop:
    """Returns a replay of `laps` calls on each input set, checked on those with a reference."""
    loop, outputs = rotate(function, sets, laps)
    warm_up(device, function, sets[0])
    replay = device.record(loop)

    # What is checked is the replay itself: a launch that escaped the capture leaves NaN.
    for index in references:
        for tensor in as_tuple(outputs[index]):
            tensor.fill_(math.nan)
    replay()
    for index, reference in references.items():
        reference.check(outputs[index])
    return replay


def measure_case(
    device: Device,
    case: Case,
    operation: Operation,
    contenders: Sequence[str],
    dtype: torch.dtype,
    rounds: int,
) -> CaseResult:
    passes = operation.forward_passes
    if case.mode == TRAINING:
        passes += operation.backward_passes
        operation = as_training(operation)
    most_sets = device.max_input_sets
    if case.group == BETWEEN:
        operation, most_sets = operation.wrapped(after_product), INPUT_SETS

    random = torch.Generator(device.torch_device).manual_seed(0)
    sets = [operation.make_inputs(case.rows, case.width, dtype, random)]
    pass_bytes, set_bytes = sets[0][0].nbytes, sum(tensor.nbytes for tensor in sets[0])
    # Twice the cache, as one that does not evict in order keeps part of a smaller excess. Only
    # the first input counts, because the copies read no other.
    count = min(max(2, math.ceil(2 * device.cache_bytes / pass_bytes)), most_sets)
    sets += [operation.make_inputs(case.rows, case.width, dtype, random) for _ in range(count - 1)]

    def at_both_ends(expected: Operation) -> dict[int, Reference]:
        return {index: Reference(expected, sets[index]) for index in (0, count - 1)}

    def sampler(
        function: Function, inputs: Sequence[Inputs], checks: Mapping[int, Reference], moves: int
    ) -> Callable[[], float]:
        """Times a function that makes `moves` passes, and scales that to the passes of the op."""
        laps = math.ceil(device.calls_per_loop(moves * pass_bytes) / count)
        replay = prepare(device, function, inputs, laps, checks)
        return lambda: device.seconds(replay) / (laps * count) * (passes / moves)

    references = at_both_ends(replace(operation, formula=lambda x, *others: x))
    samplers = {name: sampler(copy, sets, references, COPY_PASSES) for name, copy in COPIES.items()}
    references = at_both_ends(operation)
    timings = {}
    for name in contenders:
        try:
            function = operation.contenders[name](device.torch_device)
            adapt = operation.adapters.get(name)
            own_sets = [adapt(*inputs) for inputs in sets] if adapt else sets
            samplers[name] = sampler(function, own_sets, references, passes)
        except Exception as error:  # Whatever stops one contender is its result.
            timings[name] = Timing.failed(error)
    timings |= interleave(samplers, rounds)

    return CaseResult(
        case,
        input_sets=count,
        exceeds_cache=count * set_bytes > device.cache_bytes,
        limit=min((timings[name] for name in COPIES), key=lambda copy: copy.median_us or math.inf),
        timings={name: timings[name] for name in contenders},
    )
