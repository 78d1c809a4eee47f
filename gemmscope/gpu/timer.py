"""The one timer: work is queued behind a blocking kernel, and CUDA events time it once the host releases it."""

import contextlib
import functools
import time
from collections.abc import Sequence

import cupy
import numpy as np

from gemmscope.core.base import MeasurementError
from gemmscope.gpu import delay
from gemmscope.gpu.loader import load_kernel, sm_count
from gemmscope.gpu.protocol import Launch, Span, Step, Stream

BLOCKING_KERNEL = "gemmscope_block"
_TIMEOUT_NS = 2 * 10**9


class NotQueued(MeasurementError):
    """The blocking kernel gave up before the host had queued all the work."""


@functools.cache
def plain_stream(slot: int) -> Stream:
    return cupy.cuda.Stream(non_blocking=True)


def spin(duration_us: float) -> Launch:
    kernel = instrument("gemmscope_spin")
    return lambda stream: kernel((1,), (1,), (np.uint64(duration_us * 1000),), stream=stream)


def l2_evictor() -> Launch:
    zeros = cupy.empty(3 * cupy.cuda.Device().attributes["L2CacheSize"], np.uint8)
    zeros.data.memset(0, zeros.nbytes)
    kernel = instrument("gemmscope_evict_l2")

    def evict(stream: Stream) -> None:
        kernel((8 * sm_count(),), (256,), (zeros, np.uint64(zeros.nbytes // 16)), stream=stream)

    cupy.cuda.runtime.deviceSynchronize()
    warm([Step(plain_stream(0), evict)])
    return evict


def instrument(entry: str) -> cupy.RawKernel:
    return load_kernel("support/instruments.cu", entry)


def warm(steps: Sequence[Step]) -> None:
    """Behind the blocking kernel, a first launch that loads code or allocates would deadlock."""
    for step in steps:
        step.launch(step.stream)
        step.stream.synchronize()


def run(steps: Sequence[Step], *, gated: bool = True) -> list[Span]:
    """Run the steps once and return each one's span."""
    blocked_stream, signals = _blocker()
    released = cupy.cuda.Event()
    brackets = [(cupy.cuda.Event(), cupy.cuda.Event()) for _ in steps]
    delays_us = [step.delay_us for step in steps]
    # A delay is timed by what the work that runs meanwhile leaves idle: an SM, or else a copy engine.
    by_copy = any(step.delay_us < max(delays_us) and not step.host_copy for step in steps)
    copies = delay.timer() if by_copy else None
    if any(delays_us) and not by_copy:
        warm([Step(blocked_stream, spin(0))])
    signals[:] = not gated, 0
    arguments = (np.uint64(signals.ctypes.data), np.uint64(_TIMEOUT_NS))
    instrument(BLOCKING_KERNEL)((1,), (1,), arguments, stream=blocked_stream)
    try:
        released.record(blocked_stream)
        due = copies.events_after(released, delays_us) if copies else _spin_after(released, delays_us, blocked_stream)
        for index, (step, (start, end)) in enumerate(zip(steps, brackets, strict=True)):
            step.stream.wait_event(due[step.delay_us])
            if step.follows:
                step.stream.wait_event(brackets[index - 1][0])
            start.record(step.stream)
            if step.blocks_host:
                signals[0] = 1
            for _ in range(step.repeat):
                step.launch(step.stream)
            end.record(step.stream)
    finally:
        signals[0] = 1
    for _, end in brackets:
        end.synchronize()
    if signals[1]:
        raise NotQueued("the launches could not all be queued ahead within 2 s, so the sample is void")
    if copies and gated:
        copies.correct(max(due), 1000 * cupy.cuda.get_elapsed_time(released, due[max(due)]))
    return [Span(*(1000 * cupy.cuda.get_elapsed_time(released, event) for event in pair)) for pair in brackets]


def run_eagerly(launches: Sequence[tuple[Launch, Stream]]) -> float:
    streams = {stream.ptr: stream for _, stream in launches}.values()
    began = time.perf_counter()
    for launch, stream in launches:
        launch(stream)
    for stream in streams:
        stream.synchronize()
    return 1e6 * (time.perf_counter() - began)


def graph(step: Step) -> Launch:
    step.stream.begin_capture()
    try:
        for _ in range(step.repeat):
            step.launch(step.stream)
    except Exception:
        # Ending a capture that has failed raises too, and would hide the cause.
        with contextlib.suppress(cupy.cuda.runtime.CUDARuntimeError):
            step.stream.end_capture()
        raise
    return step.stream.end_capture().launch


def _spin_after(start: cupy.cuda.Event, delays_us: Sequence[float], stream: Stream) -> dict[float, cupy.cuda.Event]:
    """An event for each delay, on the stream that has just recorded `start`."""
    events: dict[float, cupy.cuda.Event] = {0: start}
    for delay_us in sorted(set(delays_us) - {0}):
        spin(delay_us - max(events))(stream)
        events[delay_us] = stream.record()
    return events


@functools.cache
def _blocker() -> tuple[Stream, np.ndarray]:
    return cupy.cuda.Stream(non_blocking=True), np.frombuffer(cupy.cuda.alloc_pinned_memory(8), np.uint32, 2)
