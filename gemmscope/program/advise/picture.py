"""The picture of a program: its summary, with the charts of its step and of what the changes save."""

import dataclasses
from functools import partial

import plotly.graph_objects as go

from gemmscope.core.wording import call_label, counted, duration, percent, run_title
from gemmscope.present.exported import Slice
from gemmscope.present.frame import finish, lines
from gemmscope.present.style import BLUE, GREY
from gemmscope.present.summary import Chart, Headline, Summary, summarise
from gemmscope.present.tables import Table
from gemmscope.present.timeline import time_unit
from gemmscope.program.advise import verdict as analysis
from gemmscope.program.advise.replays import TOLERANCE
from gemmscope.program.advise.spec import AdviseRun
from gemmscope.program.advise.verdict import Advice
from gemmscope.program.trace import figures as trace
from gemmscope.program.trace import gemms, host
from gemmscope.program.trace.spec import TraceRun

_GEMMS_CHARTED = 10


def traced(run: AdviseRun | TraceRun) -> TraceRun | None:
    """None for advice from a log or a table."""
    return run if isinstance(run, TraceRun) else run.spec.traced


def title(run: AdviseRun) -> str:
    return run_title(run.conditions.card, f"Advice for {analysis.subject(run.spec)}")


def slices(run: AdviseRun) -> list[Slice]:
    return trace.slices(run.spec.traced) if run.spec.traced else []


def summary(run: AdviseRun | TraceRun, zoom: tuple[float, float] | None = None, cut_idle: bool = True) -> Summary:
    """`zoom` is the part of the timeline's axis that is drawn in detail."""
    advice, recorded = analysis.of_run(run), traced(run)
    of_trace = trace.summary(recorded, zoom, cut_idle) if recorded else None
    findings = [f"{place}. {change}. {' '.join(change.paragraphs)}" for place, change in enumerate(advice.changes, 1)]
    if isinstance(run, TraceRun):
        assert of_trace
        return dataclasses.replace(of_trace, findings=findings)
    savings = [Chart("savings", "Savings", partial(_savings, run, advice))]
    charts = [*(of_trace.main if of_trace else ()), *(savings if any(c.saved_us for c in advice.changes) else ())]
    replays = [Chart("replays", "Replays", partial(_replays, run, advice))] if advice.replays else []
    main, others = (charts, replays) if charts else (replays, [])
    return summarise(
        run,
        question="What should I change in my program, and what does that save?",
        title=title(run),
        verdict=analysis.verdict(advice),
        headlines=_headlines(advice),
        main=main,
        others=[*others, *(of_trace.others if of_trace else ())],
        table=of_trace.table if of_trace and not advice.called else partial(_gemm_table, advice),
        findings=findings,
        cautions=list(analysis.cautions(advice)),
    )


def charts(run: AdviseRun) -> dict[str, go.Figure]:
    return summary(run).figures()


def _headlines(advice: Advice) -> list[Headline]:
    best = next((change for change in advice.changes if change.saved_us), advice.changes[0])
    saving = Headline("Largest saving", "None measured")
    if best.saved_us and best.share:
        note = f"{percent(best.share)} of {duration(advice.step_us)}" + (f", in {best.scope}" if best.scope else "")
        saving = Headline("Saving at best" if best.condition else "Predicted saving", duration(best.saved_us), note)
    if not advice.spec.traced:
        calls = counted(sum(call.calls for call in advice.called), "call")
        replayed = Headline("Replayed", f"{len(advice.replays):,}", f"of {counted(len(advice.called), 'shape')}")
        return [saving, Headline("GEMM time", duration(advice.step_us), calls), replayed]
    recorded = advice.spec.traced.results[0]
    share = min(1.0, gemms.times(recorded)["total_us"].sum() / advice.step_us)
    pace = host.pace(recorded)
    matching = sum(replay.matches for replay in advice.replays.values())
    return [
        saving,
        Headline("GPU busy", percent(pace.busy_share) if pace.known else "Unknown", "after the warm-up"),
        Headline("In GEMMs", percent(share), f"of the program, in {counted(len(advice.called), 'shape')}"),
        Headline("Replays that match", f"{matching} of {len(advice.replays)}", f"within {TOLERANCE:.0%} of the trace"),
    ]


def _savings(run: AdviseRun, advice: Advice) -> go.Figure:
    shown = [change for change in advice.changes if change.saved_us]
    saved = [change.saved_us or 0 for change in shown]
    series = {"remains": [advice.step_us - time_us for time_us in saved], "saved": saved}
    labels = [", ".join(filter(None, [change.title, change.condition])) for change in shown]
    figure = _bars(labels, series, "stack", "Time of the program" if traced(run) else "GEMM time", letters=28)
    figure.update_traces(
        text=[percent(change.share or 0) for change in shown], textposition="auto", selector={"name": "saved"}
    )
    note = "The savings of changes to the same GEMMs do not add up"
    return finish(figure, run, "What each change saves by itself", [note], height=30 + 56 * len(shown), left=170)


def _replays(run: AdviseRun, advice: Advice) -> go.Figure:
    shown = sorted(advice.replays.values(), key=lambda replay: -replay.total_us)[:_GEMMS_CHARTED]
    series = {"in the trace": [replay.total_us for replay in shown]} if traced(run) else {}
    series["replayed"] = [replay.call.calls * replay.time_us for replay in shown]
    figure = _bars([call_label(replay.call.gemm) for replay in shown], series, "group", "Calls × time")
    note = f"The {len(shown)} costliest of {counted(len(advice.replays), 'replayed GEMM')}; M×N×K, row-major"
    return finish(figure, run, analysis.verdict(advice), [note], height=30 + 36 * len(shown), left=240)


def _bars(labels: list[str], series: dict[str, list[float]], mode: str, axis: str, letters: int = 38) -> go.Figure:
    unit, unit_us = time_unit(max(map(max, series.values())))
    figure, places = go.Figure(), list(range(len(labels)))
    for (name, times_us), colour in zip(series.items(), (GREY, BLUE)[-len(series) :], strict=True):
        hover = {"hovertext": [f"{name}: {duration(time_us)}" for time_us in times_us], "hoverinfo": "text"}
        lengths = [time_us / unit_us for time_us in times_us]
        figure.add_bar(name=name, orientation="h", y=places, x=lengths, marker_color=colour, **hover)
    ticks = {"tickvals": places, "ticktext": [lines(words, width=letters) for words in labels], "tickfont_size": 11}
    figure.update_yaxes(range=[len(labels) - 0.4, -0.6], showgrid=False, fixedrange=True, **ticks)
    figure.update_xaxes(title=f"{axis} ({unit})", rangemode="tozero")
    return figure.update_layout(barmode=mode)


def _gemm_table(advice: Advice) -> Table:
    return advice.gemm_table()
