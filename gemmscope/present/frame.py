"""What makes a chart stand alone: the verdict as its title, a legend, and the conditions as its footer.

Plotly wraps no text, so it is wrapped here for a picture WIDTH pixels wide. A page of any width shows the `bare`
figure and its `caption` instead.
"""

import html
import itertools
import math
import re
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import plotly.graph_objects as go

from gemmscope.core.conditions import Method
from gemmscope.core.run import Run
from gemmscope.core.wording import shortened
from gemmscope.present.cautions import one_line, warnings
from gemmscope.present.style import GREY, GRID, VERMILION

# Series further apart than this flatten the slower one on a linear axis.
LOG_FROM = 5
WIDTH = 920
_EDGE = 16
_TITLE_CHARACTERS, _TITLE_LINE = 99, 22
_MOST_FOOTER_CHARACTERS, _WARNING_CHARACTERS, _FOOTER_LINE = 200, 150, 15
_BARE_TOP = 10
_MOST_SQUEEZED = 0.72
_LINE_SPACING = 1.3
_LEGEND_KEY, _LEGEND_LINE = 46, 21

_AXIS = {
    "gridcolor": GRID,
    "zeroline": False,
    "linecolor": GREY,
    "showline": True,
    "ticklabelstandoff": 4,
    "title": {"standoff": 8, "font": {"size": 13}},
}
# The page swaps the two background colours and the font's for those of its theme, so nothing else may set them.
_TEMPLATE = go.layout.Template(layout={"xaxis": _AXIS, "yaxis": _AXIS, "hoverlabel": {"align": "left"}})


class Caption(NamedTuple):
    title: str
    notes: list[str]
    """What was measured and how to read the chart. Each is a sentence without its full stop."""


def text(words: str) -> str:
    """Plotly reads tags in every string, so anything from a user or a file goes through this."""
    return html.escape(words, quote=False)


def lines(*paragraphs: str, width: int = 70) -> str:
    """Plain text, escaped and wrapped, for a hover label or an annotation."""
    return "<br>".join(text(line) for paragraph in paragraphs for line in textwrap.wrap(paragraph, width))


def finish(
    figure: go.Figure,
    run: Run | Mapping[str, Run],
    title: str,
    details: Sequence[str],
    *,
    method: Method | None = None,
    cautions: Sequence[str] = (),
    height: int = 340,
    left: int = 70,
    right: int = 24,
    below: int = 52,
    least: int = 0,
) -> go.Figure:
    """Frame a figure. `title`, `details` and `cautions` are plain text.

    The footer has two lines: the leading `details`, as many as fit, and the conditions. `caption` gives them all.
    `height` is the plot's own; `left`, `right` and `below` leave room for its tick labels and axis titles.
    A chart of two runs gives each a label and a line. `left` and `height` grow to hold a y axis's `ticktext`.
    A page or a picture may squeeze the plot, but not below `least`, nor so far that its row labels touch.
    """
    least = max(least, round(_MOST_SQUEEZED * height), _height_of_row_labels(figure))
    height = max(height, least)
    left = max(left, _widest_row_label(figure) + _EDGE)
    heading = lines(title, width=_TITLE_CHARACTERS)
    runs = {"": run} if isinstance(run, Run) else {f"{label}: ": shown for label, shown in run.items()}
    where = [label + one_line(shown, method) for label, shown in runs.items()]
    footer = "<br>".join(text(_within_footer(line)) for line in [_leading(details), *where][-2:] if line)
    if warned := [*cautions, *(label + warning for label, shown in runs.items() for warning in warnings(shown))]:
        caution = lines(f"Warning: {'. '.join(warned)}.", width=_WARNING_CHARACTERS)
        footer += "".join(f'<br><span style="color:{VERMILION}">{line}</span>' for line in caution.split("<br>"))
    legend_height = _LEGEND_LINE * _legend_rows(figure, WIDTH - left - right)
    top = _EDGE + _TITLE_LINE * (heading.count("<br>") + 1) + legend_height + 20
    bottom = below + _FOOTER_LINE * (footer.count("<br>") + 1) + _EDGE
    corner = {
        "xref": "paper",
        "yref": "paper",
        "x": 0,
        "xanchor": "left",
        "yanchor": "top",
        "xshift": _EDGE - left,
    }
    placed = corner | {"showarrow": False, "align": "left"}
    # In one step, since Plotly checks all annotations again whenever one is added.
    figure.layout.annotations += (
        placed | {"name": "title", "text": heading, "y": 1, "yshift": top - 12, "font": {"size": 17, "weight": 600}},
        placed | {"name": "footer", "text": footer, "y": 0, "yshift": -below, "font": {"size": 11}, "opacity": 0.85},
    )
    layout = {
        "template": _TEMPLATE,
        "meta": {
            "title": text(title),
            "notes": [*map(text, details)],
            "below": below,
            "least": least,
            "bare_height": legend_height + _BARE_TOP + height + below,
        },
        "height": top + height + bottom,
        "margin": {"l": left, "r": right, "t": top, "b": bottom, "autoexpand": False},
        "paper_bgcolor": "#FFFFFF",
        "plot_bgcolor": "#FFFFFF",
        "font": {"family": "Arial, Helvetica, 'Liberation Sans', sans-serif", "size": 13, "color": "#1F2430"},
        "showlegend": legend_height > 0,
        "legend": {
            "orientation": "h",
            "x": 0,
            "y": 1 + (legend_height + 14) / height,
            "yanchor": "top",
            "font": {"size": 12},
            "bgcolor": "rgba(0,0,0,0)",
            "traceorder": "normal",
            "maxheight": 400,
        },
    }
    # Plotly's update_layout takes several times as long, which a moved slider would wait for.
    for name, value in layout.items():
        figure.layout[name] = value
    return figure


def caption(figure: go.Figure) -> Caption:
    """The words of a finished figure, for a page that wraps them itself."""
    meta = figure.layout.meta
    return Caption(html.unescape(meta["title"]), [*map(html.unescape, meta["notes"])])


def bare(figure: go.Figure, height: int | None = None) -> go.Figure:
    """A copy of a finished figure without its title and footer, which fits its container. `height` is the whole's."""
    layout = bare_layout(figure.layout.to_plotly_json())
    return go.Figure(figure.data, layout | {"height": height or layout["height"]})


def bare_layout(layout: Mapping[str, Any]) -> dict[str, Any]:
    """The layout of `bare`, without the cost of copying a figure."""
    meta = layout["meta"]
    return {
        **layout,
        "annotations": [note for note in layout["annotations"] if note.get("name") not in ("title", "footer")],
        "height": meta["bare_height"],
        # The legend makes its own room, since its rows depend on the width.
        "margin": layout["margin"] | {"t": _BARE_TOP, "b": meta["below"] - 6, "autoexpand": True},
        "legend": layout["legend"] | {"xref": "container", "x": 0.01, "xanchor": "left", "yref": "container", "y": 1},
    }


def _leading(details: Sequence[str]) -> str:
    joined = [". ".join(details[:count]) for count in range(1, len(details) + 1)]
    return next((line for line in reversed(joined) if _fits_footer(line)), "".join(details[:1]))


def _fits_footer(line: str) -> bool:
    return _pixels(line) * 11 / 12 <= WIDTH - 2 * _EDGE


def _within_footer(line: str) -> str:
    length = min(len(line), _MOST_FOOTER_CHARACTERS)
    while not _fits_footer(shortened(line, length)):
        length -= 1
    return shortened(line, length)


def _legend_rows(figure: go.Figure, room: int) -> int:
    names = [trace.name for trace in figure.data if trace.name and trace.showlegend is not False]
    widths = [_LEGEND_KEY + _pixels(name) for name in names]
    if sum(widths) <= room:
        return min(1, len(widths))
    # Once it needs a second row, Plotly makes every column as wide as the widest entry.
    return math.ceil(len(widths) / max(1, room // max(widths)))


def _widest_row_label(figure: go.Figure) -> int:
    widths = [
        _pixels(html.unescape(re.sub("<.*?>", "", line))) * (axis.tickfont.size or 13) / 12
        for axis in figure.select_yaxes()
        for label in (() if axis.ticktext is None else axis.ticktext)
        for line in str(label).split("<br>")
    ]
    return math.ceil(max(widths, default=0))


def _height_of_row_labels(figure: go.Figure) -> int:
    """The height of the plot at which the closest two just clear each other."""
    needed = [0.0]
    for axis in figure.select_yaxes():
        if axis.ticktext is None or axis.range is None or axis.type == "log":
            continue
        line = _LINE_SPACING * (axis.tickfont.size or 13)
        heights = (line * (str(label).count("<br>") + 1) for label in axis.ticktext)
        low, high = axis.domain or (0, 1)
        units = abs(axis.range[1] - axis.range[0]) / (high - low)
        rows = itertools.pairwise(sorted(zip(axis.tickvals, heights, strict=True)))
        needed += [units * (one + other) / 2 / (end - start) for (start, one), (end, other) in rows if end > start]
    return math.ceil(max(needed))


def _pixels(name: str) -> float:
    """About how wide some text is in 12-pixel Arial."""
    return sum(
        3.5 if letter in " ijlftr.,:;()/-" else 9.5 if letter.isupper() or letter in "mw" else 6.7 for letter in name
    )
