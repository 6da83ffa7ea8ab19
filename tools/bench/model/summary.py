"""The table and the plot of the zoo's results."""

import itertools
from collections.abc import Mapping
from pathlib import Path

from .comparison import CONTENDERS, EAGER
from .measure import Result
from .zoo import ZOO

RIVALS = {"patch": EAGER, "backend": "inductor"}
_LABELS = {"patch": "normc.patch, over eager", "backend": 'backend="normc", over inductor'}
_KERNELS_SHOWN = 12


def _row(title: str, *cells: str) -> str:
    return f"{title:18}{''.join(f'{cell:>10}' for cell in cells)}"


HEADING = "\n".join(
    [
        f"{'':18}{'milliseconds a step':>40}{'speed-up':>20}{'peak memory':>20}",
        _row("", *CONTENDERS, *RIVALS, *RIVALS),
    ]
)


def _ratio(first: float | None, second: float | None) -> float | None:
    return first / second if first and second else None


def _speed_up(results: Mapping[str, Result], ours: str) -> float | None:
    own, rival = (results.get(name, Result()) for name in (ours, RIVALS[ours]))
    return _ratio(rival.timing.median_us, own.timing.median_us)


def format_row(name: str, results: Mapping[str, Result]) -> str:
    full = {each: results.get(each, Result()) for each in CONTENDERS}
    times = [result.timing.median_us for result in full.values()]
    gains = [_speed_up(results, ours) for ours in RIVALS]
    peaks = [
        _ratio(full[ours].peak_bytes, full[rival].peak_bytes) for ours, rival in RIVALS.items()
    ]
    return _row(
        ZOO[name].title,
        *(f"{us / 1e3:.2f}" if us else "-" for us in times),
        *(f"{gain:.3f}x" if gain else "-" for gain in gains),
        *(f"{peak - 1:+.1%}" if peak else "-" for peak in peaks),
    )


def format_notes(name: str, results: Mapping[str, Result]) -> str:
    """Lists the failures, and the slowest kernels of a profile."""
    lines = []
    for each, result in results.items():
        if result.error:
            lines.append(f"{ZOO[name].title}, {each} failed: {result.error}")
        if result.kernels:
            lines.append(f"\n{ZOO[name].title}, {each}: microseconds a step")
            slowest = itertools.islice(result.kernels.items(), _KERNELS_SHOWN)
            lines += [f"{us:10.0f}  {kernel[:100]}" for kernel, us in slowest]
    return "".join(f"{line}\n" for line in lines)


def plot(table: Mapping[str, Mapping[str, Result]], title: str, target: Path) -> None:
    # Only a plot needs matplotlib.
    import matplotlib
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 0.3 * len(table) + 1.2), layout="constrained")
    grid = figure.subplots(1, len(RIVALS), sharey=True, squeeze=False)[0]
    for i, (axes, ours) in enumerate(zip(grid, RIVALS, strict=True)):
        gains = [_speed_up(results, ours) or 1 for results in table.values()]
        labels = [
            f"{gain:.2f}x" if _speed_up(row, ours) else ""
            for gain, row in zip(gains, table.values(), strict=True)
        ]
        bars = axes.barh(
            [ZOO[name].title for name in table], [gain - 1 for gain in gains], left=1, color=f"C{i}"
        )
        axes.bar_label(bars, labels, padding=3, fontsize=8)
        axes.axvline(1, color="black", linewidth=1)
        axes.use_sticky_edges = False
        axes.margins(x=0.15)
        axes.set_title(_LABELS[ours], fontsize=10)
    grid[0].invert_yaxis()
    figure.suptitle(f"Speed-up of a whole step: {title}", fontsize=11)
    # The same figures give the same bytes.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "normc"}):
        figure.savefig(target, metadata={"Date": None})
