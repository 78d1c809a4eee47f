"""The instruments on the current CUDA device, as the one object that measurements use."""

import functools
import os
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager

import cupy
from cuda.core import StreamOptions

from gemmscope.core.conditions import Card
from gemmscope.core.kernel import COPY_NAMES, KernelInfo
from gemmscope.gpu import ahead, counters, cupti, device, evidence, green, neighbours, telemetry, timer
from gemmscope.gpu.protocol import Build, Execution, Launch, Step, Stream

# The driver clamps this to the highest priority that the GPU has.
_HIGHEST_PRIORITY = -100


class CudaGpu:
    warm = staticmethod(timer.warm)
    run = staticmethod(timer.run)
    spin = staticmethod(timer.spin)
    l2_evictor = staticmethod(timer.l2_evictor)
    graph = staticmethod(timer.graph)
    load = staticmethod(telemetry.load)
    partitions = staticmethod(green.parts)
    partition_sizes = staticmethod(green.sizes)

    @property
    def card(self) -> Card:
        return device.card(cupy.cuda.Device().id)

    def stream(
        self, slot: int, *, high_priority: bool = False, blocking: bool = False, partition: green.Part | None = None
    ) -> Stream:
        return _stream(slot, high_priority, blocking, partition)

    def legacy_stream(self) -> Stream:
        return cupy.cuda.Stream.null

    def run_eagerly(self, launches: Sequence[tuple[Launch, Stream]]) -> float:
        evidence.wait_until_idle()
        return timer.run_eagerly(launches)

    def trace(self, steps: Sequence[Step]) -> list[Execution] | None:
        try:
            with cupti.capture(copies=True) as records:
                timer.run(steps)
        except cupti.CuptiUnavailable:
            return None
        blocking = [record.correlation for record in records if record.symbol == timer.BLOCKING_KERNEL]
        if not blocking:
            return None

        executions: list[Execution] = [*records, *(copy for copy in records.copies if copy.kind != "memset")]
        executions.sort(key=lambda execution: (execution.correlation, execution.start_ns))
        queued = [execution for execution in executions if execution.correlation > blocking[-1]]
        if any(step.delay_us for step in steps) and queued:
            # What times the delays comes first, on a stream that no step has.
            return [execution for execution in queued if execution.stream != queued[0].stream]
        return queued

    def compile_all(self, builds: Sequence[Build]) -> None:
        ahead.compile_all(builds, self.card, len(os.sched_getaffinity(0)))

    def read_ahead(self, executions: Sequence[Execution]) -> None:
        evidence.prepare(execution for execution in executions if isinstance(execution, cupti.Record))

    def describe(self, execution: Execution) -> KernelInfo:
        if isinstance(execution, cupti.Record):
            return evidence.describe(execution)
        memory = "" if execution.kind in ("d2d", "p2p") else " (pageable)" if execution.pageable else " (pinned)"
        name = f"Memcpy {COPY_NAMES[execution.kind]}{memory}"
        nothing = {"grid": (1, 1, 1), "block": (1, 1, 1), "registers": 0, "shared_bytes": 0}
        return KernelInfo.model_validate({"name": name, "copied_bytes": execution.bytes} | nothing)

    def synchronize(self) -> None:
        cupy.cuda.runtime.deviceSynchronize()

    def rest(self, duration_us: float) -> None:
        neighbours.watch.rest(duration_us / 1e6)

    def counters(self, interval_us: float, most_samples: int) -> AbstractContextManager[counters.Sampler]:
        # A probe would show in the samples.
        neighbours.watch.keep_rests_idle()
        return counters.sampler(cupy.cuda.Device().id, interval_us, most_samples)

    def free_memory(self) -> None:
        cupy.get_default_memory_pool().free_all_blocks()
        if torch := sys.modules.get("torch"):
            torch.cuda.empty_cache()


@functools.cache
def _stream(slot: int, high_priority: bool, blocking: bool, partition: green.Part | None) -> Stream:
    if partition:
        highest = cupy.cuda.Stream(priority=_HIGHEST_PRIORITY).priority if high_priority else None
        return cupy.cuda.Stream.from_external(partition.context.create_stream(StreamOptions(priority=highest)))
    if high_priority or blocking:
        return cupy.cuda.Stream(non_blocking=not blocking, priority=_HIGHEST_PRIORITY if high_priority else 0)
    return timer.plain_stream(slot)
