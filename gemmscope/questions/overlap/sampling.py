"""Overlap: one more run, each stream alone and then together, while the hardware counters are sampled."""

import time
from collections.abc import Sequence

from gemmscope.core.base import Refusal
from gemmscope.core.stream import StreamSpec, launch_order
from gemmscope.gpu.counters import why_unavailable
from gemmscope.gpu.cupti import CuptiUnavailable
from gemmscope.gpu.current import current
from gemmscope.gpu.protocol import Execution, elapsed
from gemmscope.measuring import streams, timeline
from gemmscope.questions.overlap.spec import Counters

_SAMPLES_ACROSS = 200
_MOST_SAMPLES = 4000
# Samples also pile up while sampling starts, while each trace does, and while Python queues the launches.
_START_US = 10_000
_TRACE_US = 5_000
_SPARE = 3


def measure(specs: Sequence[StreamSpec]) -> Counters:
    """Raises Refusal, with the cause and the remedy, where the counters cannot be read."""
    gpu = current()
    where, ready = streams.prepare(specs)
    order, together = launch_order(specs), streams.together(specs, where, ready)
    runs = [*([work.step(place.stream)] for place, work in zip(where, ready, strict=True)), together]
    gpu.warm(together)
    began = time.perf_counter()
    span_us = elapsed(gpu.run(together))
    host_us = _START_US + _TRACE_US * len(runs) + 2e6 * (time.perf_counter() - began)
    whole_us = host_us + sum(work.rough_us for work in ready)
    interval_us = max(span_us / _SAMPLES_ACROSS, _SPARE * whole_us / _MOST_SAMPLES)
    traces = []
    try:
        with gpu.counters(interval_us, _MOST_SAMPLES) as sampler:
            with streams.verifying(ready), sampler.running():
                for steps in runs:
                    traces.append(gpu.trace(steps) or [])
                    # No sample may hold two of these runs.
                    gpu.rest(3 * interval_us)
            if not all(traces):
                raise CuptiUnavailable("CUPTI recorded no kernel")
            *alone, shared = (sampler.read(*_span_ns(trace)) for trace in traces)
    except CuptiUnavailable as error:
        raise Refusal(why_unavailable(error)) from None
    bars = timeline.bars(traces[-1], together, [ready[slot].launches for slot in order])
    return Counters(
        bars=tuple(bar._replace(stream=order[bar.stream]) for bar in bars),
        edges_us=shared.edges_us,
        percent={track: tuple(round(value, 2) for value in values) for track, values in shared.percent.items()},
        tensor_alone=tuple(max(samples.percent["tensor"]) for samples in alone),
    )


def _span_ns(executions: Sequence[Execution]) -> tuple[int, int]:
    return min(execution.start_ns for execution in executions), max(execution.end_ns for execution in executions)
