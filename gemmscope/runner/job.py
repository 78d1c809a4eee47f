"""One spec on its way to becoming a run."""

import threading
import time
from collections.abc import Sequence
from datetime import UTC, datetime

from gemmscope.core import user_file
from gemmscope.core.base import Frozen, MeasurementError
from gemmscope.core.conditions import Conditions, Reading
from gemmscope.core.run import Failure, Run, Spec


class Job:
    """The GPU queue's thread writes it; any other thread may read it and stop it."""

    def __init__(self, spec: Spec) -> None:
        # It imports pandas and Plotly, for which the search for GPUs should not wait.
        from gemmscope import catalog

        self.spec = spec
        self.question = catalog.question_for(spec)
        self.run: Run | None = None
        """What has been measured so far."""
        self.error: Exception | None = None
        """What kept the job from starting or going on. A failed point is in the run instead."""
        self.waiting = False
        """Whether other measurements are ahead of this one."""
        self.holder = ""
        """Who has the GPU, while this job waits for another process."""
        self._points: Sequence[Frozen] = ()
        self._measured = 0
        self._kill_at: float | None = None
        self._ended = threading.Event()

    @property
    def active(self) -> bool:
        return not self._ended.is_set()

    @property
    def stopped(self) -> bool:
        return self._kill_at is not None

    @property
    def overdue(self) -> bool:
        """Stopped, and its point has had its time to end by itself."""
        return self._kill_at is not None and time.monotonic() > self._kill_at

    @property
    def progress(self) -> tuple[int, int]:
        """Points measured, and points known so far."""
        return self._measured, len(self._points)

    def stop(self, grace_seconds: float = 0.7) -> None:
        """Measure no further point. The worker is killed only if this job's own point outlasts the grace."""
        self._kill_at = time.monotonic() + grace_seconds

    def wait(self, seconds: float | None = None) -> bool:
        return self._ended.wait(seconds)

    def outcome(self) -> Run:
        """The run of a job that has ended. Raises what kept it from having one."""
        if self.error:
            raise self.error
        if self.run is None:
            raise MeasurementError("stopped before anything was measured")
        return self.run

    def begin(self, conditions: Conditions) -> None:
        now = datetime.now(UTC).replace(microsecond=0)
        file = user_file.name_if_used(self.spec.arguments())
        self.run = self.question.run_type(created=now, spec=self.spec.safe(), conditions=conditions, user_file=file)
        self._advance(self.run)

    def next_point(self) -> Frozen:
        return self._points[self._measured]

    def record(self, outcomes: Sequence[Frozen], reading: Reading | None) -> None:
        assert self.run
        failures = tuple(outcome for outcome in outcomes if isinstance(outcome, Failure))
        results = tuple(outcome for outcome in outcomes if not isinstance(outcome, Failure))
        grown = {
            "failures": self.run.failures + failures,
            "readings": self.run.readings + ((reading,) if reading else ()),
        }
        self._measured += 1
        self._advance(self.run.extended(results).model_copy(update=grown))

    def end(self, error: Exception | None = None) -> None:
        self.error = error
        self.waiting, self.holder = False, ""
        self._ended.set()

    def _advance(self, run: Run) -> None:
        # Results may call for further points, so the experiment is asked again whenever its list runs out.
        if self._measured == len(self._points):
            self._points = self.question.experiment.points(run)
        self.run = run.model_copy(update={"complete": self._measured >= len(self._points)})
        if self.run.complete:
            self.end()
