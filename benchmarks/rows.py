"""A row of results, and the two ways to get one: the same work side by side, or a race to the same loss."""

import bisect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from statistics import median
from typing import Any

from torch import Tensor

import viz

from .timing import Timing, timed

COLUMNS = ("Work", "Ours", "First call", "Reference", "Ratio", "Goal", "Peak", "Quality")
SHARES = (0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1, 1.2, 1.5)  # of the reference's steps


@dataclass(frozen=True)
class Row:
    work: str
    ours: float  # seconds
    first: float | None = None
    reference: str = ""
    theirs: float | None = None
    goal: float | None = None  # for theirs / ours
    peak: int | None = None
    quality: str = ""
    fair: bool = True  # whether the quality is equal, without which no ratio meets its goal

    def __str__(self) -> str:
        ratio = self.theirs / self.ours if self.theirs else None
        missed = not (self.fair and ratio and self.goal and ratio >= self.goal)
        return line(
            self.work,
            duration(self.ours),
            duration(self.first),
            f"{self.reference} {duration(self.theirs)}".strip(),
            "" if ratio is None else f"{ratio:.0f}x" if ratio >= 20 else f"{ratio:.2f}x",
            f"{self.goal:g}x" + ": **missed**" * missed if self.goal else "",
            gigabytes(self.peak),
            self.quality,
        )


def line(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    return f"{1000 * seconds:.0f} ms" if seconds < 1 else f"{seconds:.{1 if seconds < 100 else 0}f} s"


def gigabytes(peak: int | None) -> str:
    return f"{peak / 1e9:.2f} GB" if peak else ""


def goal(cpu: float, gpu: float) -> float:
    return gpu if viz.best_device().type == "cuda" else cpu


def side_by_side(
    net: viz.Network,
    ours: Callable[[], Any],
    theirs: Callable[[], Any],
    repeats: int,
    earlier: tuple[Timing, Timing] | None = None,
) -> tuple[dict[str, Any], Any, Any]:
    """A row's times, and both results. An `earlier` pair of timings counts as the first."""
    pairs = [earlier or (_afresh(net, ours), timed(theirs))]
    pairs += [(timed(ours), timed(theirs)) for _ in range(repeats - 1)]
    our_time, their_time = (median(timing.seconds for timing in side) for side in zip(*pairs, strict=True))
    first, reference = pairs[0]
    times = {"ours": our_time, "first": first.seconds, "theirs": their_time, "peak": first.peak}
    return times, first.result, reference.result


def race(
    net: viz.Network,
    ours: Callable[[int], viz.Run | viz.Strip],
    theirs: Callable[[], Tensor],
    judge: Callable[[Tensor], Tensor],
    steps: int,
    repeats: int,
    shares: Sequence[float] = SHARES,
) -> dict[str, Any]:
    """A row's times and quality, for our shortest whole run that comes within 2% of the loss of their `steps`."""
    reference = timed(theirs)
    wanted, counts = float(judge(reference.result)), [math.ceil(share * steps) for share in shares]

    @cache
    def tried(count: int) -> Timing:
        return _afresh(net, lambda: ours(count).result())

    def loss(count: int) -> float:
        return float(judge(tried(count).result.to(net.device)))

    def reaches(count: int) -> bool:
        return loss(count) <= wanted + 0.02 * abs(wanted)

    count = counts[bisect.bisect_left(counts, True, hi=len(counts) - 1, key=reaches)]
    times, *_ = side_by_side(net, lambda: ours(count).result(), theirs, repeats, (tried(count), reference))
    return times | {
        "quality": f"Loss {loss(count):.3g} in {count} steps; {wanted:.3g} in {steps}",
        "fair": reaches(count),
    }


def _afresh(net: viz.Network, work: Callable[[], Any]) -> Timing:
    """It finds none of `net`'s tuned sub-networks, nor spare memory."""
    net.make_room()
    return timed(work)
