"""Running a page's spec: by itself when that is quick, else with Run, and always with Stop."""

import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from dataclasses import dataclass, replace

import streamlit as st

from dashboard import settings, sharing
from dashboard.results import Origin
from dashboard.screen import Screen
from dashboard.text import plain, sentence
from gemmscope.core.conditions import Card, Method
from gemmscope.core.gemm import Gemm
from gemmscope.core.peaks import rough_seconds
from gemmscope.core.run import Run, Spec
from gemmscope.runner.gpu_queue import GpuQueue
from gemmscope.runner.job import Job

QUICK_SECONDS = 6
_POLL_SECONDS = 0.1
# A first result that comes this soon is waited for, which saves drawing the previous one again.
_FIRST_RESULT_SECONDS = 0.5
_BETWEEN_DRAWINGS_SECONDS = 0.3
# Replacing the worker costs seconds, so a stale point gets longer to end than one that Stop was pressed on.
_STALE_GRACE_SECONDS = 4


@dataclass(frozen=True)
class Request:
    spec: Spec
    seconds: float
    """A rough guess, which decides whether it starts by itself."""
    live: bool = False
    """Measure again whenever it ends. The page asks for each frame, so Live ends when its tab closes."""
    invitation: str = ""
    """What to say while it waits for Run, in place of the guess."""
    version: bytes | None = None
    """Of the user's file, where the spec uses it. A new one is measured again."""


@dataclass
class Slot:
    """One tab's work on one question."""

    queue: GpuQueue
    job: Job | None = None
    version: bytes | None = None
    shown: Run | None = None
    """It stays on the page until the next job has something to show."""
    shown_at: float = 0
    previous: Run | None = None
    """The same spec under the last version of the user's file that gave results."""
    saving: Future[str] | None = None
    """Set for a job that the user started or stopped."""

    def start(self, request: Request) -> None:
        if self.shown is None or self.shown.spec != request.spec:
            self.previous = None
        elif self.version != request.version and self.shown.complete and _no_more_failures(self.shown, self.previous):
            self.previous = self.shown
        self.drop()
        self.job, self.version = self.queue.submit(request.spec), request.version

    def drop(self) -> None:
        job, self.job, self.saving = self.job, None, None
        if job and job.active:
            self.queue.stop(job, _STALE_GRACE_SECONDS)

    def save(self) -> None:
        if self.job and not self.saving:
            self.saving = sharing.save_when_ended(self.job)

    def catch_up(self) -> None:
        run = self.job.run if self.job else None
        # Only a refusal or a failure replaces a result with none.
        if run and run is not self.shown and (run.results or (run.failures and run.complete)):
            self.shown, self.shown_at = run, time.monotonic()


def _no_more_failures(run: Run, other: Run | None) -> bool:
    return other is None or len(run.failures) <= len(other.failures)


def slot_of(experiment: str) -> Slot | None:
    return st.session_state.get(f"slot-{experiment}")


def drop(experiment: str) -> None:
    """Stop this tab's work on a question, when the page no longer shows its Stop button."""
    if (slot := slot_of(experiment)) and slot.job and slot.job.active:
        slot.drop()


def allow(experiment: str) -> None:
    """Let the next request start by itself however long it takes, because the user has asked for its view."""
    st.session_state[f"allow-{experiment}"] = True


def is_run_pressed(experiment: str) -> bool:
    """For a page's controls, which are drawn before `follow` acts on it."""
    return f"run-{experiment}" in st.session_state


def _press_run(experiment: str) -> None:
    st.session_state[f"run-{experiment}"] = True


def follow(
    screen: Screen, experiment: str, queue: GpuQueue, request: Request, draw: Callable[[Screen, Run, Origin], None]
) -> bool:
    """Returns whether there is a run to show."""
    slot = slot_of(experiment)
    if slot is None or slot.queue is not queue:
        drop(experiment)
        slot = st.session_state[f"slot-{experiment}"] = Slot(queue)
    if st.session_state.pop(f"allow-{experiment}", False):
        request = replace(request, seconds=0)
    _advance(slot, request, run_pressed=st.session_state.pop(f"run-{experiment}", False))
    job = slot.job
    active = job is not None and job.active
    seen = job.run if job else None
    slot.catch_up()
    with screen.actions:
        st.button(
            "Run", "run", type="primary", disabled=active or request.live, on_click=_press_run, args=(experiment,)
        )
        st.button("Stop", "stop", disabled=not (active or request.live), on_click=_stop, args=(slot,))
    if job and job.error:
        screen.notices.error(sentence(f"Nothing more could be measured: {job.error}"))
    if not active and slot.saving and (problem := slot.saving.result()):
        screen.notices.warning(sentence(problem))
    if request.version and slot.shown and slot.shown.results and (failures := slot.shown.failures):
        # Whoever edits a kernel needs the reason at once, not in a tab.
        screen.notices.error(sentence(f"{failures[0].subject}: {failures[0].message}"))
    if slot.shown:
        draw(screen, slot.shown, "measuring" if active else "measured")
    with screen.status:
        _watch(slot, request, seen, polling=active or request.live)
    return slot.shown is not None


def timing_seconds(card: Card, gemms: Iterable[Gemm], method: Method) -> float:
    """A guess at checking and timing these GEMMs: nine launches or bursts each, and as much rest."""
    heat = 1.4 if method.pace == "sustained" else 0
    return sum(heat + 0.03 + 18 * max(rough_seconds(card, gemm), 0.004) for gemm in gemms)


def _advance(slot: Slot, request: Request, *, run_pressed: bool) -> None:
    """Start, replace or drop the job, as the request calls for."""
    job = slot.job
    current = job is not None and (job.spec, slot.version) == (request.spec, request.version)
    file_saved = job is not None and job.spec == request.spec and not current
    if job and current and request.live and not job.active:
        slot.catch_up()
        if not (job.run and job.run.results and job.run.complete):
            settings.put(live=None)
            st.toast("Live is off, because a frame failed.")
            st.rerun()
        slot.start(request)
    elif run_pressed or (not current and (request.live or file_saved or request.seconds <= QUICK_SECONDS)):
        slot.start(request)
        if run_pressed:
            slot.save()
        _await_first_result(slot.job)
    elif not current:
        slot.drop()


def _await_first_result(job: Job | None) -> None:
    deadline = time.monotonic() + _FIRST_RESULT_SECONDS
    while job and not (job.run and job.run.results) and time.monotonic() < deadline and not job.wait(0.005):
        pass


def _stop(slot: Slot) -> None:
    if settings.peek("live") == "true":
        settings.put(live=None)
    elif slot.job:
        slot.save()
    if slot.job:
        slot.queue.stop(slot.job)


def _watch(slot: Slot, request: Request, seen: Run | None, *, polling: bool) -> None:
    """The status line, which draws the page again when there is more to show than `seen`."""
    job, drawn_at = slot.job, None

    @st.fragment(run_every=_POLL_SECONDS if polling else None)
    def status() -> None:
        if drawn_at and job:
            rested = time.monotonic() > drawn_at + _BETWEEN_DRAWINGS_SECONDS
            first = not (seen and seen.results)
            news = job.run is not seen and job.run is not None and bool(job.run.results)
            if slot.job is not job or (not job.active and (rested or not request.live)) or (news and (first or rested)):
                st.rerun()
        _status(slot, request)

    status()
    drawn_at = time.monotonic()


def _status(slot: Slot, request: Request) -> None:
    job, shown = slot.job, slot.shown
    is_previous = shown is not None and (shown.spec != request.spec or slot.version != request.version)
    if job is None:
        words = request.invitation or f"This may take {request.seconds:,.0f} s or more: press Run."
    elif job.active and job.waiting:
        words = f"Waiting: {job.holder or 'another measurement'} has this GPU."
    elif request.live:
        words = f"Live: this frame is {time.monotonic() - slot.shown_at:.1f} s old." if shown else "Live."
    elif job.active:
        done, total = job.progress
        words = "Stopping." if job.stopped else f"Measuring point {done + 1} of {max(total, done + 1)}."
    elif not job.stopped or (job.run and job.run.complete):
        words = ""
    elif job.run and job.run.results and slot.saving and not slot.saving.result():
        words = "Stopped. The points so far are saved on the Runs page."
    else:
        words = "Stopped."
    if is_previous:
        words += " Below is the previous result."
    st.caption(plain(words))
    if is_previous:
        st.container(key="unseen-previous").text("The style sheet dims the answer while this is here.")
