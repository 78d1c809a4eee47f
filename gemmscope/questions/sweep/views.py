"""The chart of a sweep: throughput, time, ratio to cuBLAS, percent of peak, bandwidth or the roofline."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np
import plotly.graph_objects as go

from gemmscope.core import roofline, stats
from gemmscope.core.gemm import Gemm
from gemmscope.core.kernel import Timing
from gemmscope.core.peaks import peak_of
from gemmscope.core.registry import USER
from gemmscope.core.wording import counted, figures, layout_of, precision_name, rate_unit, series_name, some_of
from gemmscope.present import timings
from gemmscope.present.cautions import refusals
from gemmscope.present.frame import LOG_FROM, finish, text
from gemmscope.present.style import GREY, series_styles
from gemmscope.present.throughput import cublas_for, rate, rates
from gemmscope.questions.sweep.spec import SweepRun, SweepSpec
from gemmscope.questions.sweep.verdict import by_series, kernel_changes, verdict

View = Literal["TFLOP/s", "Time", "Ratio to cuBLAS", "Percent of peak", "GB/s", "Roofline"]

_LEVEL = {"color": GREY, "dash": "dot", "width": 1}
_WHY_LEFT_OUT: dict[View, str] = {
    "Percent of peak": "the peak is unknown",
    "Ratio to cuBLAS": "no cuBLAS series has the same precision and size",
}


def wants_log(run: SweepRun, view: View = "TFLOP/s") -> bool:
    if view in ("Time", "Roofline"):
        return True
    tops = [
        max(map(stats.median, shown))
        for measured in by_series(run).values()
        if (shown := [values for timing in measured if (values := _values(run, timing, view))])
    ]
    return bool(tops) and max(tops) > LOG_FROM * min(tops)


def fixed_sizes(spec: SweepSpec, gemm: Gemm) -> str:
    if spec.axis == "square":
        return "M = N = K"
    return ", ".join(f"{name.upper()} = {getattr(gemm, name)}" for name in "mnk" if name != spec.axis)


def chart(run: SweepRun, view: View, log: bool | None = None, previous: SweepRun | None = None) -> go.Figure:
    spec, log = run.spec, wants_log(run, view) if log is None else log
    values = {timing.gemm: _values(run, timing, view) for timing in run.results}
    figure = _curves(run, view, values)
    if previous:
        _add_previous(figure, previous, view)
    if view == "Roofline":
        _roofline(figure, run, log)
    else:
        _size_axis(figure, spec)
        _levels(figure, run, view, log)
    _value_axis(figure, run, view, log, [sample for samples in values.values() for sample in samples])
    shapes = "; ".join(dict.fromkeys(fixed_sizes(spec, first) for first in spec.series))
    details = [f"{shapes}; row-major {', '.join(dict.fromkeys(map(layout_of, spec.series)))}"]
    if not any(values.values()):
        nothing = f"No point has a value: {_WHY_LEFT_OUT[view]}"
        figure.add_annotation(text=nothing, showarrow=False, xref="paper", yref="paper", x=0.5, y=0.7)
    if view in ("GB/s", "Roofline"):
        details.append("Bytes count A, B and C once each; operands that stay in L2 can pass DRAM's peak")
    details += [f"Peaks are dense rates at {run.conditions.card.max_clock_mhz} MHz", timings.samples_line(run.results)]
    return finish(
        figure, run, verdict(run), details, method=spec.method, cautions=left_out(run, view), height=330, left=78
    )


def left_out(run: SweepRun, view: View) -> list[str]:
    """The points that this view lacks, and why."""
    absent = [timing.gemm for timing in run.results if not _values(run, timing, view)]
    if not absent:
        return refusals(run)
    points = f"{counted(len(absent), 'point')} of {some_of(map(series_name, absent))}"
    return [*refusals(run), f"The chart lacks {points}: {_WHY_LEFT_OUT[view]}"]


def _values(run: SweepRun, timing: Timing, view: View) -> list[float]:
    """For each sample. Empty where the view has no value for this point."""
    match view:
        case "TFLOP/s" | "Roofline":
            return rates(timing)
        case "Time":
            return list(timing.samples_us)
        case "GB/s":
            return [roofline.gb_per_s(timing.gemm, time) for time in timing.samples_us]
        case "Ratio to cuBLAS":
            cublas = cublas_for(timing, run.results)
            return [own / rate(cublas) for own in rates(timing)] if cublas else []
        case "Percent of peak":
            peak = peak_of(run.conditions.card, timing)
            return [100 * own / peak for own in rates(timing)] if peak else []


def _curves(run: SweepRun, view: View, values: dict[Gemm, list[float]]) -> go.Figure:
    spec = run.spec
    place = roofline.intensity if view == "Roofline" else spec.size_of
    several_shapes = len({fixed_sizes(spec, first) for first in spec.series}) > 1
    styles = dict(zip(spec.series, series_styles(spec.series), strict=True))
    figure, changes = go.Figure(), list[Gemm]()
    for first, measured in by_series(run).items():
        shown = [timing for timing in measured if values[timing.gemm]]
        samples = [values[timing.gemm] for timing in shown]
        figure.add_scatter(
            name=text(series_name(first) + (f", {fixed_sizes(spec, first)}" if several_shapes else "")),
            x=[place(timing.gemm) for timing in shown],
            y=[*map(stats.median, samples)],
            error_y=timings.spread(samples, str(styles[first]["line"]["color"])),
            mode="lines+markers",
            hovertext=[timings.hover(timing, run.conditions.card) for timing in shown],
            hoverinfo="text",
            **styles[first],
        )
        changes += [timing.gemm for timing in kernel_changes(shown)]
    if changes:
        points = {"x": [*map(place, changes)], "y": [stats.median(values[gemm]) for gemm in changes]}
        mark = {"symbol": "diamond-open", "size": 15, "color": GREY}
        figure.add_scatter(name="cuBLAS changes kernel", mode="markers", marker=mark, hoverinfo="skip", **points)
    return figure


def _add_previous(figure: go.Figure, previous: SweepRun, view: View) -> None:
    place = roofline.intensity if view == "Roofline" else previous.spec.size_of
    styles = dict(zip(previous.spec.series, series_styles(previous.spec.series), strict=True))
    for first, measured in by_series(previous).items():
        if first.entry is USER:
            points = {
                place(timing.gemm): samples for timing in measured if (samples := _values(previous, timing, view))
            }
            figure.add_scatter(
                name=text(f"{series_name(first)}, previous version"),
                x=[*points],
                y=[*map(stats.median, points.values())],
                mode="lines+markers",
                opacity=0.5,
                line=styles[first]["line"] | {"dash": "dot"},
                marker=styles[first]["marker"] | {"symbol": "circle-open"},
            )


def _size_axis(figure: go.Figure, spec: SweepSpec) -> None:
    low, high = min(spec.sizes), max(spec.sizes)
    figure.update_xaxes(title="M = N = K" if spec.axis == "square" else spec.axis.upper(), tickformat="d")
    # The range is that of the whole sweep, so that points appear in place.
    if high >= 8 * low and stats.median(spec.sizes) < (low + high) / 3:
        powers = [2**power for power in range(low.bit_length() - 1, high.bit_length() + 1)]
        limits = [math.log10(low / 1.15), math.log10(high * 1.15)]
        figure.update_xaxes(type="log", range=limits, tickvals=powers[:: math.ceil(len(powers) / 10)])
    else:
        slack = 0.03 * (high - low) or 1
        figure.update_xaxes(range=[low - slack, high + slack])


def _value_axis(figure: go.Figure, run: SweepRun, view: View, log: bool, samples: Sequence[float]) -> None:
    titles: dict[View, str] = {
        "Time": "Time per GEMM (µs)",
        "Ratio to cuBLAS": "Speed as a multiple of cuBLAS's",
        "Percent of peak": "Percent of the unit's peak",
        "GB/s": "GB/s",
    }
    name = titles.get(view, rate_unit(run.spec.series))
    if log:
        wide = bool(samples) and max(samples) > 300 * min(samples)
        figure.update_yaxes(title=f"{name}, log scale", type="log", dtick=1 if wide else "D2", tickformat=",~r")
    else:
        figure.update_yaxes(title=name, rangemode="tozero", range=[0, 105] if view == "Percent of peak" else None)


def _peaks(run: SweepRun) -> dict[float, str]:
    """The peak rate of each unit that was used, lowest first, with its label."""
    units: dict[float, dict[str, None]] = {}
    for timing in run.results:
        if peak := peak_of(run.conditions.card, timing):
            tensor = timing.tensor.answer == "yes"
            precision = "TF32" if tensor and timing.gemm.dtype == "f32" else precision_name(timing.gemm)
            unit = f"{precision} {'tensor' if tensor else 'SIMT'}"
            if tensor and timing.gemm.entry.f16_products:
                unit = "hybrid (⅓ of FP16 tensor)"
            units.setdefault(peak, {})[unit] = None
    return {peak: f"peak {', '.join(units[peak])}: {figures(peak)}" for peak in sorted(units)}


def _levels(figure: go.Figure, run: SweepRun, view: View, log: bool) -> None:
    dram = run.conditions.card.memory_gb_per_s
    by_view: dict[View, dict[float, str]] = {
        "TFLOP/s": _peaks(run),
        "GB/s": {dram: f"peak DRAM: {figures(dram)}"} if dram > 0 else {},
    }
    levels = by_view.get(view, {})
    for level in levels:
        figure.add_shape(type="line", xref="paper", x0=0, x1=1, y0=level, y1=level, line=_LEVEL)
    _label_levels(figure, levels, log)


def _label_levels(figure: go.Figure, levels: dict[float, str], log: bool, side: str = "left") -> None:
    groups: list[list[float]] = []
    for level in levels:
        # Levels that lie close together share one label.
        if groups and (level < 2.2 * groups[-1][-1] if log else level - groups[-1][-1] < 0.06 * max(levels)):
            groups[-1].append(level)
        else:
            groups.append([level])
    for group in groups:
        place = {"x": int(side == "right"), "y": math.log10(group[-1]) if log else group[-1]}
        label = "; ".join(levels[level] for level in reversed(group))
        anchors = {"xref": "paper", "xanchor": side, "yanchor": "bottom"}
        figure.add_annotation(text=label, showarrow=False, font_size=11, opacity=0.85, **place, **anchors)


def _roofline(figure: go.Figure, run: SweepRun, log: bool) -> None:
    peaks, terabytes_per_s = _peaks(run), run.conditions.card.memory_gb_per_s / 1000
    figure.update_xaxes(title="Arithmetic intensity (FLOP per byte)", type="log", dtick=1, tickformat=",~r")
    if terabytes_per_s <= 0:
        return
    places = [roofline.intensity(timing.gemm) for timing in run.results]
    places += [peak / terabytes_per_s for peak in peaks]
    low, high = min(places) / 1.5, max(places) * 1.5
    top = max(peaks, default=high * terabytes_per_s) / terabytes_per_s
    slope = np.geomspace(low, top, 30)
    line = {"mode": "lines", "hoverinfo": "skip"}
    name = f"peak DRAM: {figures(1000 * terabytes_per_s)} GB/s"
    figure.add_scatter(name=name, x=slope, y=slope * terabytes_per_s, line={"color": GREY, "width": 1.5}, **line)
    for peak in peaks:
        figure.add_scatter(x=[peak / terabytes_per_s, high], y=[peak, peak], line=_LEVEL, showlegend=False, **line)
    _label_levels(figure, peaks, log, side="right")
