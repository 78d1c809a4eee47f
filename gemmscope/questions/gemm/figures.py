"""A list of GEMMs, side by side."""

from functools import partial

import pandas as pd
import plotly.graph_objects as go

from gemmscope.core.wording import duration, layout_of, listed, run_title, series_name, some_of, unusual, with_method
from gemmscope.present import differences, timings
from gemmscope.present.exported import Metric
from gemmscope.present.frame import finish
from gemmscope.present.summary import Chart, Summary, summarise
from gemmscope.present.throughput import limit_of
from gemmscope.questions.gemm.spec import GemmListRun


def verdict(run: GemmListRun) -> str:
    return with_method(differences.among(run.results, run.conditions.card), run.spec.method)


def table(run: GemmListRun) -> pd.DataFrame:
    return timings.table(run.results, run.conditions.card, run.spec.method)


def metrics(run: GemmListRun) -> list[Metric]:
    return [timings.metric(timing, series_name(timing.gemm), timing.gemm.size_label) for timing in run.results]


def title(run: GemmListRun) -> str:
    gemms = run.spec.gemms
    parts = [some_of(map(series_name, gemms)), some_of(gemm.size_label for gemm in gemms)]
    return run_title(run.conditions.card, *parts, *unusual(run.spec.method))


def summary(run: GemmListRun) -> Summary:
    return summarise(
        run,
        question="How fast are these GEMMs?",
        title=title(run),
        verdict=verdict(run),
        headlines=timings.headlines(run.results, run.conditions.card),
        main=[Chart("throughput", "Throughput", partial(_throughput, run))],
        table=partial(timings.readable_table, run.results, run.conditions.card, run.spec.method),
        method=run.spec.method,
        cautions=timings.cautions(run.results, run.spec.method),
    )


def _throughput(run: GemmListRun) -> go.Figure:
    sizes = [timing.gemm.size_label for timing in run.results]
    by_size = sorted(run.results, key=lambda timing: sizes.index(timing.gemm.size_label))
    labels = [f"{series_name(timing.gemm)} {timing.gemm.size_label}" for timing in by_size]
    limits = [limit_of(run.conditions.card, timing) for timing in by_size]
    remarks = [", ".join(filter(None, [f"in {duration(limit.time_us)}", str(limit)])) for limit in limits]
    figure = timings.bars(by_size, labels, remarks)
    layouts = listed(dict.fromkeys(layout_of(timing.gemm) for timing in run.results))
    details = [f"Sizes are M×N×K, row-major {layouts}", timings.samples_line(run.results)]
    return finish(figure, run, verdict(run), details, method=run.spec.method, height=20 + 34 * len(labels), left=130)
