"""A run from a file on a page: the one that `?run=` names, or any other that may have been edited."""

import streamlit as st

from dashboard import results, settings, sharing
from dashboard.screen import Screen
from dashboard.text import plain, sentence
from gemmscope import catalog
from gemmscope.core.base import Refusal
from gemmscope.core.run import Run
from gemmscope.present.exported import consistent
from gemmscope.runs import saved


def follow_link(screen: Screen) -> bool:
    """Show the run that the address names, if it names one."""
    run_id = settings.get("run")
    if not run_id:
        return False
    st.sidebar.button("Close this run", icon=":material/arrow_back:", on_click=lambda: settings.put(run=None, tab=None))
    try:
        run = saved.load(run_id)
    except Refusal as error:
        screen.notices.error(sentence(f"This link does not open: {error}"))
        return True
    st.sidebar.markdown(f"**{plain(run.name or 'A saved run')}**. Nothing is measured now.")
    show(screen, run)
    return True


def show(screen: Screen, run: Run) -> None:
    """Where the run contradicts itself, say so and show what is left: its numbers and its file."""
    screen.say_recorded(run)
    if not run.complete:
        screen.notices.warning("This run was stopped before it finished.")
    try:
        with consistent("show all of this run"):
            results.show(screen, run, "saved")
    except Refusal as error:
        screen.notices.error(sentence(f"gemmscope {error}"))
        try:
            with consistent("make its table"):
                screen.answer.dataframe(catalog.figures_for(run).table(run), hide_index=True)
        except Refusal:
            screen.answer.json(run.safe().model_dump_json(exclude_none=True), expanded=1)
        sharing.offer(screen, run)
