"""Arithmetic on spans of time."""

from collections.abc import Iterable

import numpy as np

Interval = tuple[float, float]


def merged(intervals: Iterable[Interval]) -> list[Interval]:
    """The same time as sorted intervals that do not touch."""
    starts, ends = np.array([(start, end) for start, end in intervals if end > start], float).reshape(-1, 2).T
    return [(start, end) for start, end in union(starts, ends).tolist()]


def union(starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """The spans that any of these covers, as rows of start and end. Quick at a million."""
    order = np.argsort(starts, kind="stable")
    starts, reach = starts[order], np.maximum.accumulate(ends[order])
    opens = starts > np.r_[-np.inf, reach[:-1]]
    return np.column_stack([starts[opens], reach[np.roll(opens, -1)]])


def overlapped(tracks: Iterable[Iterable[Interval]]) -> list[Interval]:
    """The time when at least two tracks are busy."""
    # An end sorts before a start at the same moment, so intervals that only touch do not overlap.
    edges = sorted(edge for track in tracks for start, end in merged(track) for edge in ((start, 1), (end, -1)))
    spans, busy, opened = [], 0, 0.0
    for moment, change in edges:
        busy += change
        if (busy, change) == (2, 1):
            opened = moment
        elif (busy, change) == (1, -1):
            spans.append((opened, moment))
    return merged(spans)


def length(intervals: Iterable[Interval]) -> float:
    return sum(end - start for start, end in intervals)
