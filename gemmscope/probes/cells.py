"""A grid of labelled cells, each coloured by its class."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import plotly.graph_objects as go

from gemmscope.probes.clocked import name_rows


class Cell(NamedTuple):
    row: int
    column: int
    group: str
    """Its entry in the legend."""
    label: str
    hover: str


def add_cells(
    figure: go.Figure, cells: Sequence[Cell], rows: Sequence[str], columns: Sequence[str], colours: Mapping[str, str]
) -> None:
    """Labels, hovers and columns are markup. The cells are bars, since a heatmap has no legend of classes."""
    for group, colour in colours.items():
        members = [cell for cell in cells if cell.group == group]
        if members:
            figure.add_bar(
                name=group,
                x=[cell.column for cell in members],
                base=[cell.row - 0.47 for cell in members],
                y=[0.94] * len(members),
                width=0.97,
                marker_color=colour,
                opacity=0.4,
                hovertext=[cell.hover for cell in members],
                hoverinfo="text",
            )
    labels = {"x": [cell.column for cell in cells], "y": [cell.row for cell in cells]}
    figure.add_scatter(
        mode="text", text=[cell.label for cell in cells], textfont_size=11, hoverinfo="skip", showlegend=False, **labels
    )
    name_rows(figure, rows)
    ticks = {"tickvals": list(range(len(columns))), "ticktext": list(columns), "tickangle": 0, "tickfont_size": 12}
    figure.update_xaxes(range=[-0.5, len(columns) - 0.5], showgrid=False, showline=False, fixedrange=True, **ticks)
    figure.update_yaxes(showline=False)
    figure.update_layout(barmode="overlay")
