"""Tables, hover labels and bars for any list of timed GEMMs."""

import collections
import math
from collections.abc import Sequence

import pandas as pd
import plotly.graph_objects as go

from gemmscope.core import roofline, stats
from gemmscope.core.conditions import Card, Method
from gemmscope.core.drift import SEVERAL_KERNELS_US, Drift
from gemmscope.core.kernel import Timing
from gemmscope.core.peaks import peak_of
from gemmscope.core.wording import duration, figures, rate_unit, series_name
from gemmscope.gpu.names import short_name
from gemmscope.present import measured_under
from gemmscope.present.exported import Metric
from gemmscope.present.frame import lines, text
from gemmscope.present.rows import label_rows
from gemmscope.present.style import GREY, TENSOR_COLOURS, tensor_label
from gemmscope.present.summary import Headline
from gemmscope.present.tables import Column, Table, readable
from gemmscope.present.throughput import cublas_for, limit_of, rate, rates

_L2_MATTERS = 1.1
_GEMM_COLUMNS = {"kernel", "dtype", "m", "n", "k", "layout", "batch", "mode", "compute"}


def table(timings: Sequence[Timing], card: Card, method: Method | None = None) -> pd.DataFrame:
    rows = []
    for timing in timings:
        peak = peak_of(card, timing)
        measured = {
            "time_us": round(stats.median(timing.samples_us), 3),
            "tflops": float(f"{rate(timing):.5g}"),
            "error": float(f"{timing.error:.3g}"),
            "tensor_cores": timing.tensor.answer,
            "evidence": timing.tensor.evidence,
            "noise_percent": round(100 * stats.relative_noise(timing.samples_us), 2),
            "percent_of_peak": round(100 * rate(timing) / peak, 1) if peak else None,
            "kernel_name": timing.kernel_name,
            "cublas_call": timing.gemm.cublas_call,
            "gemm": str(timing.gemm),
            "gb_per_s": round(limit_of(card, timing).gb_per_s, 1),
        }
        rows.append(timing.gemm.model_dump(include=_GEMM_COLUMNS) | measured)
    frame = pd.DataFrame(rows)
    return frame.join(measured_under.of_timings(timings, method)).join(_derived(timings, card)) if method else frame


def _derived(timings: Sequence[Timing], card: Card) -> pd.DataFrame:
    """What the views of a sweep draw."""
    by_size = collections.defaultdict(list)
    for timing in timings:
        by_size[timing.gemm.size_label].append(timing)
    peers = (cublas_for(timing, by_size[timing.gemm.size_label]) for timing in timings)
    return pd.DataFrame(
        {
            "ratio_to_cublas": round(rate(timing) / rate(cublas), 3) if cublas else math.nan,
            "flop_per_byte": float(f"{roofline.intensity(timing.gemm):.4g}"),
            "bound_by": bound_name(limit_of(card, timing)),
        }
        for timing, cublas in zip(timings, peers, strict=True)
    )


def readable_table(timings: Sequence[Timing], card: Card, method: Method) -> Table:
    frame = table(timings, card, method).assign(
        series=[series_name(timing.gemm) for timing in timings],
        size=[timing.gemm.size_label for timing in timings],
        kernel_name=[short_name(timing.kernel_name) for timing in timings],
    )
    columns = [
        Column("series", "Kernel"),
        Column("size", "M×N×K"),
        Column("time_us", "Time (µs)"),
        Column("tflops", rate_unit(timing.gemm for timing in timings)),
        *measured_under.LOAD_COLUMNS,
        measured_under.other_l2_column(method),
        Column("percent_of_peak", "% of peak", "%.1f"),
        Column("gb_per_s", "GB/s", "%.0f"),
        Column("bound_by", "Bound by"),
        Column("tensor_cores", "Tensor cores"),
        Column("error", "Rel. error", "%.1e"),
        Column("noise_percent", "Noise (%)", "%.2f"),
        Column("ratio_to_cublas", "Ratio to cuBLAS", "%.2f"),
        Column("flop_per_byte", "FLOP per byte"),
        Column("kernel_name", "Kernel name"),
    ]
    return readable(frame, columns)


def bound_name(limit: roofline.Limit) -> str:
    if limit.by_latency:
        return "latency"
    return "idle SMs" if limit.few_blocks else {"arithmetic": "compute", "memory": "memory", "unknown": ""}[limit.bound]


def headlines(timings: Sequence[Timing], card: Card) -> list[Headline]:
    """Of the fastest."""
    best = max(timings, key=rate)
    name = f"{series_name(best.gemm)}, {best.gemm.size_label}"
    return [
        Headline("Fastest" if len(timings) > 1 else "Throughput", rate_text(best), name),
        Headline("Time per GEMM", duration(stats.median(best.samples_us)), f"C is checked: error {best.error:.1e}"),
        limit_headline(limit_of(card, best)),
        *filter(None, [load_headline(best)]),
    ]


def load_headline(timing: Timing) -> Headline | None:
    """The clock, power and energy that a sustained run reached."""
    load = timing.load
    if load is None or not (load.power_w or load.clock_mhz):
        return None
    clock = [f"{load.clock_mhz:,} MHz"] if load.clock_mhz else []
    if not load.power_w:
        return Headline("Sustained clock", clock[0])
    note = " at ".join([f"{figures(load.power_w)} W", *clock])
    return Headline("Sustained energy", f"{figures(load.power_w / rate(timing))} pJ/FLOP", note)


def cautions(timings: Sequence[Timing], method: Method) -> list[str]:
    """Where a warm or a cold L2 changes the time by over 10%."""
    ratios = [(stats.ratio(timing.other_l2_us, timing.samples_us), timing) for timing in timings if timing.other_l2_us]
    apart = [(max(ratio.value, 1 / ratio.value), timing) for ratio, timing in ratios if ratio.measurable]
    if not (telling := [found for found in apart if found[0] > _L2_MATTERS]):
        return []
    _, timing = max(telling, key=lambda found: found[0])
    other = "a cold L2, as in a large model," if method.l2 == "warm" else "a warm L2"
    own, there = (duration(stats.median(samples or ())) for samples in (timing.samples_us, timing.other_l2_us))
    more = f". The cache changes {len(telling)} of {len(timings)} timings by over 10%" if len(telling) > 1 else ""
    return [f"With {other} {series_name(timing.gemm)} {timing.gemm.size_label} takes {there}, not {own}{more}"]


def limit_headline(limit: roofline.Limit) -> Headline:
    bandwidth = f"{figures(limit.gb_per_s)} GB/s"
    if limit.share is None:
        return Headline("Memory traffic", bandwidth, "A, B and C moved once")
    if limit.by_latency:
        return Headline("Bound by", "Latency", "too small to fill the GPU")
    if limit.few_blocks:
        return Headline("Bound by", "Idle SMs", f"only {limit.few_blocks}")
    if limit.bound == "memory":
        return Headline("Memory-bound", bandwidth, limit.against_dram)
    return Headline("Share of peak", f"{limit.share:.0%}", "dense rate at the maximum clock")


def rate_text(timing: Timing) -> str:
    return f"{figures(rate(timing))} {rate_unit([timing.gemm])}"


def metric(timing: Timing, series: str, x: float | str) -> Metric:
    drift = Drift(stats.median(timing.samples_us), timing.placements)
    if len(timing.kernels) > 1:
        drift = drift._replace(fixed_us=SEVERAL_KERNELS_US)
    return Metric(series, x, rate_unit([timing.gemm]), rates(timing), drift=drift)


def hover(timing: Timing, card: Card | None = None) -> str:
    return lines(
        f"{series_name(timing.gemm)}, {timing.gemm.size_label}",
        f"{rate_text(timing)}, {duration(stats.median(timing.samples_us))}",
        str(limit_of(card, timing)) if card else "",
        f"error {timing.error:.1e}; tensor cores: {timing.tensor}",
        timing.kernel_name[:200],
    )


def spread(samples: Sequence[Sequence[float]], colour: str = GREY) -> dict[str, object]:
    """Error bars from each median to the lowest and the highest sample."""
    return {
        "array": [max(values) - stats.median(values) for values in samples],
        "arrayminus": [stats.median(values) - min(values) for values in samples],
        "color": colour,
        "thickness": 1,
        "width": 3,
    }


def samples_line(timings: Sequence[Timing]) -> str:
    counts = sorted({len(timing.samples_us) for timing in timings})
    count = str(counts[0]) if len(counts) == 1 else f"{counts[0]} to {counts[-1]}"
    return f"Checked results; medians of {count} samples, whiskers from lowest to highest"


def bars(timings: Sequence[Timing], labels: Sequence[str], remarks: Sequence[str]) -> go.Figure:
    """A horizontal bar of throughput for each GEMM, coloured by tensor-core use, with a remark at its end."""
    figure = go.Figure()
    for use in dict.fromkeys(tensor_label(timing.tensor) for timing in timings):
        rows = [row for row, timing in enumerate(timings) if tensor_label(timing.tensor) == use]
        figure.add_bar(
            name=use,
            orientation="h",
            y=rows,
            x=[rate(timings[row]) for row in rows],
            error_x=spread([rates(timings[row]) for row in rows]),
            width=0.7,
            marker_color=TENSOR_COLOURS[timings[rows[0]].tensor.answer],
            hovertext=[hover(timings[row]) for row in rows],
            hoverinfo="text",
        )
    for row, (timing, remark) in enumerate(zip(timings, remarks, strict=True)):
        words = f"<b>{figures(rate(timing))}</b> {text(remark)}"
        place = {"x": max(rates(timing)), "y": row, "xanchor": "left", "xshift": 4}
        figure.add_annotation(text=words, showarrow=False, font_size=11, **place)
    figure.update_xaxes(title=rate_unit(timing.gemm for timing in timings), rangemode="tozero")
    label_rows(figure, [lines(label, width=30) for label in labels])
    return figure.update_layout(barmode="overlay")
