"""A run's files, and saving it, which gives it a link."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from threading import Thread
from urllib.parse import urlencode, urljoin

import streamlit as st

from dashboard import downloads
from dashboard.screen import Screen
from dashboard.text import sentence
from gemmscope import catalog
from gemmscope.core.base import Refusal
from gemmscope.core.run import Run
from gemmscope.present import spreadsheet
from gemmscope.present.exported import consistent
from gemmscope.runner.job import Job
from gemmscope.runs import perfetto, report, saved, store

_PAGES = {
    "overlap": "",
    "experts": "experts",
    "monitor": "monitor",
    "sweep": "throughput",
    "shapes": "throughput",
    "modes": "modes",
    "pipes": "pipes",
    "shuffle": "shuffle",
    "urgent": "urgent",
    "trace": "trace",
    "advise": "trace",
}
"""Where a link opens a run. The Runs page shows those of any other experiment."""


def save_when_ended(job: Job) -> Future[str]:
    """Save what the job measures, finished or not, even after its tab has closed. The result is what went wrong."""
    problem: Future[str] = Future()

    def wait_and_save() -> None:
        job.wait()
        problem.set_result(_save(job.run) if job.run and job.run.results else "")

    Thread(target=wait_and_save, name="save-run", daemon=True).start()
    return problem


def offer(screen: Screen, run: Run, look: Mapping[str, Sequence[str]] | None = None) -> None:
    """`look` is the settings by which a link shows the run as it is shown now."""
    run_id = _id_of(run)
    with screen.sharing, st.popover("Export", key="export"), st.container(gap=None):
        downloads.button("Run (JSON)", f"{run_id}.json", lambda: store.dumps(run))
        downloads.button("Report (HTML)", f"{run_id}.html", lambda: report.of_run(run).html.encode())
        downloads.button("Table (CSV)", f"{run_id}.csv", lambda: _csv(run))
        if perfetto.has_timeline(run):
            downloads.button("Timeline (Perfetto)", f"{run_id}.perfetto.json", lambda: perfetto.to_trace(run).encode())
        if saved.has(run_id):
            st.caption("This run is saved. The link that opens it without measuring:")
            st.code(_link(run_id, run.experiment, look), language=None, wrap_lines=True)
        else:
            label = "Save to Runs, and get a link"
            st.button(label, "save", on_click=_save_now, args=(run,), icon=":material/bookmark_add:", type="tertiary")
            # Under Live the next frame has taken the saved one's place already.
            spec, last_id = st.session_state.get("last-saved", (None, ""))
            if spec == run.spec and saved.has(last_id):
                st.caption("The link to the one that you saved last:")
                st.code(_link(last_id, run.experiment, look), language=None, wrap_lines=True)
    if outcome := st.session_state.pop("save-outcome", ""):
        st.toast(sentence(outcome))


def _csv(run: Run) -> bytes:
    with consistent("make this run's table"):
        return spreadsheet.to_download(catalog.figures_for(run).table(run))


def _link(run_id: str, experiment: str, look: Mapping[str, Sequence[str]] | None) -> str:
    query = urlencode({"run": run_id, **(look or {})}, doseq=True)
    base = st.get_option("server.baseUrlPath").strip("/")
    path = "/".join(filter(None, [base, _PAGES.get(experiment, "runs")]))
    return f"{urljoin(st.context.url or '', f'/{path}')}?{query}"


def _save(run: Run) -> str:
    """Returns what went wrong, if anything did."""
    try:
        saved.keep(run)
    except Refusal as error:
        return f"This run is not saved, but you can export it: gemmscope {error}"
    return ""


def _save_now(run: Run) -> None:
    st.session_state["save-outcome"] = _save(run) or "Saved on the Runs page"
    st.session_state["last-saved"] = run.spec, saved.id_of(run)


def _id_of(run: Run) -> str:
    # It takes a pass over every sample, and a page is drawn many times.
    if st.session_state.get("run-id", (None,))[0] is not run:
        st.session_state["run-id"] = run, saved.id_of(run)
    return st.session_state["run-id"][1]
