"""SM against time, under the stream timeline of the same run."""

import numpy as np
import plotly.graph_objects as go

from gemmscope.core.timestamps import Tiles
from gemmscope.core.wording import duration
from gemmscope.measuring.residency import IDLE, SHARED, residency, span_ns
from gemmscope.present.frame import finish, lines
from gemmscope.present.style import SKY
from gemmscope.present.timeline import time_unit
from gemmscope.questions.overlap import sharing
from gemmscope.questions.overlap import verdict as overlap
from gemmscope.questions.overlap.spec import STREAM_NAMES, OverlapResult, OverlapRun, Timestamps
from gemmscope.questions.overlap.stream_labels import details, stream_colours, stream_label

Zoom = tuple[float, float]

_COLUMNS = 1000
# With more tiles in view, their marks would hide the colours and slow the browser.
_MOST_MARKED = 5000
_STREAM_ROW, _GAP, _SM_ROWS = 22, 12, 330


def chart(run: OverlapRun, stamps: Timestamps, zoom: Zoom | None = None) -> go.Figure:
    """The picture is a raster, so its cost does not grow with the tiles. Within `zoom` it is drawn finer."""
    result, card = run.results[0], run.conditions.card
    tiles = sharing.timestamped_tiles(stamps)
    end_ns = max(span_ns(list(tiles.values())), 1000 * overlap.span_us(stamps.bars))
    unit, unit_us = time_unit(end_ns / 1000)
    unit_ns = 1000 * unit_us
    window = np.clip(np.multiply(zoom, unit_ns), 0, end_ns) if zoom else np.array([0, end_ns])
    sms = max(card.sm_count, *(int(timestamped.sm.max()) + 1 for timestamped in tiles.values()))
    colours = stream_colours(result)

    figure = go.Figure()
    _add_streams(figure, result, stamps, colours, unit_us)
    edges = np.unique(
        np.concatenate([np.linspace(0, end_ns, _COLUMNS + 1), np.linspace(window[0], window[1], _COLUMNS + 1)]).round()
    )
    _add_raster(figure, tiles, colours, sms, edges, unit_ns)
    marked = _add_marks(figure, tiles, window, unit_ns)

    count = len(result.streams)
    height = _STREAM_ROW * count + _GAP + _SM_ROWS
    figure.update_layout(
        barmode="overlay",
        hovermode="closest",
        xaxis={"title": f"Time ({unit})", "range": [0, end_ns / unit_ns], "showgrid": False},
        yaxis={"title": "SM", "range": [sms - 0.5, -0.5], "domain": [0, _SM_ROWS / height], "showgrid": False},
        yaxis2={
            "domain": [(_SM_ROWS + _GAP) / height, 1],
            "range": [count - 0.5, -0.5],
            "tickvals": list(range(count)),
            "ticktext": [f"stream {name}" for name in STREAM_NAMES[:count]],
            "showgrid": False,
            "fixedrange": True,
        },
    )
    marks = "a white mark starts each tile" if marked else "zoom in to see single tiles"
    footer = [
        *sharing.timestamp_facts(result, stamps, card),
        details(result)[0],
        f"One more run, with in-kernel timestamps on each tile. Blank: no such tile in progress; {marks}",
    ]
    return finish(figure, run, sharing.timestamps_verdict(result, stamps), footer, height=height, left=80)


def _add_streams(
    figure: go.Figure, result: OverlapResult, timestamps: Timestamps, colours: list[str], unit_us: float
) -> None:
    for slot, colour in enumerate(colours):
        bars = [bar for bar in timestamps.bars if bar.stream == slot]
        figure.add_bar(
            name=lines(stream_label(result, slot) + ("" if timestamps.streams[slot] else " (no in-kernel timestamps)")),
            orientation="h",
            yaxis="y2",
            y=[slot] * len(bars),
            base=[bar.start / unit_us for bar in bars],
            x=[(bar.end - bar.start) / unit_us for bar in bars],
            width=0.7,
            marker={"color": colour, "line": {"color": "rgba(255,255,255,0.75)", "width": 0.7 * (len(bars) < 75)}},
            hovertext=[f"{duration(bar.end - bar.start)}, from {duration(bar.start)}" for bar in bars],
            hoverinfo="text",
        )


def _add_raster(
    figure: go.Figure, tiles: dict[int, Tiles], colours: list[str], sms: int, edges_ns: np.ndarray, unit_ns: float
) -> None:
    owners = residency(list(tiles.values())).owners(np.arange(sms), (edges_ns[:-1] + edges_ns[1:]) / 2)
    fills = {SHARED: SKY, IDLE: "rgba(0,0,0,0)"} | {place: colours[slot] for place, slot in enumerate(tiles)}
    steps = [[(step + side) / len(fills), fill] for step, fill in enumerate(fills.values()) for side in (0, 1)]
    figure.add_heatmap(
        x=edges_ns / unit_ns,
        z=owners.astype(np.int8),
        zmin=min(fills) - 0.5,
        zmax=max(fills) + 0.5,
        colorscale=steps,
        showscale=False,
        hoverinfo="skip",
    )
    if len(tiles) > 1:
        figure.add_bar(name="streams share the SM", x=[None], y=[None], orientation="h", yaxis="y2", marker_color=SKY)


def _add_marks(figure: go.Figure, tiles: dict[int, Tiles], window_ns: np.ndarray, unit_ns: float) -> bool:
    """A mark at the start of each tile in the window, if they are few enough. Returns whether they are."""
    seen = {
        slot: (timestamped.end_ns >= window_ns[0]) & (timestamped.start_ns <= window_ns[1])
        for slot, timestamped in tiles.items()
    }
    if sum(mask.sum() for mask in seen.values()) > _MOST_MARKED:
        return False
    for slot, mask in seen.items():
        sm, start_ns, duration_ns, cycles = (column[mask] for column in tiles[slot])
        figure.add_scatter(
            x=np.repeat(start_ns / unit_ns, 3),
            y=(sm[:, None] + [-0.49, 0.49, np.nan]).astype(np.float32).ravel(),
            customdata=np.repeat(np.column_stack([duration_ns / 1000, cycles]).astype(np.float32), 3, axis=0),
            hovertemplate=f"a tile of {STREAM_NAMES[slot]} on SM %{{y:.0f}}, from %{{x:.6~g}}<br>"
            "%{customdata[0]:,.2f} µs, %{customdata[1]:,.0f} cycles<extra></extra>",
            mode="lines",
            line={"color": "rgba(255,255,255,0.7)", "width": 0.8},
            showlegend=False,
        )
    return True
