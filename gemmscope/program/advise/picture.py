"""The picture of a program: the account of its step, beside what the changes save."""

from functools import partial

import plotly.graph_objects as go

from gemmscope.core.wording import call_label, counted, duration, percent, run_title
from gemmscope.present.exported import Slice
from gemmscope.present.frame import finish, lines
from gemmscope.present.rows import label_rows
from gemmscope.present.style import BLUE, GREY
from gemmscope.present.summary import Chart, Headline, Summary, summarise
from gemmscope.present.tables import Table
from gemmscope.present.timeline import time_unit
from gemmscope.program.account import figures as account_figures
from gemmscope.program.account import text as account_text
from gemmscope.program.advise import tried, waterfall
from gemmscope.program.advise import verdict as analysis
from gemmscope.program.advise.change import GPU_TIME
from gemmscope.program.advise.replays import TOLERANCE
from gemmscope.program.advise.spec import AdviseRun
from gemmscope.program.advise.verdict import Advice
from gemmscope.program.trace import figures as trace
from gemmscope.program.trace import verdict as trace_analysis
from gemmscope.program.trace.spec import TraceRun
from gemmscope.program.trials import text as trial_text

QUESTION = "Where does my program's time go, and what should I change?"
_GEMMS_CHARTED = 10


def traced(run: AdviseRun | TraceRun) -> TraceRun | None:
    """None for advice from a log or a table."""
    return run if isinstance(run, TraceRun) else run.spec.traced


def title(run: AdviseRun) -> str:
    return run_title(run.conditions.card, f"Advice for {analysis.subject(run.spec)}")


def slices(run: AdviseRun) -> list[Slice]:
    return trace.slices(run.spec.traced) if run.spec.traced else []


def summary(run: AdviseRun | TraceRun, zoom: tuple[float, float] | None = None, cut_idle: bool = True) -> Summary:
    """`zoom` is the part of a timeline's axis that is drawn."""
    advice, recorded = analysis.of_run(run), traced(run)
    account, trials = advice.account, advice.spec.trials
    main = [Chart("savings", "Savings", partial(waterfall.chart, run, advice))] if waterfall.has_bars(advice) else []
    others = [Chart("replays", "Replays", partial(_replays, run, advice))] if advice.replays else []
    cautions = [*analysis.cautions(advice), *(trial_text.cautions(trials) if trials else ())]
    if recorded and account:
        main.insert(0, Chart("account", "Account", partial(account_figures.chart, recorded, account)))
        step = Chart("step", "One step", partial(account_figures.timeline, recorded, account, zoom))
        whole = partial(trace.whole_timeline, recorded, zoom, cut_idle)
        others = [
            *([step] if account.steps.repeats else []),
            Chart("timeline", "Whole trace" if account.steps.repeats else "Timeline", whole),
            Chart("kernels", "Time by kernel", partial(trace.by_kernel, recorded)),
            *others,
        ]
    elif not main:
        main, others = others, []
    return summarise(
        run,
        question=QUESTION,
        title=trace.title(run) if isinstance(run, TraceRun) else title(run),
        verdict=_of_trace(run, advice) if isinstance(run, TraceRun) else analysis.verdict(advice),
        headlines=_headlines(run, advice),
        main=main,
        others=others,
        table=partial(_table, advice),
        findings=_findings(advice),
        cautions=list(dict.fromkeys(cautions)),
    )


def _of_trace(run: TraceRun, advice: Advice) -> str:
    """Nothing was replayed, so without a lead the account is the answer."""
    found = f"{account_text.sentence(advice.program.account, trace_analysis.subject(run))}."
    if _leads(run, advice):
        found = analysis.verdict(advice)
    return f"{found} {trace_analysis.overlap(run.results[0])}." if len(run.results[0].streams) > 1 else found


def _leads(run: AdviseRun | TraceRun, advice: Advice) -> bool:
    """Whether the verdict names the first change. A recording with no loop is mostly set-up, which leads mistake."""
    if isinstance(run, AdviseRun):
        return True
    return waterfall.is_lead(advice.changes[0]) and (advice.program.account.steps.repeats or run.spec.profile)


def _table(advice: Advice) -> Table:
    if advice.spec.traced and not advice.called:
        return trace.kernel_table(advice.spec.traced)
    return advice.gemm_table()


def _findings(advice: Advice) -> list[str]:
    """The trials, the other changes and the account, with an empty line between them."""
    parts = [
        tried.as_text(advice),
        *(f"{place}. {change}. {' '.join(change.paragraphs)}" for place, change in enumerate(advice.untried, 1)),
        account_text.as_text(advice.account) if advice.account else "",
    ]
    return [line for part in filter(None, parts) for line in ("", part)][1:]


def _headlines(run: AdviseRun | TraceRun, advice: Advice) -> list[Headline]:
    if advice.account:
        return [*account_figures.headlines(advice.account), *(_first_change(advice) if _leads(run, advice) else ())]
    calls = counted(sum(call.calls for call in advice.called), "call")
    replayed = Headline("Replayed", f"{len(advice.replays):,}", f"of {counted(len(advice.called), 'shape')}")
    saving = _first_change(advice) or [Headline("Largest saving", "None measured")]
    return [*saving, Headline("GEMM time", duration(advice.step_us), calls), replayed]


def _first_change(advice: Advice) -> list[Headline]:
    """It is about the change that the verdict names, and no other."""
    top, trials = advice.changes[0], advice.spec.trials
    if top.evidence == "trial" and trials and (best := trials.everything) and best.after:
        after_us = 1000 * best.after.ms
        gain = waterfall.start_us(advice) / after_us
        return [Headline("With the changes", duration(after_us), f"{gain:.2f}× as fast, measured")]
    if top.saved_us and top.share:
        label = "Saving at best" if top.condition or top.scope == GPU_TIME else "Predicted saving"
        note = f"{percent(top.share)} of {duration(advice.step_us)}" + (f", in {top.scope}" if top.scope else "")
        return [Headline(label, duration(top.saved_us), note)]
    if waterfall.is_lead(top) and advice.step_us:
        return [Headline("At stake", duration(min(top.at_stake_us, advice.step_us)), "the saving is not measured")]
    return []


def _replays(run: AdviseRun | TraceRun, advice: Advice) -> go.Figure:
    shown = sorted(advice.replays.values(), key=lambda replay: -replay.total_us)[:_GEMMS_CHARTED]
    series = {("in the trace", GREY): [replay.total_us for replay in shown]} if traced(run) else {}
    series["replayed", BLUE] = [replay.call.calls * replay.time_us for replay in shown]
    unit, unit_us = time_unit(max(map(max, series.values())))
    figure, places = go.Figure(), list(range(len(shown)))
    for (name, colour), times_us in series.items():
        hover = {"hovertext": [f"{name}: {duration(time_us)}" for time_us in times_us], "hoverinfo": "text"}
        lengths = [time_us / unit_us for time_us in times_us]
        figure.add_bar(name=name, orientation="h", y=places, x=lengths, marker_color=colour, **hover)
    labels = [lines(call_label(replay.call.gemm), width=38) for replay in shown]
    label_rows(figure, labels, font_size=11)
    figure.update_xaxes(title=f"Calls × time ({unit})", rangemode="tozero")
    figure.update_layout(barmode="group")
    matching = sum(replay.matches for replay in advice.replays.values())
    agreement = f"{matching} of {counted(len(advice.replays), 'replay')} came within {TOLERANCE:.0%} of the trace."
    note = f"The {len(shown)} costliest of {counted(len(advice.replays), 'replayed GEMM')}; M×N×K, row-major"
    heading = agreement if traced(run) else analysis.verdict(advice)
    return finish(figure, run, heading, [note], height=30 + 36 * len(shown), left=240)
