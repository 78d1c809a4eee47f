"""The ways to run the experts, side by side."""

from functools import partial

import pandas as pd
import plotly.graph_objects as go

from gemmscope.core import stats
from gemmscope.core.drift import Drift
from gemmscope.core.wording import (
    capitalised,
    counted,
    duration,
    figures,
    groups_of,
    precision_name,
    rate_unit,
    run_title,
    shape_of,
)
from gemmscope.gpu.names import short_name
from gemmscope.present import measured_under, timings
from gemmscope.present.exported import Metric
from gemmscope.present.frame import finish, lines
from gemmscope.present.paired_bars import Bars, paired_bars
from gemmscope.present.style import BLUE, GREEN, GREY, kernel_colour
from gemmscope.present.summary import Chart, Headline, Summary, summarise
from gemmscope.present.tables import Column, Table, readable
from gemmscope.questions.experts import verdict as experts
from gemmscope.questions.experts.spec import METHOD, ExpertsRun, TimedWay
from gemmscope.questions.experts.verdict import Clock, eager, memory_bound_us, name, queued


def verdict(run: ExpertsRun) -> str:
    return experts.verdict(run)


def table(run: ExpertsRun) -> pd.DataFrame:
    """Rates count the layer's own FLOPs, and not the padding's."""
    bound = memory_bound_us(run)
    return pd.DataFrame(
        {
            "way": timed.way,
            "gemm": str(timed.timing.gemm),
            "time_us": round(stats.median(queued(timed)), 2),
            "eager_time_us": round(stats.median(eager(timed)), 2),
            "tflops": float(f"{stats.tflops(run.spec.gemm, stats.median(queued(timed))):.5g}"),
            "memory_bound_us": round(bound, 2) if bound else None,
            "launches": len(timed.timing.kernels) or None,
            "noise_percent": round(100 * stats.relative_noise(queued(timed)), 2),
            "error": float(f"{timed.timing.error:.3g}"),
            "kernel_name": timed.timing.kernel_name,
            **measured_under.of_method(METHOD),
        }
        for timed in run.results
    )


def metrics(run: ExpertsRun) -> list[Metric]:
    """Only what was queued ahead: the rest depends on the host."""
    gemm = run.spec.gemm
    return [
        Metric(
            str(gemm),
            name(timed),
            rate_unit([gemm]),
            [stats.tflops(gemm, time) for time in queued(timed)],
            drift=Drift(stats.median(queued(timed)) / max(1, len(timed.timing.kernels)), timed.timing.placements),
        )
        for timed in run.results
    ]


def title(run: ExpertsRun) -> str:
    gemm = run.spec.gemm
    layer = f"{counted(len(gemm.group_sizes), 'expert')}, {precision_name(gemm)} {gemm.size_label}, skew {gemm.skew:g}"
    return run_title(run.conditions.card, layer)


def summary(run: ExpertsRun) -> Summary:
    return summarise(
        run,
        question="How should my experts run?",
        title=title(run),
        verdict=verdict(run),
        headlines=_headlines(run),
        main=[Chart("ways", "Ways to run them", partial(_ways, run))],
        others=[Chart("rows", "Rows per expert", partial(_rows, run))],
        findings=experts.findings(run),
        table=partial(_readable_table, run),
        method=METHOD,
    )


def _headlines(run: ExpertsRun) -> list[Headline]:
    found = []
    for label, clock in (("Fastest, queued ahead", queued), ("Fastest from Python", eager)):
        for best in experts.ranked(run, clock)[:1]:
            found.append(Headline(label, duration(stats.median(clock(best))), name(best)))
    if dense := experts.result_of(run, "dense"):
        found.append(Headline("Dense GEMM", duration(stats.median(queued(dense))), "equal FLOPs, with one B"))
    if bound := memory_bound_us(run):
        found.append(Headline("Memory bound", duration(bound), f"{_megabytes(run)} at DRAM's peak"))
    return found


def _megabytes(run: ExpertsRun) -> str:
    return f"{figures(run.spec.gemm.moved_bytes / 1e6)} MB"


def _readable_table(run: ExpertsRun) -> Table:
    frame = table(run).assign(
        way=[capitalised(name(timed)) for timed in run.results],
        launches=pd.array([len(timed.timing.kernels) or None for timed in run.results], "Int64"),
        kernel_name=[short_name(timed.timing.kernel_name) for timed in run.results],
    )
    columns = [
        Column("way", "Way"),
        Column("time_us", "Queued ahead (µs)"),
        Column("eager_time_us", "From Python (µs)"),
        Column("tflops", rate_unit([run.spec.gemm])),
        Column("launches", "Launches"),
        Column("error", "Rel. error", "%.1e"),
        Column("noise_percent", "Noise (%)", "%.2f"),
        Column("gemm", "Notation"),
        Column("kernel_name", "Longest kernel"),
    ]
    return readable(frame, columns)


def _label(run: ExpertsRun, timed: TimedWay) -> str:
    gemm = timed.timing.gemm
    calls = counted(gemm.filled_groups, "cuBLAS call")
    padding = f"{figures(gemm.flop / run.spec.gemm.flop)}× the FLOPs"
    remark = {"loop": calls, "streams": calls, "padded": f"cuBLAS, {padding}", "dense": "cuBLAS, with one B"}
    return lines(capitalised(name(timed)), remark.get(timed.way, ""), width=30)


def _ways(run: ExpertsRun) -> go.Figure:
    def bars(legend: str, clock: Clock) -> Bars:
        samples = [clock(timed) for timed in run.results]
        times = [stats.median(own) for own in samples]
        return Bars(legend, times, [*map(duration, times)], timings.spread(samples), [*map(max, samples)])

    colours = [GREY if timed.way == "dense" else kernel_colour(timed.timing.gemm.kernel) for timed in run.results]
    both = bars("queued ahead", queued), bars("from a Python loop", eager)
    figure, rows = paired_bars(*both, colours), len(run.results)
    if bound := memory_bound_us(run):
        figure.add_scatter(
            name=f"memory bound: {duration(bound)}",
            x=[bound, bound],
            # The dense GEMM, in the last row, moves fewer bytes.
            y=[-0.6, len(experts.ranked(run, queued)) - 0.5],
            mode="lines",
            line={"color": GREEN, "dash": "dash", "width": 2},
            hoverinfo="skip",
        )
    longest = max(bound or 0, *both[0].ends, *both[1].ends)
    figure.update_xaxes(title="Time for all experts (µs)", range=[0, 1.14 * longest])
    labels = [_label(run, timed) for timed in run.results]
    figure.update_yaxes(tickvals=list(range(rows)), ticktext=labels, range=[rows - 0.4, -0.6], showgrid=False)
    details = [
        _layer(run),
        *(f"Left out, {failure}" for failure in run.failures),
        *([f"The memory bound is {_megabytes(run)} at DRAM's peak: A, C and each B in use, once"] if bound else []),
        "Not timed: routing, sorting, padding, and the wait for the group sizes, which cuBLAS needs on the host",
        timings.samples_line([timed.timing for timed in run.results]),
    ]
    return finish(figure, run, verdict(run), details, method=METHOD, height=46 * rows)


def _rows(run: ExpertsRun) -> go.Figure:
    gemm = run.spec.gemm
    sizes = gemm.group_sizes
    figure = go.Figure(go.Bar(y=sizes, marker={"color": BLUE, "line": {"width": 0}}, showlegend=False))
    figure.update_xaxes(title="Expert")
    figure.update_yaxes(title="Rows")
    busiest = figures(max(sizes) * len(sizes) / gemm.m)
    heading = f"At skew {gemm.skew:g} there are {groups_of(gemm)}, and the largest has {busiest}× the mean."
    return finish(figure, run, heading, [_layer(run), "The sizes are seeded and log-normal"], method=METHOD)


def _layer(run: ExpertsRun) -> str:
    gemm = run.spec.gemm
    keys = [option for option in gemm.options if not option.startswith(("groups=", "skew=", "layout=", "loop="))]
    return f"{' '.join([precision_name(gemm), *keys])}, {shape_of(gemm)}"
