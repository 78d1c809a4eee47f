"""The axis of a chart with a row for each thing."""

from collections.abc import Sequence

import plotly.graph_objects as go


def label_rows(figure: go.Figure, labels: Sequence[str], font_size: int | None = None) -> None:
    """Rows 0, 1, ... from the top down. The labels are markup."""
    ticks = {"tickvals": list(range(len(labels))), "ticktext": list(labels), "tickfont_size": font_size}
    figure.update_yaxes(range=[len(labels) - 0.4, -0.6], showgrid=False, fixedrange=True, **ticks)
