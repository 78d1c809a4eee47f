"""A simulated GPU behind the Gpu protocol, on which the real experiments run.

Launching records a Kernel on the stream. A scheduler from tests.fakes.scheduling says when each step starts.
"""

import contextlib
import dataclasses
import itertools
from typing import NamedTuple

from gemmscope.core.base import Refusal
from gemmscope.core.kernel import KernelInfo, Load
from gemmscope.gpu.counters import Samples
from gemmscope.gpu.cupti import CuptiUnavailable
from gemmscope.gpu.protocol import Span, Step, elapsed
from tests.fakes import made_up, scheduling

# Runs differ a little, in a way that repeats: any seven in a row have the true time as their median.
_JITTER = [1 + 0.001 * step for step in range(-3, 4)]


class Kernel(NamedTuple):
    info: KernelInfo
    us: float
    work: object = None


class Record(NamedTuple):
    kernel: Kernel
    start_ns: int
    end_ns: int
    stream: int


class Partition(NamedTuple):
    sms: int


@dataclasses.dataclass(eq=False)
class Stream:
    high_priority: bool = False
    partition: Partition | None = None
    launched: list = dataclasses.field(default_factory=list)


class FakeGpu:
    def __init__(self, card, schedule):
        self.card = card
        self.schedule = schedule
        self.launch_us = 10
        """What a launch costs the host."""
        self.has_cupti = True
        self.has_counters = True
        self.history = []
        """The kernels of each run."""
        self._streams = {}
        self._jitters = {}

    def stream(self, slot, *, high_priority=False, blocking=False, partition=None):
        return self._streams.setdefault((slot, high_priority, blocking, partition), Stream(high_priority, partition))

    def legacy_stream(self):
        return self.stream("legacy")

    def partitions(self, counts):
        if any(count % 4 for count in counts):
            raise Refusal("the nearest that the driver grants: 8 + 124")
        return [Partition(sms) for sms in (*counts, self.card.sm_count - sum(counts)) if sms > 0]

    def partition_sizes(self):
        return list(range(8, self.card.sm_count, 8))

    def warm(self, steps):
        for step in steps:
            self._launch(step._replace(repeat=1))

    def run(self, steps, *, gated=True):
        queues, spans = self._play(steps)
        same = tuple(
            (id(step.stream), *(kernel.us for kernel in queue)) for step, queue in zip(steps, queues, strict=True)
        )
        jitter = next(self._jitters.setdefault(same, itertools.cycle(_JITTER)))
        if self.schedule is scheduling.in_waves:
            return spans
        return [Span(start * jitter, end * jitter) for start, end in spans]

    def run_eagerly(self, launches):
        """No faster than queued ahead, nor than the host can launch."""
        steps = {}
        for launch, stream in launches:
            step = steps.setdefault((launch, stream), Step(stream, launch, 0, follows=bool(steps)))
            steps[launch, stream] = step._replace(repeat=step.repeat + 1)
        return max(elapsed(self.run(list(steps.values()))), self.launch_us * len(launches))

    def trace(self, steps):
        records = []
        for step, queue, (start, end) in zip(steps, *self._play(steps), strict=True):
            start = max(start, end - sum(kernel.us for kernel in queue))
            for kernel in queue:
                records.append(Record(kernel, round(1000 * start), round(1000 * (start + kernel.us)), id(step.stream)))
                if began := getattr(kernel.work, "began", None):
                    began(start)
                start += kernel.us
        return records if self.has_cupti else None

    def compile_all(self, builds):
        pass

    def read_ahead(self, executions):
        pass

    def describe(self, execution):
        return execution.kernel.info

    def spin(self, duration_us):
        return lambda stream: stream.launched.append(Kernel(made_up.kernel("spin", "no"), duration_us + 4))

    def l2_evictor(self):
        return lambda stream: stream.launched.append(Kernel(made_up.kernel("evict", "no"), 50))

    def graph(self, step):
        captured = self._launch(step)
        return lambda stream: stream.launched.extend(captured)

    def synchronize(self):
        pass

    def rest(self, duration_us):
        pass

    def load(self):
        return Load(clock_mhz=1700, power_w=600)

    @contextlib.contextmanager
    def counters(self, interval_us, most_samples):
        if not self.has_counters:
            raise CuptiUnavailable("CUPTI_ERROR_INSUFFICIENT_PRIVILEGES")
        yield _Sampler(self)

    def free_memory(self):
        pass

    def _launch(self, step):
        for _ in range(step.repeat):
            step.launch(step.stream)
        queue, step.stream.launched = step.stream.launched, []
        return queue

    def _play(self, steps):
        queues = [self._launch(step) for step in steps]
        self.history.append(list(itertools.chain(*queues)))
        return queues, self.schedule(steps, queues)


class _Sampler:
    """The tensor pipe is 80% active while a run's first kernel is a tensor-core one."""

    def __init__(self, gpu):
        self._gpu = gpu

    @contextlib.contextmanager
    def running(self):
        first = len(self._gpu.history)
        yield
        self._runs = iter(self._gpu.history[first:])

    def read(self, start_ns, end_ns):
        tensor_us = sum(kernel.us for kernel in next(self._runs) if kernel.info.tensor.answer == "yes")
        length_us = (end_ns - start_ns) / 1000
        edges = [length_us * (step / 15) for step in range(-1, 17)]
        tensor = [80 * (0 <= edge < tensor_us) for edge in edges[:-1]]
        return Samples(tuple(edges), {"tensor": tensor, "issue": [50 * (0 <= edge < length_us) for edge in edges[:-1]]})
