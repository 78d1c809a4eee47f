"""The MMA as a shuffle: each method's rate and latency, mixes of warps, and exactness."""

from functools import partial

import pandas as pd
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from gemmscope.core.stats import median
from gemmscope.core.wording import capitalised, figures, listed, run_title
from gemmscope.present.exported import Metric
from gemmscope.present.frame import finish, lines
from gemmscope.present.style import BLUE, GREEN, GREY, ORANGE, PURPLE, SKY, SYMBOLS, VERMILION
from gemmscope.present.summary import Chart, Headline, Summary, summarise
from gemmscope.present.tables import Column, Table, readable
from gemmscope.probes.cells import Cell, add_cells
from gemmscope.probes.clocked import label_ends, mark_slider, method_line, name_rows
from gemmscope.probes.spec import Clocked
from gemmscope.questions.shuffle import lane_map, routes
from gemmscope.questions.shuffle import verdict as shuffle
from gemmscope.questions.shuffle.spec import MMA_ROUTES, ROUTE_NAMES, TILE_BYTES, WARPS, Exactness, Shared, ShuffleRun
from gemmscope.questions.shuffle.verdict import byte_rate, byte_rates, is_exact, routed, verdict

QUESTION = "Can an MMA move data between a warp's lanes faster than shfl.sync, and exactly?"
_COLOURS = dict(zip(ROUTE_NAMES, (ORANGE, PURPLE, GREEN, BLUE, SKY), strict=True))
_RATE = "Useful bytes per clock per SM"
_KEPT, _CHANGED, _SPOILS = "every bit kept", "the value changes", "other values of the tile change"


def table(run: ShuffleRun) -> pd.DataFrame:
    def timing(timed: Clocked) -> dict[str, float]:
        return {"bytes_per_clock_per_sm": round(byte_rate(timed), 1), "clock_mhz": timed.clock_mhz}

    alone = [
        {
            "method": route,
            **timing(result.interval),
            "latency_clocks": round(median(result.latency.clocks), 1),
            "exact": "yes" if is_exact(result) else "no",
            "instructions": result.instructions,
        }
        for route, result in routed(run).items()
    ]
    mixed = [
        {"method": f"{result.route} + shfl", **timing(result), "mma_share_of_warps": result.mma_warps / WARPS}
        for result in run.results
        if isinstance(result, Shared)
    ]
    columns = [*alone[0], "mma_share_of_warps"]
    return pd.DataFrame(alone + mixed, columns=columns).fillna({"exact": "", "instructions": ""})


def metrics(run: ShuffleRun) -> list[Metric]:
    unit = "bytes per clock per SM"
    found = []
    for route, result in routed(run).items():
        found.append(Metric(f"{run.spec}, rate", ROUTE_NAMES[route], unit, byte_rates(result.interval)))
        found.append(Metric(f"{run.spec}, latency", ROUTE_NAMES[route], "clocks", result.latency.clocks, False))
    for best in shuffle.best_mixes(run):
        found.append(Metric(f"{run.spec}, best mix", ROUTE_NAMES[best.route], unit, byte_rates(best.timed)))
    return found


def title(run: ShuffleRun) -> str:
    return run_title(run.conditions.card, capitalised(str(run.spec)))


def summary(run: ShuffleRun, mma_warps: int | None = None) -> Summary:
    """`mma_warps` is the mix to mark."""
    mix = [Chart("mix", "Mixed warps", partial(_mix, run, mma_warps))] if shuffle.mixes(run) else []
    return summarise(
        run,
        question=QUESTION,
        title=title(run),
        verdict=verdict(run),
        headlines=_headlines(run),
        main=[Chart("methods", "Methods", partial(_methods, run))],
        others=[*mix, *lane_map.maps(run), Chart("exactness", "Exactness", partial(_exactness, run))],
        table=partial(_readable_table, run),
    )


def _headlines(run: ShuffleRun) -> list[Headline]:
    return [
        Headline(
            ROUTE_NAMES[route],
            f"{figures(byte_rate(result.interval))} B/clock",
            f"per SM; {'exact' if is_exact(result) else 'not exact'}",
        )
        for route, result in routed(run).items()
    ][:4]


def _readable_table(run: ShuffleRun) -> Table:
    mixed = {f"{route} + shfl": f"{name} + shfl.sync" for route, name in ROUTE_NAMES.items()}
    columns = [
        Column("method", "Method"),
        Column("mma_share_of_warps", "MMA warps (share)", "%.3f"),
        Column("bytes_per_clock_per_sm", "Bytes/clock/SM", "%.1f"),
        Column("latency_clocks", "Latency (clocks)", "%.1f"),
        Column("exact", "Exact"),
        Column("clock_mhz", "Clock (MHz)", "%.0f"),
        Column("instructions", "SASS instructions"),
    ]
    return readable(table(run).replace({"method": {**ROUTE_NAMES, **mixed}}), columns)


def _tile(run: ShuffleRun) -> list[str]:
    notes = [f"A tile is 16×8 16-bit values, {TILE_BYTES} bytes in two registers of each lane; checked against NumPy"]
    if turned := [ROUTE_NAMES[route] for route in routed(run) if routes.enters_as_operand_b(route, run.spec)]:
        notes.append(
            f"{listed(turned)}: the tile enters in operand B's layout and leaves in the result's. "
            "From the result's layout, rows take two products, as rows and columns together do"
        )
    return notes


def _methods(run: ShuffleRun) -> go.Figure:
    results = list(routed(run).values())
    figure = make_subplots(cols=2, shared_yaxes=True, horizontal_spacing=0.05)
    panels = {
        _RATE: [byte_rate(result.interval) for result in results],
        "Latency of a tile, clocks (lower is better)": [median(result.latency.clocks) for result in results],
    }
    for column, (axis, values) in enumerate(panels.items(), start=1):
        colours = [_COLOURS[result.route] for result in results]
        figure.add_bar(x=values, orientation="h", width=0.6, marker_color=colours, hoverinfo="x", row=1, col=column)
        label_ends(figure, values, [f"<b>{figures(value)}</b>" for value in values], xref=f"x{column}")
        figure.update_xaxes(title=axis, range=[0, 1.2 * max(values)], col=column)
    name_rows(figure, [ROUTE_NAMES[result.route] for result in results])
    figure.update_yaxes(ticktext=[lines(ROUTE_NAMES[result.route], result.instructions) for result in results])
    timings = (timed for result in results for timed in (result.latency, result.interval))
    general = "The permutation is data to each method: code written for this one alone might save a PRMT"
    details = [*shuffle.missing(run), *_tile(run), general, method_line(timings)]
    return finish(figure, run, verdict(run), details, height=20 + 44 * len(results), left=165)


def _mix(run: ShuffleRun, mma_warps: int | None) -> go.Figure:
    figure = go.Figure()
    mixes = shuffle.mixes(run)
    for (route, series), symbol in zip(mixes.items(), SYMBOLS, strict=False):
        figure.add_scatter(
            name=f"{ROUTE_NAMES[route]} beside shfl.sync",
            x=list(series),
            y=[byte_rate(timed) for timed in series.values()],
            mode="lines+markers",
            marker={"color": _COLOURS[route], "symbol": symbol, "size": 8},
            hovertemplate="%{x}: %{y:.0f}",
        )
    shares = {"tickvals": list(range(WARPS + 1)), "ticktext": [f"{warps}/{WARPS}" for warps in range(WARPS + 1)]}
    figure.update_xaxes(title="Share of each scheduler's warps that use the MMA; the rest use shfl.sync", **shares)
    figure.update_yaxes(title=_RATE, rangemode="tozero")
    details = ["Every warp moves equally many tiles, and the time runs until the last has ended", *_tile(run)]
    marked = [
        f"{figures(byte_rate(series[mma_warps]))} with {ROUTE_NAMES[route]}"
        for route, series in mixes.items()
        if mma_warps in series
    ]
    if mma_warps is not None and marked:
        mark_slider(figure, mma_warps)
        details.insert(0, f"At the mark, {mma_warps} of {WARPS} warps: {listed(marked)}")
    details.append(method_line(timed for series in mixes.values() for timed in series.values()))
    return finish(figure, run, shuffle.mix_verdict(run), details, height=260)


def _exactness(run: ShuffleRun) -> go.Figure:
    def cell(row: int, column: int, outcome: Exactness) -> Cell:
        group = _SPOILS if outcome.spoiling else _CHANGED if outcome.changed else _KEPT
        counts = (
            f"Of {outcome.patterns:,} patterns, {outcome.changed:,} changed and {outcome.spoiling:,} changed others"
        )
        return Cell(row, column, group, lines(*shuffle.fate(outcome), width=19), counts)

    results = routed(run)
    classes = next(iter(results.values())).exactness
    cells = [
        cell(row, column, outcome)
        for column, result in enumerate(results.values())
        for row, outcome in enumerate(result.exactness)
    ]
    figure = go.Figure()
    rows = [f"{kind.values} ({kind.patterns:,})" for kind in classes]
    colours = {_KEPT: GREY, _CHANGED: ORANGE, _SPOILS: VERMILION}
    add_cells(figure, cells, rows, [ROUTE_NAMES[route] for route in results], colours)
    details = [
        f"Each pattern, classed here as an f16, was sent once in a tile of the numbers 1 to 128 while {run.spec}",
        *shuffle.missing(run),
    ]
    if results.keys() >= set(MMA_ROUTES):
        details.append("Every method gets the same untyped bits: one MMA reads them as f16, the other as bytes")
    return finish(figure, run, shuffle.exactness_verdict(run), details, height=52 * len(rows), left=135, below=36)
