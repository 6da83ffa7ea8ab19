"""What a run has measured. The JSON file is a Report, field for field."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from .cases import Case
from .operations.common import OURS

# Raised when a field of the JSON changes its meaning or goes away.
FORMAT = 2


@dataclass(frozen=True)
class Timing:
    """One contender's time for a call, or the reason that it has none."""

    median_us: float | None = None
    samples_us: Sequence[float] = ()
    error: str | None = None

    @staticmethod
    def of(seconds: Sequence[float]) -> "Timing":
        samples = [round(sample * 1e6, 4) for sample in seconds]
        return Timing(statistics.median(samples), samples)

    @staticmethod
    def failed(error: Exception) -> "Timing":
        first_line = str(error).strip().partition("\n")[0]
        return Timing(error=f"{type(error).__name__}: {first_line}")


@dataclass(frozen=True)
class CaseResult:
    case: Case
    input_sets: int
    exceeds_cache: bool
    limit: Timing
    timings: Mapping[str, Timing]


@dataclass(frozen=True)
class OverheadResult:
    name: str
    timings: Mapping[str, Timing]


@dataclass
class Report:
    device: str
    device_type: str
    method: str
    dtype: str
    versions: Mapping[str, str | None]
    contenders: Sequence[str]
    cases: list[CaseResult] = field(default_factory=list)
    overheads: list[OverheadResult] = field(default_factory=list)
    format: int = FORMAT

    def ours_failed(self) -> bool:
        timings = [result.timings for result in self.cases]
        timings += [result.timings for result in self.overheads]
        return any(row[OURS].error for row in timings)
