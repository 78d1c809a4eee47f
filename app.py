"""The dashboard: `streamlit run app.py`."""

import streamlit as st

from dashboard import navigation, server

app = st.App(navigation.show, **server.parts())
