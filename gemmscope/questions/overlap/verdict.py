"""Overlap, speed-up, and whether running the work on several streams pays."""

import itertools
from collections.abc import Sequence

from gemmscope.core import intervals, stats
from gemmscope.core.wording import capitalised, listed, percent, qualified, qualifiers, series_name, streams_name
from gemmscope.measuring.stream_specs import is_copy, leading_gemm
from gemmscope.questions.overlap.spec import Bar, OverlapResult

WORTHWHILE = 1.05
# Two speed-ups that lie further apart than this are both given.
_DIFFERENT = 1.1
_MOST_OF_A_GAIN = 2 / 3
_MOST_NAMED = 3
_COUNTS = ("two", "three", "four", "five", "six", "seven", "eight")


def overlapped_spans(bars: Sequence[Bar]) -> list[intervals.Interval]:
    slots = {bar.stream for bar in bars}
    return intervals.overlapped([(bar.start, bar.end) for bar in bars if bar.stream == slot] for slot in slots)


def span_us(bars: Sequence[Bar]) -> float:
    return max(bar.end for bar in bars) - min(bar.start for bar in bars)


def overlapped_share(bars: Sequence[Bar]) -> float:
    return intervals.length(overlapped_spans(bars)) / span_us(bars)


def idle_share(result: OverlapResult) -> float:
    """Of the time back to back, the part between kernels. Tracing widens the gaps, so the time is the untraced one."""
    return max(0, 1 - sum(bar.end - bar.start for bar in result.serial) / stats.median(result.serial_us))


def speedup(result: OverlapResult) -> stats.Ratio:
    """Over the same kernels back to back."""
    return stats.ratio(result.serial_us, result.concurrent_us)


def speedup_eager(result: OverlapResult) -> stats.Ratio | None:
    """The same from a plain Python loop, where that was measured."""
    serial, concurrent = result.eager_serial_us, result.eager_concurrent_us
    return stats.ratio(serial, concurrent) if serial and concurrent else None


def speedup_over_fastest(result: OverlapResult) -> stats.Ratio:
    """Over the fastest kernels for the same work back to back."""
    return stats.ratio(result.fastest_serial_us, result.concurrent_us)


def has_faster_kernels(result: OverlapResult) -> bool:
    return any(stream.fastest != stream.spec.work.unlimited() for stream in result.streams)


def pays(result: OverlapResult) -> bool:
    return all(gains(ratio) for ratio in (speedup(result), speedup_over_fastest(result)))


def streams(result: OverlapResult) -> str:
    return f"{_COUNTS[len(result.streams) - 2]} streams"


def cautions(result: OverlapResult) -> list[str]:
    if result.source == "cupti":
        return []
    return ["CUPTI was unavailable: the bars come from CUDA events and include queueing, so they overstate the overlap"]


def verdict(result: OverlapResult, cause: str = "") -> str:
    """`cause` is a sentence on why the streams gain nothing, where that is known."""
    same, fastest, eager = speedup(result), speedup_over_fastest(result), speedup_eager(result)
    launch_bound = gains(same) and eager is not None and is_launch_bound(same, eager)
    if pays(result):
        answer = "pay when launched from a CUDA graph" if launch_bound else "pay"
    elif gains(same):
        answer = "do not pay with these kernels"
    elif not same.measurable:
        answer = "gain nothing"
    else:
        answer = "gain too little to pay" if same.value > 1 else "are slower than one"
    together = "overlap" if result.source == "cupti" else "are queued or running together"
    sentences = [
        f"{capitalised(streams(result))} {answer}: {_subject(result)} {together} for "
        f"{percent(overlapped_share(result.concurrent))} of the run, at {same} the speed of running back to back."
    ]
    if gains(same) and not pays(result):
        kernels = listed(dict.fromkeys(series_name(stream.fastest) for stream in result.streams))
        sentences.append(f"That is {fastest} the speed of {kernels} back to back, so use those on one stream.")
    elif eager and launch_bound:
        sentences.append(launch_bound_advice(eager))
    elif eager and gains(eager) and not 1 / _DIFFERENT <= eager.value / same.value <= _DIFFERENT:
        sentences.append(f"Launched from a Python loop, the speed-up is {eager.times}.")
    elif cause and not gains(same):
        sentences.append(cause)
    return " ".join([*sentences, *_copies_hidden(result)])


def hidden_share(result: OverlapResult) -> float | None:
    """Of the time spent copying, the part that other work hides. None unless there are both."""
    copying = {slot for slot, stream in enumerate(result.streams) if is_copy(stream.spec)}
    if not 0 < len(copying) < len(result.streams):
        return None
    on_copy_engines = all("host" in result.streams[slot].spec.work.entry.keys for slot in copying)
    if result.source == "cupti" and on_copy_engines:
        copies = intervals.merged((bar.start, bar.end) for bar in result.concurrent if bar.stream in copying)
        others = [(bar.start, bar.end) for bar in result.concurrent if bar.stream not in copying]
        return intervals.length(intervals.overlapped([copies, others])) / intervals.length(copies)
    # A copy within the device slows what it overlaps, and event brackets include queueing: only time saved counts.
    saved_us = stats.median(result.serial_us) - stats.median(result.concurrent_us)
    copy_us = sum(stats.median(result.streams[slot].alone_us) for slot in copying)
    return min(1, max(0, saved_us / copy_us)) if speedup(result).measurable else 0


def _copies_hidden(result: OverlapResult) -> list[str]:
    """A short copy can be hidden whole and still gain little, so the speed-up alone does not say."""
    if (hidden := hidden_share(result)) is None:
        return []
    return [f"The other work hides {percent(hidden)} of the time spent copying."]


def is_launch_bound(queued: stats.Ratio, eager: stats.Ratio) -> bool:
    """Whether a Python loop loses much or all of a gain that launches queued ahead have."""
    if not gains(eager):
        return queued.value > WORTHWHILE * eager.value
    return queued.value > _DIFFERENT * eager.value and eager.value - 1 < _MOST_OF_A_GAIN * (queued.value - 1)


def launch_bound_advice(eager: stats.Ratio, which: str = "it") -> str:
    remedy = "use CUDA graphs, or batch"
    return f"From a Python loop {which} is {eager.value:.2f}×, because launching is the bottleneck: {remedy}."


def _subject(result: OverlapResult) -> str:
    specs = [stream.spec for stream in result.streams]
    if len(set(specs)) <= _MOST_NAMED:
        return streams_name(specs)
    # The chart names each one. Here it is enough to know which settings are at work.
    once = (spec.replace(repeat=1) for spec in specs)
    remarks = dict.fromkeys(remark for spec in once for remark in qualifiers(spec))
    most = max(spec.repeat for spec in specs)
    return qualified("their workloads", [*([f"up to {most} times"] if most > 1 else []), *remarks])


def has_gap(before: OverlapResult, after: OverlapResult) -> bool:
    """Whether a size between two neighbours on a curve was skipped, by Stop or by a failure."""
    return after.scale > 2 * before.scale


def curve_verdict(results: Sequence[OverlapResult]) -> str:
    """Where overlap pays, for results in order of size."""
    labels = [leading_gemm([stream.spec for stream in result.streams]).size_label for result in results]
    if len(results) == 1:
        return f"Overlap {'pays' if pays(results[0]) else 'does not pay'} at {labels[0]}, the only size measured."
    paying = [index for index, result in enumerate(results) if pays(result)]
    best = max(range(len(results)), key=lambda index: speedup(results[index]).value)
    peak = f"The best speed-up is {speedup(results[best]).times}, at {labels[best]}"
    skips = any(itertools.starmap(has_gap, itertools.pairwise(results)))
    sizes = f"measured ({listed(labels)})" if skips else f"from {labels[0]} to {labels[-1]}"
    if not paying:
        if gains(speedup(results[best])):
            peak += f", but only {speedup_over_fastest(results[best]).times} over the fastest kernels"
        return f"Overlap pays at no size {sizes}. {peak}."
    eager = [speedup_eager(results[index]) for index in paying]
    subject = "In a CUDA graph, overlap" if all(ratio and not gains(ratio) for ratio in eager) else "Overlap"
    if len(paying) == len(results):
        return f"{subject} pays at every size {sizes}. {peak}."
    if beaten := [labels[at] for at, result in enumerate(results) if gains(speedup(result)) and not pays(result)]:
        peak += f". At {listed(beaten)}, faster kernels on one stream do as well as these overlapped"
    if skips:
        others = listed(label for index, label in enumerate(labels) if index not in paying)
        paid = listed(labels[index] for index in paying)
        return f"{subject} pays at {paid} and not at {others}, the only sizes measured. {peak}."
    if paying == list(range(len(paying))):
        return f"{subject} pays up to {labels[paying[-1]]} and no longer at {labels[len(paying)]}. {peak}."
    return f"{subject} pays only at {listed(labels[index] for index in paying)}. {peak}."


def gains(ratio: stats.Ratio) -> bool:
    return ratio.measurable and ratio.value >= WORTHWHILE
