"""Each instruction by itself: latency against issue interval, the peak that follows, and how chains fill a pipe."""

import math
from functools import partial

import pandas as pd
import plotly.graph_objects as go

from gemmscope.core.peaks import card_tflops
from gemmscope.core.stats import median
from gemmscope.core.wording import counted, figures
from gemmscope.present.frame import finish
from gemmscope.present.style import BLUE, GREY, ORANGE, TENSOR_COLOURS
from gemmscope.present.summary import Chart, Headline, Summary, summarise
from gemmscope.present.tables import Column, Table, readable
from gemmscope.probes.cells import Cell, add_cells
from gemmscope.probes.clocked import label_ends, method_line, name_rows
from gemmscope.questions.pipes import rates as pipe_rates
from gemmscope.questions.pipes.rates import NEAR_BEST, Rate, listed_flop_per_clock, pipelining, rates
from gemmscope.questions.pipes.spec import Alone, PipesRun

_NAMES_WIDTH = 235
_INTERVAL = "Clocks per warp instruction on one scheduler"
_FULL, _WAITING = f"within {NEAR_BEST:.0%} of its best", "slower"


def verdict(run: PipesRun) -> str:
    return pipelining(pipe_rates.leading(run))


def table(run: PipesRun) -> pd.DataFrame:
    card = run.conditions.card
    rows = []
    for kind, rate in rates(run).items():
        listed = listed_flop_per_clock(card, rate.instruction)
        rows.append(
            {
                "instruction": kind,
                "latency_clocks": round(rate.latency, 2),
                "interval_clocks": round(rate.interval, 3),
                "flop_per_clock_per_sm": round(rate.flop_per_clock, 1) or None,
                "table_flop_per_clock_per_sm": listed,
                "peak_tflops": round(card_tflops(card, rate.flop_per_clock), 1) or None,
                "table_peak_tflops": listed and round(card_tflops(card, listed), 1),
                "clock_mhz": rate.fastest.clock_mhz,
            }
        )
    return pd.DataFrame(rows)


def summary(run: PipesRun, name: str) -> Summary:
    leading = pipe_rates.leading(run)
    main, *others = _charts(run)
    instruction = leading.instruction.name
    headlines = [
        Headline(f"{instruction} latency", f"{figures(leading.latency)} clocks", "in a dependent chain"),
        Headline(f"{instruction} issue interval", f"{figures(leading.interval)} clocks", "independent instructions"),
        Headline(f"{instruction} in flight", f"{leading.in_flight:.1f}", "for each warp scheduler, to fill the pipe"),
    ]
    best = max(rates(run).values(), key=lambda rate: rate.flop_per_clock)
    if best.flop_per_clock:
        card, name_of_best = run.conditions.card, best.instruction.name
        peak = f"{figures(card_tflops(card, best.flop_per_clock))} {'TOP/s' if 'INT8' in name_of_best else 'TFLOP/s'}"
        headlines.append(Headline("Highest rate", peak, f"{name_of_best}, scaled to {card.max_clock_mhz:,} MHz"))
    return summarise(
        run,
        question="How fast does each instruction issue, and is its unit pipelined?",
        title=name,
        verdict=verdict(run),
        headlines=headlines,
        main=[main],
        others=others,
        table=partial(_readable_table, run),
    )


def _charts(run: PipesRun) -> list[Chart]:
    measured = list(rates(run).values())
    found = [
        Chart("latency", "Latency and issue interval", partial(_latency, run, measured)),
        Chart("chains", "Warps and chains", partial(_chains, run)),
    ]
    if arithmetic := [rate for rate in measured if rate.instruction.flop]:
        found.append(Chart("peaks", "Peak rates", partial(_peaks, run, arithmetic)))
    return found


def _readable_table(run: PipesRun) -> Table:
    columns = [
        Column("instruction", "Instruction"),
        Column("latency_clocks", "Latency (clocks)", "%.1f"),
        Column("interval_clocks", "Issue interval (clocks)", "%.2f"),
        Column("flop_per_clock_per_sm", "FLOP/clock/SM", "%.0f"),
        Column("peak_tflops", "TFLOP/s", "%.1f"),
        Column("table_peak_tflops", "Listed TFLOP/s", "%.1f"),
        Column("clock_mhz", "Clock (MHz)", "%.0f"),
    ]
    return readable(table(run).assign(instruction=[str(rate.instruction) for rate in rates(run).values()]), columns)


def _latency(run: PipesRun, measured: list[Rate]) -> go.Figure:
    figure = go.Figure()
    rows = list(range(len(measured)))
    for row, rate in enumerate(measured):
        ends = {"x0": rate.interval, "x1": rate.latency, "y0": row, "y1": row}
        figure.add_shape(type="line", line={"color": GREY, "width": 2}, layer="below", **ends)
    for name, clocks, colour, symbol, side in (
        ("issue interval, independent", [rate.interval for rate in measured], BLUE, "circle", "left"),
        ("latency, in a dependent chain", [rate.latency for rate in measured], ORANGE, "diamond", "right"),
    ):
        figure.add_scatter(
            name=name,
            x=clocks,
            y=rows,
            text=[f" {figures(value)} " for value in clocks],
            textposition=f"middle {side}",
            textfont_size=11,
            mode="markers+text",
            marker={"color": colour, "symbol": symbol, "size": 10},
            hoverinfo="name+x",
        )
    span = min(rate.interval for rate in measured) / 1.7, max(rate.latency for rate in measured) * 1.7
    doublings = [2**power for power in range(13)]
    figure.update_xaxes(title=_INTERVAL, type="log", tickvals=doublings, range=[math.log10(end) for end in span])
    name_rows(figure, [str(rate.instruction) for rate in measured])
    details = [
        *pipe_rates.missing(run),
        "The interval is the shortest over all numbers of independent chains and warps that were tried",
        *pipe_rates.caveats(run),
        method_line(timed for rate in measured for timed in rate),
    ]
    return finish(figure, run, verdict(run), details, height=30 + 24 * len(rows), left=_NAMES_WIDTH)


def _chains(run: PipesRun) -> go.Figure:
    measured = rates(run)
    columns = sorted({(timed.warps, timed.chains) for kind in measured for timed in pipe_rates.alone(run, kind)})
    cells = [
        Cell(
            row,
            columns.index((timed.warps, timed.chains)),
            _FULL if rate.is_reached_by(timed) else _WAITING,
            figures(median(timed.clocks)),
            f"{rate.instruction.name}, {_spread(timed)}, at {timed.clock_mhz:,.0f} MHz",
        )
        for row, (kind, rate) in enumerate(measured.items())
        for timed in pipe_rates.alone(run, kind)
    ]
    figure = go.Figure()
    names = [str(rate.instruction) for rate in measured.values()]
    add_cells(figure, cells, names, ["{}×{}".format(*column) for column in columns], {_FULL: BLUE, _WAITING: ORANGE})
    figure.update_xaxes(title="Warps per scheduler × independent chains in each")
    rate = pipe_rates.leading(run)
    reaching = filter(rate.is_reached_by, pipe_rates.alone(run, rate.fastest.kind))
    least = min(reaching, key=lambda timed: (timed.chains * timed.warps, timed.warps))
    title = (
        f"{rate.instruction} goes from {figures(rate.latency)} clocks in one chain to {figures(rate.interval)} "
        f"at best, and is within {NEAR_BEST:.0%} of that with {_spread(least)}."
    )
    details = [f"Cells: {_INTERVAL.lower()}", method_line(run.results)]
    if "wgmma" in measured:
        details.insert(1, "wgmma has one set of accumulators, so its chains are the instructions between two waits")
    return finish(figure, run, title, details, height=20 + 24 * len(names), left=_NAMES_WIDTH)


def _spread(result: Alone) -> str:
    return f"{counted(result.warps, 'warp')} of {counted(result.chains, 'chain')} per scheduler"


def _peaks(run: PipesRun, measured: list[Rate]) -> go.Figure:
    card = run.conditions.card
    listed = [listed_flop_per_clock(card, rate.instruction) for rate in measured]
    figure = go.Figure()
    for name, family, colour in (("scalar multiply-adds", "fma", "no"), ("matrix multiply-adds", "mma", "yes")):
        if rows := [row for row, rate in enumerate(measured) if rate.instruction.family == family]:
            x = [measured[row].flop_per_clock for row in rows]
            figure.add_bar(name=name, orientation="h", y=rows, x=x, width=0.7, marker_color=TENSOR_COLOURS[colour])
    if any(listed):
        outline = {"color": "rgba(0,0,0,0)", "line": {"color": GREY, "width": 1.5}}
        figure.add_bar(name="listed peak of the unit", orientation="h", x=listed, width=0.7, marker=outline)

    def both(per_clock: float) -> str:
        return f"{figures(per_clock)} → {figures(card_tflops(card, per_clock))}"

    ends = [max(rate.flop_per_clock, limit or 0) for rate, limit in zip(measured, listed, strict=True)]
    labels = [
        f"<b>{both(rate.flop_per_clock)}</b>" + (f" (listed {both(limit)})" if limit else "")
        for rate, limit in zip(measured, listed, strict=True)
    ]
    label_ends(figure, ends, labels)
    figure.update_xaxes(title="FLOP per clock per SM", rangemode="tozero", tickformat=",")
    name_rows(figure, [str(rate.instruction) for rate in measured])
    details = [
        f"Labels: FLOP per clock per SM → TFLOP/s of the GPU at its maximum clock, {card.max_clock_mhz:,} MHz, "
        "which a long load may not keep. Integer operations count as FLOP. Listed peaks are dense rates",
        *pipe_rates.caveats(run),
        method_line(rate.fastest for rate in measured),
    ]
    figure.update_layout(barmode="overlay")
    return finish(figure, run, _reach(run, measured), details, height=30 + 24 * len(measured), left=_NAMES_WIDTH)


def _reach(run: PipesRun, measured: list[Rate]) -> str:
    card = run.conditions.card
    best = max(measured, key=lambda rate: rate.flop_per_clock)
    sentence = f"{best.instruction.name} does the most arithmetic, {figures(best.flop_per_clock)} FLOP per clock per SM"
    shares = {
        rate.instruction.name: rate.flop_per_clock / listed
        for rate in measured
        if (listed := listed_flop_per_clock(card, rate.instruction))
    }
    if not shares:
        return f"{sentence}."
    low, high = min(shares, key=shares.__getitem__), max(shares, key=shares.__getitem__)
    reach = " to ".join(dict.fromkeys(f"{shares[name]:.0%} ({name})" for name in (low, high)))
    return f"{sentence}. The probes reach {reach} of their unit's listed peak."
