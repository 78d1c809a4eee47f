"""Speed-up against size: where overlap stops paying."""

import math

import plotly.graph_objects as go

from gemmscope.core.conditions import Method
from gemmscope.core.gemm import Gemm
from gemmscope.core.wording import series_name
from gemmscope.measuring.stream_specs import edge, leading_gemm
from gemmscope.present.frame import finish, lines
from gemmscope.present.style import BLUE, GREY, HIGHLIGHT, ORANGE, PURPLE
from gemmscope.questions.overlap import verdict as overlap
from gemmscope.questions.overlap.spec import STREAM_NAMES, OverlapResult, OverlapRun
from gemmscope.questions.overlap.stream_labels import details

# As many as have room at 340 pixels.
_MOST_TICKS = 4


def chart(run: OverlapRun) -> go.Figure:
    asked, results = run.results[0], sorted(run.results, key=lambda result: result.scale)
    sizes = [edge(_gemm(result)) for result in results]
    has_eager = any(map(overlap.speedup_eager, results))
    baselines = {"as from a CUDA graph" if has_eager else "against the same kernels": (overlap.speedup, BLUE, "solid")}
    if any(map(overlap.has_faster_kernels, results)):
        baselines["against the fastest kernels"] = (overlap.speedup_over_fastest, ORANGE, "dash")
    figure = go.Figure()
    for name, (speedup, colour, dash) in baselines.items():
        figure.add_scatter(
            name=name,
            x=sizes,
            y=[speedup(result).value for result in results],
            error_y={"array": [speedup(result).noise for result in results], "thickness": 1, "width": 3},
            mode="lines+markers",
            line={"color": colour, "dash": dash},
            hovertext=[*map(_hover, results)],
            hoverinfo="text",
        )
    if eager := [
        (size, ratio) for size, ratio in zip(sizes, map(overlap.speedup_eager, results), strict=True) if ratio
    ]:
        x, y = [size for size, _ in eager], [ratio.value for _, ratio in eager]
        look = {"mode": "lines+markers", "line": {"color": PURPLE, "dash": "dot"}, "marker_symbol": "square"}
        figure.add_scatter(name="from a Python loop", x=x, y=y, hovertemplate="%{y:.2f}×", **look)
    _mark(figure, asked)
    figure.add_shape(type="line", xref="paper", x0=0, x1=1, y0=1, y1=1, line={"color": GREY, "width": 1.5})
    _size_axis(figure, results, asked)
    figure.update_yaxes(title="Speed-up over back to back", ticksuffix="×")
    streams = "; ".join(
        f"{name}: {series_name(stream.spec.work)} {stream.spec.size_label}"
        for name, stream in zip(STREAM_NAMES, asked.streams, strict=False)
    )
    repeats = "repeated to equal lengths at each size" if run.spec.match else "with the same repeat counts"
    notes = [
        f"{streams}; the axis gives the first GEMM; all work is scaled by powers of two and {repeats}",
        f"Both baselines run back to back. Overlap pays from {overlap.WORTHWHILE}× over both. Whiskers show the noise",
        details(asked)[1],
    ]
    return finish(figure, run, overlap.curve_verdict(results), notes, method=Method(), height=220, left=62)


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
        title="GEMM size",
        type="log",
        tickvals=[*map(edge, labelled)],
        ticktext=[gemm.size_label.replace("×", "<br>×", 1) for gemm in labelled],
        tickangle=0,
        tickfont_size=12 if "×" not in labelled[0].size_label else 10,
    )
