"""The ways to run a pair, ranked by speed-up."""

import math
from functools import partial

import pandas as pd
import plotly.graph_objects as go

from gemmscope.core import stats
from gemmscope.core.conditions import Method
from gemmscope.core.drift import SHARING, Drift
from gemmscope.core.wording import duration, layout_of, listed, rate_unit, run_title, series_name
from gemmscope.present import measured_under
from gemmscope.present.exported import Metric
from gemmscope.present.frame import finish, lines, text
from gemmscope.present.style import BLUE, GREY, VERMILION
from gemmscope.present.summary import Chart, Headline, Summary, summarise
from gemmscope.present.tables import Column, Table, readable
from gemmscope.questions.arrange import verdict as arrange
from gemmscope.questions.arrange.spec import ArrangeRun, Trial
from gemmscope.questions.arrange.verdict import Ranked


def verdict(run: ArrangeRun) -> str:
    return arrange.verdict(run)


def table(run: ArrangeRun) -> pd.DataFrame:
    rows, eager = _rows(run), arrange.speedup_eager(run)
    fresh = rows[0] if arrange.final(run) else None
    return pd.DataFrame(
        {
            "way": f"{ranked.way}, afresh" if ranked is fresh else ranked.way,
            "time_us": round(stats.median(ranked.trial.samples_us), 1),
            "speedup": round(ranked.speedup.value, 3),
            "noise": ranked.speedup.rounded_noise(3),
            "speedup_over_asked": round(ranked.over_asked.value, 3),
            "a": str(ranked.trial.streams[0]),
            "b": str(ranked.trial.streams[1]),
            "speedup_eager": round(eager.value, 3) if eager and ranked is fresh else math.nan,
            **measured_under.of_method(Method()),
        }
        for ranked in rows
    )


def metrics(run: ArrangeRun) -> list[Metric]:
    pair = " + ".join(map(str, run.spec.streams))
    unit = rate_unit(stream.gemm for stream in run.spec.streams)
    asked = run.results[0].asked
    launch_us = stats.median(asked.samples_us) / sum(stream.repeat for stream in asked.streams)
    # Which ways are tried depends on what was measured first, so only the user's own kernels must be there.
    return [
        Metric(
            pair,
            f"{way.way}: {way.kernels}",
            unit,
            _rates(way.trial),
            drift=Drift(launch_us, share=SHARING) if way.together else Drift(launch_us),
            required=not way.together and way.trial.streams == asked.streams,
        )
        for way in arrange.tried(run)
    ]


def _rates(trial: Trial) -> list[float]:
    """Not times, which matching the streams' lengths makes about the same on any GPU."""
    return [
        sum(stats.tflops(stream.gemm, time) * stream.repeat for stream in trial.streams) for time in trial.samples_us
    ]


def title(run: ArrangeRun) -> str:
    pair, sizes = (
        " + ".join(map(series_name, run.spec.streams)),
        dict.fromkeys(stream.size_label for stream in run.spec.streams),
    )
    return run_title(run.conditions.card, f"Best arrangement of {pair}", " + ".join(sizes))


def summary(run: ArrangeRun) -> Summary:
    best = arrange.winner(run)
    return summarise(
        run,
        question="What is the best way to run these two together?",
        title=title(run),
        verdict=verdict(run),
        headlines=_headlines(run),
        main=[Chart("ranking", "Arrangements", partial(_ranking, run))],
        table=partial(_readable_table, run),
        method=Method(),
        findings=[f"To repeat the best: {best.command}"] if best else [],
    )


def _rows(run: ArrangeRun) -> list[Ranked]:
    fresh = arrange.final(run)
    return [*([fresh] if fresh else []), *arrange.ranking(run)]


def _headlines(run: ArrangeRun) -> list[Headline]:
    winner = arrange.winner(run)
    best = winner or arrange.ranking(run)[0]
    last = Headline("Arrangements tried", str(len(arrange.tried(run))))
    if best.together and (eager := arrange.speedup_eager(run)):
        last = Headline("From a Python loop", eager.times, "over the fastest kernels back to back")
    return [
        Headline("Best time" if winner else "Best so far", duration(stats.median(best.trial.samples_us)), best.words),
        Headline("Speed-up", best.over_asked.times, "over your kernels back to back"),
        Headline("From overlap alone", best.speedup.times, "over the fastest kernels back to back"),
        last,
    ]


def _readable_table(run: ArrangeRun) -> Table:
    rows = _rows(run)
    frame = table(run).assign(
        way=[row.words for row in rows],
        kernels=[row.kernel_names for row in rows],
        speedup=[_speedup(row) for row in rows],
        speedup_over_asked=[str(row.over_asked) for row in rows],
    )
    if arrange.final(run):
        frame.loc[0, "way"] = f"{rows[0].words} (measured again)"
    columns = [
        Column("way", "Arrangement"),
        Column("kernels", "Kernels"),
        Column("time_us", "Time (µs)"),
        Column("speedup", "Over the fastest"),
        Column("speedup_over_asked", "Over yours"),
        Column("speedup_eager", "Eager (×)", "%.2f"),
        Column("a", "Stream A"),
        Column("b", "Stream B"),
    ]
    return readable(frame, columns)


def _ranking(run: ArrangeRun) -> go.Figure:
    rows = _rows(run)
    fresh = rows[0] if arrange.final(run) else None
    kinds = {
        "the best, measured again": (VERMILION, "diamond", lambda ranked: ranked is fresh),
        "together": (BLUE, "circle", lambda ranked: ranked.together and ranked is not fresh),
        "back to back": (GREY, "square", lambda ranked: not ranked.together),
    }
    figure = go.Figure()
    for name, (colour, symbol, belongs) in kinds.items():
        if own := {row: ranked for row, ranked in enumerate(rows) if belongs(ranked)}:
            figure.add_scatter(
                name=name,
                y=list(own),
                x=[ranked.speedup.value for ranked in own.values()],
                error_x={"array": [ranked.speedup.noise for ranked in own.values()], "thickness": 1, "width": 3},
                mode="markers",
                marker={"color": colour, "symbol": symbol, "size": 9},
                hovertext=[_about(ranked) for ranked in own.values()],
                hoverinfo="text",
            )
    for row, ranked in enumerate(rows):
        place = {"xref": "paper", "x": 1, "xanchor": "left", "xshift": 6, "y": row}
        figure.add_annotation(text=_speedup(ranked), showarrow=False, font_size=12, **place)
    figure.add_shape(type="line", yref="paper", x0=1, x1=1, y0=0, y1=1, line={"color": GREY, "width": 1.5})
    yours = {arrange.tried(run)[0].kernels: " (yours)"}
    labels = [text(f"{ranked.words} · {ranked.kernel_names}{yours.get(ranked.kernels, '')}") for ranked in rows]
    figure.update_yaxes(tickvals=list(range(len(rows))), ticktext=labels, range=[len(rows) - 0.4, -0.6])
    figure.update_yaxes(tickfont_size=12, fixedrange=True)
    figure.update_xaxes(title="Speed-up over the fastest kernels back to back (×)")
    return finish(figure, run, verdict(run), _details(run), method=Method(), height=19 * len(rows), right=100)


def _speedup(ranked: Ranked) -> str:
    return "the baseline" if not ranked.together and ranked.speedup.value == 1 else str(ranked.speedup)


def _about(ranked: Ranked) -> str:
    time = duration(stats.median(ranked.trial.samples_us))
    return lines(f"{time}; {ranked.over_asked} against your kernels back to back", *map(str, ranked.trial.streams))


def _details(run: ArrangeRun) -> list[str]:
    first, best = run.results[0], arrange.winner(run)
    layouts = listed(dict.fromkeys(layout_of(stream.gemm) for stream in first.asked.streams))
    afresh = f", and of {len(run.results[-1].fastest.samples_us)} for the best" if best else ""
    return [
        *([f"To repeat the best: {best.command}"] if best else []),
        f"Sizes are M×N×K, row-major {layouts}",
        f"Checked results, interleaved with the baseline; medians of {len(first.fastest.samples_us)} runs{afresh}",
        *(f"Not tried, {failure.subject}: {failure.message}" for failure in run.failures),
    ]
