"""The dashboard on the fake backend, with a server so busy that a poll overtakes the end of every drawing."""

import threading

import streamlit as st
from streamlit.runtime.app_session import AppSession

from dashboard import chart, navigation, server
from gemmscope.runner import worker

request_rerun, draw = AppSession.request_rerun, chart.draw
polls = []


def remember(session, request):
    if request and request.fragment_id:
        polls.append((session, request))
    request_rerun(session, request)


def draw_behind_a_poll(*arguments):
    script = threading.current_thread()

    def poll_late(session, request):
        script.join(1)
        request_rerun(session, request)

    for session, request in polls[-1:]:
        session._event_loop.call_soon_threadsafe(poll_late, session, request)
    polls.clear()
    draw(*arguments)


AppSession.request_rerun, chart.draw = remember, draw_behind_a_poll
worker.BACKEND = "tests.fakes.backend"
app = st.App(navigation.show, **server.parts())
