"""The urgent kernel's wait: at the chosen moment, against the moment of arrival, and against the large GEMM's size."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from gemmscope.core import stats
from gemmscope.core.conditions import Method
from gemmscope.core.drift import SHARING, Drift
from gemmscope.core.wording import duration, run_title, series_name, shape_of
from gemmscope.measuring.stream_specs import edge
from gemmscope.present import measured_under
from gemmscope.present.exported import Metric
from gemmscope.present.frame import finish, lines
from gemmscope.present.paired_bars import Bars, paired_bars
from gemmscope.present.style import BLUE, GREEN, GREY, ORANGE
from gemmscope.present.summary import Chart, Headline, Summary, summarise
from gemmscope.present.tables import Column, Table, readable
from gemmscope.present.timeline import time_unit
from gemmscope.questions.urgent import verdict as urgent
from gemmscope.questions.urgent.spec import Policy, UrgentRun
from gemmscope.questions.urgent.verdict import RESOLUTION_US, Waits, policy_name, wait_words

QUESTION = "Can a small kernel start while a large GEMM fills the GPU?"
_COLOURS: dict[Policy, str] = {"equal": ORANGE, "high": BLUE, "reserved": GREEN}
_SYMBOLS: dict[Policy, str] = {"equal": "circle", "high": "x", "reserved": "triangle-up"}
_SIZES_NOTE = "M, N and K are scaled alike, and arrivals are spread through the GEMM. Each size may run another kernel"
_COST_NOTE = "The percentages are the change in the large GEMM's time with reserved SMs"
_FLOOR_NOTE = f"Waits under {RESOLUTION_US} µs cannot be told from none, and are drawn at {RESOLUTION_US} µs"


def verdict(run: UrgentRun) -> str:
    return urgent.verdict(run)


def table(run: UrgentRun) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "arrival": f"at {run.spec.at}%" if purpose == "chosen" else "any moment",
            "large": str(waited.large),
            "policy": policy_name(run, waited.policy),
            "arrivals": len(waited.waits_us),
            "wait_p50_us": round(waited.p50, 1),
            "wait_p99_us": round(waited.p99, 1),
            "large_alone_us": round(waited.alone_us, 1),
            "large_slowdown": round(waited.slowdown.value, 3),
            "noise": waited.slowdown.rounded_noise(3),
            "fill_us": urgent.fill_us(run) if waited.large == run.spec.large else None,
            **measured_under.of_method(Method()),
        }
        for purpose in ("chosen", "spread")
        for waited in urgent.waits(run, purpose)
    ).astype({"fill_us": float})


def metrics(run: UrgentRun) -> list[Metric]:
    alone_us = [time for batch in run.results if batch.purpose == "chosen" for time in batch.large_alone_us]
    large = Metric(urgent.large_name(run), "alone", "µs a GEMM", alone_us, False, drift=Drift(stats.median(alone_us)))
    waits = [
        Metric(
            f"{urgent.small_name(run)} at {run.spec.at}% of {urgent.large_name(run)}",
            policy_name(run, waited.policy),
            "µs of wait",
            _drawn(waited.waits_us),
            higher_is_better=False,
            drift=Drift(stats.median(waited.waits_us), share=SHARING, fixed_us=1),
        )
        for waited in urgent.waits(run, "chosen")
    ]
    return [*waits, large]


def title(run: UrgentRun) -> str:
    small = urgent.small_name(run) if run.spec.small else "One-warp kernel"
    return run_title(run.conditions.card, f"{small} behind {urgent.large_name(run)}")


def summary(run: UrgentRun) -> Summary:
    spread, others = urgent.waits(run, "spread"), []
    if full_size := [waits for waits in spread if waits.large == run.spec.large]:
        others.append(Chart("wait-against-arrival", "Wait against arrival", partial(_against_arrival, run, full_size)))
    if len({waits.large for waits in spread}) > 1:
        others.append(Chart("wait-against-size", "Wait against size", partial(_against_size, run, spread)))
    if around_launch := urgent.waits(run, "launch"):
        others.append(Chart("filling-the-card", "Filling the GPU", partial(_filling, run, around_launch)))
    return summarise(
        run,
        question=QUESTION,
        title=title(run),
        verdict=verdict(run),
        headlines=_headlines(run),
        main=[Chart("wait", "Wait", partial(_chosen, run))],
        others=others,
        table=partial(_readable_table, run),
        method=Method(),
        cautions=urgent.cautions(run),
        explained=urgent.failed_reservations(run),
    )


def _headlines(run: UrgentRun) -> list[Headline]:
    chosen = urgent.waits(run, "chosen")
    found = [
        Headline(f"Wait, {policy_name(run, waits.policy)}", wait_words(waits.p50), f"p99 {wait_words(waits.p99)}")
        for waits in chosen
    ]
    last = chosen[-1]
    cost = f"with {policy_name(run, last.policy)}: {last.cost}"
    return [*found, Headline("Large GEMM alone", duration(last.alone_us), cost)]


def _readable_table(run: UrgentRun) -> Table:
    rows = [*urgent.waits(run, "chosen"), *urgent.waits(run, "spread")]
    frame = table(run).assign(large=[waits.large.size_label for waits in rows], cost=[waits.cost for waits in rows])
    columns = [
        Column("arrival", "Arrival"),
        Column("large", "Large GEMM"),
        Column("policy", "Policy"),
        Column("wait_p50_us", "p50 wait (µs)", "%.1f"),
        Column("wait_p99_us", "p99 wait (µs)", "%.1f"),
        Column("large_alone_us", "GEMM alone (µs)", "%.1f"),
        Column("cost", "Change in its time"),
        Column("arrivals", "Arrivals"),
        Column("fill_us", "First wave (µs)", "%.1f"),
    ]
    return readable(frame, columns)


def _finish(
    figure: go.Figure, run: UrgentRun, heading: str, details: Sequence[str], *, height: int, left: int = 70
) -> go.Figure:
    return finish(
        figure, run, heading, details, method=Method(), cautions=urgent.cautions(run), height=height, left=left
    )


def _chosen(run: UrgentRun) -> go.Figure:
    chosen = urgent.waits(run, "chosen")
    colours = [_COLOURS[waited.policy] for waited in chosen]
    longest = max(RESOLUTION_US, *(waited.p99 for waited in chosen))
    unit, unit_us = time_unit(longest)

    def bars(name: str) -> Bars:
        waits = [getattr(waited, name) for waited in chosen]
        return Bars(name, [wait / unit_us for wait in waits], [*map(wait_words, waits)])

    figure = paired_bars(bars("p50"), bars("p99"), colours)
    labels = [f"<b>{policy_name(run, waited.policy)}</b><br>large GEMM's time:<br>{waited.cost}" for waited in chosen]
    figure.update_yaxes(tickvals=list(range(len(chosen))), ticktext=labels, range=[len(chosen) - 0.5, -0.5])
    figure.update_xaxes(title=f"Wait ({unit})", range=[0, 1.15 * longest / unit_us])
    figure.update_layout(yaxis_showgrid=False)
    return _finish(figure, run, verdict(run), _details(run, chosen), height=66 * len(chosen), left=165)


def _against_arrival(run: UrgentRun, found: Sequence[Waits]) -> go.Figure:
    unit, unit_us = time_unit(found[0].alone_us)
    names = [
        f"{policy_name(run, waited.policy)}: p50 {wait_words(waited.p50)}, p99 {wait_words(waited.p99)}"
        for waited in found
    ]
    figure = go.Figure()
    for name, waited in zip(names, found, strict=True):
        _add_arrivals(figure, name, waited, unit_us, unit_us)
    figure.update_xaxes(title=f"Arrival after the large GEMM's launch ({unit})", rangemode="tozero")
    figure.update_yaxes(title=f"Wait ({unit})")
    heading = f"Sent at any moment of {urgent.large_name(run)}, {urgent.small_name(run)} has a p99 wait of"
    return _finish(
        figure, run, f"{heading} {urgent.by_policy(run, found, tail=True)}.", _details(run, found), height=280
    )


def _against_size(run: UrgentRun, found: Sequence[Waits]) -> go.Figure:
    figure = go.Figure()
    for policy in dict.fromkeys(waited.policy for waited in found):
        own = [waited for waited in found if waited.policy == policy]
        about = [
            lines(
                f"{waited.large.size_label}, {duration(waited.alone_us)} alone",
                f"wait: p50 {wait_words(waited.p50)}, p99 {wait_words(waited.p99)}",
                f"large GEMM's time: {waited.cost}",
            )
            for waited in own
        ]
        for name, dash in (("p50", "solid"), ("p99", "dash")):
            figure.add_scatter(
                name=f"{policy_name(run, policy)}, {name}",
                x=[edge(waited.large) for waited in own],
                y=_drawn([getattr(waited, name) for waited in own]),
                mode="lines+markers",
                line={"color": _COLOURS[policy], "dash": dash},
                marker={"symbol": _SYMBOLS[policy], "size": 7},
                hovertext=about,
                hoverinfo="text",
            )
    reserved = [waited for waited in found if waited.policy == "reserved"]
    for waited in reserved:
        # Below the shortest wait that is drawn, where no line runs.
        place = {"x": math.log10(edge(waited.large)), "y": 0, "yanchor": "bottom"}
        cost = waited.cost if waited.slowdown.measurable else "±0%"
        figure.add_annotation(text=cost, showarrow=False, font={"color": GREEN, "size": 12}, **place)
    sizes = {waited.large.size_label: edge(waited.large) for waited in found}
    figure.update_xaxes(title="Size of the large GEMM", type="log", tickvals=list(sizes.values()), ticktext=list(sizes))
    figure.update_xaxes(tickfont_size=13 if max(map(len, sizes)) < 9 else 9, tickangle=0)
    _log_waits(figure, found)
    smallest = [waited for waited in found if waited.large == found[0].large]
    largest = [waited for waited in found if waited.large == found[-1].large]
    heading = (
        f"At {largest[0].large.size_label}, p99 of the wait is {urgent.by_policy(run, largest, tail=True)}; "
        f"at {smallest[0].large.size_label} the worst of them is {wait_words(max(waited.p99 for waited in smallest))}."
    )
    notes = [*_details(run, largest), _SIZES_NOTE, *([_COST_NOTE] if reserved else []), _FLOOR_NOTE]
    return _finish(figure, run, f"{heading} {urgent.dearest_size(run, reserved)}".strip(), notes, height=280)


def _filling(run: UrgentRun, found: Sequence[Waits]) -> go.Figure:
    figure = go.Figure()
    for waited in found:
        _add_arrivals(figure, policy_name(run, waited.policy), waited._replace(waits_us=_drawn(waited.waits_us)), 1, 1)
    figure.add_shape(type="line", yref="paper", x0=0, x1=0, y0=0, y1=1, line={"color": GREY, "width": 1.5})
    figure.update_xaxes(title="Arrival after the large GEMM's launch (µs)")
    _log_waits(figure, found)
    return _finish(figure, run, urgent.launch_verdict(run), [*_details(run, found), _FLOOR_NOTE], height=200)


def _add_arrivals(figure: go.Figure, name: str, waited: Waits, x_unit_us: float, y_unit_us: float) -> None:
    figure.add_scatter(
        name=name,
        x=np.divide(waited.moments_us, x_unit_us),
        y=np.divide(waited.waits_us, y_unit_us),
        mode="markers",
        marker={"color": _COLOURS[waited.policy], "symbol": _SYMBOLS[waited.policy], "size": 7},
        hovertemplate="arrival %{x:.4~g}, wait %{y:.4~g}<extra></extra>",
    )


def _log_waits(figure: go.Figure, found: Sequence[Waits]) -> None:
    top = math.log10(max(10, *(max(waited.waits_us) for waited in found)))
    figure.update_yaxes(title="Wait (µs)", type="log", dtick=1, tickformat=",", range=[0, top + 0.2])


def _drawn(waits_us: Sequence[float]) -> list[float]:
    return [max(wait, RESOLUTION_US) for wait in waits_us]


def _details(run: UrgentRun, found: Sequence[Waits]) -> list[str]:
    spec, granted = run.spec, run.results[0].granted_sms
    small = f"{series_name(spec.small)}, {shape_of(spec.small)}" if spec.small else urgent.small_name(run)
    split = (
        ["Reserved: green contexts of {} SMs for the large GEMM and {} for the other".format(*granted)]
        if granted
        else []
    )
    return [
        f"Large: {series_name(spec.large)}, {shape_of(spec.large)}",
        f"Urgent: {small}",
        "Wait: how much later the urgent kernel ends than on an idle GPU, by CUDA events",
        f"Checked results; {len(found[0].waits_us)} arrivals for each policy",
        *split,
    ]
