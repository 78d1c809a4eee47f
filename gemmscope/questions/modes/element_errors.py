"""The error of each math mode on the user's own matrices, element by element."""

from collections.abc import Mapping, Sequence

import pandas as pd
import plotly.graph_objects as go

from gemmscope.core.kernel import DECADES, Timing
from gemmscope.core.wording import figures, rate_unit, shape_of
from gemmscope.present.frame import finish, text
from gemmscope.present.style import BLUE, BROWN, GREEN, GREY, ORANGE, PURPLE, SKY, SYMBOLS, VERMILION
from gemmscope.present.summary import Headline
from gemmscope.present.throughput import rate
from gemmscope.questions.modes.spec import ModesRun
from gemmscope.questions.modes.verdict import asked

_COLOURS = (BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY, BROWN, GREY)
_MOST_TICKS = 11


def table(run: ModesRun) -> pd.DataFrame:
    """No columns for a run on random inputs."""
    return pd.DataFrame(
        {"worst_error": float(f"{found.worst:.3g}"), "worst_at": "{}, {}".format(*found.worst_at)} if found else {}
        for found in (timing.accuracy for timing in run.results)
    )


def headlines(timing: Timing) -> list[Headline]:
    if not (found := timing.accuracy):
        return []
    name = asked(timing.gemm)
    return [
        Headline(f"Error in norm, {name}", f"{found.norm:.1e}", "relative to an FP64 reference"),
        Headline(f"Worst element, {name}", f"{found.worst:.1e}", "row {}, column {}".format(*found.worst_at)),
    ]


def chart(
    run: ModesRun,
    curves: Mapping[str, Timing],
    verdict: str,
    cautions: Sequence[str],
    colours: Sequence[str] = _COLOURS,
) -> go.Figure:
    measured = [(name, timing, timing.accuracy.decades) for name, timing in curves.items() if timing.accuracy]
    used = [decade for decade in range(DECADES) if any(counts[decade] for *_, counts in measured)] or [0]
    decades = range(max(used), min(used) - 1, -1)
    figure = go.Figure()
    for index, (name, timing, counts) in enumerate(measured):
        figure.add_scatter(
            name=text(f"{name}, {figures(rate(timing))} {rate_unit([timing.gemm])}"),
            x=[*map(_label, decades)],
            y=[100 * counts[decade] / max(1, sum(counts)) for decade in decades],
            customdata=[counts[decade] for decade in decades],
            hovertemplate="%{customdata:,} elements",
            mode="lines+markers",
            # Two kernels that add in the same order have the same curve, and the first must show through.
            line={"color": colours[index % len(colours)], "dash": "dash" if index else "solid"},
            marker={"symbol": f"{SYMBOLS[index % len(SYMBOLS)]}-open", "size": 9 if index else 14, "line_width": 2},
        )
    figure.update_xaxes(title="Relative error of an element, from this value up to ten times it", type="category")
    figure.update_xaxes(tickangle=0, dtick=1 + len(decades) // _MOST_TICKS)
    figure.update_yaxes(title="Share of the product's elements", ticksuffix="%", rangemode="tozero")
    shape = shape_of(run.spec.gemm)
    notes = [
        "The worst element's error is relative to the root mean square of the reference",
        f"{run.spec.gemm.dtype}, {shape}; settings that ran the same kernels share a line",
    ]
    return finish(
        figure,
        run,
        verdict,
        [shape] if run.spec.ladder else notes,
        method=run.spec.method,
        cautions=cautions,
        height=300,
    )


def _label(decade: int) -> str:
    return {0: "≥ 1", DECADES - 1: "about 0"}.get(decade, f"1e-{decade}")
