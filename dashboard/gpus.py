"""This machine's GPUs. They are looked for in the background, so that a page need not wait for the worker."""

import threading
from concurrent.futures import Future, wait

import streamlit as st

from dashboard import widgets
from dashboard.text import plain
from gemmscope.doctor.checks import Finding, NoGpu, open_gpus
from gemmscope.runner.gpu_queue import GpuQueue

_guard = threading.Lock()
_search: Future[list[GpuQueue] | Finding] | None = None


def search() -> Future[list[GpuQueue] | Finding]:
    """Starts it, once for all tabs."""
    global _search
    with _guard:
        if _search is None:
            _search = Future()
            threading.Thread(target=_find, args=(_search,), name="find-gpus", daemon=True).start()
        return _search


def forget() -> None:
    global _search
    _search = None


def choose(found: list[GpuQueue] | Finding) -> GpuQueue | None:
    """The sidebar's choice of a GPU. None stands for the recorded runs."""
    if isinstance(found, Finding):
        with st.sidebar.expander("No GPU here: why?"):
            st.markdown(f"**{found.part}:** {plain(found.detail)}.\n\nTo fix it, {found.remedy}.")
            st.button("Look again", on_click=forget)
        return None
    queues = {f"gpu{queue.index}": queue for queue in found}
    labels = {name: f"GPU {queue.index}: {queue.card.name}" for name, queue in queues.items()}
    with st.sidebar:
        chosen = widgets.choice(
            "Source", "source", labels | {"recorded": "Recorded runs"}, label_visibility="collapsed"
        )
    return queues.get(chosen)


def redraw_when_found(pending: Future[list[GpuQueue] | Finding]) -> None:
    drawn = False

    @st.fragment(run_every=0.1)
    def watch() -> None:
        if drawn and wait([pending], timeout=0.5).done:
            st.rerun()

    watch()
    drawn = True


def _find(found: Future[list[GpuQueue] | Finding]) -> None:
    try:
        found.set_result(open_gpus())
    except NoGpu as error:
        found.set_result(error.finding)
    except Exception as error:
        found.set_exception(error)
