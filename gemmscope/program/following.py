"""Runs the user's program for `advise`: with the recorder in each process, and the agent in those with PyTorch."""

import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from gemmscope.program import annotating
from gemmscope.program.record import programs
from gemmscope.program.trials import events, reading, starting
from gemmscope.program.trials.events import Event
from gemmscope.program.trials.results import Interruption, StepTime, Trials

_POLL_SECONDS = 0.3
# A launcher of ranks ends by itself once they have, and would report a signal as a failure.
_SECONDS_FOR_A_LAUNCHER = 20
_INTERRUPTED = (128 + signal.SIGINT, 128 + signal.SIGTERM, 128 + signal.SIGHUP)


class Followed(NamedTuple):
    ran: programs.Ran
    trials: Trials | None = None
    untraced_step: StepTime | None = None
    notes: tuple[str, ...] = ()


def run(
    words: Sequence[str],
    *,
    module: bool = False,
    skip: float = 0,
    duration: float = 0,
    stdout: int | None = None,
    compile_limit: float | None = None,
) -> Followed:
    """Remedies are tried only with a `compile_limit`."""
    if compile_limit:
        print(f"gemmscope: {starting.NOTICE}", file=sys.stderr)
    watcher = _Watcher(starting.Progress(compile_limit) if compile_limit else None)
    ran = programs.run(
        words,
        module=module,
        skip=skip,
        duration=duration,
        sampled=True,
        stdout=stdout,
        environment=starting.environment(compile_limit=compile_limit, skip=skip),
        while_running=watcher.poll,
        annotate=annotating.annotate,
    )
    if not compile_limit:
        return Followed(ran, None, reading.untraced_step(watcher.reports), reading.notes(watcher.reports))
    if watcher.done_at:
        ran = _as_ended_well(ran)
    signalled = ran.terminated or ran.status in _INTERRUPTED
    interrupted: Interruption = "duration" if ran.out_of_time else "signal" if signalled else ""
    ending = ran.run.results[0].ending if ran.run else f"exit status {ran.status}"
    return Followed(ran, reading.trials(watcher.reports, ending if ran.status else "", interrupted))


class _Watcher:
    def __init__(self, progress: starting.Progress | None) -> None:
        self._progress, self._polled_at = progress, 0.0
        self.reports: list[Event] = []
        self.done_at = 0.0

    def poll(self, process: subprocess.Popen[bytes], folder: Path) -> None:
        now, is_running = time.monotonic(), process.returncode is None
        if is_running and (not self._progress or now - self._polled_at < _POLL_SECONDS):
            return
        self._polled_at = now
        if not self.done_at:
            self.reports = events.leading(events.by_process(folder))
        if self._progress:
            self._progress.show(self.reports)
        if done := events.last(self.reports, "done"):
            self.done_at = self.done_at or now
            # A shell script would go on to its next command, with the trials' weights.
            patience = _SECONDS_FOR_A_LAUNCHER if done["is_rank"] or done["pid"] == process.pid else 0
            if is_running and now - self.done_at >= patience:
                process.terminate()


def _as_ended_well(ran: programs.Ran) -> programs.Ran:
    if ran.run:
        trace = ran.run.results[0].model_copy(update={"ending": ""})
        ran = ran._replace(run=ran.run.model_copy(update={"results": (trace,)}))
    return ran._replace(status=0)
