"""A file chooser whose file stays for the tab's lifetime. Streamlit's own forgets it on a visit to another page."""

from typing import Any, NamedTuple

import streamlit as st

from dashboard.text import plain
from gemmscope.core.wording import shortened


class Upload(NamedTuple):
    id: str
    name: str
    content: bytes


def held(slot: str) -> Upload | None:
    return st.session_state.get(f"upload-{slot}")


def clear(slot: str) -> None:
    st.session_state.pop(f"upload-{slot}", None)


def chooser(label: str, slot: str, **more: Any) -> Upload | None:
    # A new key empties the widget, so that the file has one owner.
    key = f"chooser-{slot}-{st.session_state.get(f'taken-{slot}', '')}"
    if file := st.session_state.get(key):
        st.session_state[f"upload-{slot}"] = Upload(file.file_id, file.name[-255:], file.getvalue())
        st.session_state[f"taken-{slot}"] = file.file_id
        key = f"chooser-{slot}-{file.file_id}"
    st.file_uploader(label, key=key, **more)
    if upload := held(slot):
        remove = f"Remove {plain(shortened(upload.name, 28))}"
        st.button(remove, f"remove-{slot}", on_click=clear, args=(slot,), icon=":material/close:", type="tertiary")
    return upload
