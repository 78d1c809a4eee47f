"""The Throughput page's view of the user's own shapes."""

from collections.abc import Mapping
from typing import NamedTuple, get_args

import streamlit as st

from dashboard import controls, downloads, page, settings, uploads, widgets
from dashboard.measuring import Request, timing_seconds
from dashboard.screen import Screen
from dashboard.text import plain, sentence
from gemmscope.core.base import Refusal
from gemmscope.core.conditions import Card, Method
from gemmscope.core.gemm import MAX_DIMENSION
from gemmscope.core.registry import Dtype, why_unavailable
from gemmscope.core.run import Run
from gemmscope.present import spreadsheet
from gemmscope.program.read import files, huggingface, presets
from gemmscope.program.read.tally import Understood
from gemmscope.program.shapes.figures import QUESTION, listing, without_unused
from gemmscope.program.shapes.padding import neighbours
from gemmscope.program.shapes.spec import DEFAULT_DTYPE, DEFAULT_TOKENS, FileSource, PresetSource

_LIST_FILE = "shapes.csv"
_LONGEST_PASTE = 2_000_000
_EXAMPLE = "name,m,n,k,dtype,count\nlm_head,8192,50257,768,bf16,1\nmlp_up,8192,3072,768,bf16,12"
_ORIGINS = ("Preset", "File", "Paste")
_DTYPES = get_args(Dtype)


class _Chosen(NamedTuple):
    source: FileSource | PresetSource
    understood: Understood


def show() -> None:
    page.show(QUESTION, "shapes", _controls, _pick_recorded)


def _controls(card: Card, screen: Screen) -> Request | None:
    origin = widgets.radio("Shapes from", "origin", _ORIGINS)
    place = st.container()
    with st.expander("More"):
        kernel = widgets.choice("Kernel", "kernel", list(controls.kernels()), "cublas")
        method = controls.method()
    with place:
        chosen = _preset(card) if origin == "Preset" else _own(origin, screen)
    if not chosen:
        return None
    understood = chosen.understood.on(kernel)
    gemms = [gemm for shape in understood.shapes for gemm in (shape.gemm, *neighbours(shape.gemm))]
    # The view opens on a result, whatever the guess says.
    is_opening = (chosen.source, method, kernel) == (_opening_preset(card), Method(), "cublas")
    return Request(understood.spec(chosen.source, method), 0 if is_opening else timing_seconds(card, gemms, method))


def _pick_recorded(runs: Mapping[str, Run], screen: Screen) -> Run | None:
    origin = widgets.radio("Shapes from", "origin", _ORIGINS)
    if origin == "Preset":
        return page.pick_by_title(runs)
    if _own(origin, screen, expanded=True):
        screen.notices.info("These shapes were read, but measuring them takes a GPU. Preset shows recorded examples.")
    return None


def _opening_preset(card: Card) -> PresetSource:
    dtype: Dtype = "f16" if why_unavailable("cublas", "bf16", card.capability) else "bf16"
    return PresetSource(preset=next(iter(presets.models())), dtype=dtype, tokens=DEFAULT_TOKENS, backward=False)


def _preset(card: Card) -> _Chosen:
    usual, (left, right) = _opening_preset(card), st.columns(2, gap="xsmall")
    with left:
        preset = widgets.choice("Model", "preset", list(presets.models()), usual.preset)
    with right:
        dtype = widgets.choice("Precision", "dtype", _DTYPES, usual.dtype)
    source = PresetSource(preset=preset, dtype=dtype, **_training())
    return _Chosen(source, presets.read(source))


def _training() -> controls.Fields:
    meaning = "Batch size times sequence length; for decoding, the batch size."
    tokens = widgets.number("Tokens", "tokens", DEFAULT_TOKENS, (1, MAX_DIMENSION), help=meaning)
    return {"tokens": tokens, "backward": widgets.toggle("With the backward pass", "backward")}


def _own(origin: str, screen: Screen, *, expanded: bool = False) -> _Chosen | None:
    if origin == "File":
        meaning = "A CSV or TSV with M, N and K columns, a cuBLAS or cuBLASLt log, a PyTorch trace or a config.json."
        upload = uploads.chooser("A table, log or trace", "shapes", help=f"{meaning} {files.LIMITS}")
        identity, name, content = upload or ("", "", b"")
    else:
        look = {"height": 180, "max_chars": _LONGEST_PASTE, "placeholder": _EXAMPLE}
        identity = widgets.text("A table, or lines of a log", "pasted", "", widget=st.text_area, **look)
        name, content = "the pasted text", identity.encode(errors="replace")
    _forget_how_the_last_was_read(identity if origin == "File" else origin if identity.strip() else "")
    meaning = "The table holds cuBLAS's own arguments, as DeepBench's does. Logs always do."
    column_major = widgets.toggle("The table is column-major", "column_major", help=meaning)
    dtype = widgets.choice("Precision of rows that name none", "assume", _DTYPES, DEFAULT_DTYPE)
    if not identity.strip():
        ask = "Choose a file" if origin == "File" else "Paste a table or a log"
        screen.notices.info(f"{ask} on the left. `CUBLASLT_LOG_LEVEL=2 python train.py > train.log` makes a log.")
        return None
    source = FileSource(file=name, column_major=column_major, dtype=dtype)
    understood = _read_once(identity, content, source)
    if understood.kind == huggingface.KIND:
        source = FileSource(file=name, dtype=dtype, **_training())
        understood = files.read(content, source)
    with screen.notices:
        _show_understood(understood, expanded=expanded)
    # The command that repeats a paste names the list on the page, which is row-major and names every precision.
    return _Chosen(source if origin == "File" else FileSource(file=_LIST_FILE), understood)


def _forget_how_the_last_was_read(current: str) -> None:
    """Column-major and the precision describe one file or paste. What is set before any is chosen stays."""
    if st.session_state.get("shapes-input", "") not in ("", current):
        settings.put(column_major=None, assume=None)
    st.session_state["shapes-input"] = current


def _read_once(identity: str, content: bytes, source: FileSource) -> Understood:
    """A large log takes seconds, and every click runs the page again."""
    if st.session_state.get("shapes-read", (None,))[0] != (identity, source):
        outcome: Understood | str
        try:
            with st.spinner("Reading"):
                outcome = files.read(content, source)
        except Refusal as error:
            outcome = f"gemmscope {error}"
        st.session_state["shapes-read"] = (identity, source), outcome
    outcome = st.session_state["shapes-read"][1]
    if isinstance(outcome, str):
        raise Refusal(outcome)
    return outcome


def _show_understood(understood: Understood, *, expanded: bool) -> None:
    table = listing(understood.shapes)
    with st.expander(f"{plain(understood.summary)}, shown row-major", expanded=expanded, type="compact"):
        st.dataframe(without_unused(table), hide_index=True, height=min(250, 38 + 35 * len(table)), placeholder="")
        if understood.notes:
            st.caption("  \n".join(map(sentence, understood.notes)))
        if skipped := understood.skipped:
            rows = [{"Skipped line": line.line, "Times": line.times, "Why": line.reason} for line in skipped]
            st.dataframe(rows, hide_index=True, height=min(180, 38 + 35 * len(rows)))
        label = f"These shapes ({_LIST_FILE})"
        downloads.button(label, _LIST_FILE, lambda: spreadsheet.to_download(table))
