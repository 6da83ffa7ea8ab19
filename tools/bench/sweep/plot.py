"""Draws a sweep's bandwidth against width: a row of plots for each mode, a column for each op."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from ..operations.common import OURS
from .measure import Sweep


def plot(sweep: Sweep, target: Path) -> None:
    ops = list(dict.fromkeys(point.op for point in sweep.points))
    modes = list(dict.fromkeys(point.mode for point in sweep.points))
    figure = Figure(figsize=(3.2 * len(ops) + 1, 2.8 * len(modes) + 0.6), layout="constrained")
    grid = figure.subplots(len(modes), len(ops), sharex=True, sharey=True, squeeze=False)
    colours: dict[str, str] = {"limit": "black"}
    handles = {}
    for row, mode in zip(grid, modes, strict=True):
        for axes, op in zip(row, ops, strict=True):
            curves: dict[str, dict[int, float]] = {}
            for point in sweep.points:
                for name, speed in point.speeds.items():
                    if (point.mode, point.op) == (mode, op):
                        label = name if name == "limit" else f"{name}, {point.dtype}"
                        curves.setdefault(label, {})[point.width] = speed / 1e12
            for label, curve in curves.items():
                (handles[label],) = axes.plot(
                    *zip(*sorted(curve.items()), strict=True),
                    color=colours.setdefault(label, f"C{len(colours) - 1}"),
                    linestyle="-" if label.startswith((OURS, "limit")) else ":",
                    linewidth=1,
                )
            axes.set_xscale("log", base=2)
            axes.set_title(f"{op}, {mode}", fontsize=10)
            axes.grid(alpha=0.3)
    grid[0][0].set_ylim(bottom=0)
    figure.suptitle(sweep.device)
    figure.supxlabel("width")
    figure.supylabel("TB/s")
    figure.legend(handles.values(), handles, loc="outside right center", fontsize=8)
    # The same figures give the same bytes.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "normc"}):
        figure.savefig(target, metadata={"Date": None})
