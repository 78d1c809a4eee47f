"""The dashboard on the fake backend: `streamlit run tests/fakes/app.py` from the repository's root."""

import streamlit as st

from dashboard import navigation, server
from gemmscope.runner import worker

worker.BACKEND = "tests.fakes.backend"
app = st.App(navigation.show, **server.parts())
