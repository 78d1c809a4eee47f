"""The bar of tabs over an answer. It only chooses: the page draws the open tab.

`st.tabs` becomes another widget whenever its labels or its default change, and drops a click on the one still on
screen. This bar stays the same widget while answers come and go, and reports a tab by its name.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import streamlit as st

from dashboard import browser, settings

MAIN = "main"


class Tab(NamedTuple):
    name: str
    label: str
    draw: Callable[[], object] = lambda: None
    """Not called where the summary has a chart of this name. For "table", it draws under the summary's table."""
    leads_to: Mapping[str, str | None] | None = None
    """For a tab that opens another view: the settings that do."""
    on_open: Callable[[], None] = lambda: None
    listing: Callable[[], str] = str
    """Text for the summary image to show in place of the main charts."""


def take_click() -> None:
    """Before a page is drawn, since what it measures and summarises depends on the tab."""
    name = browser.reported(_key(), "clicked").get("name")
    if name and name != _asked():
        settings.choose("tab", name, MAIN)
    if leading := st.session_state.get("leading-tabs", {}).get(name):
        leading.on_open()
        settings.put(**{"tab": None, **leading.leads_to})


def open_tab() -> str:
    """The main one where the answer lacks the tab that is set. That stays set, since a later point may bring it."""
    return MAIN if _asked() == st.session_state.get("lacking-tab") else _asked()


def bar(offered: Sequence[Tab]) -> Tab:
    """Returns the open tab."""
    own = {tab.name: tab for tab in offered if not tab.leads_to}
    st.session_state["leading-tabs"] = {tab.name: tab for tab in offered if tab.leads_to}
    assumed, first = open_tab(), next(iter(own))
    st.session_state["lacking-tab"] = None if _asked() in own else _asked()
    if open_tab() != assumed:
        st.rerun()
    name = _asked() if _asked() in own else first
    settings.record("tab", name, first, changed=False)
    labels = [(tab.name, tab.label) for tab in offered]
    browser.mount("tabs", _key(), {"tabs": labels, "open": name, "key": _key()}, reports="clicked")
    return own[name]


def _asked() -> str:
    return settings.peek("tab", MAIN)


def _key() -> str:
    return settings.key_for(["tab"])
