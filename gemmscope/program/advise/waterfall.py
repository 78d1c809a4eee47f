"""From today's step through each measured change, and below that what is at stake in the others."""

from typing import NamedTuple

import plotly.graph_objects as go

from gemmscope.core.run import Run
from gemmscope.core.wording import capitalised, duration, shortened
from gemmscope.present.frame import finish, lines
from gemmscope.present.style import ORANGE, PURPLE, SKY
from gemmscope.present.timeline import time_unit
from gemmscope.program.advise.change import GEMM_TIME, Change
from gemmscope.program.advise.verdict import Advice
from gemmscope.program.trials import text as trial_text
from gemmscope.program.trials.results import Trials

_MOST_ROWS, _LABEL_LETTERS = 7, 27
# Darker than the usual grey, so that white words read on it.
_SLATE = "#6B7280"
_STYLES: dict[str, dict[str, object]] = {
    "time": {"color": _SLATE},
    "saved in a trial": {"color": PURPLE},
    "saved in a replay": {"color": SKY},
    "at stake, not measured": {
        "color": ORANGE,
        "pattern": {"shape": "/", "fillmode": "overlay", "solidity": 0.2, "fgcolor": "white"},
    },
}


class _Bar(NamedTuple):
    label: str
    series: str
    from_us: float
    to_us: float
    words: str


def has_bars(advice: Advice) -> bool:
    return bool(advice.step_us and any(change.saved_us or is_lead(change) for change in advice.changes))


def start_us(advice: Advice) -> float:
    """The step as it is. Trials start from their own timing of it."""
    trials = advice.spec.trials
    return 1000 * trials.baseline.ms if trials and trials.baseline and trials.everything else advice.step_us


def chart(run: Run, advice: Advice) -> go.Figure:
    bars = _bars(advice)
    longest_us = max(bar.to_us for bar in bars)
    unit, unit_us = time_unit(longest_us)
    figure = go.Figure()
    for series, marker in _STYLES.items():
        if own := {row: bar for row, bar in enumerate(bars) if bar.series == series}:
            figure.add_bar(
                name=series,
                showlegend=series != "time",
                orientation="h",
                y=list(own),
                base=[bar.from_us / unit_us for bar in own.values()],
                x=[(bar.to_us - bar.from_us) / unit_us for bar in own.values()],
                width=0.66,
                marker=marker | {"line_width": 0},
                hovertext=[f"{lines(bar.label)}<br>{bar.words}" for bar in own.values()],
                hoverinfo="text",
            )
    for row, bar in enumerate(bars):
        figure.add_annotation(text=bar.words, y=row, showarrow=False, font_size=12, **_beside(bar, longest_us, unit_us))
    labels = [lines(shortened(bar.label, 3 * _LABEL_LETTERS - 12), width=_LABEL_LETTERS) for bar in bars]
    ticks = {"tickvals": list(range(len(bars))), "ticktext": labels, "tickfont_size": 12}
    figure.update_yaxes(range=[len(bars) - 0.45, -0.55], showgrid=False, fixedrange=True, **ticks)
    axis = f"Time ({unit}{' a step' if _has_steps(advice) else ''})" if advice.account else f"GEMM time ({unit})"
    figure.update_xaxes(title=axis, range=[0, longest_us / unit_us], fixedrange=True, showgrid=False)
    figure.update_layout(barmode="overlay")
    title = "What each change saves" if any(change.saved_us for change in advice.changes) else "What to change"
    return finish(figure, run, title, _notes(advice, bars), height=20 + 36 * len(bars), left=110)


def _bars(advice: Advice) -> list[_Bar]:
    whole_us = left_us = start_us(advice)
    bars = [_Bar("As it is", "time", 0, whole_us, f"<b>{duration(whole_us)}</b>")]
    for change in advice.waterfall:
        if change.evidence == "trial" and change.before_us:
            left_us = change.before_us
        after_us = max(left_us - (change.saved_us or 0), 0)
        bars.append(_saving(change, after_us, left_us))
        left_us = after_us
    if advice.waterfall:
        label = "With these" if len(advice.waterfall) > 1 else "With it"
        bars.append(_Bar(label, "time", 0, left_us, f"<b>{duration(left_us)}</b> · {_gain(whole_us, left_us)}"))
        bars += _same_precision(advice.spec.trials, whole_us)
    # These act on the step as it is, so they would not fit below trials that have shortened it.
    others = [] if any(change.evidence == "trial" for change in advice.waterfall) else advice.changes
    rest = [
        _alone(change, whole_us)
        for change in others
        if change not in advice.waterfall and (change.saved_us or is_lead(change))
    ]
    return bars + rest[: max(_MOST_ROWS - len(bars), 1)]


def _saving(change: Change, from_us: float, to_us: float) -> _Bar:
    series = f"saved in a {change.evidence}"
    return _Bar(capitalised(change.action), series, from_us, to_us, f"<b>−{duration(to_us - from_us)}</b>")


def _alone(change: Change, whole_us: float) -> _Bar:
    if change.saved_us:
        bar = _saving(change, max(whole_us - change.saved_us, 0), whole_us)
        is_gpu_time = change.scope not in ("", GEMM_TIME)
        return bar._replace(words=f"{bar.words} {'of GPU time' if is_gpu_time else 'by itself'}")
    stake_us = min(change.at_stake_us, whole_us)
    words = f"acts on <b>{duration(stake_us)}</b>"
    return _Bar(capitalised(change.action), "at stake, not measured", 0, stake_us, words)


def _same_precision(trials: Trials | None, whole_us: float) -> list[_Bar]:
    if not (trials and (same := trials.same_precision) and same.after and same != trials.everything):
        return []
    time_us = 1000 * same.after.ms
    words = f"<b>{duration(time_us)}</b> · {_gain(whole_us, time_us)}"
    return [_Bar("With the precision unchanged", "time", 0, time_us, words)]


def _gain(before_us: float, after_us: float) -> str:
    return f"{before_us / max(after_us, 0.001):.2f}×"


def _beside(bar: _Bar, longest_us: float, unit_us: float) -> dict[str, object]:
    """Where the words have room: before the bar, after it, or on it."""
    before, after = bar.from_us / longest_us, 1 - bar.to_us / longest_us
    if before >= 0.45 or (before > after and before + after > 0.55):
        return {"x": bar.from_us / unit_us, "xanchor": "right", "xshift": -4}
    if before + after > 0.55:
        return {"x": bar.to_us / unit_us, "xanchor": "left", "xshift": 4}
    # In a narrow chart the words are longer than the bar, and must not end up white on the page's white.
    colour = _STYLES[bar.series]["color"]
    ink = {"font_color": "white" if colour == _SLATE else "#1F2430", "bgcolor": colour, "borderpad": 0}
    return {"x": bar.to_us / unit_us, "xanchor": "right", "xshift": -4} | ink


def _notes(advice: Advice, bars: list[_Bar]) -> list[str]:
    meanings = {
        "saved in a trial": "A trial times the running program with a change, on top of those above it",
        "saved in a replay": "A replay times the program's GEMMs alone, with and without a change",
        "at stake, not measured": "At stake is the time that a change acts on, which is more than it saves",
    }
    conditions = [f"{change.title}: {change.condition}" for change in advice.changes if change.condition]
    trials = advice.spec.trials or Trials()
    if trials.everything and trials.everything.total_output_change:
        moved = trial_text.moved(trials.everything)
        conditions.append(f"Together they move the model's outputs by {moved}, relative to their norm")
    if (same := trials.same_precision) and same != trials.everything:
        conditions.append(f"With the precision unchanged: {trial_text.titles(trials, same)}")
    return [note for series, note in meanings.items() if any(bar.series == series for bar in bars)] + conditions


def is_lead(change: Change) -> bool:
    return change.evidence == "none" and change.at_stake_us > 0 and not change.is_limit and change.kind != "nothing"


def _has_steps(advice: Advice) -> bool:
    return bool(advice.account and advice.account.steps.repeats)
