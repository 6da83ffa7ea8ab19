"""Lays a report out as text."""

import statistics
from collections.abc import Mapping, Sequence

from .cases import BETWEEN, CASES, FORWARD, MODES
from .operations.common import OURS
from .results import Report, Timing

NO_VALUE = "-"


def _time(timing: Timing | None) -> str:
    if timing is None:
        return NO_VALUE
    if timing.median_us is None:
        return "failed"
    us = timing.median_us
    return f"{us:,.{2 if us < 100 else 1 if us < 1000 else 0}f}"


def _against_best_peer(timings: Mapping[str, Timing]) -> float | None:
    """The best peer's time over normc's, if both have one."""
    ours = timings[OURS].median_us
    peers = [t.median_us for name, t in timings.items() if name != OURS and t.median_us]
    return min(peers) / ours if ours and peers else None


def _share_of_limit(limit: Timing | None, ours: Timing) -> str:
    if limit and limit.median_us and ours.median_us:
        return f"{limit.median_us / ours.median_us:.1%}"
    return NO_VALUE


def _align(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for label, *cells in rows:
        numbers = (cell.rjust(width) for cell, width in zip(cells, widths[1:], strict=True))
        lines.append("  ".join([label.ljust(widths[0]), *numbers]))
    return lines


def _summary(report: Report) -> list[str]:
    """A line for each group and mode. It counts its cases, so no part passes for the whole."""
    lines = []
    standard = [("standard", mode) for mode in MODES]
    for group, mode in [*standard, ("decode", FORWARD), (BETWEEN, FORWARD)]:
        ratios = [
            ratio
            for result in report.cases
            if (result.case.group, result.case.mode) == (group, mode)
            and (ratio := _against_best_peer(result.timings))
        ]
        total = sum((case.group, case.mode) == (group, mode) for case in CASES)
        if ratios:
            lines.append(
                f"{mode} vs best peer, {len(ratios)} of {total} {group} cases: "
                f"geometric mean {statistics.geometric_mean(ratios):.3f}x, "
                f"lowest {min(ratios):.3f}x"
            )
    return lines


def format_report(report: Report) -> str:
    rows = [["", "limit", *report.contenders, "vs best peer", "of limit"]]
    # A contender that fails in the same way on several rows gets one note.
    failures: dict[tuple[str, str], list[str]] = {}

    def add_row(label: str, limit: Timing | None, timings: Mapping[str, Timing]) -> None:
        times = [_time(timings.get(name)) for name in report.contenders]
        share = _share_of_limit(limit, timings[OURS])
        lead = f"{ratio:.3f}x" if (ratio := _against_best_peer(timings)) else NO_VALUE
        rows.append([label, _time(limit), *times, lead, share])
        for name, timing in timings.items():
            if timing.error:
                failures.setdefault((name, timing.error), []).append(label)

    for result in report.cases:
        label = str(result.case) + ("" if result.exceeds_cache else " *")
        add_row(label, None if result.case.group == BETWEEN else result.limit, result.timings)
    for overhead in report.overheads:
        add_row(overhead.name, None, overhead.timings)

    notes = []
    if not all(result.exceeds_cache for result in report.cases):
        notes.append("* All the input sets together fit in the cache.")
    if report.device_type == "cpu":
        notes.append("No GPU was used: the large built-in cases have a sixteenth of their rows,")
        notes.append("and the host time of a call includes its arithmetic.")
    for (name, error), labels in failures.items():
        where = "every row" if len(labels) == len(rows) - 1 else ", ".join(labels)
        notes.append(f"{name} failed on {where}: {error}")

    versions = (f"{name} {version or 'not installed'}" for name, version in report.versions.items())
    heading = [
        f"{report.device}; {report.dtype}; microseconds a call, {report.method}",
        ", ".join(versions),
    ]
    parts = heading, _align(rows), _summary(report), notes
    return "\n\n".join("\n".join(part) for part in parts if part)
