"""Two bars in each row: a plain one above a hatched one."""

from collections.abc import Sequence
from typing import NamedTuple

import plotly.graph_objects as go

from gemmscope.present.style import GREY


class Bars(NamedTuple):
    """One bar of each row."""

    name: str
    values: Sequence[float]
    labels: Sequence[str]
    whiskers: dict[str, object] | None = None
    ends: Sequence[float] = ()
    """Where the labels start, if whiskers reach past the bars."""


def paired_bars(plain: Bars, hatched: Bars, colours: Sequence[str]) -> go.Figure:
    figure = go.Figure()
    bar = {"orientation": "h", "width": 0.36, "hoverinfo": "skip"}
    for bars, pattern, offset in ((plain, "", -0.2), (hatched, "/", 0.2)):
        rows = [row + offset for row in range(len(bars.values))]
        hatch = {"shape": pattern, "fillmode": "overlay", "fgcolor": "#FFFFFF", "solidity": 0.35}
        marker = {"color": colours, "pattern": hatch}
        figure.add_bar(y=rows, x=bars.values, error_x=bars.whiskers, marker=marker, showlegend=False, **bar)
        # The bars have their rows' colours, so the legend gets a neutral key.
        figure.add_bar(name=bars.name, y=[None], x=[None], marker={"color": GREY, "pattern": hatch}, **bar)
        for row, end, label in zip(rows, bars.ends or bars.values, bars.labels, strict=True):
            figure.add_annotation(text=label, showarrow=False, font_size=12, x=end, y=row, xanchor="left", xshift=4)
    return figure.update_layout(barmode="overlay", yaxis_fixedrange=True)
