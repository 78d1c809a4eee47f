"""What a trace says of the recorder's own effect on the program."""

from collections.abc import Iterator, Sequence

import numpy as np

from gemmscope.core.wording import percent
from gemmscope.program.trace.builder import Timeline
from gemmscope.program.trace.pauses import RECORDER_LAUNCH_US

_LAUNCH_NS = 1000 * RECORDER_LAUNCH_US
# A longer gap is other work on the host: starting up or, where it recurs between known kernels, a part of the loop.
_LONGEST_GAP_NS, _RECURRING = 10**6, 20
_FEWEST_LAUNCHES, _MATTERS = 1000, 0.1


def notes(timelines: Sequence[Timeline]) -> Iterator[str]:
    pauses = [pause for timeline in timelines for pause in timeline.pauses]
    if missed := sum(pause.launches for pause in pauses):
        recorded = sum(len(timeline.kernels) for timeline in timelines)
        is_counted = all(pause.launches for pause in pauses)
        part = percent(recorded / (recorded + missed)) if is_counted else "only some"
        yield f"Recording paused now and then, so as not to slow the program: counts cover {part} of its launches"
    elif not pauses and (added := _added(timelines)) >= _MATTERS:
        yield f"Recording slows the host, and may account for up to {percent(added)} of this loop's time"


def _added(timelines: Sequence[Timeline]) -> float:
    """Of the busiest process's time, the part in which the GPU may have waited for the recorder."""
    kernels = max((timeline.kernels for timeline in timelines), key=len).sort_values("start_ns")
    if len(kernels) < _FEWEST_LAUNCHES:
        return 0
    starts, reach = kernels["start_ns"].to_numpy(), np.maximum.accumulate(kernels["end_ns"].to_numpy())
    gaps = (starts[1:] - reach[:-1]).clip(0)
    # A kernel that was queued long before it began was not held up by its launch.
    is_waited_for = (starts - kernels["launched_ns"].to_numpy() < 10 * _LAUNCH_NS) & ~kernels["graphed"].to_numpy()
    added_ns = np.minimum(gaps, _LAUNCH_NS)[is_waited_for[1:]].sum()
    is_long = gaps > _LONGEST_GAP_NS
    in_the_loop = gaps[is_long & kernels["function"].duplicated().to_numpy()[1:]]
    host_ns = len(in_the_loop) * np.median(in_the_loop) if len(in_the_loop) >= _RECURRING else 0
    return float(added_ns / max(reach[-1] - starts[0] - gaps[is_long].sum() + host_ns, 1))
