"""A run on the page, wherever it comes from."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import streamlit as st

from dashboard import answer, chart, settings, sharing, views
from dashboard.answer import Answer
from dashboard.screen import Screen
from dashboard.tabs import Tab, open_tab
from dashboard.text import sentence
from gemmscope import catalog
from gemmscope.core.run import Run
from gemmscope.present.summary import Summary

Origin = Literal["measuring", "measured", "recorded", "saved"]
"""With "measuring", more points may follow."""

_MOST_FAILURES_SHOWN = 5


def show(
    screen: Screen,
    run: Run,
    origin: Origin,
    *,
    before: Sequence[Tab] = (),
    tabs: Sequence[Tab] = (),
    summarise: Callable[..., Summary] | None = None,
    **options: Any,
) -> None:
    """`options` go to the question's summary, or to `summarise`, with those that its view's controls give."""
    if not run.results:
        for failure in run.failures[:_MOST_FAILURES_SHOWN]:
            screen.answer.error(sentence(f"{failure.subject}: {failure.message}"))
        return
    view, where, tab = views.of(run), answer.places(screen), open_tab()
    with where.options, settings.noting() as look:
        chosen = view.options(run, tab)
    # A zoom is kept while the axes mean the same, as they do from one Live frame to the next.
    which = run.created if origin in ("recorded", "saved") else ""
    revision = f"{run.command} {which} {tab} {chosen} {getattr(run.results[0], 'scale', '')}"
    zoom = chart.zoom(revision) if view.zoomable else None
    options |= chosen | ({"zoom": zoom} if view.zoomable else {})
    cached = st.session_state.get("answer-cache")
    if not cached or cached[0] is not run or cached[1] != options:
        summary = (summarise or catalog.figures_for(run).summary)(run, **options)
        cached = st.session_state["answer-cache"] = run, options, Answer(summary, view.zoomable)
    failures = [Tab("failures", f"No result ({len(run.failures)})", lambda: _failures(run))] if run.failures else []
    answer.show(screen, where, cached[2], revision, before=before, tabs=[*view.tabs(run), *tabs, *failures])
    sharing.offer(screen, view.zoomed(run, zoom) if zoom else run, look | ({} if tab == "main" else {"tab": [tab]}))


def _failures(run: Run) -> None:
    st.dataframe([{"What": failure.subject, "Why": failure.message} for failure in run.failures], hide_index=True)
