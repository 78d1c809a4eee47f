"""The rolling strip of Live: speed-up, clock and power."""

from collections.abc import Sequence
from typing import NamedTuple

import plotly.graph_objects as go

from gemmscope.core import stats
from gemmscope.core.wording import counted
from gemmscope.present.frame import finish
from gemmscope.present.style import BLUE, GREY, ORANGE, PURPLE
from gemmscope.questions.overlap import verdict as overlap
from gemmscope.questions.overlap.spec import OverlapRun
from gemmscope.questions.overlap.stream_labels import details, workloads


class Frame(NamedTuple):
    seconds: float
    """Since Live was switched on."""
    run: OverlapRun


def strip(frames: Sequence[Frame]) -> go.Figure:
    speedups = [overlap.speedup(frame.run.results[0]).value for frame in frames]
    readings = [frame.run.readings[0] for frame in frames]
    tracks: list[tuple[str, str, Sequence[float | None], str]] = [
        ("speed-up against back to back", "×", speedups, BLUE),
        ("SM clock after the frame (NVML)", "MHz", [reading.clock_mhz for reading in readings], ORANGE),
        ("power (NVML)", "W", [reading.power_w for reading in readings], PURPLE),
    ]
    figure = go.Figure()
    for index, (name, unit, values, colour) in enumerate(tracks):
        axis = str(index + 1) if index else ""
        denied = all(value is None for value in values)
        figure.add_scatter(
            name=f"{name}: denied" if denied else name,
            x=[frame.seconds for frame in frames],
            y=values,
            yaxis=f"y{axis}",
            mode="lines+markers",
            line_color=colour,
            marker_size=3,
        )
        domain = [0.7 - 0.35 * index, 1 - 0.35 * index]
        figure.layout[f"yaxis{axis}"] = {
            "domain": domain,
            "title": unit,
            "nticks": 4,
            "rangemode": "tozero" if index else None,
        }
    figure.add_shape(type="line", xref="paper", x0=0, x1=1, y0=1, y1=1, line={"color": GREY, "width": 1})
    figure.update_layout(xaxis={"anchor": "y3", "title": "Seconds since Live began"})
    title = (
        f"Over the last {counted(len(frames), 'frame')} the speed-up was {stats.median(speedups):.2f}×, "
        f"from {min(speedups):.2f}× to {max(speedups):.2f}×."
    )
    last = frames[-1].run
    whole = last.model_copy(update={"readings": tuple(readings)})
    return finish(figure, whole, title, [workloads(last.results[0]), *details(last.results[0])[:2]], height=270)
