"""Runs a stranger's forward where neither it nor the caller can disturb the other."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from normc._patch._layout import Unfit

_T = TypeVar("_T")


class NoDraws(TorchDispatchMode):  # type: ignore[no-untyped-call]
    """Stops a forward before it can move the generator, which other threads may be using."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # That would import it, which takes seconds.

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if torch.Tag.nondeterministic_seeded in op.tags:
            raise Unfit("its forward draws random numbers")
        return op(*args, **(kwargs or {}))


def isolated(function: Callable[[], _T]) -> _T:
    """A new thread has none of the caller's autocast, grad mode, default device, dispatch modes,
    transforms and saved-tensor hooks."""

    def run() -> _T:
        # The caller may be autograd's own thread, which then could not run a backward for this one.
        with torch.autograd.set_multithreading_enabled(False):
            return function()

    seed, state = torch.initial_seed(), torch.get_rng_state()
    with ThreadPoolExecutor(1) as thread:
        outcome = thread.submit(run)
    if torch.initial_seed() != seed:
        torch.set_rng_state(state)
        raise Unfit("its forward seeds the random numbers")
    return outcome.result()
