"""Kernels against problem size, in one of six views."""

from functools import partial

import pandas as pd

from gemmscope.core.registry import USER
from gemmscope.core.wording import run_title, series_name, some_of, unusual
from gemmscope.present import timings
from gemmscope.present.exported import Metric
from gemmscope.present.summary import Chart, Headline, Summary, summarise
from gemmscope.present.throughput import cublas_for, rate, rate_ratio
from gemmscope.questions.sweep import views
from gemmscope.questions.sweep.spec import SweepRun
from gemmscope.questions.sweep.verdict import at_largest_size, by_series, steepest_cliff, verdict
from gemmscope.questions.sweep.views import View, fixed_sizes, wants_log

__all__ = ["QUESTION", "View", "metrics", "summary", "table", "title", "verdict", "wants_log"]

QUESTION = "How fast is each kernel against problem size?"
_MOST_HEADLINES = 4


def title(run: SweepRun) -> str:
    spec = run.spec
    low, high = min(spec.sizes), max(spec.sizes)
    sizes = f"{low}³ to {high}³" if spec.axis == "square" else f"{spec.axis.upper()} from {low} to {high}"
    return run_title(run.conditions.card, some_of(map(series_name, spec.series)), sizes, *unusual(spec.method))


def summary(
    run: SweepRun, view: View = "TFLOP/s", log: bool | None = None, previous: SweepRun | None = None
) -> Summary:
    """`log` chooses the vertical axis. Without it, `wants_log` does.

    `previous` is the same sweep before the user's file was last saved.
    """
    return summarise(
        run,
        question=QUESTION,
        title=title(run),
        verdict=verdict(run),
        headlines=[*_since(previous, run), *_headlines(run)][:_MOST_HEADLINES],
        main=[Chart("throughput", "Against size", partial(views.chart, run, view, log, previous))],
        table=partial(timings.readable_table, run.results, run.conditions.card, run.spec.method),
        method=run.spec.method,
        cautions=[*views.left_out(run, view), *timings.cautions(run.results, run.spec.method)],
    )


def table(run: SweepRun) -> pd.DataFrame:
    return timings.table(run.results, run.conditions.card, run.spec.method)


def metrics(run: SweepRun) -> list[Metric]:
    return [
        timings.metric(timing, f"{series_name(first)}, {fixed_sizes(run.spec, first)}", run.spec.size_of(timing.gemm))
        for first, measured in by_series(run).items()
        for timing in measured
    ]


def _headlines(run: SweepRun) -> list[Headline]:
    largest = at_largest_size(run)
    found = timings.headlines(largest, run.conditions.card)
    if len(found) == _MOST_HEADLINES:
        return found
    if cliff := steepest_cliff(run):
        before, after = cliff
        where = f"{series_name(after.gemm)} at {run.spec.size_of(after.gemm)}"
        return [*found, Headline("Steepest cliff", f"{rate(after) / rate(before) - 1:.0%}", where)]
    for timing in sorted(largest, key=rate, reverse=True):
        if timing.gemm.kernel != "cublas" and (cublas := cublas_for(timing, largest)):
            note = f"{series_name(timing.gemm)}, {timings.rate_text(timing)}"
            return [*found, Headline("Against cuBLAS", rate_ratio(timing, cublas).times, note)]
    return found


def _since(previous: SweepRun | None, run: SweepRun) -> list[Headline]:
    """What saving the file did to the user's kernel, at the largest size that both runs have."""
    before = {timing.gemm: timing for timing in (previous.results if previous else ())}
    own = [timing for timing in run.results if timing.gemm.entry is USER and timing.gemm in before]
    if not own:
        return []
    now = max(own, key=lambda timing: timing.gemm.flop)
    change = rate_ratio(now, before[now.gemm])
    return [
        Headline(
            "Against the previous version",
            change.times,
            f"{change.margin}, {series_name(now.gemm)} {now.gemm.size_label}",
        )
    ]
