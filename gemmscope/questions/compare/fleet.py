"""Many runs of one command, each against their median."""

import collections
from functools import partial

import pandas as pd
import plotly.graph_objects as go

from gemmscope.core.wording import counted, gpu_name, listed, shortened, some_of
from gemmscope.present.cautions import cautions, provenance
from gemmscope.present.frame import finish, lines
from gemmscope.present.rows import label_rows
from gemmscope.present.style import GREY, VERMILION
from gemmscope.present.summary import Chart, Headline, Summary
from gemmscope.present.tables import Column, Table, readable
from gemmscope.questions.compare.text import overall_change, shortfalls
from gemmscope.questions.compare.verdict import Comparison, Fleet, conditions_of

_MEDIAN = "the median"
_MOST_NAMED = 5
_MOST_ROWS = 24
# These differ between any two GPUs, or are told elsewhere.
_INDIVIDUAL = {"GPU's UUID", "median clock read", "warnings"}


def verdict(fleet: Fleet) -> str:
    runs = counted(len(fleet.members), "run")
    if fleet.passes:
        points = max(len(member.differences) for member in fleet.members.values())
        return f"PASS: none of the {runs} is slower than their median, at {counted(points, 'point')}."
    outliers = fleet.outliers
    named = [
        f"{shortened(name, 80)} {listed(shortfalls(member, _MEDIAN))}."
        for name, member in list(outliers.items())[:_MOST_NAMED]
    ]
    rest = [f"The table has the other {len(outliers) - len(named):,}."] if len(outliers) > len(named) else []
    count = f"{len(outliers):,} of {runs} {'is an outlier' if len(outliers) == 1 else 'are outliers'}"
    return " ".join([f"FAIL: {count}.", *named, *rest])


def table(fleet: Fleet) -> pd.DataFrame:
    """A row for each run: the outliers, then the others from the slowest on."""
    return pd.DataFrame(_row(name, member) for name, member in _ranked(fleet))


def summary(fleet: Fleet) -> Summary:
    (slowest_name, slowest), *_ = _ranked(fleet)
    runs = {name: member.b for name, member in fleet.members.items()}
    gpus = some_of(gpu_name(run.conditions.card) for run in runs.values())
    headlines = [
        Headline("Result", "PASS" if fleet.passes else "FAIL", "each run against the median"),
        Headline("Outliers", f"{len(fleet.outliers):,}", f"of {counted(len(runs), 'run')}"),
    ]
    if slowest.overall:
        headlines.append(Headline("Slowest", overall_change(slowest), shortened(slowest_name, 50)))
    warned = collections.defaultdict(list)
    for name, run in runs.items():
        for caution in cautions(run):
            warned[caution].append(name)
    return Summary(
        question="Which GPU is slower than the others?",
        title=f"{slowest.b.experiment}: {counted(len(runs), 'run')} on {gpus}",
        verdict=verdict(fleet),
        headlines=headlines,
        main=[Chart("fleet", "Against the median", partial(_losses, fleet))],
        table=partial(_readable_table, fleet),
        findings=_unusual_conditions(fleet),
        cautions=[f"{some_of(names)}: {caution}" for caution, names in warned.items()],
        conditions=f"{shortened(slowest_name, 40)}: {provenance(slowest.b)}",
        command=slowest.b.command,
    )


def _ranked(fleet: Fleet) -> list[tuple[str, Comparison]]:
    return sorted(fleet.members.items(), key=lambda item: (item[1].passes, -item[1].typical_loss))


def _row(name: str, member: Comparison) -> dict[str, object]:
    overall, card = member.overall, member.b.conditions.card
    worst = max(member.having("worse") or member.differences, key=lambda point: point.loss, default=None)
    return {
        "run": name,
        "result": "PASS" if member.passes else "FAIL",
        "overall_loss_percent": round(100 * overall.loss, 2) if overall else None,
        "worse": len(member.having("worse")),
        "better": len(member.having("better")),
        "missing": len(member.lacking),
        "worst_loss_percent": round(100 * worst.loss, 2) if worst else None,
        "worst_point": worst.label if worst else "",
        "gpu": card.name,
        "uuid": card.uuid,
    }


def _readable_table(fleet: Fleet) -> Table:
    columns = [
        Column("run", "Run"),
        Column("result", "Result"),
        Column("overall_loss_percent", "Slower overall (%)", "%+.1f"),
        Column("worse", "Worse"),
        Column("missing", "Missing"),
        Column("worst_loss_percent", "Worst (%)", "%+.1f"),
        Column("worst_point", "Worst point"),
        Column("gpu", "GPU"),
        Column("uuid", "UUID"),
    ]
    return readable(table(fleet), columns)


def _unusual_conditions(fleet: Fleet) -> list[str]:
    """Where a run's GPU, driver, libraries or command are not those of most."""
    frame = pd.DataFrame({name: conditions_of(member.b) for name, member in fleet.members.items()}).fillna("not set")
    found = []
    for condition, values in frame.drop(index=list(_INDIVIDUAL)).iterrows():
        usual, *unusual = values.value_counts().index
        for value in unusual[:_MOST_NAMED]:
            names = some_of(values.index[values == value])
            found.append(shortened(f"{names}: {condition} is {value}, against {usual} in most runs.", 400))
    return found


def _losses(fleet: Fleet) -> go.Figure:
    shown = _ranked(fleet)[:_MOST_ROWS]
    figure = go.Figure()
    for passes, label, colour in ((False, "outlier", VERMILION), (True, "inside the noise", GREY)):
        if rows := [row for row, (_, member) in enumerate(shown) if member.passes == passes]:
            losses = [100 * shown[row][1].typical_loss for row in rows]
            figure.add_bar(name=label, orientation="h", y=rows, x=losses, width=0.7, marker_color=colour, hoverinfo="x")
    label_rows(figure, [lines(shortened(name, 40)) for name, _ in shown])
    # Alone on the axis, a difference far inside the noise would fill the chart.
    noise = 100 * shown[0][1].drift
    figure.update_xaxes(title="Slower than the median (%)", autorangeoptions_include=[-noise, noise])
    omitted = [f"The {len(shown)} slowest of {len(fleet.members):,} runs"] if len(fleet.members) > len(shown) else []
    name, slowest = shown[0]
    details = [*omitted, "Each bar is the median over a run's points", shortened(slowest.b.command, 240)]
    runs = {shortened(name, 40): slowest.b}
    return finish(figure.update_layout(barmode="overlay"), runs, verdict(fleet), details, height=40 + 20 * len(shown))
