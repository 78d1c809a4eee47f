"""Streams back to back and together: timelines, each stream's throughput, and speed-up against size."""

from functools import partial
from typing import Literal

import pandas as pd
import plotly.graph_objects as go

from gemmscope.core import stats
from gemmscope.core.conditions import Method
from gemmscope.core.drift import SHARING, Drift
from gemmscope.core.kernel import KernelInfo, tensor_use_of
from gemmscope.core.wording import (
    duration,
    figures,
    listed,
    percent,
    qualifiers,
    rate_unit,
    run_title,
    series_name,
    workload_name,
)
from gemmscope.measuring.stream_specs import curve_scales
from gemmscope.present import measured_under, timeline
from gemmscope.present.exported import Metric, Slice, kernel_details
from gemmscope.present.frame import finish, lines
from gemmscope.present.paired_bars import Bars, paired_bars
from gemmscope.present.summary import Chart, Headline, Summary, summarise
from gemmscope.present.tables import Column, Table, readable
from gemmscope.present.timings import spread
from gemmscope.questions.overlap import counter_tracks, occupancy_view, sharing, sm_view, speedup_curve
from gemmscope.questions.overlap import verdict as overlap
from gemmscope.questions.overlap.counters import verdict as counters_verdict
from gemmscope.questions.overlap.prediction import predictions
from gemmscope.questions.overlap.spec import STREAM_NAMES, Bar, OverlapResult, OverlapRun, StreamResult
from gemmscope.questions.overlap.stream_labels import details, label_parts, stream_colours, stream_label, workload_kind

_Which = Literal["serial", "concurrent"]
_MOST_NAMED = 3
_TIMELINES: dict[_Which, str] = {
    "serial": "Back to back, one stream",
    "concurrent": "Together, one stream each",
}


def verdict(run: OverlapRun) -> str:
    """For the first result, which has the sizes that were asked for."""
    return overlap.verdict(run.results[0], sharing.why_no_gain(run.results[0], run.conditions.card))


def table(run: OverlapRun) -> pd.DataFrame:
    released = pd.DataFrame(
        {
            "lane": name,
            "gemm": str(stream.spec),
            "alone_tflops": _tflops(stream, stream.alone_us),
            "together_tflops": _tflops(stream, stream.together_us),
            "overlapped_percent": round(100 * overlap.overlapped_share(result.concurrent), 1),
            "speedup": round(overlap.speedup(result).value, 3),
            "noise": overlap.speedup(result).rounded_noise(3),
            "speedup_over_fastest": round(overlap.speedup_over_fastest(result).value, 3),
            "fastest": stream.fastest.kernel,
            "error": None if stream.error is None else float(f"{stream.error:.3g}"),
            "tensor_cores": tensor_use_of(stream.kernels).answer,
            "evidence": tensor_use_of(stream.kernels).evidence,
            **({"granted_sms": stream.granted_sms} if stream.granted_sms else {}),
        }
        for result in run.results
        for name, stream in zip(STREAM_NAMES, result.streams, strict=False)
    )
    added = pd.DataFrame(
        {
            "speedup_eager": round(eager.value, 3) if (eager := overlap.speedup_eager(result)) else None,
            "alone_gb_per_s": _gb_per_s(stream, stream.alone_us),
            "together_gb_per_s": _gb_per_s(stream, stream.together_us),
        }
        for result in run.results
        for stream in result.streams
    )
    return released.join(added.astype(float)).assign(**measured_under.of_method(Method()))


def metrics(run: OverlapRun) -> list[Metric]:
    """The speed-up, and each stream's own rate: a box that is slower all round has the same speed-up."""
    series = " + ".join(series_name(stream.spec.work) for stream in run.results[0].streams)
    found = []
    for result in run.results:
        sizes = " + ".join(dict.fromkeys(stream.spec.size_label for stream in result.streams))
        pairs = zip(result.serial_us, result.concurrent_us, strict=False)
        drifts = [Drift(stats.median(stream.alone_us) / stream.spec.repeat) for stream in result.streams]
        speedups = [serial / together for serial, together in pairs]
        found.append(Metric(series, sizes, "speed-up", speedups, drift=min(drifts)._replace(share=SHARING)))
        for stream, drift in zip(result.streams, drifts, strict=True):
            name, rates = f"{series_name(stream.spec.work)} alone", _rates(stream, stream.alone_us)
            found.append(Metric(name, stream.spec.size_label, rate_unit([stream.spec.work]), rates, drift=drift))
    return found


def slices(run: OverlapRun) -> list[Slice]:
    result = run.results[0]
    runs = [(which, name, getattr(result, which)) for which, name in _TIMELINES.items()]
    tiles = []
    if result.stamps:
        runs.append(("concurrent", "Together again, with in-kernel timestamps", result.stamps.bars))
        tiles = sorted(
            (sm, start / 1000, (start + length) / 1000, f"tile of {name}")
            for name, timestamps in zip(STREAM_NAMES, result.stamps.streams, strict=False)
            if timestamps
            for sm, start, length, _ in zip(*(column.tolist() for column in timestamps.tiles), strict=True)
        )
    return [
        Slice(
            group,
            stream_label(result, bar.stream),
            kernel.name if (kernel := _kernel(result, which, bar)) else "event bracket",
            bar.start,
            bar.end,
            kernel_details(kernel) if kernel else {},
        )
        for which, group, bars in runs
        for bar in bars
    ] + [Slice("That run's tiles", f"SM {sm}", name, start, end, {}) for sm, start, end, name in tiles]


def title(run: OverlapRun) -> str:
    asked = run.spec.streams
    kinds = map(workload_kind, run.results[0].streams) if run.results else map(workload_name, asked)
    sizes = " + ".join(dict.fromkeys(spec.size_label for spec in asked if spec.size_label))
    remarks = dict.fromkeys(remark for spec in asked for remark in qualifiers(spec))
    flags = {"equal lengths": run.spec.match, "counters": run.spec.counters}
    chosen = (name for name, used in flags.items() if used)
    return run_title(run.conditions.card, " + ".join(kinds), sizes, *remarks, *chosen)


def summary(run: OverlapRun, zoom: sm_view.Zoom | None = None, *, live: bool = False) -> Summary:
    """`zoom` is the SM view's. With `live`, only what changes from frame to frame."""
    result, card = run.results[0], run.conditions.card
    main, others = [Chart("timeline", "Timeline", partial(_timelines, run))], []
    findings = sharing.findings(result, card)
    if (run.spec.curve and curve_scales(run.spec.streams)) or len(run.results) > 1:
        main.append(Chart("speed-up-against-size", "Speed-up against size", partial(speedup_curve.chart, run)))
    if len(run.results) > 1:
        findings.insert(0, overlap.curve_verdict(sorted(run.results, key=lambda sized: sized.scale)))
    if result.counters:
        labels = [stream_label(result, slot) for slot in range(len(result.streams))]
        others.append(Chart("counters", "Counters", partial(counter_tracks.chart, run, labels, details(result)[:1])))
        findings.append(counters_verdict(result))
    if result.stamps:
        others.append(Chart("sm-view", "SMs", partial(sm_view.chart, run, result.stamps, zoom)))
    if not live and (predicted := predictions(result, card)):
        others.append(Chart("sm-budget", "Occupancy", partial(occupancy_view.chart, run, predicted)))
    others.append(Chart("lane-throughput", "Throughput", partial(_throughput, run)))
    return summarise(
        run,
        question=f"Does this work run faster on {overlap.streams(result)} than back to back?",
        title=title(run),
        verdict=verdict(run),
        headlines=_headlines(result),
        main=main,
        others=others,
        table=partial(_readable_table, run),
        method=Method(),
        findings=findings,
        cautions=overlap.cautions(result),
    )


def _headlines(result: OverlapResult) -> list[Headline]:
    speedup, streams = overlap.speedup(result), overlap.streams(result)
    times = [duration(stats.median(samples)) for samples in (result.serial_us, result.concurrent_us)]
    together = "Overlapped" if result.source == "cupti" else "Queued or running together"
    found = [
        Headline("Speed-up", speedup.times, f"{speedup.margin} over back to back"),
        Headline(together, percent(overlap.overlapped_share(result.concurrent)), f"of the run on {streams}"),
        Headline(f"On {streams}", times[1], f"back to back: {times[0]}"),
    ]
    if eager := overlap.speedup_eager(result):
        found[0] = Headline("Speed-up, queued ahead", speedup.times, f"{speedup.margin}, as in a CUDA graph")
        found.insert(1, Headline("Speed-up from a Python loop", eager.times, f"{eager.margin}, as in eager PyTorch"))
    if (hidden := overlap.hidden_share(result)) is not None:
        found[-2] = Headline("Copying that is hidden", percent(hidden), "of the time spent copying")
    if overlap.has_faster_kernels(result):
        fastest = overlap.speedup_over_fastest(result)
        found.insert(-2, Headline("Over the fastest kernels", fastest.times, f"{fastest.margin}, run back to back"))
    # The timeline gives the times too.
    return found[:4]


def _readable_table(run: OverlapRun) -> Table:
    rows = [(result, spec) for result in run.results for spec in result.streams]
    frame = table(run).assign(
        speedup=[str(overlap.speedup(result)) for result, _ in rows],
        speedup_over_fastest=[str(overlap.speedup_over_fastest(result)) for result, _ in rows],
        rates=[_alone_and_together(stream) for _, stream in rows],
    )
    columns = [
        Column("lane", "Stream"),
        Column("gemm", "Workload"),
        Column("speedup", "Speed-up"),
        Column("speedup_eager", "Eager (×)", "%.2f"),
        Column("overlapped_percent", "Overlap (%)", "%.0f"),
        Column("rates", "Alone → together"),
        Column("speedup_over_fastest", "Over the fastest"),
        Column("fastest", "Fastest kernel"),
        Column("tensor_cores", "Tensor cores"),
        Column("error", "Rel. error", "%.1e"),
        Column("granted_sms", "SMs granted", "%.0f"),
    ]
    return readable(frame, columns)


def _timelines(run: OverlapRun) -> go.Figure:
    result = run.results[0]
    count = len(result.streams)
    first_row = {"serial": 1.0, "concurrent": count + 2.2}
    medians = {"serial": stats.median(result.serial_us), "concurrent": stats.median(result.concurrent_us)}
    unit, unit_us = timeline.time_unit(overlap.span_us(result.serial))
    figure = go.Figure()
    executions = [
        timeline.Execution(first_row[which] + bar.stream, bar.start, bar.end, _kernel(result, which, bar))
        for which in _TIMELINES
        for bar in getattr(result, which)
    ]
    timeline.add_executions(figure, executions, unit_us)
    shaded_rows = (first_row["concurrent"] - 0.5, first_row["concurrent"] + count - 0.5)
    timeline.add_overlap(figure, overlap.overlapped_spans(result.concurrent), shaded_rows, unit_us)
    for which, name in _TIMELINES.items():
        heading = f"<b>{name}: {duration(medians[which])}</b>"
        place = {"xref": "paper", "x": 0, "xanchor": "left", "xshift": 4, "y": first_row[which] - 0.85}
        figure.add_annotation(text=heading, showarrow=False, **place)
    rows = [first + slot for first in first_row.values() for slot in range(count)]
    labels = [_row_label(result, slot, which) for which in _TIMELINES for slot in range(count)]
    figure.update_yaxes(
        tickvals=rows, ticktext=labels, range=[rows[-1] + 0.6, -0.3], showgrid=False, fixedrange=True, tickfont_size=12
    )
    figure.update_xaxes(title=f"Time ({unit})", rangemode="tozero")
    notes = details(result)
    if result.source == "cupti":
        traced = listed(duration(overlap.span_us(bars)) for bars in (result.serial, result.concurrent))
        notes.append(f"Bars are CUPTI's records of traced runs, which took {traced}; the headings are untraced medians")
    height, cautions = round((36 if count <= _MOST_NAMED else 24) * (2 * count + 2.1)), overlap.cautions(result)
    return finish(figure, run, verdict(run), notes, method=Method(), cautions=cautions, height=height)


def _row_label(result: OverlapResult, index: int, which: _Which) -> str:
    """Work that moves bytes has its rate, while it runs, under its name."""
    stream, (name, *remarks) = result.streams[index].spec, label_parts(result, index, bare=which == "serial")
    busy_us = sum(bar.end - bar.start for bar in getattr(result, which) if bar.stream == index)
    if stream.work.moved_bytes and busy_us and not stream.work.flop:
        remarks.append(f"{figures(stats.rate(stream.work, busy_us / stream.repeat))} GB/s")
    one_line = ", ".join([name, *remarks])
    # Many rows have little room for two lines each.
    if len(result.streams) > _MOST_NAMED and len(one_line) <= 44:
        return lines(one_line)
    return lines(name, ", ".join(remarks), width=30)


def _throughput(run: OverlapRun) -> go.Figure:
    result = run.results[0]
    streams, count = result.streams, len(result.streams)
    units = [rate_unit([stream.spec.work]) for stream in streams]
    alone = [_rates(stream, stream.alone_us) for stream in streams]
    together = [_rates(stream, stream.together_us) for stream in streams]
    # TFLOP/s and GB/s cannot share an axis.
    mixed = len(set(units)) > 1
    scales = [100 / stats.median(samples) if mixed else 1 for samples in alone]

    def bars(name: str, rates: list[list[float]]) -> Bars:
        drawn = [[rate * scale for rate in samples] for samples, scale in zip(rates, scales, strict=True)]
        words = [f"{figures(stats.median(samples))} {unit}" for samples, unit in zip(rates, units, strict=True)]
        return Bars(name, [*map(stats.median, drawn)], words, spread(drawn), [*map(max, drawn)])

    figure = paired_bars(bars("alone", alone), bars("together", together), stream_colours(result))
    labels = [lines(*label_parts(result, slot), width=28) for slot in range(count)]
    figure.update_yaxes(tickvals=list(range(count)), ticktext=labels, range=[count - 0.5, -0.5], showgrid=False)
    figure.update_xaxes(title="Percent of its rate alone" if mixed else units[0], rangemode="tozero")
    shares = listed(
        f"{sharing.work_name(result, index)} at {stats.median(together[index]) / stats.median(alone[index]):.0%}"
        for index in range(count)
    )
    heading = f"Together, and with waiting counted, the streams run {shares} of the speed that each has alone."
    if count > _MOST_NAMED:
        heading = "Each stream's rate alone, and together with the others, with waiting counted."
    note = "Together: a stream's work over the time from the common start to its end, waiting included"
    return finish(
        figure, run, heading, [note, *details(result)], method=Method(), height=64 * count, left=175, least=36 * count
    )


def _kernel(result: OverlapResult, which: _Which, bar: Bar) -> KernelInfo | None:
    return result.streams[bar.stream].kernels_in(which)[bar.kernel] if result.source == "cupti" else None


def _tflops(stream: StreamResult, samples_us: tuple[float, ...]) -> float | None:
    return float(f"{stats.median(_rates(stream, samples_us)):.4g}") if stream.spec.work.flop else None


def _gb_per_s(stream: StreamResult, samples_us: tuple[float, ...]) -> float | None:
    moved = stream.spec.work.moved_bytes * stream.spec.repeat
    return round(moved / stats.median(samples_us) / 1000, 1) if moved else None


def _rates(stream: StreamResult, samples_us: tuple[float, ...]) -> list[float]:
    return [stats.rate(stream.spec.work, time / stream.spec.repeat) for time in samples_us]


def _alone_and_together(stream: StreamResult) -> str:
    rates = (figures(stats.median(_rates(stream, samples))) for samples in (stream.alone_us, stream.together_us))
    return f"{' → '.join(rates)} {rate_unit([stream.spec.work])}"
