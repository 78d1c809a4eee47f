"""A trace's kernels and copies against time, a row for each stream."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from gemmscope.core.kernel import COPY_NAMES, KernelInfo, TensorUse
from gemmscope.core.wording import duration, figures
from gemmscope.gpu.names import short_name
from gemmscope.present import timeline
from gemmscope.present.exported import Slice, kernel_details
from gemmscope.present.frame import finish, lines, text
from gemmscope.present.style import BLUE, GREY, TENSOR_COLOURS, tensor_label
from gemmscope.program.trace import frames, gemm_table, gemms
from gemmscope.program.trace.spec import NO_GEMM, NO_ORIGIN, Copy, Origin, Trace, TraceRun
from gemmscope.program.trace.view import View, busy_shares

_MOST_BARS = 2000
# So few, widened to a pixel each, add under 1% to a row.
_MOST_WIDENED = 5
_STEPS = 500
_ROW_HEIGHT = 0.66
# For a step that was mostly idle, and for one that was mostly busy.
_MARKS = {"yes": "+#", "no": "-=", "unknown": ".?", "copy": "cC"}
_TEXT_COLUMNS = 100
_COPY_LABEL = "copy or memset"


def slices(run: TraceRun) -> list[Slice]:
    trace = run.results[0]
    rows, of_gemm = frames.launches(trace), _gemm_details(trace)
    about = {}
    for shape, gemm in rows[["shape", "gemm"]].drop_duplicates().itertuples(index=False):
        kernel = _kernel(trace, shape)
        about[shape, gemm] = short_name(kernel.name, 200), of_gemm[gemm] | kernel_details(kernel)
    groups = [f"{process} {gpu}".strip() for process, gpu in frames.stream_names(trace)]
    tracks = [f"stream {stream.number}" for stream in trace.streams]
    columns = rows[["shape", "gemm", "stream", "start", "end"]].itertuples(index=False)
    return [
        Slice(groups[stream], tracks[stream], about[shape, gemm][0], start, end, about[shape, gemm][1])
        for shape, gemm, stream, start, end in columns
    ] + [
        Slice(groups[copy.stream], tracks[copy.stream], _copy_name(copy), start, end, {"bytes": copy.bytes})
        for copy, start, end in zip(
            trace.copies, frames.copies(trace)["start"], frames.copies(trace)["end"], strict=True
        )
    ]


def chart(
    run: TraceRun, shown: View, zoom: tuple[float, float] | None, title: str, axis: str, notes: Sequence[str]
) -> go.Figure:
    """Only what lies within `zoom` is drawn, and the axis ends there too."""
    trace, count = run.results[0], len(shown.labels)
    unit, unit_us = timeline.time_unit(shown.span_us)
    first, last = np.clip(np.multiply(zoom, unit_us), 0, shown.span_us) if zoom else (0.0, shown.span_us)
    if not last - first > 0.001:
        first, last = 0.0, shown.span_us
    rows = shown.launches[(shown.launches["end"] >= first) & (shown.launches["start"] <= last)]
    figure = go.Figure()
    method = _add_work(figure, trace, rows, np.linspace(first, last, _STEPS + 1), unit_us)
    spans = frames.overlapped(trace)
    spans = shown.drawn(spans[:, :1]) + spans - spans[:, :1]
    spans = spans[(spans[:, 1] >= first) & (spans[:, 0] <= last)]
    # More would melt into one band, and overstate the overlap.
    if len(spans) <= _STEPS:
        timeline.add_overlap(figure, spans.tolist(), (-0.5, count - 0.5), unit_us)
    _add_cuts(figure, shown, unit_us)
    ticks = {"tickvals": list(range(count)), "ticktext": [*map(text, shown.labels)]}
    figure.update_yaxes(range=[count - 0.5, -0.5], showgrid=False, fixedrange=True, **ticks)
    is_whole = last - first >= shown.span_us
    figure.update_xaxes(title=f"{axis} ({unit})", range=[first / unit_us, (1.005 if is_whole else 1) * last / unit_us])
    zoomed = [] if is_whole else [f"Zoomed to {duration(last - first)} of {duration(shown.span_us)}"]
    left = 30 + 7 * max(map(len, shown.labels))
    height = max(90, min(60 * count, 30 * count + 120))
    return finish(figure, run, title, [*zoomed, method, *notes], height=height, left=left)


def _add_work(figure: go.Figure, trace: Trace, rows: pd.DataFrame, edges: np.ndarray, unit_us: float) -> str:
    """A bar is at least a pixel wide, so shorter work is drawn by its share of the time. Returns how to read it."""
    step_us = edges[1] - edges[0]
    is_narrow = rows["length"] < step_us
    records = "Bars are kernel records" + (", and copy records" if (rows["answer"] == "copy").any() else "")
    if is_narrow.sum() <= _MOST_WIDENED and len(rows) <= _MOST_BARS:
        _add_bars(figure, trace, rows, unit_us)
        return records
    if is_narrow.all() or (~is_narrow).sum() > _MOST_BARS:
        most = _add_shares(figure, trace, rows, edges, unit_us)
        full = f"a full row is {figures(100 * most)}%"
        return f"Height is the share of each {duration(step_us)} in which such work ran; {full}"
    _add_bars(figure, trace, rows[~is_narrow], unit_us)
    _add_shares(figure, trace, rows[is_narrow], edges, unit_us, full_row=1.0)
    return f"{records}. For work under {duration(step_us)}, height is its share of that time"


def _add_shares(
    figure: go.Figure, trace: Trace, rows: pd.DataFrame, edges: np.ndarray, unit_us: float, full_row: float = 0
) -> float:
    """Stacked areas, which draw as quickly for a million launches as for a few. Returns a full row's share."""
    by_row = {members["row"].iloc[0]: busy_shares(members, edges) for _, members in rows.groupby("row")}
    # A loop of tiny kernels keeps the GPU busy for a few percent of the time, which would not show.
    most = full_row or float(max(np.sum([*shares.values()], axis=0).max() for shares in by_row.values())) or 1.0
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
    named = {drawn.name for drawn in figure.data}
    for answer, parts in outlines.items():
        name = _legend(trace, answer)
        across, down = np.hstack(parts)
        area = {"mode": "none", "fill": "toself", "fillcolor": TENSOR_COLOURS.get(answer, BLUE), "hoverinfo": "skip"}
        figure.add_scatter(name=name, x=across, y=down, showlegend=name not in named, **area)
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
    name = f"Memcpy {COPY_NAMES[copy.kind]}" if copy.kind in COPY_NAMES else "Memset"
    return f"{name} (pageable)" if copy.pageable else name


def _legend(trace: Trace, answer: str) -> str:
    """It names the weakest evidence for this answer."""
    if answer == "copy":
        return _COPY_LABEL
    uses = [function.tensor for function in trace.functions if function.tensor.answer == answer]
    by_name = TensorUse.model_validate({"answer": answer, "evidence": "name"})
    return tensor_label(max(uses, key=lambda use: use.evidence == "name", default=by_name))


def _add_bars(figure: go.Figure, trace: Trace, rows: pd.DataFrame, unit_us: float) -> None:
    kernels = {shape: _kernel(trace, shape) for shape in rows["shape"][rows["answer"] != "copy"].unique()}
    of_gemm = _gemm_details(trace)
    origins = rows["origin"] if "origin" in rows else pd.Series(NO_ORIGIN, rows.index)
    for answer in (*TENSOR_COLOURS, "copy"):
        own = rows[rows["answer"] == answer]
        hovers = []
        for shape, gemm, start_us, length_us, origin in zip(
            own["shape"], own["gemm"], own["true_start"], own["length"], origins[own.index], strict=True
        ):
            if answer == "copy":
                name, facts = _copy_name(trace.copies[shape]), dict[str, object](bytes=f"{trace.copies[shape].bytes:,}")
            else:
                name, facts = kernels[shape].name[:280], {**kernel_details(kernels[shape]), **of_gemm[gemm]}
            whose = [] if origin == NO_ORIGIN else [_whose(trace.origins[origin])]
            when = timeline.when(start_us, length_us)
            hovers.append(lines(*whose, name, *(f"{key}: {value}" for key, value in facts.items()), when))
        if hovers:
            figure.add_bar(
                name=_legend(trace, answer),
                orientation="h",
                y=own["row"],
                base=own["start"] / unit_us,
                x=(own["end"] - own["start"]) / unit_us,
                width=_ROW_HEIGHT,
                marker={"color": TENSOR_COLOURS.get(answer, BLUE), "line": timeline.outline(len(rows))},
                hovertext=hovers,
                hoverinfo="text",
            )
    figure.update_layout(barmode="overlay")


def _whose(origin: Origin) -> str:
    return ", ".join(filter(None, [origin.operator, origin.phase, origin.module, origin.line]))
