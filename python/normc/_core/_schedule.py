"""The schedule that a caller may pin."""

import dataclasses
import numbers
from typing import Any

from normc._core import _migrations
from normc._core._errors import ArgumentError


@dataclasses.dataclass(frozen=True, kw_only=True)
class Schedule:
    """How a kernel is mapped to threads. The runtime picks each field that is None.

    Pass one to a launch as `schedule=`. A schedule that the kernel or the device cannot follow
    is an `ArgumentError`.
    """

    BLOCK_SIZE_N: int | None = None
    """The elements of a row that a program holds at once. A longer row is streamed."""
    num_warps: int | None = None
    """The warps in a thread block."""
    threads_per_row: int | None = None
    """The threads that share one row, or one program."""
    rows_per_block: int | None = None
    """The rows, or programs, in a thread block."""
    vector_width: int | None = None
    """The elements that a thread moves with one access."""
    sm_margin: int | None = None
    """The SMs to leave free for other kernels."""
    blocks_per_row: int | None = None
    """The blocks of a cluster that share the threads of one row."""
    stages: int | None = None
    """How far ahead rows are prefetched, from 1. From 4, a backward uses shared memory for it."""
    blocks_per_sm: int | None = None
    """The blocks that must fit on an SM. A persistent kernel also runs no more than this."""

    def __post_init__(self) -> None:
        pinned = []
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if value is None:
                continue
            least, kind = (0, "non-negative") if field.name == "sm_margin" else (1, "positive")
            if isinstance(value, bool) or not isinstance(value, numbers.Integral) or value < least:
                raise ArgumentError(f"{field.name} must be a {kind} integer, not {value!r}")
            if value:
                pinned.append(f"{field.name}={int(value)}")
        # The form that the C API takes, made here so that no launch has to.
        object.__setattr__(self, "_text", ",".join(pinned))

    def __getstate__(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        Schedule.__init__(self, **_migrations.upgrade_state("Schedule", state))
