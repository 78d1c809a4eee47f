"""Overlap: the streams' work run back to back and together, interleaved."""

from collections.abc import Sequence

from gemmscope.core import stats
from gemmscope.core.base import MeasurementError
from gemmscope.core.stream import StreamSpec, launch_order
from gemmscope.core.wording import duration
from gemmscope.gpu.protocol import Span, Step, elapsed
from gemmscope.measuring import eager, streams, timeline
from gemmscope.measuring.rounds import interleave
from gemmscope.questions.overlap.spec import OverlapResult, StreamResult
from gemmscope.work.ready import checked

# Three rounds of three arrangements, and two traces. Delays add a run that corrects them.
_FEWEST_RUNS = 11
# A longer run is traced once, and launching it cannot be the bottleneck.
_LONG_RUN_US = 5e5
# A start that misses its delay by more than the sum of these would stand under a wrong label.
_DELAY_SLACK_US, _DELAY_SLACK_SHARE = 50, 0.15


def measure(asked: Sequence[StreamSpec], *, scale: float, match: bool, rounds: int) -> OverlapResult:
    where, shared = streams.prepare(asked)
    whole = [checked(spec.work.unlimited(), slot) for slot, spec in enumerate(asked)]
    fastest = [streams.fastest_like(work, slot) for slot, work in enumerate(whole)]
    delayed = any(spec.delay for spec in asked)
    repeats = streams.repeat_counts(asked, (shared, whole, fastest), match=match, runs=_FEWEST_RUNS + delayed)
    specs = [spec.replace(repeat=repeat) for spec, repeat in zip(asked, repeats, strict=True)]
    both = {"serial": streams.back_to_back(specs, whole), "concurrent": streams.together(specs, where, shared)}
    spans = interleave(both if fastest == whole else both | {"fastest": streams.back_to_back(specs, fastest)}, rounds)
    _check_delays(specs, both["concurrent"], spans["concurrent"])
    totals = {name: tuple(round(elapsed(run), 3) for run in runs) for name, runs in spans.items()}
    long = totals["serial"][0] > _LONG_RUN_US
    tries = 3 if rounds > 3 and not long else 1
    serial_source, serial = timeline.record(both["serial"], [work.launches for work in whole], tries)
    with streams.verifying(shared):
        source, concurrent = streams.traced(specs, both["concurrent"], shared, tries)
    if source != serial_source:
        raise MeasurementError("CUPTI stopped recording during the measurement: another profiler may have started")
    order = launch_order(specs)
    results = [
        StreamResult(
            spec=spec,
            error=shared[slot].error,
            kernels=shared[slot].kernels,
            whole_kernels=None if shared[slot] is whole[slot] else whole[slot].kernels,
            alone_us=tuple(round(run[slot].end - run[slot].start, 3) for run in spans["serial"]),
            together_us=tuple(
                round(run[order.index(slot)].end - min(span.start for span in run), 3) for run in spans["concurrent"]
            ),
            fastest=fastest[slot].spec,
            granted_sms=where[slot].granted_sms,
        )
        for slot, spec in enumerate(specs)
    ]
    # Last, since it waits for the threads that read SASS.
    eagerly = {} if long or delayed else eager.interleave(both, rounds)
    return OverlapResult(
        scale=scale,
        streams=tuple(results),
        serial_us=totals["serial"],
        concurrent_us=totals["concurrent"],
        fastest_serial_us=totals.get("fastest", totals["serial"]),
        eager_serial_us=eagerly.get("serial"),
        eager_concurrent_us=eagerly.get("concurrent"),
        source=source,
        serial=serial,
        concurrent=concurrent,
    )


def _check_delays(specs: Sequence[StreamSpec], steps: Sequence[Step], runs: Sequence[Sequence[Span]]) -> None:
    # The legacy stream and the others wait for each other, whatever their delays.
    if any(spec.stream == "legacy" for spec in specs):
        return
    for turn, step in enumerate(steps):
        asked_us, took_us = step.delay_us, stats.median([run[turn].start for run in runs])
        if asked_us and abs(took_us - asked_us) > _DELAY_SLACK_US + _DELAY_SLACK_SHARE * asked_us:
            raise MeasurementError(
                f"delay={asked_us} took {duration(took_us)}: "
                "a workload's own copies, another process on the GPU or a busy host disturb its timing"
            )
        # Later launches wait for the host, as they would in a program.
        if step.blocks_host:
            return
