"""Speed-up against size: where overlap stops paying."""

import math
from collections.abc import Callable, Sequence

import plotly.graph_objects as go

from gemmscope.core.conditions import Method
from gemmscope.core.gemm import Gemm
from gemmscope.core.stats import Ratio
from gemmscope.measuring.stream_specs import edge, leading_gemm
from gemmscope.present.frame import finish, lines
from gemmscope.present.style import BLUE, GREY, HIGHLIGHT, ORANGE, PURPLE
from gemmscope.questions.overlap import verdict as overlap
from gemmscope.questions.overlap.spec import OverlapResult, OverlapRun
from gemmscope.questions.overlap.stream_labels import details, workloads

# As many as have room at 340 pixels.
_MOST_TICKS = 4


def chart(run: OverlapRun) -> go.Figure:
    asked, results = run.results[0], sorted(run.results, key=lambda result: result.scale)
    has_eager = any(map(overlap.speedup_eager, results))
    baselines = {"as from a CUDA graph" if has_eager else "against the same kernels": (overlap.speedup, BLUE, "solid")}
    if any(map(overlap.has_faster_kernels, results)):
        baselines["against the fastest kernels"] = (overlap.speedup_over_fastest, ORANGE, "dash")
    figure = go.Figure()
    for name, (speedup, colour, dash) in baselines.items():
        _add_curve(figure, name, results, speedup, line={"color": colour, "dash": dash})
    if has_eager:
        look = {"line": {"color": PURPLE, "dash": "dot"}, "marker_symbol": "square"}
        _add_curve(figure, "from a Python loop", results, overlap.speedup_eager, **look)
    _mark(figure, asked)
    figure.add_shape(type="line", xref="paper", x0=0, x1=1, y0=1, y1=1, line={"color": GREY, "width": 1.5})
    _size_axis(figure, results, asked)
    values = [1, *(value for curve in figure.data for value in curve.y if value)]
    # Room above the highest point, for the name of the marked size.
    top = max(values) + 0.2 * max(max(values) - min(values), 0.1)
    figure.update_yaxes(title="Speed-up over back to back", ticksuffix="×", autorangeoptions_include=top)
    repeats = "repeated to equal lengths at each size" if run.spec.match else "with the same repeat counts"
    notes = [
        f"The curve scales {_what_varies(results)}, {repeats}",
        f"Overlap pays from {overlap.WORTHWHILE}× over the fastest kernels back to back. Whiskers show the noise",
        workloads(asked),
        *details(asked)[:2],
    ]
    return finish(figure, run, overlap.curve_verdict(results), notes, method=Method(), height=220, left=62)


def _add_curve(
    figure: go.Figure,
    name: str,
    results: Sequence[OverlapResult],
    speedup: Callable[[OverlapResult], Ratio | None],
    **look: object,
) -> None:
    """The line breaks where a size was not measured."""
    points: list[tuple[float | None, float | None, float, str]] = []
    for before, result in zip([results[0], *results], results, strict=False):
        ratio = speedup(result)
        if overlap.has_gap(before, result) or not ratio:
            points.append((None, None, 0, ""))
        if ratio:
            points.append((edge(_gemm(result)), ratio.value, ratio.noise, _hover(result)))
    x, y, noise, hovers = zip(*points, strict=True)
    whiskers = {"array": noise, "thickness": 1, "width": 3}
    figure.add_scatter(
        name=name, x=x, y=y, error_y=whiskers, mode="lines+markers", hovertext=hovers, hoverinfo="text", **look
    )


def _what_varies(results: Sequence[OverlapResult]) -> str:
    """From the results, since release 0.3.0 scaled copies too."""
    by_stream = zip(*([stream.spec.work for stream in result.streams] for result in results), strict=True)
    others = [set(works) for works in by_stream if not isinstance(works[0], Gemm)]
    if any(len(works) > 1 for works in others):
        return "all work, copies too"
    return "only the GEMMs" if others else "every GEMM"


def _gemm(result: OverlapResult) -> Gemm:
    return leading_gemm([stream.spec for stream in result.streams])


def _hover(result: OverlapResult) -> str:
    return lines(*(str(stream.spec) for stream in result.streams), overlap.verdict(result))


def _mark(figure: go.Figure, asked: OverlapResult) -> None:
    size = edge(_gemm(asked))
    band = {"x0": size / 1.15, "x1": size * 1.15, "yref": "paper", "y0": 0, "y1": 1}
    figure.add_shape(type="rect", fillcolor=HIGHLIGHT, line_width=0, layer="below", **band)
    place = {"x": math.log10(size), "yref": "paper", "y": 1, "yanchor": "top"}
    figure.add_annotation(name="current size", text="<b>this size</b>", showarrow=False, font_size=11, **place)


def _size_axis(figure: go.Figure, results: list[OverlapResult], asked: OverlapResult) -> None:
    """The size that was asked for always has a label."""
    step = math.ceil(len(results) / _MOST_TICKS)
    marked = next(index for index, result in enumerate(results) if result is asked)
    labelled = [_gemm(result) for result in results[marked % step :: step]]
    figure.update_xaxes(
        title="GEMM size"
        if len({stream.spec.size_label for stream in asked.streams}) == 1
        else "Size of the first GEMM",
        type="log",
        tickvals=[*map(edge, labelled)],
        ticktext=[gemm.size_label.replace("×", "<br>×", 1) for gemm in labelled],
        tickangle=0,
        tickfont_size=12 if "×" not in labelled[0].size_label else 10,
    )
