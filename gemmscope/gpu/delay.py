"""Delays timed by a copy engine.

Beside a GEMM, a spinning kernel would need a place on an SM, so it would either wait for the GEMM or hold it up.
"""

import functools
from collections.abc import Collection

import cupy

from gemmscope.core.base import Refusal
from gemmscope.core.conditions import MOST_LAUNCHES

# Small enough to leave most of the L2 cache alone.
_CHUNK_BYTES = 8 * 2**20
_CALIBRATION_CHUNKS = 4
# Every delay ends about this late, so a short one says little about the rate.
_LAG_US, _SHORTEST_TO_LEARN_FROM_US = 10, 100
# A delay that waited behind another copy must not take the rate towards zero.
_SLOWEST, _FASTEST = 1 / 8, 2


class Timer:
    """Copies to the host that last as long as was asked, and some microseconds more."""

    def __init__(self) -> None:
        self._stream = cupy.cuda.Stream(non_blocking=True)
        self._source = cupy.cuda.Memory(_CHUNK_BYTES)
        self._target = cupy.cuda.alloc_pinned_memory(_CHUNK_BYTES)
        self._bytes_per_us = self._calibrated = max(self._rate() for _ in range(3))

    def events_after(self, start: cupy.cuda.Event, delays_us: Collection[float]) -> dict[float, cupy.cuda.Event]:
        """An event for each delay. One stream serves them all, since copies at the same time slow each other."""
        # Short delays could never undo a correction that a disturbed run made.
        rate = self._bytes_per_us if max(delays_us) >= _SHORTEST_TO_LEARN_FROM_US else self._calibrated
        longest_us = MOST_LAUNCHES * _CHUNK_BYTES / rate
        if max(delays_us) > longest_us:
            raise Refusal(f"this GPU's copy engine can time a delay of {longest_us:,.0f} µs at most")
        events: dict[float, cupy.cuda.Event] = {0: start}
        self._stream.wait_event(start)
        for delay_us in sorted(set(delays_us) - {0}):
            self._copy(round((delay_us - max(events)) * rate))
            events[delay_us] = self._stream.record()
        return events

    def correct(self, asked_us: float, took_us: float) -> None:
        """Follow the copies' rate, which changes with the load on the host."""
        if asked_us >= _SHORTEST_TO_LEARN_FROM_US:
            rate = self._bytes_per_us * asked_us / max(took_us - _LAG_US, 1)
            self._bytes_per_us = min(max(rate, _SLOWEST * self._calibrated), _FASTEST * self._calibrated)

    def _copy(self, size: int) -> None:
        runtime = cupy.cuda.runtime
        for done in range(0, size, _CHUNK_BYTES):
            length = min(_CHUNK_BYTES, size - done)
            runtime.memcpyAsync(
                self._target.ptr, self._source.ptr, length, runtime.memcpyDeviceToHost, self._stream.ptr
            )

    def _rate(self) -> float:
        size = _CALIBRATION_CHUNKS * _CHUNK_BYTES
        start, end = cupy.cuda.Event(), cupy.cuda.Event()
        # The first copy keeps the engine busy while the timed one is queued.
        for event in (start, end):
            self._copy(size)
            event.record(self._stream)
        end.synchronize()
        return size / (1000 * cupy.cuda.get_elapsed_time(start, end))


@functools.cache
def timer() -> Timer:
    """The first call allocates and waits, so it must not come behind the blocking kernel."""
    return Timer()
