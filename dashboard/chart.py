"""Plotly figures on the page, in the page's theme."""

from collections.abc import Sequence
from typing import TypedDict

import plotly.graph_objects as go
from plotly.io.json import to_json_plotly

from dashboard import browser
from gemmscope.present import frame


class Drawn(TypedDict):
    """A figure as the scripts in web/ take it."""

    title: str
    notes: str
    sentences: list[str]
    """The same notes one by one, the most important first."""
    file: str
    figure: str
    bare: str
    reportZoom: bool


def prepare(figure: go.Figure, name: str, verdict: str, *, report_zoom: bool = False) -> Drawn:
    """A title that repeats the verdict is left out."""
    title, notes = frame.caption(figure)
    whole = figure.to_dict()
    return Drawn(
        title="" if title == verdict else title,
        notes=". ".join(notes),
        sentences=notes,
        file=f"gemmscope-{name}",
        figure=to_json_plotly(whole),
        bare=to_json_plotly(frame.bare_layout(whole["layout"])),
        reportZoom=report_zoom,
    )


def draw(charts: Sequence[Drawn], revision: str) -> None:
    """Side by side. The zoom is kept for as long as `revision` stays the same."""
    data = {"charts": charts, "revision": revision, "width": frame.WIDTH}
    browser.mount("charts", "charts", data, reports="zoom", plotly=True)


def zoom(revision: str) -> tuple[float, float] | None:
    """The x range that the user has zoomed to, in a chart that reports it."""
    reported = browser.reported("charts", "zoom")
    if reported.get("revision") != revision:
        return None
    start, end = reported["range"]
    return float(start), float(end)
