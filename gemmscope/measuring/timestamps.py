"""Builds of our kernels that write in-kernel timestamps for each tile, and reading those."""

from collections.abc import Sequence

import numpy as np

from gemmscope.core.base import Refusal
from gemmscope.core.timestamps import MOST_TILES, Tiles
from gemmscope.measuring import streams
from gemmscope.work.protocol import Timestamped
from gemmscope.work.ready import Checked, check


def with_timestamps(ready: Checked, launches: int, place: streams.Place) -> Checked:
    """A build that keeps the timestamps of its latest launches, checked like any other. Other work stays as it is."""
    if not isinstance(ready.work, Timestamped):
        return ready
    if (tiles := ready.work.tiles * launches) > MOST_TILES:
        raise Refusal(f"{ready.spec} would time {tiles:,} tiles, and the limit for a stream is {MOST_TILES:,}")
    return check(ready.spec, ready.work.with_timestamps(launches), place.stream)


def read(gemms: Sequence[Checked]) -> list[Tiles | None]:
    """The tiles that such builds ran last, in time since the first of them all."""
    records = {
        slot: ready.work.read_timestamps() for slot, ready in enumerate(gemms) if isinstance(ready.work, Timestamped)
    }
    zero = min(tiles["start_ns"].min() for tiles in records.values())
    return [_tiles(records[slot], zero) if slot in records else None for slot in range(len(gemms))]


def _tiles(records: np.ndarray, zero_ns: int) -> Tiles:
    records = records[np.argsort(records["start_ns"], kind="stable")]
    start = records["start_ns"]
    return Tiles(records["sm"].astype(np.int64), start - zero_ns, records["end_ns"] - start, records["cycles"])
