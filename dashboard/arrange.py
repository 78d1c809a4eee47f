"""Find the best: the Overlap page's second view, which ranks the ways to run its pair."""

from collections.abc import Mapping, Sequence

import streamlit as st

from dashboard import page, results, settings, streams, widgets
from dashboard.measuring import Request, allow
from dashboard.screen import Screen
from dashboard.tabs import Tab
from dashboard.text import sentence
from gemmscope import catalog
from gemmscope.core.base import Refusal
from gemmscope.core.conditions import Card
from gemmscope.core.gemm import Gemm
from gemmscope.core.run import Run
from gemmscope.core.stream import StreamSpec
from gemmscope.questions.arrange.spec import ArrangeRun, ArrangeSpec
from gemmscope.questions.arrange.verdict import winner
from gemmscope.runs import store

# The ways with their baselines and the final, each followed by a rest as long as itself.
_RUNS_A_ROUND = 70
_BACK = Tab("back", "Timeline", leads_to={"view": None})


def _takes(specs: Sequence[StreamSpec]) -> bool:
    return len(specs) == 2 and all(isinstance(spec.work, Gemm) for spec in specs)


def tabs(specs: Sequence[StreamSpec], *, recorded: bool) -> list[Tab]:
    """The Overlap page's way here, where that leads to an answer. Opening it starts the measurement."""
    if not _takes(specs):
        return []
    if not recorded:
        return [Tab("best", "Find the best", leads_to={"view": "best"}, on_open=lambda: allow("arrange"))]
    # The arrangements include every limit on sharing that the pair may have.
    pair = [StreamSpec(work=spec.work.unlimited()) for spec in specs]
    name = streams.named(pair)
    if not any(streams.named(run.spec.streams) == name for run in store.recorded("arrange").values()):
        return []
    return [Tab("best", "Find the best", leads_to={"view": "best", "arranged": name})]


def show() -> None:
    page.show("What is the best way to run these two together?", "arrange", _controls, _pick_recorded, _draw)


def _controls(card: Card, screen: Screen) -> Request:
    _way_back()
    fields, match = streams.choose(card, pair_only=True)
    pair = [*map(StreamSpec.model_validate, fields)]
    if not _takes(pair):
        raise Refusal("Find the best takes two GEMMs. For a copy or other work, press Back to the timeline")
    spec = ArrangeSpec.model_validate({"streams": pair, "match": match})
    return Request(spec, _RUNS_A_ROUND * spec.rounds * streams.run_seconds(card, spec.streams, match=match))


def _draw(screen: Screen, run: Run, origin: results.Origin) -> None:
    assert isinstance(run, ArrangeRun)
    results.show(screen, run, origin, before=[_BACK])
    if run.results and origin == "measured" and (best := winner(run)):
        screen.actions.button("Show the winner's timeline", on_click=_open_timeline, args=(best.trial.streams,))


def _pick_recorded(runs: Mapping[str, Run], screen: Screen) -> Run | None:
    _way_back()
    pairs = {streams.named(run.spec.streams): run for run in runs.values()}
    titles = {name: catalog.title(run).removeprefix("Best arrangement of ") for name, run in pairs.items()}
    asked = settings.peek("arranged")
    if asked and asked not in pairs:
        titles = {asked: f"{asked:.80}: not recorded"} | titles
    chosen = widgets.radio("Recorded run", "arranged", titles, next(iter(pairs)), horizontal=False)
    if chosen not in pairs:
        screen.notices.info(sentence(f"There is no recording for {chosen:.200}. Choose one of those on the left"))
    return pairs.get(chosen)


def _way_back() -> None:
    st.button("Back to the timeline", icon=":material/arrow_back:", type="tertiary", on_click=_close)


def _open_timeline(pair: Sequence[StreamSpec]) -> None:
    streams.apply(pair, match=False)
    _close()


def _close() -> None:
    settings.put(view=None, tab=None, arranged=None)
