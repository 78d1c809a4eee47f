"""The places on a page. They are the same on every drawing, so a chart keeps its zoom when a message comes or goes."""

from typing import NamedTuple

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from dashboard.text import plain
from gemmscope.core.run import Run


class Screen(NamedTuple):
    question: DeltaGenerator
    source: DeltaGenerator
    """Which GPU this is, or that it is a recording."""
    status: DeltaGenerator
    actions: DeltaGenerator
    sharing: DeltaGenerator
    notices: DeltaGenerator
    answer: DeltaGenerator

    def ask(self, question: str) -> None:
        self.question.subheader(plain(question), anchor=False)

    def say_recorded(self, run: Run) -> None:
        where = f"Recorded on {run.conditions.card.name}, {run.created:%Y-%m-%d}"
        self.source.badge(plain(where), icon=":material/history:", color="orange")


def lay_out(question: str) -> Screen:
    with st.container(key="heading", horizontal=True, vertical_alignment="center", gap="xsmall"):
        heading = st.container(key="question").empty()
        sharing = st.container(horizontal=True, width="content", gap="xsmall")
    with st.container(key="toolbar", horizontal=True, vertical_alignment="center", gap="xsmall"):
        source = st.container(width="content")
        status = st.container(key="status")
        actions = st.container(horizontal=True, width="content", gap="xsmall")
    screen = Screen(heading, source, status, actions, sharing, st.container(gap="xsmall"), st.container(key="answer"))
    screen.ask(question)
    return screen
