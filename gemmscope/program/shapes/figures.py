"""The user's shapes: where the time goes, and what padding saves."""

from collections.abc import Sequence
from functools import partial

import pandas as pd
import plotly.graph_objects as go

from gemmscope.core import roofline, stats
from gemmscope.core.conditions import Card
from gemmscope.core.wording import (
    counted,
    dtype_label,
    duration,
    fine_percent,
    groups_of,
    kernel_name,
    layer_name,
    percent,
    rate_unit,
    run_title,
    some_of,
    unusual,
)
from gemmscope.present import measured_under, timings
from gemmscope.present.exported import Metric
from gemmscope.present.frame import finish, lines, text
from gemmscope.present.rows import label_rows
from gemmscope.present.style import BLUE, GREY, TENSOR_COLOURS, tensor_label
from gemmscope.present.summary import Chart, Headline, Summary, summarise
from gemmscope.present.tables import Column, Table, readable
from gemmscope.present.throughput import rate
from gemmscope.present.timeline import time_unit
from gemmscope.program.shapes import padding
from gemmscope.program.shapes import verdict as analysis
from gemmscope.program.shapes.spec import PresetSource, Shape, ShapesRun
from gemmscope.program.shapes.verdict import Ranked, described, verdict

QUESTION = "Which of my GEMMs take the time, and what would padding save?"
_MOST_LEADING, _MOST_RANKED = 7, 24
_MOST_CLIFFS = 8
_SETTINGS = (
    "beta",
    "out",
    "epilogue",
    "offset",
    "offsetb",
    "offsetc",
    "fastaccum",
    "scaling",
    "reduction",
    "sms",
    "workspace",
    "broadcast",
    "batched",
    "groups",
    "skew",
)
_LEFT = 215


def listing(shapes: Sequence[Shape]) -> pd.DataFrame:
    """What was understood, in columns that read back as the same shapes."""
    frame = pd.DataFrame(map(_columns, shapes))
    return frame.astype(
        dict.fromkeys(("lda", "ldb", "ldc", "offset", "offsetb", "offsetc", "sms", "workspace", "groups"), "Int64")
    )


def table(run: ShapesRun) -> pd.DataFrame:
    rows, card = analysis.rank(run), run.conditions.card
    total_us = sum(row.total_us for row in rows)
    asked = listing([row.shape for row in rows])
    measured = pd.DataFrame(_measured(row, card, total_us) for row in rows)
    first = ["name", "m", "n", "k", "dtype", "layout", "batch", "count"]
    conditions = measured_under.of_timings([row.timing for row in rows], run.spec.method)
    # Newer keys go last, so that a script which reads released columns by position keeps working.
    keys, newer = asked.loc[:, :"workspace"].drop(columns=first), asked.loc[:, "workspace":].iloc[:, 1:]
    return pd.concat([asked[first], measured, keys, conditions, newer], axis=1)


def without_unused(table: pd.DataFrame) -> pd.DataFrame:
    """Without the columns in which no row says anything."""
    return table.loc[:, ~(table.isna() | table.isin(["", "default", "auto"])).all()]


def metrics(run: ShapesRun) -> list[Metric]:
    return [
        timings.metric(result.timing, kernel_name(result.timing.gemm.kernel), described(result.timing.gemm))
        for result in run.results
    ]


def title(run: ShapesRun) -> str:
    source, special = run.spec.source, unusual(run.spec.method)
    if isinstance(source, PresetSource):
        passes = "forward and backward" if source.backward else "forward"
        return run_title(run.conditions.card, f"{source.preset} {passes}", counted(source.tokens, "token"), *special)
    return run_title(run.conditions.card, f"{counted(len(run.spec.shapes), 'shape')} from {source}", *special)


def summary(run: ShapesRun) -> Summary:
    rows = analysis.rank(run)
    others = [Chart("padding", "Padding", partial(_padding, run, rows))] if analysis.cliffs(rows) else []
    if len(rows) > _MOST_LEADING:
        others.append(Chart("more-shapes", "More shapes", partial(_ranking, run, rows, _MOST_RANKED)))
    return summarise(
        run,
        question=QUESTION,
        title=title(run),
        verdict=verdict(run),
        headlines=_headlines(run, rows),
        main=[Chart("ranking", "Ranking", partial(_ranking, run, rows, _MOST_LEADING))],
        others=others,
        table=partial(_readable_table, run, rows),
        method=run.spec.method,
        cautions=[*analysis.left_out(run), *timings.cautions([row.timing for row in rows], run.spec.method)],
    )


def _headlines(run: ShapesRun, rows: Sequence[Ranked]) -> list[Headline]:
    top, total_us, saved_us = rows[0], sum(row.total_us for row in rows), sum(row.saved_us for row in rows)
    saving = (duration(saved_us), f"{percent(saved_us / total_us)} of the total") if saved_us else ("Nothing", "")
    return [
        Headline("Total GEMM time", duration(total_us), counted(len(rows), "shape")),
        Headline(
            "Costliest shape",
            percent(top.total_us / total_us),
            layer_name(top.shape.name, 32) or described(top.shape.gemm),
        ),
        Headline("Its throughput", timings.rate_text(top.timing), str(analysis.limit(run.conditions.card, top.timing))),
        Headline("Padding saves", *saving),
    ]


def _readable_table(run: ShapesRun, rows: Sequence[Ranked]) -> Table:
    frame = table(run).assign(
        name=[layer_name(row.shape.name, 20) for row in rows],
        shape=[described(row.shape.gemm) for row in rows],
        bound=[timings.bound_name(analysis.limit(run.conditions.card, row.timing)) for row in rows],
        full_name=[row.shape.name if len(row.shape.name) > 20 else "" for row in rows],
    )
    columns = [
        Column("name", "Name"),
        Column("shape", "Shape (M×N×K)"),
        Column("count", "Calls"),
        Column("time_us", "Time (µs)"),
        Column("share_percent", "Share (%)", "%.1f"),
        Column("pad", "Pad"),
        Column("gain", "Gain (×)", "%.2f"),
        Column("tflops", rate_unit(row.shape.gemm for row in rows)),
        Column("bound", "Bound by"),
        Column("percent_of_peak", "% of peak", "%.1f"),
        Column("gb_per_s", "GB/s", "%.0f"),
        measured_under.other_l2_column(run.spec.method),
        *measured_under.LOAD_COLUMNS,
        Column("saved_us", "Saved (µs)"),
        Column("cause", "Cause"),
        Column("tensor_cores", "Tensor cores"),
        Column("waves", "Waves", "%.2f"),
        Column("error", "Rel. error", "%.1e"),
        Column("kernel_name", "Kernel name"),
        Column("full_name", "Full name"),
    ]
    return readable(frame, columns)


def _columns(shape: Shape) -> dict[str, object]:
    gemm = shape.gemm
    fields = {name: getattr(gemm, name) for name in ("m", "n", "k", "dtype", "layout", "batch")}
    fields |= {"dtype": dtype_label(gemm), "count": shape.count, "name": shape.name}
    fields |= {name: getattr(gemm, name) for name in ("lda", "ldb", "ldc", "mode", "compute")}
    settings = gemm.model_dump(exclude_defaults=True)
    return fields | {name: settings.get(name) for name in _SETTINGS}


def _measured(row: Ranked, card: Card, total_us: float) -> dict[str, object]:
    timing, advice = row.timing, row.advice
    peak, waves = analysis.share_of_peak(card, timing), padding.waves(timing, card)
    return {
        "time_us": round(row.time_us, 3),
        "share_percent": round(100 * row.total_us / total_us, 2),
        "percent_of_peak": round(100 * peak, 1) if peak else None,
        "bound": analysis.bound(card, timing),
        "tensor_cores": timing.tensor.answer,
        "pad": row.change,
        "gain": round(advice.gain.value, 2) if advice else None,
        "saved_us": round(row.saved_us, 3) if advice else None,
        "cause": advice.cause if advice else "",
        "total_us": round(row.total_us, 3),
        "tflops": float(f"{rate(timing):.5g}"),
        "gb_per_s": round(roofline.gb_per_s(timing.gemm, row.time_us), 1),
        "waves": round(waves, 2) if waves else None,
        "error": float(f"{timing.error:.3g}"),
        "evidence": timing.tensor.evidence,
        "noise_percent": round(100 * stats.relative_noise(timing.samples_us), 2),
        "kernel_name": timing.kernel_name,
        "cublas_call": timing.gemm.cublas_call,
    }


def _ranking(run: ShapesRun, rows: Sequence[Ranked], most: int) -> go.Figure:
    shown, card, total_us = rows[:most], run.conditions.card, sum(row.total_us for row in rows)
    unit, unit_us = time_unit(shown[0].total_us)
    totals = [[row.shape.count * time / unit_us for time in row.timing.samples_us] for row in shown]
    figure = go.Figure()
    for use in dict.fromkeys(tensor_label(row.timing.tensor) for row in shown):
        places = [place for place, row in enumerate(shown) if tensor_label(row.timing.tensor) == use]
        colour = TENSOR_COLOURS[shown[places[0]].timing.tensor.answer]
        hovers = [timings.hover(shown[place].timing) for place in places]
        _add_bars(figure, use, colour, places, [totals[place] for place in places], hovers, width=0.7)
    for place, row in enumerate(shown):
        facts = str(analysis.limit(card, row.timing)).replace(", ", "<br>") or "peak unknown"
        part = fine_percent(row.total_us / total_us)
        remark = f"<b>{part}</b>: {row.shape.count:,} × {duration(row.time_us)}<br>{facts}"
        _remark(figure, remark, max(totals[place]), place)
    figure.update_xaxes(title=f"Count × time ({unit})", rangemode="tozero")
    details = ["Peak is the dense rate of the fastest unit for the precision; the bound is by the roofline"]
    if others := rows[most:]:
        share = sum(row.total_us for row in others) / total_us
        details.insert(0, f"Not shown: {counted(len(others), 'further shape')} with {percent(share)} of the time")
    return _finish(figure, run, shown, verdict(run), details, row_height=36)


def _padding(run: ShapesRun, rows: Sequence[Ranked]) -> go.Figure:
    found = analysis.cliffs(rows)
    shown = found[:_MOST_CLIFFS]
    advices = [row.advice for row in shown if row.advice]
    unit, unit_us = time_unit(max(row.total_us for row in shown))
    figure = go.Figure()
    for name, colour, offset, measured in (
        ("as it is", GREY, -0.19, [row.timing for row in shown]),
        ("padded", BLUE, 0.19, [advice.padded for advice in advices]),
    ):
        pairs = zip(shown, measured, strict=True)
        totals = [[row.shape.count * time / unit_us for time in timing.samples_us] for row, timing in pairs]
        places = [place + offset for place in range(len(shown))]
        _add_bars(figure, name, colour, places, totals, [*map(timings.hover, measured)], width=0.36)
    for place, (row, advice) in enumerate(zip(shown, advices, strict=True)):
        how = text(row.change)
        remark = f"Pad {how}<br><b>{advice.gain}</b>, saves {duration(row.saved_us)}<br>Cause: {advice.cause}"
        _remark(figure, remark, row.shape.count * max(row.timing.samples_us) / unit_us, place)
    figure.update_xaxes(title=f"Count × time ({unit})", rangemode="tozero")
    details = ["Padded sizes are timed in turn with the shape itself; copying into padded arrays is not counted"]
    if len(found) > len(shown):
        details.insert(0, f"The {len(shown)} largest savings of {len(found):,}")
    return _finish(figure, run, shown, analysis.padding_verdict(rows), details, row_height=54)


def _add_bars(
    figure: go.Figure,
    name: str,
    colour: str,
    places: Sequence[float],
    samples: Sequence[Sequence[float]],
    hovers: Sequence[str],
    *,
    width: float,
) -> None:
    values = {"y": places, "x": [*map(stats.median, samples)], "error_x": timings.spread(samples)}
    figure.add_bar(
        name=name, orientation="h", width=width, marker_color=colour, hovertext=hovers, hoverinfo="text", **values
    )


def _remark(figure: go.Figure, markup: str, x: float, place: int) -> None:
    figure.add_annotation(
        text=markup, x=x, y=place, xanchor="left", xshift=4, align="left", showarrow=False, font_size=11
    )


def _finish(
    figure: go.Figure, run: ShapesRun, shown: Sequence[Ranked], title: str, details: list[str], *, row_height: int
) -> go.Figure:
    labels = [lines(layer_name(row.shape.name, 32), described(row.shape.gemm), width=32) for row in shown]
    row_height = max(row_height, 6 + 14 * max(label.count("<br>") + 1 for label in labels))
    label_rows(figure, labels, font_size=11)
    figure.update_layout(barmode="overlay")
    footer = [
        f"{_kernels(run)} on {run.spec.source}; M×N×K, row-major NT unless named",
        *(note for note in run.spec.notes if note not in run.spec.omissions),
        *_groups(shown),
        *details,
        timings.samples_line([row.timing for row in shown]),
    ]
    height = 24 + row_height * len(shown)
    room = {"height": height, "least": round(0.85 * height), "left": _LEFT}
    return finish(figure, run, title, footer, method=run.spec.method, cautions=analysis.left_out(run), **room)


def _groups(shown: Sequence[Ranked]) -> list[str]:
    sizes = [groups_of(row.shape.gemm) for row in shown if row.shape.gemm.groups]
    return [f"With groups, M is the rows of them all: {some_of(sizes, 2)}"] if sizes else []


def _kernels(run: ShapesRun) -> str:
    return some_of(kernel_name(shape.gemm.kernel) for shape in run.spec.shapes)
