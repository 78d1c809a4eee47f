"""The chart of speed against error, with each precision labelled beside its point."""

import itertools
import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

import plotly.graph_objects as go

from gemmscope.core import stats
from gemmscope.core.wording import duration, figures, listed, precision_name, shape_of
from gemmscope.present.frame import finish, lines, text
from gemmscope.present.style import BLUE, BROWN, GREEN, GREY, HIGHLIGHT, ORANGE, PURPLE, SKY, VERMILION
from gemmscope.questions.modes.ladder import losses, verdict
from gemmscope.questions.modes.ladder.outcomes import Outcome, distinct, outcomes, same_as, within
from gemmscope.questions.modes.spec import ModesRun

_COLOURS = {"FP64": BROWN, "FP32": GREEN, "hybrid": SKY, "TF32": BLUE, "FP16": PURPLE, "BF16": ORANGE, "FP8": VERMILION}
# FP64's error would leave the others half of the axis, so all below 10^this share one place at its end.
_LEAST_POWER = -10
# The smallest plot that a page gives it. Labels that are apart there are apart on any larger one.
_WIDTH, _HEIGHT = 540, 290
_LETTER, _LINE, _MARKER = 5.7, 14, 12


class _Box(NamedTuple):
    left: float
    right: float
    low: float
    high: float

    def crosses(self, other: "_Box") -> bool:
        return self.left < other.right and other.left < self.right and self.low < other.high and other.low < self.high


class _Axis:
    """Powers of ten, with a place on the left for errors near zero and one on the right for overflow."""

    def __init__(self, errors: Sequence[float]) -> None:
        powers = [math.log10(error) for error in errors if 10**_LEAST_POWER <= error < math.inf] or [-6]
        low, high = math.floor(min(powers)), math.ceil(max(powers))
        step = 1 + (high - low) // 9
        self.ticks = {float(power): f"1e{power}" if power else "1" for power in range(high, low - 1, -step)}
        self._tiny, self._infinite = low - 1.0 * step, high + 1.0 * step
        if min(errors) < 10**_LEAST_POWER:
            self.ticks[self._tiny] = f"< 1e{_LEAST_POWER}"
        if max(errors) == math.inf:
            self.ticks[self._infinite] = "Inf or NaN"
        self.range = min(low, *self.ticks) - 0.5 * step, max(self.ticks) + 0.6 * step

    def place(self, error: float) -> float:
        return self._tiny if error < 10**_LEAST_POWER else min(math.log10(error), self._infinite)


def chart(run: ModesRun, cautions: Sequence[str]) -> go.Figure:
    found, tolerance = outcomes(run), run.spec.tolerance
    drawn = distinct(found)
    axis = _Axis([*(outcome.error for outcome in drawn), *filter(None, [tolerance])])
    top = 1.12 * max(_rate(outcome, samples) for outcome in drawn for samples in _times(outcome))
    figure = go.Figure()
    for outcome in drawn:
        speeds = [_rate(outcome, samples) for samples in _times(outcome)]
        figure.add_scatter(
            x=[axis.place(outcome.error)] * len(speeds),
            y=speeds,
            mode="lines+markers",
            line={"color": colour(outcome), "width": 1},
            marker={"symbol": ["x" if outcome.overflows else "circle", "circle-open"], "size": 9},
            hovertext=_hover(outcome),
            hoverinfo="text",
            showlegend=False,
        )
    keys = {"FP8 with quantizing A (first figure)": "circle", "FP8, the GEMM alone (second)": "circle-open"}
    for name, symbol in keys.items() if any(outcome.timing.quantizing_us for outcome in drawn) else ():
        figure.add_scatter(name=name, x=[None], y=[None], mode="markers", marker={"symbol": symbol, "color": VERMILION})
    if any(outcome.overflows for outcome in drawn):
        figure.add_scatter(name="Overflows", x=[None], y=[None], mode="markers", marker={"symbol": "x", "color": GREY})
    if tolerance:
        figure.add_vrect(
            axis.range[0], axis.place(tolerance), fillcolor=HIGHLIGHT, opacity=0.5, line_width=0, layer="below"
        )
        key = {"symbol": "square", "color": HIGHLIGHT, "size": 12}
        figure.add_scatter(name=f"Within {tolerance:g}", x=[None], y=[None], mode="markers", marker=key)
    _label(figure, drawn, within(found, tolerance), axis, top)
    ticks = {"tickvals": [*axis.ticks], "ticktext": [*map(text, axis.ticks.values())], "tickangle": 0}
    figure.update_xaxes(title="Relative error in norm (lower is better)", range=axis.range, tickfont_size=12, **ticks)
    figure.update_yaxes(title="TFLOP/s", range=[0, top])
    framing = {"height": 360, "least": _HEIGHT}
    return finish(figure, run, verdict.verdict(run), _notes(run), method=run.spec.method, cautions=cautions, **framing)


def _notes(run: ModesRun) -> list[str]:
    found = outcomes(run)
    notes = [f"{shape_of(run.spec.gemm)}; errors are from the values as saved, against a reference finer than FP64"]
    plain = [outcome for outcome in found if outcome.gemm.workspace is None]
    if idle := [outcome for index, outcome in enumerate(plain) if same_as(outcome, plain[:index])]:
        notes.append(f"{listed(losses.in_a_sentence(outcome.name) for outcome in idle)} changed nothing")
    if any(outcome.timing.quantizing_us for outcome in found):
        notes.append("FP8 gives BF16. Its A is quantized from BF16 by a kernel of its own, and its B beforehand")
    if any(timing.gemm.size_label != run.spec.gemm.size_label for timing in run.results):
        notes.append("FP8 is padded to the sizes that cuBLAS takes, and the padding does not count as work")
    return [*notes, "Checked results; medians of interleaved samples"]


def _times(outcome: Outcome) -> list[tuple[float, ...]]:
    return [outcome.samples_us, *([outcome.timing.samples_us] if outcome.timing.quantizing_us else [])]


def _rate(outcome: Outcome, samples: Sequence[float]) -> float:
    return stats.tflops(outcome.gemm, stats.median(samples))


def colour(outcome: Outcome) -> str:
    return _COLOURS.get(outcome.name) or _COLOURS.get(precision_name(outcome.gemm), GREY)


def _hover(outcome: Outcome) -> str:
    speeds = [f"{figures(_rate(outcome, it))} TFLOP/s, {duration(stats.median(it))}" for it in _times(outcome)]
    if len(speeds) > 1:
        speeds = [f"{speeds[0]} with quantizing A", f"{speeds[1]} without"]
    lost = [*losses.overflow_sentences([outcome]), *losses.flush_sentences([outcome])]
    return lines(outcome.name, f"error {outcome.error:.1e}", *speeds, *lost, outcome.timing.kernel_name[:200])


def _label(figure: go.Figure, drawn: Sequence[Outcome], chosen: Outcome | None, axis: _Axis, top: float) -> None:
    """Each label takes the nearest free place, and a line joins it to its point."""
    start, across, up = axis.range[0], _WIDTH / (axis.range[1] - axis.range[0]), _HEIGHT / top

    def pixels(outcome: Outcome, samples: Sequence[float]) -> tuple[float, float]:
        return (axis.place(outcome.error) - start) * across, _rate(outcome, samples) * up

    points = (pixels(outcome, samples) for outcome in drawn for samples in _times(outcome))
    taken = [_Box(x - _MARKER / 2, x + _MARKER / 2, y - _MARKER / 2, y + _MARKER / 2) for x, y in points]
    # FP8's points crowd each other, and get one column of labels, in their order, so that no lines cross.
    crowds: list[list[Outcome]] = []
    for outcome in sorted(drawn, key=lambda outcome: outcome.time_us):
        x = pixels(outcome, outcome.samples_us)[0]
        alike = (crowd for crowd in crowds if crowd[0].gemm.dtype == outcome.gemm.dtype == "fp8")
        if crowd := next((crowd for crowd in alike if abs(pixels(crowd[0], crowd[0].samples_us)[0] - x) < 30), None):
            crowd.append(outcome)
        else:
            crowds.append([outcome])
    # The free room is on the left, so the points there choose first. A column of labels needs the most.
    for crowd in sorted(crowds, key=lambda crowd: (-len(crowd), crowd[0].error)):
        places = [pixels(outcome, outcome.samples_us) for outcome in crowd]
        width = 8 + max(_LETTER * len(_words(outcome)) * (1.1 if outcome is chosen else 1) for outcome in crowd)
        box, to_the_right = _free_place(places, width, taken)
        taken.append(box)
        for line, (outcome, (x, y)) in enumerate(zip(crowd, places, strict=True)):
            figure.add_annotation(
                text=f"<b>{text(_words(outcome))}</b>" if outcome is chosen else text(_words(outcome)),
                x=start + x / across,
                y=y / up,
                ax=start + (box.left if to_the_right else box.right) / across,
                ay=(box.high - (line + 0.5) * _LINE) / up,
                axref="x",
                ayref="y",
                xanchor="left" if to_the_right else "right",
                yanchor="middle",
                font_size=11,
                arrowcolor=colour(outcome),
                arrowwidth=1,
                arrowside="none",
                standoff=4,
                borderpad=0,
            )


def _words(outcome: Outcome) -> str:
    return f"{outcome.name}: {' / '.join(figures(_rate(outcome, samples)) for samples in _times(outcome))}"


def _free_place(points: Sequence[tuple[float, float]], width: float, taken: Sequence[_Box]) -> tuple[_Box, bool]:
    """Room for a line of text for each point, and whether that is to their right."""
    x, y = map(statistics.mean, zip(*points, strict=True))
    half = _LINE * len(points) / 2
    shifts = itertools.product(
        range(7 if len(points) == 1 else 25, 200, 12), range(-_HEIGHT, _HEIGHT, 5), (True, False)
    )
    places = []
    for aside, rise, to_the_right in sorted(shifts, key=lambda shift: math.hypot(shift[0], 1.2 * shift[1])):
        left = x + aside if to_the_right else x - aside - width
        box = _Box(left, left + width, y + rise - half, y + rise + half)
        if box.left >= 0 and box.right <= _WIDTH and box.low >= 0 and box.high <= _HEIGHT:
            places.append((box, to_the_right))
            if not any(map(box.crosses, taken)):
                return places[-1]
    return places[0]
