"""The Runs page's comparison: of two runs, or of more against their median."""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import streamlit as st

from dashboard import answer, downloads, listing, settings, widgets
from dashboard.answer import Answer
from dashboard.screen import Screen
from dashboard.tabs import open_tab
from dashboard.text import plain, sentence
from gemmscope.core.base import Refusal
from gemmscope.core.drift import DRIFT
from gemmscope.core.run import Run
from gemmscope.present import spreadsheet
from gemmscope.present.exported import consistent
from gemmscope.questions.compare import figures, fleet, matching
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
        more = _choose_more(labels, (a, b))
        meaning = "Changes up to this many percent always count as noise."
        noise = widgets.number("Noise (%)", "noise", 100 * DRIFT, (0.0, 1000.0), step=0.5, format="%.1f", help=meaning)
    shipped = {entry.id: entry.card for entry in recorded}
    if cards := [f"{side} on {shipped[run_id]}" for side, run_id in (("A", a), ("B", b)) if run_id in shipped]:
        screen.source.badge(plain(f"Recorded example: {', '.join(cards)}"), icon=":material/history:", color="orange")
    if ignored := settings.ignored():
        screen.notices.warning(sentence(f"The address asks for {', '.join(ignored)}, which is not offered here"))
    try:
        with consistent("show the comparison"):
            _draw(screen, [a, b, *more], noise)
    except Refusal as error:
        screen.notices.error(sentence(f"No comparison: {error}"))


def _choose(side: str, labels: dict[str, str], asked: str, example: str | None) -> str:
    unknown = {asked: f"{asked:.60}"} if asked and asked not in labels else {}
    chosen = widgets.choice(_SIDES[side], side, unknown | labels, example)
    # The closed list cuts a label short.
    st.caption(plain(labels.get(chosen, "")))
    return chosen


def _choose_more(labels: dict[str, str], pair: Sequence[str]) -> list[str]:
    meaning = "With three or more runs, each is judged against their median, and none is the baseline."
    return [run_id for run_id in widgets.several("More runs", "more", labels, [], help=meaning) if run_id not in pair]


def _example(recorded: Sequence[saved.Entry]) -> dict[str, str]:
    """One sweep that was recorded on two GPUs."""
    ids = {entry.id for entry in recorded}
    pairs = ((name, f"{name.removesuffix('-h100')}-h200") for name in sorted(ids) if name.startswith("sweep-"))
    return next(({"a": a, "b": b} for a, b in pairs if b in ids), {})


def _draw(screen: Screen, ids: Sequence[str], noise: float) -> None:
    runs = [*map(saved.load, ids)]
    if len(runs) == 2:
        pair = matching.compare(runs[0], runs[1], noise / 100)
        summary, table, details = figures.summary(pair), partial(figures.table, pair), partial(_differences, pair)
    else:
        many = matching.compare_fleet(dict(zip(_names(ids, runs), runs, strict=True)), noise / 100)
        summary, table = fleet.summary(many), partial(fleet.table, many)
        details = partial(_unusual, summary.findings)
    flags = ["--noise", f"{noise:g}"] if noise != 100 * DRIFT else []
    summary = replace(summary, command=shlex.join(["gemmscope", "compare", *ids, *flags]))
    revision = f"{ids} {open_tab()}"
    answer.show(screen, answer.places(screen), Answer(summary), revision, details=details)
    with screen.sharing, st.popover("Export", key="export"), st.container(gap=None):
        downloads.button("Report (HTML)", "comparison.html", lambda: report.of_summary(summary).encode())
        downloads.button("Table (CSV)", "comparison.csv", lambda: spreadsheet.to_download(table()))


def _names(ids: Sequence[str], runs: Sequence[Run]) -> list[str]:
    """A run's own name where no other has it, and else its id."""
    names = [run.name for run in runs]
    return [name if name and names.count(name) == 1 else run_id for run_id, name in zip(ids, names, strict=True)]


def _unusual(findings: Sequence[str]) -> None:
    st.markdown("  \n".join(map(plain, findings)) or "The conditions of the runs are the same.")


def _differences(comparison: Comparison) -> None:
    conditions = figures.conditions_table(comparison).rename(columns={"condition": "What differs"})
    if conditions.empty:
        st.markdown("The conditions of the two runs are the same.")
    else:
        st.dataframe(conditions, hide_index=True)
