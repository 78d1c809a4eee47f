"""The Runs page: the saved runs, and their comparison."""

import itertools
from collections.abc import Callable, Sequence
from functools import partial
from typing import BinaryIO

import pandas as pd
import streamlit as st

from dashboard import comparison, listing, saved, settings, widgets
from dashboard.screen import lay_out
from dashboard.text import plain
from gemmscope import catalog
from gemmscope.core.base import Refusal
from gemmscope.core.wording import counted
from gemmscope.program.read.files import LIMITS
from gemmscope.runs import saved as saved_runs

_MOST_DAMAGED_SHOWN = 20
_WIDEST_NAME = 500
_HOW_TO_SAVE = (
    "Runs that you start with Run or from the command line are saved automatically. To save any other, press Export."
)


def show() -> None:
    screen = lay_out("What did we measure?")
    for kind, message in st.session_state.pop("runs-messages", []):
        getattr(screen.notices, kind)(plain(message))
    if saved.follow_link(screen):
        return
    own = listing.saved(screen)
    unsaved = st.session_state.get("unsaved-upload")
    runs = listing.distinct(own)
    with st.sidebar:
        # It opens on the example where there is nothing to list, and on the pair that an address names.
        comparing = not (own or unsaved) or settings.peek("a") or settings.peek("b")
        views = {"list": f"Saved runs ({len(runs):,})", "compare": "Compare"}
        view = widgets.radio("View", "view", views, "compare" if comparing else "list", label_visibility="collapsed")
    if view == "compare":
        comparison.show(screen, own)
    elif unsaved:
        st.sidebar.button("Close the uploaded run", on_click=st.session_state.pop, args=("unsaved-upload", None))
        saved.show(screen, unsaved)
    else:
        with screen.answer:
            _saved_runs(runs)
            _damaged([entry for entry in own if entry.problem])
    with st.sidebar:
        _upload()


def _attempt(action: Callable[[], object], failing: str, success: str = "") -> None:
    """For a widget's callback: the outcome is shown when the page is next drawn."""
    messages = st.session_state.setdefault("runs-messages", [])
    try:
        action()
        if success:
            messages.append(("success", success))
    except Refusal as error:
        messages.append(("error", f"{failing}: {error}."))


def _upload() -> None:
    # A new key empties the uploader, so that a run deleted later does not come back.
    key = f"upload-{st.session_state.setdefault('uploads', 0)}"

    def take() -> None:
        st.session_state["uploads"] += 1
        settings.put(view="list")
        files = st.session_state[key]
        for file in files:
            add = partial(_save_upload, file, open_it=len(files) == 1)
            _attempt(add, f"{file.name} was not added", f"Added {file.name}.")

    label, types = "Add run files or PyTorch profiler traces", ["json", "gz", "zst"]
    st.file_uploader(label, type=types, accept_multiple_files=True, key=key, on_change=take, help=LIMITS)
    st.caption(f"Runs are saved in {plain(str(saved_runs.folder()))}. `GEMMSCOPE_DATA_DIR` moves that folder.")


def _save_upload(file: BinaryIO, *, open_it: bool) -> None:
    run = catalog.read_run(file, file.name[-255:])
    try:
        # A run that is here already holds on to the name that it was given here.
        if not any(
            entry.id == saved_runs.id_of(run) and entry.name
            for entry in saved_runs.entries()
            if entry.created == run.created
        ):
            saved_runs.keep(run)
    except Refusal:
        st.session_state["unsaved-upload"] = run
        raise
    if open_it:
        settings.put(run=saved_runs.id_of(run), tab=None)


def _saved_runs(entries: Sequence[saved_runs.Entry]) -> None:
    if not entries:
        st.info(f"No run is saved yet. {_HOW_TO_SAVE}")
        return
    table = pd.DataFrame(
        {
            "Measured (UTC)": f"{entry.created:%Y-%m-%d %H:%M:%S}",
            "Name": entry.name,
            "What": entry.title,
            "Command": entry.command,
        }
        for entry in entries
    )
    # A selection is a row's number, so it must not outlive the list that it was made in.
    key = f"saved-{hash(tuple(entry.id for entry in entries))}"
    # A column that sizes itself does so only once, and would cut a new name.
    name_column = st.column_config.TextColumn(
        width=min(_WIDEST_NAME, 70 + 7 * max(len(entry.name) for entry in entries))
    )
    picked = st.dataframe(table, hide_index=True, key=key, on_select="rerun", column_config={"Name": name_column})
    chosen = [entries[row] for row in picked.selection.rows]
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
        st.button("Open run", on_click=lambda: settings.put(run=chosen[0].id), disabled=len(chosen) != 1)
        st.button("Compare", on_click=_compare, args=(chosen,), disabled=len(chosen) < 2)
        with st.popover("Name", disabled=len(chosen) != 1):
            for entry in chosen[:1]:
                name_key = f"name-{entry.id}"
                st.text_input(
                    "Name", entry.name, saved_runs.LONGEST_NAME, name_key, on_change=_rename, args=(entry.id,)
                )
        with st.popover("Delete", disabled=not chosen):
            st.button(
                f"Delete {counted(len(chosen), 'run')} for good", type="primary", on_click=_delete, args=(chosen,)
            )
        st.caption(f"{counted(len(entries), 'saved run')}. Tick one to open or name it, two or more to compare them.")


def _rename(run_id: str) -> None:
    _attempt(lambda: saved_runs.rename(run_id, st.session_state[f"name-{run_id}"]), "The run was not named")


def _delete(entries: Sequence[saved_runs.Entry]) -> None:
    def delete_all() -> None:
        # The list shows a run once, however many files hold it.
        same_time = [entry for entry in saved_runs.entries() if entry.created in {gone.created for gone in entries}]
        copies = (files for files in listing.by_run(same_time) if set(files) & set(entries))
        for entry in {*entries, *itertools.chain(*copies)}:
            saved_runs.delete(entry.id)

    _attempt(delete_all, "Not all were deleted", f"Deleted {counted(len(entries), 'run')}.")


def _compare(entries: Sequence[saved_runs.Entry]) -> None:
    # The oldest run is the baseline.
    a, b, *more = (entry.id for entry in sorted(entries, key=lambda entry: (entry.created, entry.id)))
    settings.put(view=None, a=a, b=b, more=more or None)


def _damaged(entries: Sequence[saved_runs.Entry]) -> None:
    for entry in entries[:_MOST_DAMAGED_SHOWN]:
        left, right = st.columns([5, 1], vertical_alignment="center")
        left.warning(plain(f"gemmscope {entry.problem}."))
        with right.popover("Delete", key=f"ask-{entry.id}"):
            st.button("Delete this file for good", f"delete-{entry.id}", on_click=_delete, args=([entry],))
    if len(entries) > _MOST_DAMAGED_SHOWN:
        st.warning(f"{counted(len(entries) - _MOST_DAMAGED_SHOWN, 'further file')} cannot be opened.")
