"""The Monitor page. It reads NVML in the server, and never asks for the worker or a GPU's lock."""

import time

import streamlit as st
from streamlit import runtime
from streamlit.runtime.scriptrunner import get_script_run_ctx

from dashboard import answer, chart, page, saved, sharing, widgets
from dashboard.answer import Answer
from dashboard.screen import Screen, lay_out
from dashboard.tabs import open_tab
from dashboard.text import plain, sentence
from gemmscope.core.base import MeasurementError
from gemmscope.questions.monitor import figures
from gemmscope.questions.monitor.shared import WINDOW_SECONDS, SharedWatcher
from gemmscope.questions.monitor.spec import MonitorRun
from gemmscope.questions.monitor.watching import Watcher
from gemmscope.runs import store

_WINDOWS = {10: "10 s", 30: "30 s", 120: "2 min", WINDOW_SECONDS: f"{WINDOW_SECONDS // 60} min"}
_REDRAW_SECONDS = 1.0
_HOW_TO_SELECT = "Drag across the chart for the verdict on a stretch."
_shared = SharedWatcher()


def show() -> None:
    screen = lay_out(figures.QUESTION)
    if saved.follow_link(screen):
        leave()
        return
    if watcher := _chosen_watcher():
        _live(screen, watcher)
        return
    leave()
    with st.sidebar:
        run = page.pick_by_title(runs) if (runs := store.recorded("monitor")) else None
    if isinstance(run, MonitorRun):
        screen.say_recorded(run)
        _draw(screen, run, f"{run.created}")
    else:
        screen.notices.info("There is no recorded run of this question.")


def leave() -> None:
    _shared.leave(_tab())


def _tab() -> str:
    context = get_script_run_ctx()
    return context.session_id if context else ""


def _join() -> Watcher:
    tab = _tab()
    return _shared.join(tab, lambda: not runtime.exists() or bool(runtime.get_instance().is_active_session(tab)))


def _chosen_watcher() -> Watcher | None:
    """None stands for the recorded runs."""
    place = st.sidebar.empty()
    with place:
        sources = {"live": "This box's GPUs", "recorded": "Recorded runs"}
        if widgets.choice("Source", "source", sources, label_visibility="collapsed") == "recorded":
            return None
    try:
        return _join()
    except MeasurementError as error:
        place.expander("No GPU here: why?").markdown(sentence(f"gemmscope {error}"))
        return None


def _live(screen: Screen, watcher: Watcher) -> None:
    with st.sidebar:
        seconds = widgets.radio("Show the last", "last", _WINDOWS, 120)
    run = watcher.run()
    screen.source.badge(plain(f"Watching: {run.conditions.card.name}"), icon=":material/memory:", color="green")
    held = False
    if run.results:
        end_s = run.results[0].span[1]
        held = _draw(screen, run.between(end_s - seconds, end_s), f"{id(watcher)} {seconds}")
    drawn_at = time.monotonic()

    @st.fragment(run_every=_REDRAW_SECONDS if run.results else _REDRAW_SECONDS / 4)
    def tick() -> None:
        if time.monotonic() < drawn_at + _REDRAW_SECONDS / 8:
            return
        if not held:
            st.rerun()
        _join()

    with st.container(key="unseen-monitor"):
        tick()


def _draw(screen: Screen, run: MonitorRun, source: str) -> bool:
    """Returns whether a stretch is selected. The verdict, the picture and the exports are then of that stretch."""
    labels = {watched.label: watched.label for watched in run.results}
    with st.sidebar:
        gpu = widgets.choice("Draw", "gpu", {"": "The odd one out, or the busiest"} | labels) if len(labels) > 1 else ""
    revision = f"{source} {open_tab()}"
    if zoom := chart.zoom(revision):
        # It is held as it was when it was selected, since the live window moves on.
        run = st.session_state.setdefault("monitor-held", run).between(*zoom)
        start_s, end_s = run.results[0].span
        screen.status.caption(f"From {start_s:,.1f} to {end_s:,.1f} s. Double-click the chart to go back.")
    else:
        st.session_state.pop("monitor-held", None)
        screen.status.caption(_HOW_TO_SELECT)
    shown = Answer(figures.summary(run, gpu=gpu), {figures.CHART})
    answer.show(screen, answer.places(screen), shown, revision)
    sharing.offer(screen, run)
    return bool(zoom)
