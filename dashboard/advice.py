"""A trace's ranked list of what to change."""

import streamlit as st

from dashboard.text import plain
from gemmscope.program.advise import text, tried
from gemmscope.program.advise import verdict as analysis
from gemmscope.program.advise.spec import AdviseRun
from gemmscope.program.advise.verdict import Advice
from gemmscope.program.trace.spec import TraceRun


def of(run: AdviseRun | TraceRun) -> Advice:
    if st.session_state.get("advice", (None,))[0] is not run:
        st.session_state["advice"] = run, analysis.of_run(run)
    return st.session_state["advice"][1]


def label(run: AdviseRun | TraceRun) -> str:
    count = sum(change.kind != "nothing" for change in of(run).changes)
    return f"What to change ({count})" if count else "What to change"


def pictured(run: AdviseRun | TraceRun) -> str:
    return text.for_a_picture(of(run))


def in_full(run: AdviseRun | TraceRun) -> None:
    advice = of(run)
    if advice.spec.trials:
        st.code(tried.as_text(advice), language=None)
    untried = [change for change in advice.changes if change.evidence != "trial"]
    place = 0
    for change in untried:
        place += change.kind != "nothing"
        number = "" if change.kind == "nothing" else f"{place}\\. "
        st.markdown("  \n".join([f"**{number}{plain(str(change))}**", *map(plain, change.paragraphs)]))
