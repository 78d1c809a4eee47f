"""The Trace page. It opens traces, and runs no code."""

import streamlit as st

from dashboard import chart, page, results, saved
from dashboard.controls import IN_URL
from dashboard.results import plain
from gemmscope import kept, store
from gemmscope.model.base import Refusal
from gemmscope.model.run import Run
from gemmscope.paths import RECORDED_DIR

_HOW = """gemmscope trace script.py [args]

# or, in a script or notebook:
with gemmscope.trace() as run:
    ...
print(run)"""


def show() -> None:
    page.heading("Which kernels of my program used tensor cores, and which overlapped?")
    if saved.follow_link("trace", _draw):
        return
    try:
        with st.sidebar:
            st.caption("Record a trace on the GPU box, and it appears here:")
            st.code(_HOW, language="python")
            run = _choose()
    except Refusal as error:
        st.error(plain(f"No trace to show: {error}."))
        return
    where = plain(f"{run.conditions.card.name} on {run.created:%Y-%m-%d}")
    st.info(f"**Recorded** on an {where}. This page runs no code.", icon=":material/history:")
    saved.show(run, _draw)


def _choose() -> Run:
    """The uploaded trace, else one of the user's, newest first, or a recorded example."""
    try:
        own = kept.entries()
    except Refusal as error:
        st.warning(plain(f"gemmscope {error}."))
        own = []
    entries = {entry.id: entry for entry in own + kept.entries(RECORDED_DIR) if entry.experiment == "trace"}
    chosen = st.selectbox("Trace", list(entries), key="trace", **IN_URL)
    if chosen:
        st.caption(plain(entries[chosen].name or entries[chosen].command))
    if file := st.file_uploader("Or open a run file", type="json"):
        if st.session_state.get("trace-upload", ("",))[0] != file.file_id:
            st.session_state["trace-upload"] = file.file_id, store.loads(file.getvalue())
        run = st.session_state["trace-upload"][1]
    elif chosen:
        run = kept.load(chosen)
    else:
        raise Refusal("none has been recorded yet")
    if run.experiment != "trace":
        raise Refusal(f"that is a run of {run.experiment}, which the Runs page opens")
    return run


def _draw(run: Run) -> None:
    meaning = "Leave out the long gaps in which no kernel ran, such as start-up and compiling."
    cut_idle = st.sidebar.toggle("Cut idle gaps", True, key="cut", help=meaning, **IN_URL)
    if results.headline(run):
        results.charts(run, report_zoom=["timeline"], zoom=_zoom(run, cut_idle), cut_idle=cut_idle)
    results.detail(run)


def _zoom(run: Run, cut_idle: bool) -> tuple[float, float] | None:
    """The chart keeps reporting its last zoom, even one that was made on another trace or axis."""
    zoom = chart.zoom_of("trace-timeline")
    if st.session_state.get("trace-axis", (None,))[0] != (run.created, cut_idle):
        st.session_state["trace-axis"] = (run.created, cut_idle), zoom
    return None if zoom == st.session_state["trace-axis"][1] else zoom
