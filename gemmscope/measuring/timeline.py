"""When each kernel and copy of some steps really ran."""

from collections.abc import Sequence
from typing import Literal

from gemmscope.core.base import MeasurementError
from gemmscope.core.stream import Bar
from gemmscope.gpu.current import current
from gemmscope.gpu.protocol import Execution, Step

Source = Literal["cupti", "events"]


def record(steps: Sequence[Step], kernel_counts: Sequence[int], tries: int = 1) -> tuple[Source, tuple[Bar, ...]]:
    """Trace the steps `tries` times and keep the run of median length. A bar's stream is its step's index.

    `kernel_counts` says how many kernels and copies one launch of each step runs. Where CUPTI gives no records,
    a bar is a step's event bracket.
    """
    gpu, timelines = current(), []
    for _ in range(tries):
        if (executions := gpu.trace(steps)) is None:
            return "events", _from_zero([Bar(index, 0, *span) for index, span in enumerate(gpu.run(steps))])
        timelines.append(bars(executions, steps, kernel_counts))
    return "cupti", sorted(timelines, key=lambda timeline: max(bar.end for bar in timeline))[tries // 2]


def bars(records: Sequence[Execution], steps: Sequence[Step], kernel_counts: Sequence[int]) -> tuple[Bar, ...]:
    """The records of one run of the steps, in time since the first of them started."""
    owners = [
        (index, kernel)
        for index, (step, count) in enumerate(zip(steps, kernel_counts, strict=True))
        for _ in range(step.repeat)
        for kernel in range(count)
    ]
    if len(records) != len(owners):
        raise MeasurementError(
            f"CUPTI recorded {len(records)} kernels and copies where {len(owners)} were expected: "
            "work must launch the same kernels at every call"
        )
    zero = min(record.start_ns for record in records)
    return tuple(
        Bar(*owner, (record.start_ns - zero) / 1000, (max(record.end_ns, record.start_ns + 1) - zero) / 1000)
        for owner, record in zip(owners, records, strict=True)
    )


def _from_zero(bars: Sequence[Bar]) -> tuple[Bar, ...]:
    first = min(bar.start for bar in bars)
    return tuple(bar._replace(start=round(bar.start - first, 3), end=round(bar.end - first, 3)) for bar in bars)
