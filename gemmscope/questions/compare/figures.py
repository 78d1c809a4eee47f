"""Two runs overlaid, and each difference against its noise."""

import math
from collections.abc import Sequence
from functools import partial

import pandas as pd
import plotly.graph_objects as go

from gemmscope.core import stats
from gemmscope.core.run import Run
from gemmscope.core.wording import capitalised, counted, duration, figures, gpu_name, shortened
from gemmscope.present.cautions import cautions, provenance
from gemmscope.present.frame import LOG_FROM, finish, lines, text
from gemmscope.present.rows import label_rows
from gemmscope.present.style import BLUE, BROWN, GREEN, GREY, KERNEL_COLOURS, ORANGE, PURPLE, SKY, VERMILION
from gemmscope.present.summary import Chart, Headline, Summary
from gemmscope.present.tables import Column, Table, readable
from gemmscope.present.timings import spread
from gemmscope.questions.compare.text import overall_change, verdict
from gemmscope.questions.compare.verdict import Comparison, Difference, Point, differing_conditions

_COLOURS = (BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY, BROWN)
_OUTCOME_COLOURS = {"worse": VERMILION, "better": BLUE, "inside the noise": GREY}
_MOST_ROWS = 16
_MOST_CURVES = 12
_MOST_FAILURES = 10
_CSV_COLUMNS = ["series", "at", "unit", "a", "b", "change_percent", "noise_percent", "outcome"]
_URGENCY = {"missing": 0, "worse": 1, "better": 2, "only in A": 3, "inside the noise": 4}


def table(comparison: Comparison) -> pd.DataFrame:
    def place(point: Difference | Point) -> dict[str, object]:
        at = point.x if isinstance(point.x, str) else f"{point.x:.10g}"
        return {"series": point.series, "at": at, "unit": point.unit, "a": float(f"{stats.median(point.a):.5g}")}

    shared = [
        place(difference)
        | {
            "b": float(f"{stats.median(difference.b):.5g}"),
            "change_percent": round(100 * difference.change, 2),
            "noise_percent": round(100 * difference.noise, 2),
            "outcome": difference.outcome,
        }
        for difference in comparison.differences
    ]
    missing = [place(point) | {"outcome": "missing" if point.required else "only in A"} for point in comparison.missing]
    return pd.DataFrame([*shared, *missing], columns=_CSV_COLUMNS)


def conditions_table(comparison: Comparison) -> pd.DataFrame:
    return pd.DataFrame(differing_conditions(comparison.a, comparison.b), columns=["condition", "A", "B"])


def summary(comparison: Comparison) -> Summary:
    a, b = comparison.a, comparison.b
    runs = {"A": a, "B": b}
    worse, better = comparison.having("worse"), comparison.having("better")
    total = f"of {counted(len(comparison.differences), 'point')}"
    headlines = [
        Headline("Result", "PASS" if comparison.passes else "FAIL", "B against A"),
        Headline("Worse", f"{len(worse):,}", total),
    ]
    if overall := comparison.overall:
        median = f"median of {counted(overall.points, 'low-noise point')}"
        headlines.append(Headline("Overall", overall_change(comparison), median))
    else:
        headlines.append(Headline("Better", f"{len(better):,}", total))
    for largest in (worse or better)[:1]:
        change = f"{largest.change:+.1%}" if math.isfinite(largest.change) else "from zero"
        headlines.append(Headline("Largest loss" if worse else "Largest gain", change, shortened(largest.label, 50)))
    if step := comparison.step:
        headlines[1:] = [
            Headline("Step in A", duration(1000 * stats.median(step.a))),
            Headline("Step in B", duration(1000 * stats.median(step.b))),
            Headline("Change", f"{step.change:+.1%}", f"with a noise of {step.noise:.1%}"),
        ]
    overlays = _overlays(comparison)
    changes = [Chart("changes", "Changes", partial(_changes, comparison))] if overlays else []
    # Among many curves nobody finds the points that fail.
    shown = [*changes, *overlays] if worse and not step else [*overlays, *changes]
    return Summary(
        question="Is run B slower than run A?",
        title=f"{b.experiment}: {gpu_name(b.conditions.card)} against {gpu_name(a.conditions.card)}",
        verdict=verdict(comparison),
        headlines=headlines,
        main=shown[:1],
        others=shown[1:],
        findings=_findings(comparison),
        table=partial(_readable_table, comparison),
        cautions=[f"{label}: {caution}" for label, run in runs.items() for caution in cautions(run)],
        conditions="\n".join(f"{label}: {_described(run)}" for label, run in runs.items()),
        command=b.command,
    )


def _findings(comparison: Comparison) -> list[str]:
    a, b = comparison.a, comparison.b
    failures = [failure for failure in b.failures if not failure.refused or failure not in a.failures]
    reasons = [f"B has no result for {failure.subject}: {failure.message}" for failure in failures[:_MOST_FAILURES]]
    differing = [f"  {name}: {first} → {second}" for name, first, second in differing_conditions(a, b)]
    conditions = ["What differs in the conditions:", *differing] if differing else ["The conditions are the same."]
    return [shortened(line, 400) for line in (*reasons, *conditions)]


def _described(run: Run) -> str:
    return " · ".join(filter(None, [shortened(run.name, 40), provenance(run)]))


def _overlays(comparison: Comparison) -> list[Chart]:
    """One for each unit."""
    groups: dict[tuple[str, bool], list[Difference]] = {}
    for point in comparison.differences:
        groups.setdefault((point.unit, isinstance(point.x, str)), []).append(point)
    return [
        Chart(f"overlay-{number}", capitalised(unit), partial(_pairs if labelled else _curves, comparison, group))
        for number, ((unit, labelled), group) in enumerate(groups.items(), 1)
    ]


def _readable_table(comparison: Comparison) -> Table:
    """What fails the comparison comes first."""
    # From the unrounded figures, as in the verdict.
    changes = [*map(_percent, comparison.differences), *("" for _ in comparison.missing)]
    frame = (
        table(comparison)
        .assign(change=changes)
        .sort_values("outcome", key=lambda column: column.map(_URGENCY), kind="stable")
    )
    # A step and its kinds come first, whatever their outcome.
    of_step = [place for place, found in enumerate(comparison.differences) if found.role != "point"]
    frame = pd.concat([frame.loc[of_step], frame.drop(index=of_step)])
    columns = [
        Column("outcome", "B is"),
        Column("change", "Change"),
        Column("series", "Series"),
        Column("at", "At"),
        Column("a", "A"),
        Column("b", "B"),
        Column("unit", "Unit"),
    ]
    return readable(frame, columns)


def _curves(comparison: Comparison, differences: list[Difference]) -> go.Figure:
    figure = go.Figure()
    names = list(dict.fromkeys(point.series for point in differences))
    for name, colour in zip(names[:_MOST_CURVES], _colours(names), strict=False):
        points = sorted((point for point in differences if point.series == name), key=lambda point: point.x)
        shared = {"x": [point.x for point in points], "hovertext": [*map(_hover, points)], "hoverinfo": "text"}
        symbols = ["circle-open" if point.outcome == "inside the noise" else "circle" for point in points]
        for samples, style in (
            ([point.a for point in points], {"mode": "lines", "line_dash": "dash", "showlegend": False}),
            ([point.b for point in points], {"mode": "lines+markers", "marker": {"symbol": symbols, "size": 8}}),
        ):
            values = {"y": [*map(stats.median, samples)], "error_y": spread(samples, colour), "line_color": colour}
            figure.add_scatter(name=text(shortened(name, 48)), legendgroup=name, **shared, **values, **style)
    keys = {
        "A": {"mode": "lines", "line": {"color": GREY, "dash": "dash"}},
        "B, outside the noise": {"mode": "lines+markers", "marker": {"color": GREY, "size": 8}},
        "B, inside the noise": {"mode": "lines+markers", "marker": {"color": GREY, "size": 8, "symbol": "circle-open"}},
    }
    for name, key in keys.items():
        figure.add_scatter(name=name, x=[None], y=[None], **key)
    places = sorted({float(point.x) for point in differences})
    if places[0] > 0 and places[-1] >= 8 * places[0] and stats.median(places) < (places[0] + places[-1]) / 3:
        figure.update_xaxes(type="log", tickvals=places[:: math.ceil(len(places) / 12)], tickformat="~f")
    figure.update_xaxes(title=text(differences[0].axis))
    tops = [max(stats.median(point.a) for point in differences if point.series == name) for name in names]
    if 0 < LOG_FROM * min(tops) < max(tops):
        figure.update_yaxes(title=text(f"{differences[0].unit}, log scale"), type="log", dtick=1, tickformat=",~r")
    else:
        figure.update_yaxes(title=text(differences[0].unit), rangemode="tozero")
    omitted = [f"The first {_MOST_CURVES} of {len(names)} series"] if len(names) > _MOST_CURVES else []
    return _finish(figure, comparison, omitted, height=360, left=70)


def _pairs(comparison: Comparison, differences: list[Difference]) -> go.Figure:
    shown, omitted = _largest(differences)
    figure = go.Figure()
    sides = (("A", [point.a for point in shown], GREY, -0.19), ("B", [point.b for point in shown], BLUE, 0.19))
    for name, samples, colour, offset in sides:
        figure.add_bar(
            name=name,
            orientation="h",
            y=[row + offset for row in range(len(shown))],
            x=[*map(stats.median, samples)],
            error_x=spread(samples),
            width=0.36,
            marker_color=colour,
            hovertext=[*map(_hover, shown)],
            hoverinfo="text",
        )
    for row, point in enumerate(shown):
        place = {"x": max(*point.a, *point.b), "y": row, "xanchor": "left", "xshift": 4}
        figure.add_annotation(text=f"{_percent(point)}, {point.outcome}", showarrow=False, font_size=11, **place)
    figure.update_xaxes(title=text(shown[0].unit), rangemode="tozero")
    return _finish_rows(figure, comparison, shown, omitted)


def _changes(comparison: Comparison) -> go.Figure:
    shown, omitted = _largest([point for point in comparison.differences if math.isfinite(point.change)])
    figure = go.Figure()
    for outcome, colour in _OUTCOME_COLOURS.items():
        if rows := [row for row, point in enumerate(shown) if point.outcome == outcome]:
            figure.add_scatter(
                name=outcome,
                y=rows,
                x=[100 * shown[row].change for row in rows],
                error_x={"array": [100 * shown[row].noise for row in rows], "thickness": 1.5, "width": 4},
                mode="markers",
                marker={"color": colour, "size": 9},
                hovertext=[_hover(shown[row]) for row in rows],
                hoverinfo="text",
            )
    figure.add_shape(type="line", yref="paper", x0=0, x1=0, y0=0, y1=1, line={"color": GREY, "width": 1.5})
    figure.update_xaxes(title="Change from A to B (%), with its noise")
    return _finish_rows(figure, comparison, shown, omitted)


def _largest(differences: list[Difference]) -> tuple[list[Difference], list[str]]:
    """As many as a chart holds, and a line for its footer if that is not all."""
    if len(differences) <= _MOST_ROWS:
        return differences, []
    ranked = sorted(differences, key=lambda point: (point.outcome == "inside the noise", -abs(point.change)))
    shown = sorted(ranked[:_MOST_ROWS], key=lambda point: point.change)
    return shown, [f"The {_MOST_ROWS} clearest changes of {len(differences):,}"]


def _finish_rows(figure: go.Figure, comparison: Comparison, shown: list[Difference], details: list[str]) -> go.Figure:
    labels = [lines(shortened(point.label, 76), width=44) for point in shown]
    label_rows(figure, labels, font_size=11)
    figure.update_layout(barmode="overlay")
    return _finish(figure, comparison, details, height=20 + 30 * len(shown), left=270)


def _finish(figure: go.Figure, comparison: Comparison, details: list[str], *, height: int, left: int) -> go.Figure:
    a, b = comparison.a, comparison.b
    commands = {"Both": a.command} if a.command == b.command else {"A": a.command, "B": b.command}
    floor = f"{100 * comparison.drift:g}%"
    if all(len(point.a) == len(point.b) == 1 for point in comparison.differences):
        noise = f"Each run has one sample a point, so the noise is not measured but assumed, and at least {floor}"
    else:
        noise = f"Medians. The noise covers the samples and the drift between processes, and is at least {floor}"
    footer = [
        *details,
        *(f"{label}: {shortened(command, 240)}" for label, command in commands.items()),
        noise,
    ]
    runs = {f"{label} ({shortened(run.name, 30)})" if run.name else label: run for label, run in (("A", a), ("B", b))}
    return finish(figure, runs, verdict(comparison), footer, height=height, left=left)


def _colours(names: Sequence[str]) -> list[str]:
    """Each kernel's own colour, as far as that tells the series apart."""
    colours = [""] * len(names)
    for kernel, colour in KERNEL_COLOURS.items():
        if own := [at for at, name in enumerate(names) if name.lower().startswith(f"{kernel} ")]:
            colours[own[0]] = colour
    for at in range(len(names)):
        colours[at] = colours[at] or min(_COLOURS, key=colours.count)
    return colours


def _hover(point: Difference) -> str:
    values = f"A {figures(stats.median(point.a))}, B {figures(stats.median(point.b))} {point.unit}"
    return lines(shortened(point.label, 280), values, f"{_percent(point)}: {point.outcome}")


def _percent(point: Difference) -> str:
    return f"{point.change:+.1%} ± {point.noise:.1%}" if math.isfinite(point.change) else "changed from zero"
