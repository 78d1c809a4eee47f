"""One GPU with its worker. Jobs take turns, a point at a time, which gives progress, partial results and fairness."""

import collections
import threading
import time
from typing import Any

from gemmscope.core.base import MeasurementError, Refusal
from gemmscope.core.conditions import Card
from gemmscope.core.interruption import Interrupted
from gemmscope.core.run import Failure, Spec
from gemmscope.runner.job import Job
from gemmscope.runner.lock import WAIT_SECONDS, Busy, this_process
from gemmscope.runner.worker import Abandoned, Worker


class GpuQueue:
    def __init__(self, index: int, card: Card, worker: Worker) -> None:
        self.index = index
        self.card = card
        self._worker = worker
        self._queue: collections.deque[Job] = collections.deque()
        self._serving: threading.Thread | None = None
        self._guard = threading.Lock()

    def submit(self, spec: Spec) -> Job:
        job = Job(spec)
        with self._guard:
            job.waiting = self._serving is not None
            self._queue.append(job)
            if self._serving is None:
                self._serving = threading.Thread(target=self._serve, name=f"gpu-{self.index}", daemon=True)
                self._serving.start()
        return job

    def stop(self, job: Job, grace_seconds: float = 0.7) -> None:
        """Stop a job at once if it is only waiting, and otherwise after its next sample."""
        job.stop(grace_seconds)
        with self._guard:
            if job in self._queue:
                self._queue.remove(job)
                job.end()

    def close(self) -> None:
        self._worker.close()

    def _serve(self) -> None:
        job = None
        while job := self._next_job(job):
            try:
                self._take_turn(job)
            except (Interrupted, Abandoned):
                job.end()
            except Exception as error:
                job.end(error)

    def _next_job(self, last: Job | None) -> Job | None:
        with self._guard:
            if last and last.active:
                if last.stopped:
                    last.end()
                else:
                    last.waiting = bool(self._queue)
                    self._queue.append(last)
            if not self._queue:
                self._serving = None
                return None
            return self._queue.popleft()

    def _take_turn(self, job: Job) -> None:
        job.waiting = False
        if job.run is None:
            job.begin(self._call(job, "conditions"))
        if job.active and not job.stopped:
            point = job.next_point()
            try:
                outcomes, reading = self._call(job, "measure", job.question.experiment.__name__, point)
            except (Refusal, MeasurementError) as error:
                failure = Failure(subject=str(point), message=str(error), refused=isinstance(error, Refusal))
                outcomes, reading = [failure], None
            job.record(outcomes, reading)

    def _call(self, job: Job, function: str, *arguments: object) -> Any:
        """In the worker, once no other process has the GPU."""
        lock = self.card.uuid, this_process(job.question.name)

        def overdue() -> bool:
            # A call that has not come back as busy by now has the GPU.
            if time.monotonic() > asked + 2 * WAIT_SECONDS:
                job.waiting, job.holder = False, ""
            return job.overdue

        while not job.stopped:
            asked = time.monotonic()
            try:
                outcome = self._worker.call(
                    function, self.index, *arguments, abandon=overdue, lock=lock, interrupt=lambda: job.stopped
                )
            except Busy as busy:
                job.waiting, job.holder = True, str(busy)
            else:
                job.waiting, job.holder = False, ""
                return outcome
        raise Abandoned


def open_queues() -> list[GpuQueue]:
    """A queue for each GPU that CUDA can see. Raises MeasurementError where there is none."""
    # The worker that lists the GPUs has CuPy loaded by then, so the first GPU's queue keeps it.
    first = Worker()
    cards = first.call("cards")
    return [GpuQueue(index, card, Worker() if index else first) for index, card in enumerate(cards)]
