"""The Trace page. It opens traces, and runs none of their code."""

import math
import threading

import streamlit as st

from dashboard import gpus, listing, measuring, results, saved, settings, uploads, widgets
from dashboard.measuring import Request
from dashboard.screen import Screen, lay_out
from dashboard.text import plain, sentence
from gemmscope.core.base import Refusal
from gemmscope.core.run import Run
from gemmscope.program.advise import figures as advise
from gemmscope.program.advise.picture import QUESTION
from gemmscope.program.advise.spec import AdviseRun, AdviseSpec
from gemmscope.program.read import files
from gemmscope.program.trace.processes import of_process
from gemmscope.program.trace.spec import TraceRun
from gemmscope.runs import saved as saved_runs

# A reload starts a new session, so the last uploads are held here, under the id that the address gives.
_UPLOADS: dict[str, Run | str] = {}
_UPLOADS_LOCK, _MOST_UPLOADS = threading.Lock(), 4


def show() -> None:
    screen = lay_out(QUESTION)
    if saved.follow_link(screen):
        return
    try:
        with st.sidebar:
            run = _choose(screen)
    except Refusal as error:
        measuring.drop("advise")
        screen.notices.error(sentence(f"No trace to show: {error}"))
        return
    if not (isinstance(run, TraceRun) and _replay(screen, run)):
        saved.show(screen, run)


def _choose(screen: Screen) -> Run:
    """The uploaded trace, else one of the user's, newest first, or a recorded example."""
    examples = sorted(
        listing.recorded(), key=lambda entry: (entry.experiment != "advise", "--try" not in entry.command)
    )
    traces = [entry for entry in listing.saved(screen) + examples if entry.experiment in ("trace", "advise")]
    labels = listing.labels(listing.distinct(traces))
    usual, asked = next(iter(labels), ""), settings.peek("trace")
    if asked not in labels and (asked or not labels):
        labels = {asked: f"{asked:.60}"} | labels
    place = st.container()
    label = "Or a run file or PyTorch profiler trace"
    upload = uploads.chooser(label, "trace", type=["json", "gz", "zst"], help=files.LIMITS)
    st.caption("`gemmscope advise train.py` puts your program here, and measures what each change saves.")
    st.caption("`gemmscope trace train.py` only records it.")
    with place:
        uploaded = _in_address(upload)
        if uploaded and not upload:
            st.button("Close the uploaded trace", on_click=lambda: settings.put(upload=None), icon=":material/close:")
        run = (
            _read_once(uploaded, upload)
            if uploaded
            else saved_runs.load(widgets.choice("Trace", "trace", labels, usual))
        )
        if not isinstance(run, TraceRun | AdviseRun):
            raise Refusal(f"that is a run of {run.experiment}, which the Runs page opens")
        traced = advise.traced(run)
        return (_one_process(traced) if traced and traced.results else None) or run


def _one_process(run: TraceRun) -> TraceRun | None:
    """None where all are shown."""
    names = {str(index): process.name for index, process in enumerate(run.results[0].processes)}
    if len(names) < 2 or not (chosen := widgets.choice("Process", "process", {"": "All"} | names)):
        return None
    cached = st.session_state.get("trace-process")
    if not cached or cached[0] is not run or cached[1] != chosen:
        cached = st.session_state["trace-process"] = run, chosen, of_process(run, int(chosen))
    return cached[2]


def _replay(screen: Screen, run: TraceRun) -> bool:
    """Offer to measure the trace's GEMMs and their remedies on this GPU. Returns whether that result is shown."""
    if not (run.results and run.results[0].gemms):
        measuring.drop("advise")
        return False
    if not (search := gpus.search()).done():
        gpus.redraw_when_found(search)
        return False
    if not (queue := gpus.choose(search.result())):
        return False
    spec = AdviseSpec.of_trace(run)
    if (slot := measuring.slot_of("advise")) and slot.shown and slot.shown.spec != spec:
        slot.shown = None
    request = Request(spec, math.inf, invitation="Run replays these GEMMs here, and measures what each change saves.")
    if measuring.follow(screen, "advise", queue, request, results.show):
        screen.source.badge(plain(f"Replayed here: {queue.card.name}"), icon=":material/memory:", color="green")
        return True
    return False


def _in_address(upload: uploads.Upload | None) -> str:
    """The id of the upload to show, which outlasts a reload. Empty where there is none."""
    now = upload.id if upload else None
    if now or st.session_state.get("trace-upload"):
        settings.put(upload=now)
    st.session_state["trace-upload"] = now
    return settings.get("upload")


def _read_once(upload_id: str, upload: uploads.Upload | None) -> Run:
    outcome = _UPLOADS.get(upload_id)
    if outcome is None and upload:
        try:
            with st.spinner("Reading"):
                outcome = files.read_trace(upload.content, upload.name)
        except Refusal as error:
            outcome = str(error)
        with _UPLOADS_LOCK:
            _UPLOADS[upload_id] = outcome
            for oldest in list(_UPLOADS)[:-_MOST_UPLOADS]:
                del _UPLOADS[oldest]
    if outcome is None:
        raise Refusal("the server no longer holds the uploaded trace: upload it again")
    if isinstance(outcome, str):
        raise Refusal(outcome)
    return outcome
