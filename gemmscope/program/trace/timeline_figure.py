"""A trace's kernels and copies against time, a row for each stream."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from gemmscope.core.kernel import KernelInfo
from gemmscope.core.wording import duration, figures
from gemmscope.gpu.names import short_name
from gemmscope.present import timeline
from gemmscope.present.exported import Slice, kernel_details
from gemmscope.present.frame import finish, text
from gemmscope.present.style import BLUE, GREY, TENSOR_COLOURS, tensor_label
from gemmscope.program.trace import gemm_table, gemms
from gemmscope.program.trace import verdict as analysis
from gemmscope.program.trace.spec import NO_GEMM, Copy, Trace, TraceRun
from gemmscope.program.trace.verdict import verdict
from gemmscope.program.trace.view import View, busy_shares

_MOST_BARS = 2000
_STEPS = 500
_ROW_HEIGHT = 0.66
# For a step that was mostly idle, and for one that was mostly busy.
_MARKS = {"yes": "+#", "no": "-=", "unknown": ".?", "copy": "cC"}
_TEXT_COLUMNS = 100
_COPY_LABEL = "copy or memset"
_COPY_NAMES = {"h2d": "HtoD", "d2h": "DtoH", "d2d": "DtoD", "p2p": "PtoP", "h2h": "HtoH"}


def slices(run: TraceRun) -> list[Slice]:
    trace = run.results[0]
    rows, of_gemm = analysis.launches(trace), _gemm_details(trace)
    about = {}
    for shape, gemm in rows[["shape", "gemm"]].drop_duplicates().itertuples(index=False):
        kernel = _kernel(trace, shape)
        about[shape, gemm] = short_name(kernel.name, 200), of_gemm[gemm] | kernel_details(kernel)
    groups = [f"{process} {gpu}".strip() for process, gpu in analysis.stream_names(trace)]
    tracks = [f"stream {stream.number}" for stream in trace.streams]
    columns = rows[["shape", "gemm", "stream", "start", "end"]].itertuples(index=False)
    return [
        Slice(groups[stream], tracks[stream], about[shape, gemm][0], start, end, about[shape, gemm][1])
        for shape, gemm, stream, start, end in columns
    ] + [
        Slice(groups[copy.stream], tracks[copy.stream], _copy_name(copy), start, end, {"bytes": copy.bytes})
        for copy, start, end in zip(
            trace.copies, analysis.copies(trace)["start"], analysis.copies(trace)["end"], strict=True
        )
    ]


def chart(run: TraceRun, shown: View, zoom: tuple[float, float] | None, notes: Sequence[str]) -> go.Figure:
    trace, count = run.results[0], len(shown.labels)
    unit, unit_us = timeline.time_unit(shown.span_us)
    first, last = np.clip(np.multiply(zoom, unit_us), 0, shown.span_us) if zoom else (0.0, shown.span_us)
    if not last - first > 0.001:
        first, last = 0.0, shown.span_us
    rows = shown.launches[(shown.launches["end"] >= first) & (shown.launches["start"] <= last)]
    figure = go.Figure()
    if len(rows) <= _MOST_BARS:
        _add_bars(figure, trace, rows, unit_us)
        method = "Bars are CUPTI's kernel records" + (", and its copy records" if trace.copies else "")
    else:
        most = _add_shares(figure, trace, rows, np.linspace(first, last, _STEPS + 1), unit_us)
        step = duration((last - first) / _STEPS)
        method = f"Height is the share of each {step} in which such work ran; a full row is {figures(100 * most)}%"
    spans = analysis.overlapped(trace)
    spans = shown.drawn(spans[:, :1]) + spans - spans[:, :1]
    spans = spans[(spans[:, 1] >= first) & (spans[:, 0] <= last)]
    # More would melt into one band, and overstate the overlap.
    if len(spans) <= _STEPS:
        timeline.add_overlap(figure, spans.tolist(), (-0.5, count - 0.5), unit_us)
    _add_cuts(figure, shown, unit_us)
    ticks = {"tickvals": list(range(count)), "ticktext": [*map(text, shown.labels)]}
    figure.update_yaxes(range=[count - 0.5, -0.5], showgrid=False, fixedrange=True, **ticks)
    axis = "Time after the warm-up" if shown.warm_up_us else "Time"
    if len(shown.gaps):
        axis += " without the long idle gaps"
    figure.update_xaxes(title=f"{axis} ({unit})", range=[0, 1.005 * shown.span_us / unit_us])
    details = [*filter(None, [method, shown.cuts]), *notes]
    left = 30 + 7 * max(map(len, shown.labels))
    return finish(figure, run, verdict(run), details, height=max(90, min(60 * count, 30 * count + 120)), left=left)


def _add_shares(figure: go.Figure, trace: Trace, rows: pd.DataFrame, edges: np.ndarray, unit_us: float) -> float:
    """Stacked areas, which draw as quickly for a million launches as for a few. Returns a full row's share."""
    by_row = {members["row"].iloc[0]: busy_shares(members, edges) for _, members in rows.groupby("row")}
    # A loop of tiny kernels keeps the GPU busy for a few percent of the time, which would not show.
    most = float(max(np.sum(list(shares.values()), axis=0).max() for shares in by_row.values())) or 1.0
    x = np.repeat(edges / unit_us, 2)[1:-1]
    outlines: dict[str, list[np.ndarray]] = {}
    for row, by_answer in by_row.items():
        floor = np.full(len(x), row + _ROW_HEIGHT / 2)
        for answer, shares in by_answer.items():
            top = floor - _ROW_HEIGHT / most * np.repeat(shares, 2)
            outlines.setdefault(answer, []).append(
                np.array([np.r_[x, x[::-1], np.nan], np.r_[top, floor[::-1], np.nan]])
            )
            floor = top
    for answer, parts in outlines.items():
        uses = [function.tensor for function in trace.functions if function.tensor.answer == answer]
        name = tensor_label(max(uses, key=lambda use: use.evidence == "name")) if uses else _COPY_LABEL
        across, down = np.hstack(parts)
        area = {"mode": "none", "fill": "toself", "fillcolor": TENSOR_COLOURS.get(answer, BLUE), "hoverinfo": "skip"}
        figure.add_scatter(name=name, x=across, y=down, **area)
    return most


def _add_cuts(figure: go.Figure, shown: View, unit_us: float) -> None:
    if len(shown.gaps):
        moments = (shown.drawn(shown.gaps[:, 1]) - shown.kept_us / 2) / unit_us
        figure.add_scatter(
            name="idle gap cut out",
            x=np.repeat(moments, 3),
            y=[-0.48, len(shown.labels) - 0.52, None] * len(moments),
            mode="lines",
            line={"color": GREY, "width": 1, "dash": "dot"},
            hovertext=[f"{duration(length)} with no kernel" for length in np.repeat(np.diff(shown.gaps), 3)],
            hoverinfo="text",
        )


def as_text(shown: View) -> str:
    width = max(map(len, shown.labels))
    edges = np.linspace(0, shown.span_us, _TEXT_COLUMNS + 1)
    found = []
    for _, members in shown.launches.groupby("row"):
        shares = pd.DataFrame(busy_shares(members, edges))
        steps = zip(shares.idxmax(axis=1), shares.sum(axis=1), strict=True)
        marks = "".join(_MARKS[str(answer)][total >= 0.5] if total > 1e-9 else " " for answer, total in steps)
        found.append(f"{shown.labels[members['row'].iloc[0]]:>{width}} |{marks}|")
    axis = f"{'':{width}}  0{duration(shown.span_us):>{_TEXT_COLUMNS - 1}}"
    key = "# tensor cores   = no tensor cores   ? unknown   C copy   + - . c the same, but mostly idle"
    return "\n".join([*found, axis, *(f"{'':{width}}  {note}" for note in (key, shown.cuts) if note)])


def _kernel(trace: Trace, index: int) -> KernelInfo:
    shape = trace.shapes[index]
    function = trace.functions[shape.function]
    launch = {"grid": shape.grid, "block": shape.block, "shared_bytes": shape.shared_bytes}
    return KernelInfo.model_validate(
        launch | {"name": function.name, "registers": function.registers, "tensor": function.tensor}
    )


def _gemm_details(trace: Trace) -> dict[int, dict[str, object]]:
    timed = enumerate(zip(trace.gemms, gemms.times(trace)["time_us"], strict=True))
    return {index: gemm_table.details(traced.gemm, time_us) for index, (traced, time_us) in timed} | {NO_GEMM: {}}


def _copy_name(copy: Copy) -> str:
    name = f"Memcpy {_COPY_NAMES[copy.kind]}" if copy.kind in _COPY_NAMES else "Memset"
    return f"{name} (pageable)" if copy.pageable else name


def _add_bars(figure: go.Figure, trace: Trace, rows: pd.DataFrame, unit_us: float) -> None:
    launched, moved = rows[rows["answer"] != "copy"], rows[rows["answer"] == "copy"]
    kernels = {shape: _kernel(trace, shape) for shape in launched["shape"].unique()}
    about = {
        gemm: [f"{name}: {value}" for name, value in facts.items()] for gemm, facts in _gemm_details(trace).items()
    }
    columns = launched[["row", "start", "end", "shape", "true_start", "gemm"]].itertuples(index=False)
    executions = [
        timeline.Execution(row, start, end, kernels[shape], true_start, tuple(about[gemm]))
        for row, start, end, shape, true_start, gemm in columns
    ]
    timeline.add_executions(figure, executions, unit_us)
    if len(moved):
        copies = [trace.copies[index] for index in moved["shape"]]
        hovers = [
            f"{_copy_name(copy)}<br>{copy.bytes:,} bytes in {duration(copy.duration_ns / 1000)}" for copy in copies
        ]
        bars = {"y": moved["row"], "base": moved["start"] / unit_us, "x": moved["length"] / unit_us}
        style = {"orientation": "h", "width": _ROW_HEIGHT, "marker_color": BLUE, "marker_line_width": 0}
        figure.add_bar(name=_COPY_LABEL, hovertext=hovers, hoverinfo="text", **bars, **style)
