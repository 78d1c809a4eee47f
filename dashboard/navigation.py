"""The list of pages."""

import streamlit as st

from dashboard import gpus, server
from dashboard.browser import WEB_DIR

_STARTING = "Starting gemmscope, which measures how GEMMs really run on a GPU's tensor cores and CUDA cores."


def show() -> None:
    """Streamlit calls this for every drawing of a page."""
    # Streamlit would fetch one of its own icons from the internet.
    st.set_page_config(page_title="gemmscope", page_icon=WEB_DIR / "icon.svg", layout="wide", initial_sidebar_state=330)
    # The worker starts while pandas and Plotly load.
    gpus.search()
    with st.spinner(_STARTING):
        from dashboard import experts, modes, monitor, overlap, page, pipes, runs, shuffle, throughput, trace, urgent
    pages = [
        st.Page(overlap.show, title="Overlap", url_path="overlap", default=True),
        st.Page(monitor.show, title="Monitor", url_path="monitor"),
        st.Page(throughput.show, title="Throughput", url_path="throughput"),
        st.Page(modes.show, title="Math modes", url_path="modes"),
        st.Page(trace.show, title="Trace", url_path="trace"),
        st.Page(experts.show, title="Experts", url_path="experts"),
        st.Page(urgent.show, title="Urgent kernel", url_path="urgent"),
        st.Page(pipes.show, title="Pipes", url_path="pipes"),
        st.Page(shuffle.show, title="Shuffle", url_path="shuffle"),
        st.Page(runs.show, title="Runs", url_path="runs"),
    ]
    current = st.navigation(pages, position="top")
    if current.url_path != "monitor":
        monitor.leave()
    page.run(current.run, current.url_path, {other.url_path: other for other in pages})
    server.hand_over()
