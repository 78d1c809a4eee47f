"""The matrix of pairs: which kinds of instruction share a pipe."""

from collections import Counter
from functools import partial

import pandas as pd
import plotly.graph_objects as go

from gemmscope.core.stats import median
from gemmscope.core.wording import counted, listed
from gemmscope.present.exported import Metric
from gemmscope.present.frame import finish, lines
from gemmscope.present.style import BLUE, GREY, VERMILION
from gemmscope.present.summary import Chart, Headline, Summary, summarise
from gemmscope.present.tables import Column, Table, readable
from gemmscope.probes.cells import Cell, add_cells
from gemmscope.probes.clocked import method_line
from gemmscope.questions.pipes.instructions import INSTRUCTIONS
from gemmscope.questions.pipes.mixes import SEPARATE_FROM, SHARED_UP_TO, SLOTS_FULL_FROM, Pair, Sharing, pairs
from gemmscope.questions.pipes.rates import caveats, missing, rates
from gemmscope.questions.pipes.spec import PLACEMENT_NAMES, PipesRun

_MOST_ASKED = (frozenset({"hmma", "ffma"}), frozenset({"dmma", "dfma"}))
_FINDINGS: dict[Sharing, str] = {
    "separate": "run on separate pipes",
    "shared": "share a pipe",
    "inconclusive": "is inconclusive",
}
_LEGEND: dict[Sharing, tuple[str, str]] = {
    "separate": (f"separate: {SEPARATE_FROM} or more", BLUE),
    "shared": (f"shared: {SHARED_UP_TO} or less", VERMILION),
    "inconclusive": ("? inconclusive", GREY),
}


def verdict(run: PipesRun) -> str:
    judged = pairs(run)
    asked = [pair for kinds in _MOST_ASKED for key, pair in judged.items() if key == kinds]
    named = asked or [max(judged.values(), key=lambda pair: pair.best.total)]
    findings = "; ".join(
        f"{pair.name} {_FINDINGS[pair.sharing]} (at best {pair.best.total:.2f}× as fast as taking turns)"
        for pair in named
    )
    if len(judged) == 1:
        return f"{findings}."
    counts = Counter(pair.sharing for pair in judged.values())
    return f"{findings}. Of {len(judged)} pairs: {listed(f'{counts[finding]} {finding}' for finding in _FINDINGS)}."


def table(run: PipesRun) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "first": best.result.kinds[0],
            "second": best.result.kinds[1],
            "verdict": sharing,
            "best_sum": round(best.total, 2),
            "first_share": round(best.shares[0], 3),
            "second_share": round(best.shares[1], 3),
            "second_per_first": round(best.result.counts[1] / best.result.counts[0], 3),
            "placement": best.result.placement,
            "issue_slots": round(best.slots, 3),
            "clock_mhz": best.result.clock_mhz,
            "reason": reason,
        }
        for best, sharing, reason in pairs(run).values()
    )


def metrics(run: PipesRun) -> list[Metric]:
    def sums(pair: Pair) -> list[float]:
        return [pair.best.total * median(pair.best.result.clocks) / clocks for clocks in pair.best.result.clocks]

    return [Metric("best mix", pair.name, "sum of shares", sums(pair)) for pair in pairs(run).values()]


def summary(run: PipesRun, name: str) -> Summary:
    counts = Counter(pair.sharing for pair in pairs(run).values())
    best = max(pairs(run).values(), key=lambda pair: pair.best.total)
    return summarise(
        run,
        question="Which instructions share a pipe?",
        title=name,
        verdict=verdict(run),
        headlines=[
            Headline("On separate pipes", counted(counts["separate"], "pair"), f"sum of {SEPARATE_FROM} or more"),
            Headline("On a shared pipe", counted(counts["shared"], "pair"), f"sum of {SHARED_UP_TO} or less"),
            Headline("Inconclusive", counted(counts["inconclusive"], "pair")),
            Headline("Highest sum", f"{best.best.total:.2f}", best.name),
        ],
        main=[Chart("pairs", "Pairs", partial(_matrix, run))],
        table=partial(_readable_table, run),
    )


def _readable_table(run: PipesRun) -> Table:
    frame = table(run).assign(pair=[pair.name for pair in pairs(run).values()])
    columns = [
        Column("pair", "Pair"),
        Column("verdict", "Pipes"),
        Column("best_sum", "Best sum", "%.2f"),
        Column("first_share", "First's share", "%.2f"),
        Column("second_share", "Second's share", "%.2f"),
        Column("issue_slots", "Issue slots used", "%.2f"),
        Column("placement", "Placement"),
        Column("second_per_first", "Second per first", "%.2f"),
        Column("reason", "Reason"),
    ]
    return readable(frame.replace({"placement": PLACEMENT_NAMES}), columns)


def _matrix(run: PipesRun) -> go.Figure:
    kinds, judged = list(rates(run)), pairs(run)
    cells = [
        _cell(pair, row, column)
        for row, kind in enumerate(kinds[1:])
        for column, other in enumerate(kinds[: row + 1])
        if (pair := judged.get(frozenset({kind, other})))
    ]
    names = [INSTRUCTIONS[kind].name for kind in kinds]
    figure = go.Figure()
    add_cells(figure, cells, names[1:], [lines(name, width=6) for name in names[:-1]], dict(_LEGEND.values()))
    figure.update_xaxes(tickfont_size=11)
    details = [
        *missing(run),
        "A cell sums both instructions' shares of their own rates: 1 if they take turns, 2 if neither slows the other",
        "It is the best of the mixes tried in one warp and in different warps",
        f"A low sum with {SLOTS_FULL_FROM:.0%} or more of the issue slots full is inconclusive",
        ", ".join(str(INSTRUCTIONS[kind]) for kind in kinds),
        *caveats(run),
        method_line(run.results),
    ]
    return finish(figure, run, verdict(run), details, height=20 + 34 * len(names[1:]), left=100, below=56)


def _cell(pair: Pair, row: int, column: int) -> Cell:
    best = pair.best
    shares = zip(best.result.counts, best.result.kinds, best.shares, strict=True)
    hover = lines(
        f"{pair.name}, {pair.sharing}: {pair.reason}",
        *(f"{count} × {INSTRUCTIONS[kind].name}: {share:.2f} of its own rate" for count, kind, share in shares),
        f"{PLACEMENT_NAMES[best.result.placement]}, at {best.result.clock_mhz:,.0f} MHz",
        f"{best.slots:.0%} of the issue slots",
    )
    word = "?" if pair.sharing == "inconclusive" else pair.sharing
    return Cell(row, column, _LEGEND[pair.sharing][0], f"<b>{best.total:.2f}</b><br>{word}", hover)
