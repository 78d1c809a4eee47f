"""The file of `gemmscope --load`: its kernels and workloads for the controls, and noticing when it is saved."""

import contextlib
from dataclasses import replace
from typing import NamedTuple

import streamlit as st

from dashboard.screen import Screen
from dashboard.text import plain, sentence
from gemmscope.core import user_file
from gemmscope.core.base import Refusal
from gemmscope.core.registry import USER, Entry
from gemmscope.core.run import Spec

_POLL_SECONDS = 0.4


class _Version(NamedTuple):
    saved: bytes
    entries: dict[str, Entry]


def follow(screen: Screen) -> None:
    """Read the file, and draw the page again when it changes. While it cannot be read, its last version stands."""
    if not (file := user_file.path()):
        return
    saved = _saved()
    try:
        entries = {name: _entry(dtypes, file.name) for name, dtypes in user_file.declared().items()}
        st.session_state["own-code"] = _Version(saved, entries)
    except Refusal as error:
        screen.notices.error(sentence(str(error)))

    @st.fragment(run_every=_POLL_SECONDS)
    def watch() -> None:
        if _saved() != saved:
            st.rerun()

    with st.sidebar:
        st.caption(f"Saving **{plain(file.name)}** measures it again.")
        watch()


def kernels() -> dict[str, Entry]:
    return {name: entry for name, entry in _last().entries.items() if entry.oldest}


def workloads() -> dict[str, Entry]:
    return {name: entry for name, entry in _last().entries.items() if not entry.oldest}


def version_for(spec: Spec) -> bytes | None:
    """None where the spec uses nothing from the file."""
    used = {word.partition(":")[0] for word in spec.arguments()} & _last().entries.keys()
    return _last().saved if used else None


def _last() -> _Version:
    return st.session_state.get("own-code") or _Version(b"", {})


def _saved() -> bytes:
    # Some editors remove a file for a moment as they save it.
    with contextlib.suppress(Refusal):
        return user_file.version()
    return b""


def _entry(dtypes: tuple[str, ...], file_name: str) -> Entry:
    oldest = {dtype: capability for name in dtypes for dtype, capability in USER.oldest.items() if dtype == name}
    return replace(USER, summary=f"yours, from {file_name}", oldest=oldest)
