"""The dashboard on that backend: `streamlit run tests/dashboard/unhurried_app.py` from the repository's root."""

import streamlit as st

from dashboard import navigation, server
from gemmscope.runner import worker

worker.BACKEND = "tests.dashboard.unhurried_backend"
app = st.App(navigation.show, **server.parts())
