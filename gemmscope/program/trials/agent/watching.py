"""The script of a plain `advise`: record a few steps, some of them under the profiler, and time the next ones."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Generator
from typing import Any

from . import device, recorder
from .session import Script, Session, Step

_LONG_STEP_MS = 1000
_FEWEST_RECORDED, _MOST_RECORDED, _RECORDED_MS = 2, 20, 200
_MOST_COMPILING_STEPS, _MOST_TIMED, _MOST_MARKED, _MARKS_AT_ONCE = 50, 32, 20_000, 16


def watch(session: Session) -> Script:
    try:
        usual = yield from record_steps(session)
        yield from _time_steps(session, usual)
    finally:
        session.recorder.record(recorder.SAMPLES)
    yield from _mark_steps(session, usual)


def record_steps(session: Session, agreed: Callable[[bool], bool] = bool) -> Generator[None, Step, Step]:
    """Returns a usual step. `agreed` makes one decision of the ranks' own, where they must stay in lockstep."""
    for _ in range(_MOST_COMPILING_STEPS):
        usual = yield from _one_step(session, "steady")
        if agreed(not usual.compiled):
            break
    steps = 1 if agreed(usual.host_ms > _LONG_STEP_MS) else 2
    profiling = session.profiler.start(steps * usual.host_ms)
    for _ in range(steps):
        yield from _one_step(session, "profiled" if profiling else "steady")
    session.profiler.stop()
    # Writing the profile has kept the GPU waiting.
    yield from _one_step(session, "disturbed" if profiling else "steady")
    recorded_ms = 0.0
    for count in range(1, _MOST_RECORDED + 1):
        step = yield from _one_step(session, "steady")
        recorded_ms += step.host_ms
        # An evaluation adds calls to a step.
        usual = min(step, usual, key=lambda step: len(step.calls))
        if agreed(count >= _FEWEST_RECORDED and recorded_ms >= _RECORDED_MS):
            break
    # The recorder is paused next, and would lose the kernels that are still queued.
    recorded_ms += device.wait_for(device.mark())
    # One step's time on the host says little, since the host runs ahead of the GPU and then waits.
    return usual._replace(host_ms=recorded_ms / count)


def _one_step(session: Session, kind: str) -> Generator[None, Step, Step]:
    session.recorder.record_in_the_next_step(recorder.ALL, _LONG_STEP_MS + session.last_step_ms)
    step = yield
    session.channel.send("steps", ends=[(step.end_ns, "warm_up" if step.compiled else kind)])
    return step


def _time_steps(session: Session, usual: Step) -> Script:
    """Nothing is recorded and the host never waits for the GPU, so the program runs as it would alone."""
    pending: deque[tuple[Any, Any]] = deque()
    samples: list[float] = []

    def report() -> None:
        while pending and device.reached(pending[0][1]):
            samples.append(device.ms_between(*pending.popleft()))
        session.channel.send("timed", samples=samples)

    session.recorder.record_in_the_next_step(recorder.NONE, usual.host_ms)
    began = None
    try:
        for count in range(_MOST_TIMED + 1):
            step = yield
            if not session.recorder.record_in_the_next_step(recorder.NONE, usual.host_ms):
                break
            ended = device.mark()
            if began and step.is_like(usual):
                pending.append((began, ended))
            began = ended
            # The program may be killed at any time.
            if count & (count - 1) == 0:
                report()
    finally:
        report()


def _mark_steps(session: Session, usual: Step) -> Script:
    step = yield
    ends = [(step.end_ns, "disturbed")]
    try:
        for _ in range(_MOST_MARKED):
            step = yield
            ends.append((step.end_ns, "steady" if step.is_like(usual) else "disturbed"))
            if len(ends) == _MARKS_AT_ONCE:
                session.channel.send("steps", ends=ends)
                ends = []
    finally:
        session.channel.send("steps", ends=ends)
