"""An MMA with more and more FMAs beside it, in each placement."""

from collections.abc import Callable
from functools import partial

import pandas as pd
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from gemmscope.core.wording import counted, figures, listed
from gemmscope.present.exported import Metric
from gemmscope.present.frame import finish
from gemmscope.present.style import BLUE, GREEN, GREY, ORANGE
from gemmscope.present.summary import Chart, Headline, Summary, summarise
from gemmscope.present.tables import Column, Table, readable
from gemmscope.probes.clocked import mark_slider, method_line
from gemmscope.questions.pipes.instructions import INSTRUCTIONS
from gemmscope.questions.pipes.mixes import FREE_FROM, SHARED_UP_TO, Mix, by_placement, free_fmas, mixes
from gemmscope.questions.pipes.rates import rates
from gemmscope.questions.pipes.spec import MOST_FMAS, PLACEMENT_NAMES, PipesRun

# The last two often coincide, so one is drawn open around the other.
_MARKERS = {
    "interleaved": {"color": BLUE, "symbol": "circle", "size": 6},
    "warps": {"color": ORANGE, "symbol": "diamond", "size": 7},
    "kernels": {"color": GREEN, "symbol": "square-open", "size": 9},
}
_LIMIT = "issue limit"
# Room for the names of the level lines.
_X_RANGE = [-0.7, MOST_FMAS + 4.5]


def verdict(run: PipesRun) -> str:
    mma, fma = _names(run)
    if (best := _best(run)) is None:
        return f"{_free(run)} At every ratio the two do no better than taking turns."
    kept = f"{mma} keeps {best.shares[0]:.0%} of its own rate and {fma} {best.shares[1]:.0%}"
    return f"{_free(run)} At the best mix, {_where(best)}, {kept}."


def _best(run: PipesRun) -> Mix | None:
    """None where no mix beats taking turns."""
    best = max(mixes(run), key=lambda mix: mix.total)
    return best if round(best.total, 2) > SHARED_UP_TO else None


def _cost_of_the_first(run: PipesRun) -> float | None:
    """The share of its rate that the MMA loses to one FMA, in the best placement."""
    kept = [mix.shares[0] for mix in mixes(run) if mix.result.counts[1] == 1]
    return 1 - max(kept) if kept else None


def _free(run: PipesRun) -> str:
    mma, fma = _names(run)
    free = {placement: free_fmas(series) for placement, series in by_placement(run).items()}
    if any(free.values()):
        counts = listed(
            f"{counted(count, fma)} {PLACEMENT_NAMES[placement]}" for placement, count in free.items() if count
        )
        slowing = " or ".join(PLACEMENT_NAMES[placement] for placement, count in free.items() if not count)
        otherwise = f" Even one {fma} slows it when they run {slowing}." if slowing else ""
        return f"Each {mma} keeps its rate beside up to {counts}.{otherwise}"
    cost = _cost_of_the_first(run)
    return f"No {fma} comes free beside {mma}" + ("." if cost is None else f": the first costs it {cost:.0%}.")


def table(run: PipesRun) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "placement": mix.result.placement,
            "fmas_per_mma": mix.result.counts[1],
            "mma_flop_per_clock_per_sm": round(mix.flop_per_clock[0], 1),
            "fma_flop_per_clock_per_sm": round(mix.flop_per_clock[1], 1),
            "mma_share": round(mix.shares[0], 3),
            "fma_share": round(mix.shares[1], 3),
            "sum": round(mix.total, 3),
            "issue_slots": round(mix.slots, 3),
            "clock_mhz": mix.result.clock_mhz,
        }
        for mix in mixes(run)
    )


def metrics(run: PipesRun) -> list[Metric]:
    mma, fma = _names(run)
    return [
        Metric(
            f"{mma} + {fma} {PLACEMENT_NAMES[mix.result.placement]}",
            mix.result.counts[1],
            "clocks per MMA",
            mix.result.clocks,
            higher_is_better=False,
            axis="FMAs per MMA",
        )
        for mix in mixes(run)
    ]


def summary(run: PipesRun, name: str, fmas: int | None = None) -> Summary:
    """`fmas` is the number per MMA to mark."""
    main, *others = _charts(run, fmas)
    return summarise(
        run,
        question="How many FMAs fit beside one MMA?",
        title=name,
        verdict=verdict(run),
        headlines=[_free_headline(run), *_best_headlines(run)],
        main=[main],
        others=others,
        table=partial(_readable_table, run),
    )


def _free_headline(run: PipesRun) -> Headline:
    mma, fma = _names(run)
    series = max(by_placement(run).values(), key=free_fmas)
    free = free_fmas(series)
    if free:
        kept = next(mix.shares[0] for mix in series if mix.result.counts[1] == free)
        note = f"{mma} keeps {kept:.0%} of its rate there"
    else:
        note = "" if (cost := _cost_of_the_first(run)) is None else f"the first costs {mma} {cost:.0%}"
    return Headline(f"Free {fma}s per {mma}", str(free), note)


def _best_headlines(run: PipesRun) -> list[Headline]:
    mma, fma = _names(run)
    if (best := _best(run)) is None:
        alone = [
            Headline(f"{rate.instruction.name} alone", figures(rate.flop_per_clock), "FLOP per clock per SM")
            for rate in rates(run).values()
        ]
        return [Headline("Best mix", "None", "no better than taking turns"), *alone]
    return [
        Headline("Best mix", f"{best.result.counts[1]} per {mma}", f"{best.total:.2f}× as fast as taking turns"),
        Headline(f"{mma} rate there", f"{best.shares[0]:.0%}", "of its rate alone"),
        Headline(f"{fma} rate there", f"{best.shares[1]:.0%}", "of its rate alone"),
    ]


def _charts(run: PipesRun, fmas: int | None) -> list[Chart]:
    details = [
        f"{' and '.join(str(INSTRUCTIONS[kind]) for kind in run.spec.kinds)}, 4 warps per scheduler, "
        "timed until both kinds have done their work",
        "The issue limit is one instruction per clock on each of the SM's 4 schedulers",
        method_line(run.results),
    ]
    return [
        Chart("both-rates", "Both rates", partial(_both_rates, run, fmas, details)),
        Chart("sum-of-shares", "Sum of shares", partial(_sum_of_shares, run, fmas, details)),
    ]


def _readable_table(run: PipesRun) -> Table:
    mma, fma = _names(run)
    columns = [
        Column("placement", "Placement"),
        Column("fmas_per_mma", _axis(run)),
        Column("mma_share", f"{mma} share", "%.2f"),
        Column("fma_share", f"{fma} share", "%.2f"),
        Column("sum", "Sum", "%.2f"),
        Column("mma_flop_per_clock_per_sm", f"{mma} FLOP/clock/SM", "%.0f"),
        Column("fma_flop_per_clock_per_sm", f"{fma} FLOP/clock/SM", "%.0f"),
        Column("issue_slots", "Issue slots used", "%.2f"),
        Column("clock_mhz", "Clock (MHz)", "%.0f"),
    ]
    return readable(table(run).replace({"placement": PLACEMENT_NAMES}), columns)


def _both_rates(run: PipesRun, fmas: int | None, details: list[str]) -> go.Figure:
    figure = make_subplots(rows=2, shared_xaxes=True, vertical_spacing=0.06)
    for index, rate in enumerate(rates(run).values()):
        _add_curves(figure, run, partial(_rate_of, index), row=index + 1)
        _add_level(figure, rate.flop_per_clock, f"{rate.instruction.name} alone", row=index + 1)
        title = f"{rate.instruction.name}, FLOP/clock/SM"
        figure.update_yaxes(title=title, range=[0, 1.15 * rate.flop_per_clock], tickformat=",", row=index + 1)
    figure.update_xaxes(range=_X_RANGE)
    figure.update_xaxes(title=_axis(run), row=2)
    notes = [
        f"FMAs count as free while the MMA keeps at least {FREE_FROM:.0%} of its rate, "
        "and loses under half of what taking turns would cost"
    ]
    notes += _mark(figure, run, fmas, lambda mix: " + ".join(f"{rate:,.0f}" for rate in mix.flop_per_clock))
    return finish(figure, run, verdict(run), notes + details, height=420)


def _rate_of(index: int, mix: Mix) -> float:
    return mix.flop_per_clock[index]


def _sum_of_shares(run: PipesRun, fmas: int | None, details: list[str]) -> go.Figure:
    figure = make_subplots()
    _add_curves(figure, run, lambda mix: mix.total, row=1)
    _add_level(figure, 1, "taking turns", row=1)
    best = max(mixes(run), key=lambda mix: mix.total)
    lowest = min(mix.total for mix in mixes(run))
    figure.update_xaxes(title=_axis(run), range=_X_RANGE)
    figure.update_yaxes(title="Sum of the shares of their own rates", range=[min(lowest, 0.9) - 0.1, best.total + 0.25])
    title = f"The shares of their own rates sum to at most {best.total:.2f}. {_combined(run)}"
    notes = _mark(figure, run, fmas, lambda mix: f"{mix.total:.2f}")
    if min(mix.at_issue_limit().total for mix in mixes(run)) > figure.layout.yaxis.range[1]:
        figure.update_traces(name=f"{_LIMIT}, above the chart", selector={"name": _LIMIT})
    return finish(figure, run, title, notes + details, height=260)


def _combined(run: PipesRun) -> str:
    best = max(mixes(run), key=lambda mix: sum(mix.flop_per_clock))
    faster = max(rates(run).values(), key=lambda rate: rate.flop_per_clock)
    combined, name = sum(best.flop_per_clock), faster.instruction.name
    if (gain := round(combined / faster.flop_per_clock, 2)) <= 1:
        return f"In total FLOP, no mix exceeds the {figures(faster.flop_per_clock)} per clock per SM of {name} alone."
    return (
        f"The best combined rate is {figures(combined)} FLOP per clock per SM, "
        f"{gain:.2f}× {name} alone, at {_where(best)}."
    )


def _add_curves(figure: go.Figure, run: PipesRun, value: Callable[[Mix], float], row: int) -> None:
    def add(name: str, series: list[Mix], **style: object) -> None:
        points = {"x": [mix.result.counts[1] for mix in series], "y": [value(mix) for mix in series]}
        hover = "%{x} per MMA: %{y:,.2f}"
        figure.add_scatter(
            name=name, legendgroup=name, showlegend=row == 1, hovertemplate=hover, **points, **style, row=row, col=1
        )

    placed = by_placement(run)
    for placement, series in placed.items():
        add(PLACEMENT_NAMES[placement], series, mode="lines+markers", marker=_MARKERS[placement], line_width=1)
    limits = [mix.at_issue_limit() for mix in max(placed.values(), key=len)]
    add(_LIMIT, limits, mode="lines", line={"color": GREY, "dash": "dash"})


def _add_level(figure: go.Figure, level: float, name: str, row: int) -> None:
    label = {"text": name, "textposition": "end", "font": {"size": 11, "color": GREY}}
    figure.add_hline(level, line={"color": GREY, "width": 1, "dash": "dot"}, label=label, layer="below", row=row)


def _mark(figure: go.Figure, run: PipesRun, fmas: int | None, describe: Callable[[Mix], str]) -> list[str]:
    """Mark one number of FMAs, and give a line for the footer with its values."""
    marked = [mix for mix in mixes(run) if mix.result.counts[1] == fmas]
    if fmas is None or not marked:
        return []
    mark_slider(figure, fmas)
    values = "; ".join(f"{describe(mix)} {PLACEMENT_NAMES[mix.result.placement]}" for mix in marked)
    return [f"At the mark, {fmas} per MMA: {values}"]


def _names(run: PipesRun) -> list[str]:
    return [INSTRUCTIONS[kind].name for kind in run.spec.kinds]


def _axis(run: PipesRun) -> str:
    return "{1}s per {0}".format(*_names(run))


def _where(mix: Mix) -> str:
    return f"{mix.result.counts[1]} per MMA {PLACEMENT_NAMES[mix.result.placement]}"
