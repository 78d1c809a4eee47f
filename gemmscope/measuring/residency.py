"""What the timestamps show: who was on each SM at each moment, and at which clock."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gemmscope.core.timestamps import Tiles

IDLE, SHARED = -1, -2
# The SMs' times are laid end to end this far apart, so that one sort handles them all.
_SM_STRIDE_NS = 2**42


class Residency(NamedTuple):
    """Stretches of one SM's time in which no tile starts or ends. Some have no length."""

    begin: np.ndarray
    """Ascending: the SM's number times the stride, plus nanoseconds."""
    length_ns: np.ndarray
    blocks: np.ndarray
    """By stream and stretch, the tiles in progress."""

    def time_ns(self, slot: int) -> int:
        """SM time in which the stream had a tile in progress."""
        return int(self.length_ns[self.blocks[slot] > 0].sum())

    @property
    def shared_ns(self) -> int:
        return int(self.length_ns[(self.blocks > 0).sum(axis=0) > 1].sum())

    @property
    def shared_share(self) -> float:
        """Of the SM time of all streams but the longest, which for two is the shorter one's."""
        others = sum(sorted(map(self.time_ns, range(len(self.blocks))))[:-1])
        return self.shared_ns / others if others else 0.0

    def owners(self, sms: np.ndarray, moments_ns: np.ndarray) -> np.ndarray:
        """By SM and moment: the stream that had the SM to itself, or IDLE, or SHARED."""
        present = self.blocks > 0
        states = np.select([present.sum(axis=0) > 1, present.any(axis=0)], [SHARED, present.argmax(axis=0)], IDLE)
        wanted = sms[:, None] * _SM_STRIDE_NS + moments_ns.astype(np.int64)
        return np.append(IDLE, states)[np.searchsorted(self.begin, wanted, side="right")]


def residency(streams: Sequence[Tiles]) -> Residency:
    edges = [tiles.sm * _SM_STRIDE_NS + moments for tiles in streams for moments in (tiles.start_ns, tiles.end_ns)]
    begin = np.sort(np.concatenate(edges))
    passed = np.array([np.searchsorted(np.sort(times), begin, side="right") for times in edges], np.int32)
    return Residency(begin, np.diff(begin, append=begin[-1]), passed[0::2] - passed[1::2])


def span_ns(streams: Sequence[Tiles]) -> int:
    return max(1, *(int(tiles.end_ns.max()) for tiles in streams))


def overlap_ns(first: Tiles, second: Tiles) -> int:
    """The time in which both had a tile in progress, on whichever SMs."""
    return residency([tiles._replace(sm=np.zeros_like(tiles.sm)) for tiles in (first, second)]).shared_ns


def sms_used(tiles: Tiles) -> int:
    return len(np.unique(tiles.sm))


def waves(tiles: Tiles, launches: int) -> float:
    """A launch's tiles over those that the stream had in progress at its fullest."""
    return len(tiles.sm) / launches / max(1, _in_progress(tiles)[1].max())


def fill_ns(tiles: Tiles) -> int:
    """From a launch's first tile until as many are in progress as ever will be."""
    moments, counts = _in_progress(tiles)
    return int(moments[counts.argmax()] - moments[0])


def idle_tail(streams: Sequence[Tiles], sm_count: int) -> float:
    """The share of the GPU's SM time that comes after each SM's last tile. An unused SM is all tail."""
    last = np.zeros(max(sm_count, *(int(tiles.sm.max()) + 1 for tiles in streams)), np.int64)
    for tiles in streams:
        np.maximum.at(last, tiles.sm, tiles.end_ns)
    return float(1 - last.sum() / (sm_count * span_ns(streams)))


def clock_mhz(streams: Sequence[Tiles]) -> float | None:
    """The mean clock over the time in which any tile ran. None if the timer is too coarse for these tiles."""
    tiles = Tiles(*map(np.concatenate, zip(*streams, strict=True)))
    moments, counts = _in_progress(tiles)
    # A tile counts for as much of that time as it does not share with others.
    own_ns = np.append(0, np.cumsum(np.diff(moments) / np.maximum(counts[:-1], 1)))
    weights = own_ns[np.searchsorted(moments, tiles.end_ns)] - own_ns[np.searchsorted(moments, tiles.start_ns)]
    if not weights.any():
        return None
    return round(1000 * float(np.average(tiles.cycles / np.maximum(tiles.duration_ns, 1), weights=weights)), 1)


def _in_progress(tiles: Tiles) -> tuple[np.ndarray, np.ndarray]:
    """Each moment at which a tile starts or ends, and how many run on the whole GPU from then on."""
    moments = np.sort([tiles.start_ns, tiles.end_ns], axis=None)
    started, ended = (
        np.searchsorted(np.sort(times), moments, side="right") for times in (tiles.start_ns, tiles.end_ns)
    )
    return moments, started - ended
