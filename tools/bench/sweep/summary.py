"""Lays a sweep out as text."""

import itertools
import statistics

from ..cases import FORWARD, TRAINING
from ..operations.common import OURS
from .measure import Point, Sweep

TARGETS = {FORWARD: 0.93, TRAINING: 0.88}


def summarise(sweep: Sweep) -> str:
    lines = [f"{sweep.device}; share of the limit"]
    for mode, target in TARGETS.items():
        timed = [p for p in sweep.points if p.mode == mode and OURS in p.speeds]
        lines.append(f"\n{mode:20} median  lowest")
        for (op, dtype), group in itertools.groupby(timed, lambda p: (p.op, p.dtype)):
            shares = [point.share() for point in group]
            lines.append(
                f"{op + ' ' + dtype:20} {statistics.median(shares):6.1%}  {min(shares):6.1%}"
            )
        low = sorted((point for point in timed if point.share() < target), key=Point.share)
        listed = "".join(f"\n  {point} {point.share():.1%}" for point in low)
        lines.append(f"{len(low)} of {len(timed)} are under {target:.0%}{listed}")
    for point in sweep.points:
        lines += [f"{name} failed on {point} {point.mode}: {e}" for name, e in point.errors.items()]
    return "\n".join(lines)
