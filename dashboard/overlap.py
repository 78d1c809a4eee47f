"""The Overlap page."""

import collections
import time
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import streamlit as st

from dashboard import ahead, arrange, measuring, page, results, settings, streams, widgets
from dashboard.measuring import Request
from dashboard.screen import Screen
from dashboard.tabs import Tab, open_tab
from dashboard.text import sentence
from gemmscope import catalog
from gemmscope.core.conditions import Card
from gemmscope.core.run import Run
from gemmscope.core.stream import StreamSpec
from gemmscope.measuring.stream_specs import leading_gemm
from gemmscope.present.summary import Chart, Summary
from gemmscope.questions.overlap import figures, live
from gemmscope.questions.overlap.spec import Extra, OverlapResult, OverlapRun, OverlapSpec

_LIVE_FRAMES = 240


def show() -> None:
    if settings.get("view") == "best":
        measuring.drop("overlap")
        arrange.show()
    else:
        measuring.drop("arrange")
        page.show(
            "Does this work run faster on two streams than back to back?", "overlap", _controls, _pick_recorded, _draw
        )


def _controls(card: Card, screen: Screen) -> Request:
    if settings.peek("counters") == "true":
        # Released addresses ask for the counters this way.
        settings.put(counters=None, tab="counters")
    fields, match = streams.choose(card)
    is_live = widgets.toggle("Live", "live", help="Keep measuring and redrawing.")
    specs = tuple(map(StreamSpec.model_validate, fields))
    slot = measuring.slot_of("overlap")
    job = slot and slot.job
    last = job.spec if job and isinstance(job.spec, OverlapSpec) else None
    same = last if last and (last.streams, last.match) == (specs, match) else None
    if is_live:
        spec = OverlapSpec(streams=specs, match=match, rounds=3)
    elif job and job.stopped and same and not same.curve and not measuring.is_run_pressed("overlap"):
        # Stop ended Live, and must not start anything else. Run measures all, as ever.
        spec = same
    else:
        # What a tab has asked for stays in the run, so that leaving the tab measures nothing.
        timestamps = open_tab() == "sm-view" or bool(same and same.stamps)
        counters = open_tab() == "counters" or bool(same and same.counters)
        spec = OverlapSpec(streams=specs, match=match, curve=True, stamps=timestamps, counters=counters)
    # Three arrangements a round, each followed by a rest as long as itself.
    return Request(spec, seconds=6 * spec.rounds * streams.run_seconds(card, specs, match=match), live=is_live)


def _draw(screen: Screen, run: Run, origin: results.Origin) -> None:
    assert isinstance(run, OverlapRun)
    if origin != "recorded" and not run.spec.curve and run.results:
        results.show(screen, run, origin, summarise=partial(_live_summary, _frames(run)))
        return
    st.session_state.pop("frames", None)
    if origin != "recorded":
        ahead.compile_for(run.spec.streams, run.conditions.card)
    tabs = [
        Tab("sm-view", "SMs", partial(_why_no_chart, run, origin, Extra.SM_VIEW)),
        Tab("counters", "Counters", partial(_why_no_chart, run, origin, Extra.COUNTERS)),
    ]
    results.show(screen, run, origin, tabs=[*tabs, *arrange.tabs(run.spec.streams, recorded=origin == "recorded")])


def _why_no_chart(run: OverlapRun, origin: results.Origin, extra: Extra) -> None:
    failure = next((failure for failure in run.failures if failure.subject == extra), None)
    if extra is Extra.SM_VIEW and not any(stream.work.entry.ours for stream in run.spec.streams):
        st.info("This view needs in-kernel timestamps, which only gemmscope's own GEMM kernels write. Choose one.")
    elif failure:
        st.info(sentence(f"Could not measure {extra}: {failure.message}"))
    elif origin == "recorded":
        st.info(f"This recording was made without {extra}.")
    else:
        st.info("Measuring." if origin == "measuring" else "Press Run to measure this.")


def _frames(run: OverlapRun) -> list[live.Frame]:
    if "frames" not in st.session_state or st.session_state["frames"][1][-1].run.spec != run.spec:
        first = collections.deque([live.Frame(0, run)], maxlen=_LIVE_FRAMES)
        st.session_state["frames"] = time.monotonic(), first
    began, frames = st.session_state["frames"]
    if frames[-1].run is not run:
        frames.append(live.Frame(time.monotonic() - began, run))
    return list(frames)


def _live_summary(frames: list[live.Frame], run: OverlapRun, **options: Any) -> Summary:
    summary = figures.summary(run, live=True, **options)
    return replace(summary, main=[*summary.main, Chart("live", "Live", partial(live.strip, frames))])


def _pick_recorded(runs: Mapping[str, Run], screen: Screen) -> Run:
    """A recorded pair, and a slider through the sizes at which it was recorded."""
    pairs: dict[str, Run] = {}
    # The page opens on a pair that has sizes to slide through.
    for run in sorted(runs.values(), key=lambda run: (not run.spec.curve, len(run.spec.streams))):
        name = streams.named(run.spec.streams)
        pairs[name if name not in pairs else f"{name} on {run.conditions.card.name}"] = run
    slider_place = st.container()
    titles = {name: catalog.title(run) for name, run in pairs.items()}
    run = pairs[widgets.radio("Recorded run", "pair", titles, horizontal=False)]
    assert isinstance(run, OverlapRun)
    if len(run.results) < 2:
        return run
    by_size = {_size_label(result): result for result in sorted(run.results, key=lambda result: result.scale)}
    with slider_place:
        size = widgets.choice("Size", "at", list(by_size), _size_label(run.results[0]), widget=st.select_slider)
    return run.at(by_size[size])


def _size_label(result: OverlapResult) -> str:
    return leading_gemm([stream.spec for stream in result.streams]).size_label
