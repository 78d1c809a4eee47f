"""The arithmetic on timestamps, against counting nanosecond by nanosecond."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from gemmscope.core.timestamps import StreamTimestamps, Tiles
from gemmscope.measuring import residency
from tests.fakes.overlap import tiles

SMS, NANOSECONDS = 3, 40
_TILE = st.tuples(st.integers(0, SMS - 1), st.integers(0, 29), st.integers(0, 10), st.integers(0, 10**11))
LANES = st.lists(_TILE, min_size=1, max_size=8).map(lambda rows: Tiles(*np.array(rows).T))


def busy(spec):
    grid = np.zeros((SMS, NANOSECONDS), bool)
    for sm, start, end in zip(spec.sm, spec.start_ns, spec.end_ns, strict=True):
        grid[sm, start:end] = True
    return grid


@given(LANES, LANES)
def test_shared_time_and_owners(first, second):
    a, b = busy(first), busy(second)
    seen = residency.residency([first, second])
    assert (seen.time_ns(0), seen.time_ns(1), seen.shared_ns) == (a.sum(), b.sum(), (a & b).sum())
    assert seen.shared_share == (a & b).sum() / max(1, min(a.sum(), b.sum()))
    assert residency.overlap_ns(first, second) == (a.any(axis=0) & b.any(axis=0)).sum()
    expected = np.select([a & b, a, b], [residency.SHARED, 0, 1], residency.IDLE)
    assert (seen.owners(np.arange(SMS), np.arange(NANOSECONDS)) == expected).all()


def test_waves_tail_fill_and_clock():
    slot = Tiles(
        sm=np.array([0, 1, 0]),
        start_ns=np.array([0, 10, 100]),
        duration_ns=np.array([100, 90, 100]),
        cycles=np.array([150, 135, 150]),
    )
    assert residency.waves(slot, launches=1) == 1.5
    assert residency.idle_tail([slot], sm_count=2) == 0.25
    assert residency.fill_ns(slot) == 10
    assert residency.clock_mhz([slot]) == 1500


def test_a_timer_too_coarse_for_the_tiles_gives_no_clock():
    assert residency.clock_mhz([tiles(tile_us=0)]) is None


@given(LANES)
def test_timestamps_survive_a_run_file(spec):
    assert np.array_equal(
        StreamTimestamps.model_validate_json(StreamTimestamps.pack(spec).model_dump_json()).tiles, spec
    )


@pytest.mark.parametrize("change", [{"count": 529}, {"count": 10**9}, {"packed": "AAAA"}, {"packed": "é"}])
def test_damaged_timestamps_are_refused(change):
    with pytest.raises(ValidationError):
        StreamTimestamps(**StreamTimestamps.pack(tiles()).model_dump() | change)


def test_a_stamp_cannot_ask_for_a_picture_of_any_size():
    with pytest.raises(ValidationError, match="out of range"):
        StreamTimestamps.pack(tiles([10**9]))
