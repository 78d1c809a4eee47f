"""Pipe activity from the hardware counters, as tracks under the timeline of the run that was sampled."""

from collections.abc import Sequence

import numpy as np
import plotly.graph_objects as go

from gemmscope.core.stream import Track
from gemmscope.core.wording import duration, listed
from gemmscope.present import timeline
from gemmscope.present.frame import finish, lines
from gemmscope.present.style import BLUE, GREEN, PURPLE, VERMILION
from gemmscope.questions.overlap import verdict as overlap
from gemmscope.questions.overlap.counters import TRACK_NAMES, verdict
from gemmscope.questions.overlap.spec import STREAM_NAMES, OverlapRun

_COLOURS: dict[Track, str] = {"tensor": VERMILION, "fp32": GREEN, "fp64": PURPLE, "issue": BLUE}
_STREAM_PIXELS, _TRACK_PIXELS, _GAP_PIXELS = 36, 54, 14


def chart(run: OverlapRun, labels: Sequence[str], details: Sequence[str]) -> go.Figure:
    """For a run whose first result has counters. `labels` name the streams."""
    result, count = run.results[0], len(labels)
    counters = result.counters
    assert counters
    unit, unit_us = timeline.time_unit(overlap.span_us(counters.bars))
    tracks = [track for track in TRACK_NAMES if track in counters.percent]
    height = _STREAM_PIXELS * count + (_TRACK_PIXELS + _GAP_PIXELS) * len(tracks)
    figure = go.Figure()
    executions = [
        timeline.Execution(bar.stream, bar.start, bar.end, result.streams[bar.stream].kernels[bar.kernel])
        for bar in counters.bars
    ]
    timeline.add_executions(figure, executions, unit_us)
    timeline.add_overlap(figure, overlap.overlapped_spans(counters.bars), (-0.5, count - 0.5), unit_us)
    rows = {"tickvals": list(range(count)), "ticktext": [lines(label, width=26) for label in labels]}
    rows_axis = {"domain": [1 - _STREAM_PIXELS * count / height, 1], "range": [count - 0.5, -0.5], "showgrid": False}
    figure.update_layout(yaxis=rows | rows_axis | {"fixedrange": True})
    x = np.repeat(counters.edges_us, 2)[1:-1] / unit_us
    for axis, track in enumerate(reversed(tracks), 2):
        name, colour = TRACK_NAMES[track], _COLOURS[track]
        floor = (axis - 2) * (_TRACK_PIXELS + _GAP_PIXELS)
        domain = [floor / height, (floor + _TRACK_PIXELS) / height]
        scale = {"range": [0, 104], "tickvals": [0, 100], "ticksuffix": "%", "tickfont_size": 10, "fixedrange": True}
        figure.update_layout({f"yaxis{axis}": {"domain": domain, "anchor": "x"} | scale})
        area = {"mode": "lines", "fill": "tozeroy", "line": {"color": colour, "width": 1.3}, "showlegend": False}
        y = np.repeat(counters.percent[track], 2)
        figure.add_scatter(x=x, y=y, yaxis=f"y{axis}", hovertemplate=f"{name}: %{{y:.1f}}%<extra></extra>", **area)
        place = {"xref": "paper", "x": 0, "xanchor": "right", "xshift": -40, "yref": "paper", "y": sum(domain) / 2}
        figure.add_annotation(text=name, showarrow=False, yanchor="middle", **place)
    figure.update_xaxes(title=f"Time ({unit})", anchor="y2")
    step = duration(float(np.median(np.diff(counters.edges_us))))
    peaks = listed(f"{peak:.2f}% for {name}" for name, peak in zip(STREAM_NAMES, counters.tensor_alone, strict=False))
    method = [
        f"One more run, checked, with the counters sampled every {step}: percent of each unit's peak, over all SMs",
        f"With each stream's work alone, the tensor pipe peaked at {peaks}",
    ]
    return finish(figure, run, verdict(result), [*details, *method], height=height, left=175)
