"""Lends idle workers from one test to the next, since starting one takes longer than most tests."""

import os

from gemmscope.runner.gpu_queue import GpuQueue
from gemmscope.runner.worker import Worker

# A worker keeps the values that these had when it started.
_READ_BY_THE_WORKER = ("GEMMSCOPE_LOCK_DIR", "GEMMSCOPE_TEST_LOG")


def _settings():
    return [os.environ.get(name) for name in _READ_BY_THE_WORKER]


class WarmWorkers:
    def __init__(self):
        self._usual, self._idle, self._lent = _settings(), [], set()

    def lend_during(self, monkeypatch):
        monkeypatch.setattr("gemmscope.runner.gpu_queue.Worker", self._lend)
        monkeypatch.setattr(GpuQueue, "close", lambda queue: self._take_back(queue))

    def close(self):
        for worker in self._idle:
            worker.close()

    def _lend(self):
        if _settings() != self._usual:
            return Worker()
        worker = self._idle.pop() if self._idle else Worker()
        self._lent.add(worker)
        return worker

    def _take_back(self, queue):
        worker = queue._worker
        if worker in self._lent and worker._executor and not queue._serving:
            self._idle.append(worker)
        elif worker not in self._idle:
            worker.close()
        self._lent.discard(worker)
