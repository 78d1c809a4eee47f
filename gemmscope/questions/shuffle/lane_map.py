"""Which lane and register each value of a tile comes from and goes to."""

from functools import partial

import numpy as np
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from gemmscope.core.wording import listed
from gemmscope.present.frame import finish
from gemmscope.present.summary import Chart
from gemmscope.probes.clocked import name_rows
from gemmscope.questions.shuffle import routes
from gemmscope.questions.shuffle.spec import COLUMNS, PLACES, ROUTE_NAMES, ROWS, Routed, ShuffleRun, locate
from gemmscope.questions.shuffle.verdict import routed

_HALVES = ("lo", "hi")
# Opaque and pale under dark text, which reads on a light and on a dark page.
_SHADES = [[0, "#7DB9E0"], [0.5, "#F2F2F2"], [1, "#F0C060"]]


def maps(run: ShuffleRun) -> list[Chart]:
    """One for the methods that move the same values alike."""
    alike: dict[tuple[int, ...], list[Routed]] = {}
    for result in routed(run).values():
        alike.setdefault(result.came_from, []).append(result)
    return [
        Chart(
            f"moves-{results[0].route}",
            "Lane map" if len(alike) == 1 else f"Lane map, {ROUTE_NAMES[results[0].route]}",
            partial(_chart, run, results),
        )
        for results in alike.values()
    ]


def _chart(run: ShuffleRun, results: list[Routed]) -> go.Figure:
    result = results[0]
    places, came_from = np.arange(PLACES), np.array(result.came_from)
    goes_to = np.argsort(came_from)
    figure = make_subplots(cols=2, shared_yaxes=True, horizontal_spacing=0.03)
    panels = (
        ("Before: where each value goes", "goes to", goes_to, places),
        ("After: where each value came from", "came from", came_from, came_from),
    )
    # The shade follows whichever of row and column the permutation changes, so that the eye sees it move.
    shades = places // COLUMNS if run.spec.axis == "rows" else places % COLUMNS
    for column, (title, verb, other, origin) in enumerate(panels, start=1):
        figure.add_heatmap(
            z=shades[origin].reshape(ROWS, COLUMNS).tolist(),
            text=_grid([_short(place) for place in other]),
            hovertext=_grid([f"{_long(place)}<br>{verb} {_long(other[place])}" for place in range(PLACES)]),
            texttemplate="%{text}",
            textfont={"color": "#1F2430", "size": 10},
            hoverinfo="text",
            colorscale=_SHADES,
            showscale=False,
            xgap=1,
            ygap=1,
            row=1,
            col=column,
        )
        figure.update_xaxes(title=title, col=column)
    ticks = [f"+{column // 2} {_HALVES[column % 2]}" for column in range(COLUMNS)]
    figure.update_xaxes(
        tickvals=list(range(COLUMNS)), ticktext=ticks, tickfont_size=11, showgrid=False, fixedrange=True
    )
    name_rows(figure, ["r{}, lane {}".format(*locate(COLUMNS * row)) for row in range(ROWS)])
    figure.update_xaxes(ticks="").update_yaxes(ticks="")
    moved = sum(locate(source)[1] != locate(place)[1] for place, source in enumerate(result.came_from))
    methods = listed(ROUTE_NAMES[result.route] for result in results)
    title = f"For {run.spec} with {methods}, {moved} of the warp's {PLACES} values change lane."
    details = [
        "A cell is half a register: its row gives the register and a lane, and its column adds to that lane. "
        "Its text names a lane, a register and its low or high half, as seen on the GPU. A value keeps its shade"
    ]
    if routes.enters_as_operand_b(result.route, run.spec):
        details.append("The tile enters in operand B's layout, in which its 8×8 blocks lie transposed")
    return finish(figure, run, title, details, height=24 * ROWS, left=90, right=16)


def _grid(labels: list[str]) -> list[list[str]]:
    return [labels[start : start + COLUMNS] for start in range(0, PLACES, COLUMNS)]


def _short(place: int) -> str:
    register, lane, half = locate(place)
    return f"{lane} r{register}{_HALVES[half]}"


def _long(place: int) -> str:
    register, lane, half = locate(place)
    return f"lane {lane}, register {register}, {('low', 'high')[half]} half"
