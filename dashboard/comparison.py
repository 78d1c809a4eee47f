"""The Runs page's comparison of two runs."""

import shlex
from collections.abc import Sequence
from dataclasses import replace

import streamlit as st

from dashboard import answer, downloads, listing, settings, widgets
from dashboard.answer import Answer
from dashboard.screen import Screen
from dashboard.text import plain, sentence
from gemmscope.core.base import Refusal
from gemmscope.core.drift import DRIFT
from gemmscope.present import spreadsheet
from gemmscope.present.exported import consistent
from gemmscope.questions.compare import figures, matching
from gemmscope.questions.compare.verdict import Comparison
from gemmscope.runs import report, saved

_SIDES = {"a": "Run A, the baseline", "b": "Run B"}


def show(screen: Screen, own: Sequence[saved.Entry]) -> None:
    recorded = listing.recorded()
    entries = [*own, *recorded]
    labels = listing.labels(listing.distinct(entries))
    asked = {side: settings.peek(side) for side in _SIDES}
    # An address may name a second file of a run that is listed already.
    labels |= listing.labels([entry for entry in entries if entry.id in asked.values() and not entry.problem])
    example = _example(recorded)
    with st.sidebar:
        a, b = (_choose(side, labels, asked[side], example.get(side)) for side in _SIDES)
        meaning = "Changes up to this many percent always count as noise."
        noise = widgets.number("Noise (%)", "noise", 100 * DRIFT, (0.0, 1000.0), step=0.5, format="%.1f", help=meaning)
    shipped = {entry.id: entry.card for entry in recorded}
    if cards := [f"{side} on {shipped[run_id]}" for side, run_id in (("A", a), ("B", b)) if run_id in shipped]:
        screen.source.badge(plain(f"Recorded example: {', '.join(cards)}"), icon=":material/history:", color="orange")
    try:
        with consistent("show the comparison"):
            _draw(screen, a, b, noise)
    except Refusal as error:
        screen.notices.error(sentence(f"No comparison: {error}"))


def _choose(side: str, labels: dict[str, str], asked: str, example: str | None) -> str:
    unknown = {asked: f"{asked:.60}"} if asked and asked not in labels else {}
    chosen = widgets.choice(_SIDES[side], side, unknown | labels, example)
    # The closed list cuts a label short.
    st.caption(plain(labels.get(chosen, "")))
    return chosen


def _example(recorded: Sequence[saved.Entry]) -> dict[str, str]:
    """One sweep that was recorded on two GPUs."""
    ids = {entry.id for entry in recorded}
    pairs = ((name, f"{name.removesuffix('-h100')}-h200") for name in sorted(ids) if name.startswith("sweep-"))
    return next(({"a": a, "b": b} for a, b in pairs if b in ids), {})


def _draw(screen: Screen, a: str, b: str, noise: float) -> None:
    comparison = matching.compare(saved.load(a), saved.load(b), noise / 100)
    flags = ["--noise", f"{noise:g}"] if noise != 100 * DRIFT else []
    summary = replace(figures.summary(comparison), command=shlex.join(["gemmscope", "compare", a, b, *flags]))
    revision = f"{a} {b} {answer.open_tab()}"
    answer.show(screen, answer.places(screen), Answer(summary), revision, details=lambda: _differences(comparison))
    with screen.sharing, st.popover("Export", key="export"), st.container(gap=None):
        downloads.button("Report (HTML)", "comparison.html", lambda: report.of_summary(summary).encode())
        downloads.button("Table (CSV)", "comparison.csv", lambda: spreadsheet.to_download(figures.table(comparison)))


def _differences(comparison: Comparison) -> None:
    conditions = figures.conditions_table(comparison).rename(columns={"condition": "What differs"})
    if conditions.empty:
        st.markdown("The conditions of the two runs are the same.")
    else:
        st.dataframe(conditions, hide_index=True)
