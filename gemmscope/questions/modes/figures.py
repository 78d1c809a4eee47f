"""Every cuBLAS toggle for one shape: throughput, and speed against error."""

from functools import partial

import pandas as pd
import plotly.graph_objects as go

from gemmscope.core.kernel import Timing
from gemmscope.core.wording import figures, listed, precision_name, rate_unit, run_title, shape_of, unusual, with_method
from gemmscope.gpu.names import short_name
from gemmscope.present import measured_under, timings
from gemmscope.present.exported import Metric
from gemmscope.present.frame import finish, text
from gemmscope.present.style import SYMBOLS, TENSOR_COLOURS, kernel_colour, tensor_label
from gemmscope.present.summary import Chart, Headline, Summary, summarise
from gemmscope.present.tables import Column, Table, readable
from gemmscope.present.throughput import rate, rate_ratio, rates
from gemmscope.questions.modes import element_errors, own_matrices, precisions
from gemmscope.questions.modes import table as modes_table
from gemmscope.questions.modes import verdict as modes
from gemmscope.questions.modes.ladder import figures as ladder
from gemmscope.questions.modes.spec import ModesRun
from gemmscope.questions.modes.verdict import asked, changed_nothing, default_of, fastest, most_accurate, rival


def verdict(run: ModesRun) -> str:
    if run.spec.ladder:
        return ladder.verdict(run)
    said = own_matrices.verdict(run) if run.spec.matrices else modes.verdict(run)
    return with_method(f"{said} {modes.within_tolerance(run)}" if run.spec.tolerance else said, run.spec.method)


def table(run: ModesRun) -> pd.DataFrame:
    return ladder.table(run) if run.spec.ladder else modes_table.of(run)


def setting_name(run: ModesRun, timing: Timing) -> str:
    return precisions.name(timing.gemm) if run.spec.ladder else asked(timing.gemm)


def metrics(run: ModesRun) -> list[Metric]:
    series = " ".join(
        [
            "every precision" if run.spec.ladder else run.spec.gemm.dtype,
            run.spec.gemm.size_label,
            *run.spec.gemm.options,
        ]
    )
    return [timings.metric(timing, series, setting_name(run, timing)) for timing in run.results]


def title(run: ModesRun) -> str:
    if run.spec.ladder:
        return ladder.title(run)
    gemm = run.spec.gemm
    special = [*gemm.options, *([own_matrices.files(run)] if run.spec.matrices else []), *unusual(run.spec.method)]
    return run_title(run.conditions.card, f"{precision_name(gemm)} math modes", gemm.size_label, *special)


def summary(run: ModesRun) -> Summary:
    if run.spec.ladder:
        return ladder.summary(run)
    drawn = [
        Chart("modes", "Throughput", partial(_throughput, run)),
        Chart("speed-against-error", "Speed against error", partial(_speed_against_error, run)),
    ]
    if any(timing.accuracy for timing in run.results):
        drawn.insert(0, Chart("errors", "Error by element", partial(_by_element, run)))
    return summarise(
        run,
        question="What does each cuBLAS math mode really run, how fast, and how accurately?",
        title=title(run),
        verdict=verdict(run),
        headlines=_headlines(run),
        main=drawn[:1],
        others=drawn[1:],
        cautions=[*own_matrices.cautions(run), *timings.cautions(run.results, run.spec.method)],
        table=partial(_readable_table, run),
        method=run.spec.method,
    )


def _headlines(run: ModesRun) -> list[Headline]:
    def speed(label: str, timing: Timing) -> Headline:
        return Headline(label, timings.rate_text(timing), f"{asked(timing.gemm)}, error {timing.error:.1e}")

    default, exact = default_of(run), fastest(most_accurate(run.results))
    off_tensor = [timing for timing in run.results if timing.tensor.answer == "no"]
    found = [speed("Fastest", fastest(run.results))]
    if default:
        if not rate_ratio(fastest(run.results), default).measurable:
            found = [Headline("Fastest", "the default", "nothing is measurably faster")]
        where = {"yes": "on tensor cores", "no": "on CUDA cores", "unknown": "cores unknown"}[default.tensor.answer]
        found.insert(0, Headline("Default mode", timings.rate_text(default), f"{where}, error {default.error:.1e}"))
    if off_tensor:
        found.append(speed("Fastest on CUDA cores", fastest(off_tensor)))
    if default and default.accuracy:
        return [*found[:2], *element_errors.headlines(rival(run, default) or default)]
    last = timings.load_headline(default) if default else None
    return [*found, last or Headline("Smallest error", f"{exact.error:.1e}", asked(exact.gemm))]


def _readable_table(run: ModesRun) -> Table:
    columns = [
        Column("asked", "Setting"),
        Column("tflops", rate_unit([run.spec.gemm])),
        Column("time_us", "Time (µs)"),
        *measured_under.LOAD_COLUMNS,
        Column("error", "Rel. error", "%.1e"),
        Column("worst_error", "Worst element", "%.1e"),
        Column("worst_at", "At (row, column)"),
        Column("tensor_cores", "Tensor cores"),
        Column("fallback_percent", "Tiles fallen back (%)", "%.3g"),
        Column("effect", "Effect"),
        Column("instruction", "SASS instruction"),
        Column("noise_percent", "Noise (%)", "%.2f"),
        Column("kernel_name", "Kernel name"),
    ]
    return readable(table(run), columns)


def _details(run: ModesRun) -> list[str]:
    details = [f"cuBLAS {run.spec.gemm.dtype}, {shape_of(run.spec.gemm)}; error is relative to an FP64 reference"]
    measured = {timing.gemm for timing in run.results}
    if missing := [asked(gemm) for gemm in run.spec.variants() if gemm not in measured]:
        details.append(f"No result for {listed(missing)}")
    if any(gemm.mode == "no-tensor" for gemm in measured):
        details.append("no-tensor is cuBLASLt's implementation mask, not a math mode")
    return [*details, timings.samples_line(run.results)]


def _throughput(run: ModesRun) -> go.Figure:
    default = default_of(run)
    remarks = ["changed nothing" if changed_nothing(timing, default) else _what_ran(timing) for timing in run.results]
    figure = timings.bars(run.results, [asked(timing.gemm) for timing in run.results], remarks)
    return finish(
        figure, run, verdict(run), _details(run), method=run.spec.method, height=20 + 24 * len(remarks), left=165
    )


def _by_element(run: ModesRun) -> go.Figure:
    curves = {asked(timing.gemm): timing for timing in _distinct(run)}
    return element_errors.chart(run, curves, verdict(run), own_matrices.cautions(run))


def _what_ran(timing: Timing) -> str:
    opcode = modes_table.instruction(timing)[:30]
    return f"error {timing.error:.1e}, {opcode or short_name(timing.kernel_name, 30)}"


def _distinct(run: ModesRun) -> list[Timing]:
    """Of the settings that ran the same kernels, the first."""
    return [
        timing
        for index, timing in enumerate(run.results)
        if not any(changed_nothing(timing, earlier) for earlier in run.results[:index])
    ]


def _speed_against_error(run: ModesRun) -> go.Figure:
    twins = {timing: sum(changed_nothing(other, timing) for other in run.results) for timing in run.results}
    distinct = _distinct(run)
    figure = go.Figure()
    for index, timing in enumerate(distinct):
        alike = f" and {twins[timing]} alike" if twins[timing] else ""
        figure.add_scatter(
            name=text(f"{asked(timing.gemm)}{alike}: {tensor_label(timing.tensor)}"),
            x=[timing.error],
            y=[rate(timing)],
            error_y=timings.spread([rates(timing)]),
            mode="markers",
            marker={
                "color": kernel_colour(timing.gemm.kernel)
                if timing.gemm.entry.f16_products
                else TENSOR_COLOURS[timing.tensor.answer],
                "symbol": f"{SYMBOLS[index % len(SYMBOLS)]}-open",
                "size": 14,
                "line_width": 2,
            },
            hovertext=timings.hover(timing),
            hoverinfo="text",
        )
    errors = [timing.error for timing in distinct]
    # An exact result has no place on a log axis, and a narrow range gains nothing from one.
    wide = min(errors) > 0 and max(errors) > 30 * min(errors)
    figure.update_xaxes(title="Relative error (lower is better)", type="log" if wide else "linear", rangemode="tozero")
    figure.update_xaxes(tickformat=".0e" if wide else ".1e", dtick=1 if wide else None)
    figure.update_yaxes(title=rate_unit([run.spec.gemm]), rangemode="tozero")
    details = _details(run)
    if len(distinct) < len(run.results):
        details.insert(1, "Settings that ran the same kernels share a point")
    return finish(figure, run, _trade(distinct, run), details, method=run.spec.method, height=280)


def _trade(distinct: list[Timing], run: ModesRun) -> str:
    def point(timing: Timing) -> str:
        name = asked(timing.gemm).replace("default", "the default")
        return f"{name}, {figures(rate(timing))} {rate_unit([timing.gemm])} at error {timing.error:.1e}"

    quickest, exact = fastest(distinct), fastest(most_accurate(distinct))
    subject = f"{run.spec.gemm.dtype} {run.spec.gemm.size_label}"
    if not rate_ratio(quickest, exact).measurable:
        return f"For {subject} nothing is clearly faster or more accurate than {point(exact)}."
    return f"For {subject} the fastest is {point(quickest)}; nothing is clearly more accurate than {point(exact)}."
