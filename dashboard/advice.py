"""A trace's ranked list of what to change."""

import html
from collections.abc import Sequence

import streamlit as st

from dashboard.text import plain
from gemmscope.program.advise import figures as advise
from gemmscope.program.advise.change import Change
from gemmscope.program.advise.spec import AdviseRun
from gemmscope.program.trace.spec import TraceRun

_MOST_IN_BRIEF = 3


def changes(run: AdviseRun | TraceRun) -> Sequence[Change]:
    if st.session_state.get("changes", (None,))[0] is not run:
        st.session_state["changes"] = run, advise.changes(run)
    return st.session_state["changes"][1]


def in_brief(run: AdviseRun | TraceRun) -> None:
    """The first few, a line each."""
    rows = (
        '<li><div title="{1}"><b>{0}</b><span>{1}</span><b>{2}</b></div></li>'.format(
            *map(html.escape, (change.title, change.touches or change.detail, change.amount))
        )
        for change in changes(run)[:_MOST_IN_BRIEF]
    )
    st.html(f'<ol class="gemmscope-changes">{"".join(rows)}</ol>')


def in_full(run: AdviseRun | TraceRun) -> None:
    for place, change in enumerate(changes(run), 1):
        st.markdown(f"**{place}\\. {plain(str(change))}**  \n{plain(' '.join(change.paragraphs))}")
