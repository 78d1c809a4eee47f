"""Our kernels' speed as a multiple of cuBLAS's, case by case."""

from functools import partial

import pandas as pd
import plotly.graph_objects as go

from gemmscope.core.conditions import Method
from gemmscope.core.stats import median
from gemmscope.core.wording import figures, run_title, series_name
from gemmscope.present import timings
from gemmscope.present.exported import Metric
from gemmscope.present.frame import finish, text
from gemmscope.present.style import KERNEL_COLOURS, kernel_colour
from gemmscope.present.summary import Chart, Headline, Summary, summarise
from gemmscope.present.tables import Column, Table, readable
from gemmscope.present.throughput import rate
from gemmscope.questions.bench.spec import BenchRun
from gemmscope.questions.bench.verdict import all_matches, family_results, ladder, left_out, matches, standing


def verdict(run: BenchRun) -> str:
    return standing(all_matches(run))


def table(run: BenchRun) -> pd.DataFrame:
    """The columns of data/benchmark.csv."""
    return pd.DataFrame(
        {
            "gpu": run.conditions.card.name,
            **match.ours.gemm.model_dump(include={"kernel", "dtype", "m", "n", "k", "layout"}),
            "tflops": round(rate(match.ours), 2),
            "cublas_tflops": round(rate(match.cublas), 2),
            "ratio": round(match.speed.value, 3),
            "noise": match.speed.rounded_noise(3),
            "error": float(f"{match.ours.error:.2g}"),
            "kernel_name": match.ours.kernel_name,
            "family": match.family,
            "l2": match.method.l2,
            "inputs": match.method.fill,
            "groups": match.ours.gemm.groups or "",
            "skew": match.ours.gemm.skew if match.ours.gemm.groups else "",
            "ratio_to_torch": round(match.speed_over_torch, 3) if match.speed_over_torch else "",
            "scaling": match.ours.gemm.scaling if match.ours.gemm.dtype == "fp8" else "",
        }
        for match in all_matches(run)
    )


def metrics(run: BenchRun) -> list[Metric]:
    return [timings.metric(timing, series_name(timing.gemm), timing.gemm.size_label) for timing in run.results]


def title(run: BenchRun) -> str:
    return run_title(run.conditions.card, "gemmscope's kernels against cuBLAS")


def summary(run: BenchRun) -> Summary:
    others = [Chart("families", "Random shapes", partial(_families, run))] if family_results(run) else []
    if len(ladder(run)) > 1:
        others.append(Chart("ladder", "The ladder", partial(_ladder, run)))
    return summarise(
        run,
        question="How do gemmscope's kernels compare with cuBLAS?",
        title=title(run),
        verdict=verdict(run),
        headlines=_headlines(run),
        main=[Chart("bench", "Speed against cuBLAS", partial(_speeds, run))],
        others=others,
        table=partial(_readable_table, run),
        findings=[str(result) for result in family_results(run)],
    )


def _headlines(run: BenchRun) -> list[Headline]:
    ranked = sorted(all_matches(run), key=lambda match: match.speed.value)
    if not ranked:
        return []
    ahead, middle = sum(match.speed.measurably_above_one for match in ranked), median([m.speed.value for m in ranked])
    return [
        Headline("Faster than cuBLAS", f"{ahead} of {len(ranked)}", "by more than the noise"),
        Headline("Median speed", f"{middle:.2f}×", "of cuBLAS's"),
        Headline("Best", ranked[-1].speed.times, ranked[-1].label),
        Headline("Worst", ranked[0].speed.times, ranked[0].label),
    ]


def _readable_table(run: BenchRun) -> Table:
    found = all_matches(run)
    frame = table(run).assign(case=[match.label for match in found], speed=[str(match.speed) for match in found])
    columns = [
        Column("case", "Case"),
        Column("l2", "L2"),
        Column("tflops", "TFLOP/s"),
        Column("cublas_tflops", "cuBLAS (TFLOP/s)"),
        Column("speed", "Against cuBLAS"),
        Column("error", "Rel. error", "%.1e"),
        Column("kernel_name", "Kernel name"),
    ]
    return readable(frame, columns)


def _speeds(run: BenchRun) -> go.Figure:
    found = matches(run)
    figure = go.Figure()
    for kernel, colour in KERNEL_COLOURS.items():
        if rows := {row: match for row, match in enumerate(found) if match.ours.gemm.kernel == kernel}:
            figure.add_scatter(
                name=kernel,
                mode="markers",
                y=list(rows),
                x=[match.speed.value for match in rows.values()],
                marker={"color": colour, "size": 9},
                hovertext=[f"{timings.hover(match.ours)}<br>{match.speed} cuBLAS" for match in rows.values()],
                hoverinfo="text",
            )
    figure.add_vline(1, line={"color": KERNEL_COLOURS["cublas"], "width": 1}, layer="below")
    # At the edge, where no width of the chart makes them run into the rows' names.
    style = {"xref": "paper", "x": 1, "xanchor": "left", "xshift": 6, "showarrow": False, "font": {"size": 11}}
    figure.layout.annotations = [
        style | {"y": row, "text": f"{match.speed.value:.2f}×, {figures(rate(match.ours))} TFLOP/s"}
        for row, match in enumerate(found)
    ]
    axis = "Speed as a multiple of cuBLAS's (log scale)"
    figure.update_xaxes(title=axis, type="log", tickvals=[0.01, 0.03, 0.1, 0.3, 1, 3, 10])
    ticks = {"tickvals": list(range(len(found))), "ticktext": [text(match.label) for match in found]}
    figure.update_yaxes(range=[len(found) - 0.4, -0.6], fixedrange=True, tickfont_size=11, **ticks)
    dmma = any(match.cublas.gemm.dtype == "f64" and match.cublas.tensor.answer == "yes" for match in found)
    on_tensor_cores = ", which ran f64 on tensor cores" if dmma else ""
    details = [
        f"Row-major layouts; cuBLAS in its default mode (TF32 for tf32){on_tensor_cores}",
        *left_out(run),
        f"Checked results; medians, timed interleaved; repacking included; {Method()}",
    ]
    return finish(figure, run, standing(found), details, height=30 + 19 * len(found), right=140)


def _families(run: BenchRun) -> go.Figure:
    results = family_results(run)
    figure = go.Figure()
    for row, result in enumerate(results):
        figure.add_scatter(
            mode="markers",
            x=[match.speed.value for match in result.matches],
            y=[row] * len(result.matches),
            marker={"color": kernel_colour(result.worst.ours.gemm.kernel), "size": 9, "opacity": 0.7},
            hovertext=[f"{timings.hover(match.ours)}<br>{match.speed} cuBLAS" for match in result.matches],
            hoverinfo="text",
            showlegend=False,
        )
    figure.add_vline(1, line={"color": KERNEL_COLOURS["cublas"], "width": 1}, layer="below")
    ticks = [0.25, 0.5, 0.75, 0.9, 1, 1.1, 1.25, 1.5, 2, 3, 4, 6]
    figure.update_xaxes(title="Speed as a multiple of cuBLAS's (log scale)", type="log", tickvals=ticks)
    labels = [text(f"{result.name}: {result.mean:.2f}×") for result in results]
    figure.update_yaxes(range=[len(results) - 0.5, -0.5], tickvals=list(range(len(results))), ticktext=labels)
    means = [result.mean for result in results]
    heading = f"On random shapes, gemmscope's kernels reach {min(means):.2f} to {max(means):.2f}× cuBLAS's speed."
    details = [f"A point for each shape, from seed {run.spec.seed}, and each family's geometric mean; burst, cold L2"]
    if any(result.worst.method.fill == "uneven" for result in results):
        details.append(
            "Inputs are random normal, or for uneven values with log-normal scales, like a model's gradients"
        )
    return finish(figure, run, heading, details, height=40 * len(results) + 30, left=215)


def _ladder(run: BenchRun) -> go.Figure:
    steps = ladder(run)
    names, rates = [f"{step.gemm.kernel} {step.gemm.dtype}" for step in steps], [rate(step) for step in steps]
    colours = [kernel_colour(step.gemm.kernel) for step in steps]
    figure = go.Figure(
        go.Bar(x=names, y=rates, marker_color=colours, text=list(map(figures, rates)), textposition="outside")
    )
    figure.update_yaxes(title="TFLOP/s", range=[0, 1.12 * max(rates)])
    heading = (
        f"At {steps[0].gemm.size_label}, {names[-1]} has {figures(rates[-1] / rates[0])}× the speed of {names[0]}."
    )
    return finish(figure, run, heading, [f"naive in layout NN, its best; the others in NT; {Method()}"])
