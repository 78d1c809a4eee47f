"""What the charts of the instruction probes share."""

from collections.abc import Iterable, Sequence

import plotly.graph_objects as go

from gemmscope.present.frame import text
from gemmscope.present.style import GREY
from gemmscope.probes.spec import Clocked


def method_line(timings: Iterable[Clocked]) -> str:
    samples, clocks = zip(*((len(timing.clocks), timing.clock_mhz) for timing in timings), strict=True)
    ran_at = " to ".join(dict.fromkeys(f"{mhz:,.0f}" for mhz in (min(clocks), max(clocks))))
    return f"Counted in the SM's own clocks, which ran at {ran_at} MHz; median of {min(samples)} samples"


def name_rows(figure: go.Figure, names: Sequence[str]) -> None:
    """Label rows 0, 1, ... from the top down."""
    ticks = {"tickvals": list(range(len(names))), "ticktext": [text(name) for name in names], "tickfont_size": 12}
    figure.update_yaxes(range=[len(names) - 0.5, -0.5], showgrid=False, fixedrange=True, **ticks)


def label_ends(figure: go.Figure, ends: Sequence[float], labels: Sequence[str], **axes: str) -> None:
    """Write beside each row's bar. The labels are markup."""
    for row, (end, label) in enumerate(zip(ends, labels, strict=True)):
        figure.add_annotation(x=end, y=row, text=label, xanchor="left", xshift=4, showarrow=False, font_size=11, **axes)


def mark_slider(figure: go.Figure, position: int) -> None:
    figure.add_vline(position, line={"color": GREY, "width": 8}, opacity=0.25, layer="below")
