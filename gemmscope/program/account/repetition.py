"""The steps of a program that marks none: the stretches in which its sequence of kernels repeats."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

# Two stretches are alike if this share of their launches differs, or the larger share while their times agree.
_SAME, _SIMILAR, _SIMILAR_TIME = 0.02, 0.15, 0.25
# Kernels are counted in this many buckets, which tells stretches apart at any number of distinct kernels.
_BUCKETS = 16
_ANCHORS_PER_COUNT = 3
_FEWEST_LAUNCHES = 8
# An outer loop is the step if it adds this share to the loop inside, as an embedding and a head do to the layers.
_OUTER_ADDS = 0.015
# Unless the loop inside runs more often than models have layers, or has more launches than a layer has.
_MOST_LAYERS, _FEW_LAYERS, _MOST_IN_A_LAYER = 130, 8, 100


class _Loop(NamedTuple):
    windows: np.ndarray
    """Rows of first launch and one past the last."""
    launches: int
    time_us: float
    """Both of a typical step."""
    covered_us: float


class _Sequence:
    def __init__(self, kernels: pd.DataFrame) -> None:
        # cuBLAS picks another kernel whenever a size changes.
        self.tokens = pd.factorize(kernels["function"].mask(kernels["kind"] == "gemm", -1))[0]
        rank = np.argsort(np.argsort(-np.bincount(self.tokens), kind="stable"))
        self._counts = np.zeros((len(kernels) + 1, _BUCKETS), np.int32)
        self._counts[np.arange(1, len(kernels) + 1), rank[self.tokens] % _BUCKETS] = 1
        np.cumsum(self._counts, axis=0, out=self._counts)
        self._elapsed = np.r_[0, np.cumsum(kernels["length"].to_numpy())]
        self._shapes = kernels["shape"].to_numpy()

    def loop_from(self, anchors: np.ndarray) -> _Loop | None:
        edges = self._aligned(anchors)
        times, counts = np.diff(self._elapsed[edges]), np.diff(self._counts[edges], axis=0)
        lengths = np.diff(edges)
        typical = _typical(lengths, times)
        differs = np.abs(counts - counts[typical]).sum(axis=1) / lengths[typical]
        ratio = times / (times[typical] or 1)
        is_alike = (differs <= _SAME) | ((differs <= _SIMILAR) & (np.abs(ratio - 1) <= _SIMILAR_TIME))
        windows = np.column_stack([edges[:-1], edges[1:]])[is_alike]
        if len(windows) < 2 or self._shrinks(windows, times[is_alike]):
            return None
        return _Loop(windows, int(lengths[typical]), float(np.median(times[is_alike])), float(times[is_alike].sum()))

    def _aligned(self, anchors: np.ndarray) -> np.ndarray:
        """An anchor lies anywhere in its step, so the edges move to where the last step ends."""
        last, length = anchors[-1], anchors[-1] - anchors[-2]
        tail = self.tokens[last : last + length]
        differing = np.flatnonzero(tail != self.tokens[last - length :][: len(tail)])
        is_ragged = len(set(np.diff(anchors[-4:]).tolist())) > 1 and last + len(tail) == len(self.tokens)
        shift = len(tail) if is_ragged or not len(differing) else differing[0]
        first = max(0, anchors[0] + shift - (anchors[1] - anchors[0]))
        return np.unique(np.r_[first, anchors + shift])

    def _shrinks(self, windows: np.ndarray, times: np.ndarray) -> bool:
        """As the panels of one factorization do."""
        if len(times) < 8:
            return False
        quarters = [np.median(quarter) for quarter in np.array_split(times, 4)]
        early, late = (self._shapes[slice(*windows[place])] for place in (len(windows) // 4, -1))
        return quarters[0] > 2 * quarters[3] and all(np.diff(quarters) < 0) and not np.array_equal(early, late)


def windows(kernels: pd.DataFrame, least_us: float) -> np.ndarray | None:
    """Rows of a step's first kernel and one past its last. None unless the steps hold `least_us` of kernel time."""
    sequence = _Sequence(kernels)
    found = (sequence.loop_from(anchors) for anchors in _anchors(kernels))
    loops = sorted(
        (loop for loop in found if loop and loop.covered_us >= max(least_us, 1e-9) and _is_long(loop, len(kernels))),
        key=lambda loop: (loop.launches, -loop.covered_us),
    )
    if not loops:
        return None
    best = loops[0]
    for loop in loops[1:]:
        if _is_better(loop, best):
            best = loop
    return best.windows


def _is_long(loop: _Loop, launches: int) -> bool:
    """A costly kernel that runs twice among many others makes no loop."""
    return bool(np.diff(loop.windows).sum() >= min(_FEWEST_LAUNCHES, launches / 2))


def _anchors(kernels: pd.DataFrame) -> Iterator[np.ndarray]:
    """Where a kernel occurs, or a pair of them. One that occurs once in each step marks the steps."""
    function = kernels["function"].to_numpy()
    shape = kernels.groupby(["shape", "gemm"], sort=False).ngroup().to_numpy()
    pairs = [tokens * (tokens.max() + 2) + np.r_[-1, tokens[:-1]] + 1 for tokens in (function, shape)]
    for tokens in (function, *pairs):
        order = np.argsort(tokens, kind="stable")
        _, firsts, counts = np.unique(tokens[order], return_index=True, return_counts=True)
        groups = pd.DataFrame({"first": firsts, "count": counts, "last": order[firsts + counts - 1]})
        # Those that still occur at the end are the loop's, not the warm-up's.
        groups = groups[groups["count"] > 1].sort_values("last").groupby("count").tail(_ANCHORS_PER_COUNT)
        for first, count in zip(groups["first"], groups["count"], strict=True):
            yield order[first : first + count]


def _typical(lengths: np.ndarray, times: np.ndarray) -> int:
    """The stretch of median time among those with the median number of launches."""
    median = np.sort(lengths)[(len(lengths) - 1) // 2]
    alike = np.flatnonzero(lengths == median)
    return int(alike[np.argsort(times[alike])[(len(alike) - 1) // 2]])


def _is_better(outer: _Loop, inner: _Loop) -> bool:
    repeats = outer.launches / inner.launches
    if repeats < 1.5 and outer.launches - inner.launches <= _SIMILAR * inner.launches:
        return outer.covered_us > inner.covered_us
    if repeats > _MOST_LAYERS or (repeats >= _FEW_LAYERS and inner.launches > _MOST_IN_A_LAYER):
        return False
    first, last = outer.windows[-1]
    inside = np.clip(inner.windows, first, last)
    launches = np.diff(inside).sum()
    extra_time = 1 - launches / inner.launches * inner.covered_us / len(inner.windows) / (outer.time_us or 1)
    adds = launches < last - first and max(1 - launches / (last - first), extra_time) >= _OUTER_ADDS
    return bool(adds) and outer.covered_us >= (1 - _SIMILAR_TIME) * inner.covered_us
