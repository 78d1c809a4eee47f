"""The chart: a row of phases for each GPU, and under them one GPU's units, clock and power against time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import plotly.graph_objects as go

from gemmscope.core.activity import THROTTLES
from gemmscope.core.wording import capitalised
from gemmscope.present import frame
from gemmscope.present.style import BLUE, BROWN, GREEN, GREY, ORANGE, PURPLE, SKY, VERMILION, YELLOW
from gemmscope.questions.monitor.spec import MonitorRun
from gemmscope.questions.monitor.states import Activity, State
from gemmscope.questions.monitor.verdict import STATE_NAMES, length, points, processes

_LINES: dict[str, tuple[str, dict[str, Any]]] = {
    "utilization": ("nvidia-smi's utilization", {"color": GREY, "width": 1}),
    "sm": ("SMs active", {"color": GREY, "width": 2, "dash": "dot"}),
    "dram": ("DRAM", {"color": BLUE}),
    "fp64": ("CUDA cores: FP64", {"color": BROWN}),
    "fp32": ("CUDA cores: FP32", {"color": GREEN}),
    "fp16": ("CUDA cores: FP16", {"color": SKY}),
    "tensor": ("Tensor cores", {"color": VERMILION, "width": 2.5}),
}
_TENSOR_AREAS = {
    "hmma": ("Tensor: HMMA", "rgba(213,94,0,0.22)"),
    "fp64_tensor": ("Tensor: FP64", "rgba(204,121,167,0.45)"),
    "imma": ("Tensor: IMMA", "rgba(240,228,66,0.45)"),
}
_STATE_COLOURS: dict[State, str] = {
    "tensor": VERMILION,
    "cuda": GREEN,
    "memory": BLUE,
    "mixed": SKY,
    "launch": ORANGE,
    "waiting": YELLOW,
    "few_sms": PURPLE,
    "idle": "rgba(138,143,152,0.25)",
}
_ROW_SHARE = 0.86
_UNITS_PIXELS, _SMALL_PIXELS, _ROW_PIXELS, _GAP_PIXELS = 220, 46, 22, 12


def draw(run: MonitorRun, gpus: Sequence[Activity], shown: Activity, title: str, cautions: Sequence[str]) -> go.Figure:
    rows = [gpu for gpu in gpus if len(gpu.counted) or len(gpus) > 1]
    heights = [_SMALL_PIXELS, _SMALL_PIXELS, _UNITS_PIXELS, *([_ROW_PIXELS * len(rows)] if rows else [])]
    tops = np.cumsum(np.add(heights, _GAP_PIXELS)) - _GAP_PIXELS
    power, clock, units, *strip = ([(top - h) / tops[-1], top / tops[-1]] for top, h in zip(tops, heights, strict=True))
    span = dict(zip(("minallowed", "maxallowed"), shown.watched.span, strict=True))
    # A label at zero would overprint the top one of the track below.
    small = {"rangemode": "tozero", "nticks": 3, "fixedrange": True, "tickformat": ",d", "labelalias": {"0": ""}}
    layout: dict[str, Any] = {
        "xaxis": {"anchor": "y3", "title": "Seconds since watching began", "autorangeoptions": span},
        "yaxis": {"domain": units, "title": "Active (%)", "range": [-2, 103], "fixedrange": True},
        "yaxis2": small | {"domain": clock, "title": "MHz", "showticklabels": shown.overall["clock_mhz"] >= 0},
        "yaxis3": small | {"domain": power, "title": "W", "showticklabels": shown.overall["power_w"] >= 0},
        "barmode": "overlay",
        "uniformtext": {"minsize": 11, "mode": "hide"},
        "hovermode": "x unified",
    }
    if strip:
        labels = [_row_label(gpu, shown, alone=len(gpus) == 1) for gpu in rows]
        ticks = {"tickvals": list(range(len(rows))), "ticktext": labels, "range": [len(rows) - 0.5, -0.5]}
        layout["yaxis4"] = ticks | {"domain": strip[0], "fixedrange": True, "showgrid": False, "showline": False}
    figure = go.Figure([*_phases(rows), *_utilizations(rows), *_units(shown), *_clock_and_power(shown)], layout)
    limit = f", whose limit is {shown.watched.power_limit_w:,.0f} W" if shown.watched.power_limit_w else ""
    details = [
        processes(shown.watched),
        f"{shown.watched.label}, watched through NVML for {length(shown.seconds)} "
        f"in samples of {length(float(shown.frame['seconds'].median()))}",
        f"The lower tracks are the SM clock and the power{limit}",
    ]
    return frame.finish(figure, run, title, [*filter(None, details)], cautions=cautions, height=int(tops[-1]))


def _row_label(gpu: Activity, shown: Activity, *, alone: bool) -> str:
    if alone:
        return gpu.watched.label
    name = "tensor" if len(gpu.counted) else "utilization"
    label = f"{gpu.watched.label}: {name} {points(gpu.overall[name])}"
    return f"<b>{label}</b>" if gpu is shown else label


def _phases(gpus: Sequence[Activity]) -> list[go.Bar]:
    bars = []
    for state, colour in _STATE_COLOURS.items():
        if found := [(row, phase) for row, gpu in enumerate(gpus) for phase in gpu.phases if phase.state == state]:
            name = STATE_NAMES[state].split(",")[0]
            rows, starts, ends = np.array([(row, phase.start_s, phase.end_s) for row, phase in found]).T
            bars.append(
                go.Bar(
                    y=rows,
                    base=starts.round(3),
                    x=(ends - starts).round(3),
                    yaxis="y4",
                    orientation="h",
                    width=_ROW_SHARE,
                    marker={"color": colour, "line": {"width": 0}},
                    text=name,
                    textfont_size=12,
                    textposition="inside",
                    insidetextanchor="middle",
                    textangle=0,
                    hoverinfo="skip",
                    name=capitalised(name),
                    # The others have the colour of their unit's line.
                    showlegend=state not in ("tensor", "cuda", "memory"),
                )
            )
    return bars


def _utilizations(gpus: Sequence[Activity]) -> list[go.Heatmap]:
    """The rows of the GPUs that have no counters, darker where their utilization is higher."""
    return [
        go.Heatmap(
            x=np.r_[gpu.watched.span[0], gpu.frame["time_s"]],
            y=[row - _ROW_SHARE / 2, row + _ROW_SHARE / 2],
            z=gpu.frame["utilization"].to_numpy(np.float32)[None],
            yaxis="y4",
            zmin=0,
            zmax=100,
            colorscale=["rgba(138,143,152,0.1)", GREY],
            showscale=False,
            hoverinfo="skip",
        )
        for row, gpu in enumerate(gpus)
        if gpu.counted.empty
    ]


def _series(gpu: Activity, values: np.ndarray, name: str, **look: Any) -> go.Scatter:
    """Each value holds over the interval that ends at its time, and one that is not known leaves a gap."""
    ends = gpu.frame["time_s"].to_numpy()
    edges = np.c_[ends - gpu.frame["seconds"].to_numpy(), ends].ravel().round(3)
    held = np.repeat(values, 2).astype(np.float32)
    return go.Scatter(x=edges, y=held, name=name, mode="lines", yhoverformat=",.0f", **look)


def _units(gpu: Activity) -> list[go.Scatter]:
    known = {name: column.to_numpy() for name, column in gpu.frame.items() if column.notna().any()}
    # A filled area would bridge a gap, so it drops to the axis there. It has no outline, and the line above it breaks.
    areas = [
        _series(
            gpu, np.nan_to_num(known[name]), label, fill="tozeroy", fillcolor=colour, line_width=0, hoverinfo="skip"
        )
        for name, (label, colour) in _TENSOR_AREAS.items()
        if name in known and np.nanmax(known[name]) >= 1
    ]
    width = {"width": 2.5} if gpu.counted.empty else {}
    lines = [
        _series(gpu, known[name], label, line=line | width, legendrank=-rank)
        for rank, (name, (label, line)) in enumerate(_LINES.items())
        if name in known
    ]
    return [*areas, *lines]


def _clock_and_power(gpu: Activity) -> list[go.Scatter]:
    clock, power = gpu.frame["clock_mhz"].to_numpy(), gpu.frame["power_w"].to_numpy()
    plain = {"line": {"color": GREY, "width": 1.5}, "showlegend": False}
    series = [_series(gpu, clock, "SM clock (MHz)", yaxis="y2", **plain), _series(gpu, power, "W", yaxis="y3", **plain)]
    if gpu.throttling:
        held = gpu.frame["throttle_reasons"].fillna(0).to_numpy("int64") & sum(THROTTLES) > 0
        look = {"line": {"color": ORANGE, "width": 3}, "hoverinfo": "skip"}
        series.append(_series(gpu, np.where(held, clock, np.nan), "Clock throttled", yaxis="y2", **look))
    return series
