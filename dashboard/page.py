"""The shape of every page: the question, its controls, and a run from this GPU or a recorded one."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import streamlit as st
from pydantic import ValidationError

from dashboard import browser, downloads, gpus, measuring, own_code, results, saved, settings, tabs, widgets
from dashboard.measuring import Request
from dashboard.screen import Screen, lay_out
from dashboard.text import about_controls, plain, sentence
from gemmscope import catalog
from gemmscope.core.base import Refusal
from gemmscope.core.conditions import Card
from gemmscope.core.run import Run
from gemmscope.core.wording import some_of
from gemmscope.runs import store

_PURPOSE = "Measures how GEMMs really run on a GPU's tensor cores and CUDA cores."
_WHILE_STARTING = """Starting the process that measures on the GPU. This takes a few seconds, once.

gemmscope checks each GEMM against an FP64 reference, times it, and answers the question in a sentence and a chart.
Move a control and it measures again."""


def run(draw: Callable[[], None], path: str, pages: Mapping[str, Any]) -> None:
    """Draw the page at `path`, with what all pages have."""
    st.html(browser.WEB_DIR / "page.css")
    st.logo(str(browser.WEB_DIR / "logo.svg"), size="large")
    st.sidebar.caption(_PURPOSE)
    downloads.deliver()
    with settings.of_page(path, pages):
        tabs.take_click()
        draw()


def pick_by_title(runs: Mapping[str, Run]) -> Run | None:
    titles = {name: catalog.title(run) for name, run in runs.items()}
    return runs[widgets.radio("Recorded run", "recorded", titles, horizontal=False)]


def show(
    question: str,
    experiment: str,
    controls: Callable[[Card, Screen], Request | None],
    pick_recorded: Callable[[Mapping[str, Run], Screen], Run | None] = lambda runs, screen: pick_by_title(runs),
    draw: Callable[[Screen, Run, results.Origin], None] = results.show,
) -> None:
    """`controls` and `pick_recorded` draw in the sidebar, and may raise Refusal or ValidationError."""
    screen = lay_out(question)
    if saved.follow_link(screen):
        measuring.drop(experiment)
        return
    own_code.follow(screen)
    search = gpus.search()
    if not search.done() and settings.get("source") != "recorded":
        _show_starting(screen, controls)
        gpus.redraw_when_found(search)
        return
    queue = gpus.choose(search.result())
    request, recorded = None, None
    with _explaining_bad_input(screen), st.sidebar.container():
        if queue:
            screen.source.badge(plain(f"Measured here: {queue.card.name}"), icon=":material/memory:", color="green")
            request = controls(queue.card, screen)
        elif runs := store.recorded(experiment):
            recorded = pick_recorded(runs, screen)
        else:
            screen.notices.info("There is no recorded run of this question.")
    if ignored := settings.ignored():
        screen.notices.warning(sentence(f"The address asks for {', '.join(ignored)}, which is not offered here"))
    if queue and request:
        request = replace(request, version=own_code.version_for(request.spec))
        measuring.follow(screen, experiment, queue, request, draw)
        return
    measuring.drop(experiment)
    if recorded:
        screen.say_recorded(recorded)
        draw(screen, recorded, "recorded")
        if unused := settings.unused():
            asked = f"The address sets {some_of(unused, 6)}, which a recording cannot follow"
            screen.notices.warning(sentence(f"{asked}. This one was recorded with {recorded.command}"))


def _show_starting(screen: Screen, controls: Callable[[Card, Screen], Request | None]) -> None:
    """The controls need a GPU to offer defaults for, and a recorded run's stands in."""
    screen.source.badge("Looking for the GPU", icon=":material/memory:", color="gray")
    st.sidebar.selectbox("Source", ["Looking for the GPU"], disabled=True, label_visibility="collapsed")
    with _explaining_bad_input(screen), st.sidebar.container():
        controls(next(iter(store.recorded("gemm").values())).conditions.card, screen)
    screen.answer.markdown(_WHILE_STARTING)


@contextlib.contextmanager
def _explaining_bad_input(screen: Screen) -> Iterator[None]:
    try:
        yield
    except (Refusal, ValidationError) as error:
        screen.notices.error(sentence(about_controls(error)))
