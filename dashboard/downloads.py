"""Files for the user. Streamlit's own download loses its file when the page is redrawn, as it is while measuring."""

import uuid
from collections.abc import Callable

import streamlit as st

from dashboard import browser
from dashboard.text import sentence
from gemmscope.core.base import Refusal


def button(label: str, file_name: str, make: Callable[[], bytes]) -> None:
    """The file is made when the button is pressed, by the `make` of the drawing that was on screen."""
    look = {"icon": ":material/download:", "type": "tertiary"}
    st.button(label, f"download-{label}", on_click=_order, args=(file_name, make), **look)  # type: ignore[arg-type]


def deliver() -> None:
    """Each file stays on the page until the browser says that it has saved it."""
    orders: dict[str, Callable[[], bytes] | bytes] = st.session_state.setdefault("downloads", {})
    with st.container(key="unseen-downloads"):
        for heading, content in list(orders.items()):
            key = f"file-{heading.split()[0]}"
            if browser.reported(key, "saved"):
                orders.pop(heading, None)
                continue
            try:
                orders[heading] = made = content if isinstance(content, bytes) else heading.encode() + content()
            except Refusal as error:
                orders.pop(heading, None)
                st.toast(sentence(f"gemmscope {error}"))
            else:
                browser.mount("download", key, made, reports="saved")


def _order(file_name: str, make: Callable[[], bytes]) -> None:
    st.session_state["downloads"][f"{uuid.uuid4().hex}\n{file_name}\n"] = make
