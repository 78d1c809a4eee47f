"""Lanes back to back and together: timelines, each lane's throughput, and speed-up against size."""

from typing import Literal

import pandas as pd
import plotly.graph_objects as go

from gemmscope.analysis import overlap, stats
from gemmscope.analysis.lanes import edge
from gemmscope.analysis.prediction import predictions
from gemmscope.analysis.wording import duration, figures, listed, rate_unit, series_name
from gemmscope.figures import budget, counters, sm_view, timeline
from gemmscope.figures.exported import Metric, Slice, kernel_details
from gemmscope.figures.frame import finish, lines
from gemmscope.figures.lanes import details, lane_label
from gemmscope.figures.paired_bars import Bars, paired_bars
from gemmscope.figures.style import BLUE, GREY, KERNEL_COLOURS, ORANGE
from gemmscope.figures.timings import spread
from gemmscope.model.kernel import KernelInfo, tensor_use_of
from gemmscope.model.overlap import LANE_NAMES, Bar, LaneResult, OverlapResult, OverlapRun

_Which = Literal["serial", "concurrent"]
_TIMELINES: dict[_Which, str] = {
    "serial": "Back to back, one stream",
    "concurrent": "Together, a stream each",
}


def verdict(run: OverlapRun) -> str:
    """For the first result, which has the sizes that were asked for."""
    return overlap.verdict(run.results[0])


def table(run: OverlapRun) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "lane": name,
            "gemm": str(each.lane),
            "alone_tflops": float(f"{stats.median(_rates(each, each.alone_us)):.4g}"),
            "together_tflops": float(f"{stats.median(_rates(each, each.together_us)):.4g}"),
            "overlapped_percent": round(100 * overlap.overlapped_share(result.concurrent), 1),
            "speedup": round(overlap.speedup(result).value, 3),
            "noise": round(overlap.speedup(result).noise, 3),
            "speedup_over_fastest": round(overlap.speedup_over_fastest(result).value, 3),
            "fastest": each.fastest.kernel,
            "error": float(f"{each.error:.3g}"),
            "tensor_cores": tensor_use_of(each.kernels).answer,
            "evidence": tensor_use_of(each.kernels).evidence,
            **({"granted_sms": each.granted_sms} if each.granted_sms else {}),
        }
        for result in run.results
        for name, each in zip(LANE_NAMES, result.lanes, strict=False)
    )


def metrics(run: OverlapRun) -> list[Metric]:
    """The speed-up, and each lane's own rate: a box that is slower all round has the same speed-up."""
    series = " + ".join(series_name(each.lane.gemm) for each in run.results[0].lanes)
    found = []
    for result in run.results:
        sizes = " + ".join(dict.fromkeys(each.lane.size_label for each in result.lanes))
        pairs = zip(result.serial_us, result.concurrent_us, strict=False)
        found.append(Metric(series, sizes, "speed-up", [serial / together for serial, together in pairs]))
        for each in result.lanes:
            name, rates = f"{series_name(each.lane.gemm)} alone", _rates(each, each.alone_us)
            found.append(Metric(name, each.lane.size_label, rate_unit([each.lane]), rates))
    return found


def slices(run: OverlapRun) -> list[Slice]:
    result = run.results[0]
    runs = [(which, title, getattr(result, which)) for which, title in _TIMELINES.items()]
    tiles = []
    if result.stamps:
        runs.append(("concurrent", "Together again, stamped", result.stamps.bars))
        tiles = sorted(
            (sm, start / 1000, (start + length) / 1000, f"tile of {name}")
            for name, stamps in zip(LANE_NAMES, result.stamps.lanes, strict=False)
            if stamps
            for sm, start, length, _ in zip(*(column.tolist() for column in stamps.tiles), strict=True)
        )
    return [
        Slice(
            title,
            lane_label(result, bar.lane),
            kernel.name if (kernel := _kernel(result, which, bar)) else "event bracket",
            bar.start,
            bar.end,
            kernel_details(kernel) if kernel else {},
        )
        for which, title, bars in runs
        for bar in bars
    ] + [Slice("The stamped run's tiles", f"SM {sm}", name, start, end, {}) for sm, start, end, name in tiles]


def charts(run: OverlapRun, *, zoom: sm_view.Zoom | None = None, live: bool = False) -> dict[str, go.Figure]:
    """`zoom` is the SM view's. With `live`, only what changes from frame to frame."""
    result = run.results[0]
    found = {"timeline": _timelines(run)}
    if result.counters:
        labels = [lane_label(result, lane) for lane in range(len(result.lanes))]
        found["counters"] = counters.chart(run, labels, details(result)[:1])
    if result.stamps:
        found["sm-view"] = sm_view.chart(run, result.stamps, zoom)
    if not live and (predicted := predictions(result, run.conditions.card)):
        found["sm-budget"] = budget.chart(run, predicted)
    found["lane-throughput"] = _throughput(run)
    return found | ({"speed-up-against-size": _curve(run)} if len(run.results) > 1 else {})


def _timelines(run: OverlapRun) -> go.Figure:
    result = run.results[0]
    count = len(result.lanes)
    first_row = {"serial": 1.0, "concurrent": count + 2.2}
    medians = {"serial": stats.median(result.serial_us), "concurrent": stats.median(result.concurrent_us)}
    unit, unit_us = timeline.time_unit(overlap.span_us(result.serial))
    figure = go.Figure()
    executions = [
        timeline.Execution(first_row[which] + bar.lane, bar.start, bar.end, _kernel(result, which, bar))
        for which in _TIMELINES
        for bar in getattr(result, which)
    ]
    timeline.add_executions(figure, executions, unit_us)
    shaded_rows = (first_row["concurrent"] - 0.5, first_row["concurrent"] + count - 0.5)
    timeline.add_overlap(figure, overlap.overlapped_spans(result.concurrent), shaded_rows, unit_us)
    for which, title in _TIMELINES.items():
        traced = duration(overlap.span_us(getattr(result, which)))
        heading = f"<b>{title}: {duration(medians[which])}</b> (median; the traced run below took {traced})"
        place = {"xref": "paper", "x": 0, "xanchor": "left", "xshift": 4, "y": first_row[which] - 0.85}
        figure.add_annotation(text=heading, showarrow=False, **place)
    rows = [first + lane for first in first_row.values() for lane in range(count)]
    labels = [lines(lane_label(result, lane), width=26) for lane in range(count)] * 2
    figure.update_yaxes(tickvals=rows, ticktext=labels, range=[rows[-1] + 0.6, -0.3], showgrid=False, fixedrange=True)
    figure.update_xaxes(title=f"Time ({unit})", rangemode="tozero")
    source = {
        "cupti": "Bars are CUPTI's kernel records. Tracing widens the gaps, so speed-up is timed without it",
        "events": "CUPTI was unavailable: bars are event brackets and include queueing, so they overstate the overlap",
    }[result.source]
    height = round(36 * (2 * count + 2.1))
    return finish(figure, run, verdict(run), [*details(result), source], height=height, left=175)


def _throughput(run: OverlapRun) -> go.Figure:
    result = run.results[0]
    colours = [KERNEL_COLOURS[each.lane.kernel] for each in result.lanes]
    alone = [_rates(each, each.alone_us) for each in result.lanes]
    together = [_rates(each, each.together_us) for each in result.lanes]

    def bars(name: str, samples: list[list[float]]) -> Bars:
        medians = [stats.median(each) for each in samples]
        return Bars(name, medians, [*map(figures, medians)], spread(samples), [*map(max, samples)])

    figure = paired_bars(bars("alone", alone), bars("together", together), colours)
    count = len(result.lanes)
    labels = [lines(lane_label(result, lane), width=26) for lane in range(count)]
    figure.update_yaxes(tickvals=list(range(count)), ticktext=labels, range=[count - 0.5, -0.5], showgrid=False)
    figure.update_xaxes(title=rate_unit(each.lane for each in result.lanes), rangemode="tozero")
    kept = listed(
        f"{name} keeps {stats.median(shared) / stats.median(own):.0%}"
        for name, own, shared in zip(LANE_NAMES, alone, together, strict=False)
    )
    title = f"Together they give {overlap.speedup(result)} against back to back. Up to its own end, {kept} of its rate."
    note = "Together: a lane's work over the time from the common start to its end, waiting included"
    return finish(figure, run, title, [*details(result), note], height=64 * count, left=175)


def _curve(run: OverlapRun) -> go.Figure:
    results = sorted(run.results, key=lambda result: result.scale)
    sizes = [edge(result.lanes[0].lane) for result in results]
    baselines = {"against the same kernels back to back": (overlap.speedup, BLUE, "solid")}
    if any(map(overlap.has_faster_kernels, results)):
        baselines["against the fastest kernels back to back"] = (overlap.speedup_over_fastest, ORANGE, "dash")
    figure = go.Figure()
    for name, (speedup, colour, dash) in baselines.items():
        figure.add_scatter(
            name=name,
            x=sizes,
            y=[speedup(result).value for result in results],
            error_y={"array": [speedup(result).noise for result in results], "thickness": 1, "width": 3},
            mode="lines+markers",
            line={"color": colour, "dash": dash},
            hovertext=[lines(*(str(each.lane) for each in one.lanes), overlap.verdict(one)) for one in results],
            hoverinfo="text",
        )
    figure.add_shape(type="line", xref="paper", x0=0, x1=1, y0=1, y1=1, line={"color": GREY, "width": 1.5})
    labels = [result.lanes[0].lane.size_label for result in results]
    figure.update_xaxes(title="Size of lane A (all lanes are scaled alike)", type="log", tickvals=sizes)
    figure.update_xaxes(ticktext=labels, tickangle=0, tickfont_size=13 if max(map(len, labels)) < 9 else 10)
    figure.update_yaxes(title="Speed-up (×)")
    first = run.results[0]
    lanes = "; ".join(
        f"{name}: {series_name(each.lane.gemm)}, {each.lane.size_label} {each.lane.layout}"
        for name, each in zip(LANE_NAMES, first.lanes, strict=False)
    )
    repeats = "repeated to equal lengths at each size" if run.spec.match else "with the same repeat counts"
    footer = [
        f"{lanes}; scaled by powers of two and {repeats}",
        details(first)[1],
        f"Whiskers show the noise. Overlap pays from {overlap.WORTHWHILE}× against both baselines",
    ]
    return finish(figure, run, overlap.curve_verdict(results), footer, height=260)


def _kernel(result: OverlapResult, which: _Which, bar: Bar) -> KernelInfo | None:
    return result.lanes[bar.lane].kernels_in(which)[bar.kernel] if result.source == "cupti" else None


def _rates(each: LaneResult, samples_us: tuple[float, ...]) -> list[float]:
    return [stats.tflops(each.lane, time / each.lane.repeat) for time in samples_us]
