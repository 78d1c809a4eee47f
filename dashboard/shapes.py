"""The Throughput page's view of the user's own shapes."""

from typing import NamedTuple, get_args

import streamlit as st

from dashboard import controls, page, sharing
from dashboard.controls import IN_URL
from dashboard.measuring import Request, timing_seconds
from dashboard.results import plain
from gemmscope import shapefiles
from gemmscope.analysis.padding import neighbours
from gemmscope.exports import spreadsheet
from gemmscope.figures.shapes import listing, without_unused
from gemmscope.model.base import Refusal
from gemmscope.model.conditions import Card
from gemmscope.model.gemm import MAX_DIMENSION
from gemmscope.model.registry import Dtype
from gemmscope.model.shapes import DEFAULT_DTYPE, DEFAULT_TOKENS, FileSource, PresetSource
from gemmscope.shapefiles import presets
from gemmscope.shapefiles.tally import Understood

_LIST_FILE = "shapes.csv"
_LONGEST_PASTE = 2_000_000
_EXAMPLE = "name,m,n,k,dtype,count\nlm_head,8192,50257,768,bf16,1\nmlp_up,8192,3072,768,bf16,12"


class _Chosen(NamedTuple):
    source: FileSource | PresetSource
    understood: Understood


def show() -> None:
    chosen: _Chosen | None = None

    def read(can_measure: bool) -> None:
        # Reading needs no GPU, so it stands outside the controls.
        nonlocal chosen
        try:
            with st.sidebar:
                chosen = _choose(can_measure)
        except Refusal as error:
            st.error(plain(f"gemmscope {error}."))
        if chosen:
            _show_understood(chosen)
        if chosen and not can_measure:
            st.warning("These shapes are not measured without a GPU. The run below is an example, of other shapes.")

    def request(card: Card) -> Request | None:
        method = controls.method()
        if not chosen:
            return None
        gemms = [gemm for shape in chosen.understood.shapes for gemm in (shape.gemm, *neighbours(shape.gemm))]
        return Request(chosen.understood.spec(chosen.source, method), timing_seconds(card, gemms, method))

    page.show("Which of my GEMMs matter, and what do I pad them to?", "shapes", request, lead_in=read)


def _choose(can_measure: bool) -> _Chosen | None:
    # Without a GPU a file can still be checked, and the recorded runs stand in for the presets.
    origins = ["Preset"] * can_measure + ["File", "Paste"]
    origin = st.radio("Shapes from", origins, horizontal=True, key="origin", **IN_URL)
    if origin == "Preset":
        return _preset()
    if origin == "File":
        meaning = (
            "A CSV or TSV with M, N and K columns, or a log from `CUBLAS_LOGINFO_DBG=1` or `CUBLASLT_LOG_LEVEL=2`."
        )
        file = st.file_uploader("A table, or a cuBLAS or cuBLASLt log", help=meaning, key="shapes-file")
        name, identity = (file.name[-255:], file.file_id) if file else ("", "")
        content = file.getvalue() if file else b""
    else:
        # Too long for a URL: the link to a kept run carries these shapes.
        identity = st.text_area(
            "A table, or lines of a log", "", 180, _LONGEST_PASTE, "shapes-text", placeholder=_EXAMPLE
        )
        name, content = "the pasted text", identity.encode(errors="replace")
    meaning = "The table holds cuBLAS's own arguments, as DeepBench's does. Logs always do."
    column_major = st.toggle("The table is column-major", key="column_major", help=meaning, **IN_URL)
    dtypes = get_args(Dtype)
    dtype = st.selectbox(
        "Precision of rows that name none", dtypes, dtypes.index(DEFAULT_DTYPE), key="assume", **IN_URL
    )
    if not identity.strip():
        return None
    source = FileSource(file=name, column_major=column_major, dtype=dtype)
    understood = _read_once(identity, content, source)
    # The command that repeats a paste names the list below it, which is row-major and names every precision.
    return _Chosen(source if origin == "File" else FileSource(file=_LIST_FILE), understood)


def _preset() -> _Chosen:
    left, right = st.columns(2, gap="xsmall")
    dtypes = get_args(Dtype)
    meaning = "Batch size times sequence length; for decoding, the batch size."
    source = PresetSource(
        preset=left.selectbox("Model", list(presets.models()), key="preset", **IN_URL),
        dtype=right.selectbox("Precision", dtypes, dtypes.index("bf16"), key="dtype", **IN_URL),
        tokens=st.number_input("Tokens", 1, MAX_DIMENSION, DEFAULT_TOKENS, key="tokens", help=meaning, **IN_URL),
        backward=st.toggle("With the backward pass", key="backward", **IN_URL),
    )
    return _Chosen(source, presets.read(source))


def _read_once(identity: str, content: bytes, source: FileSource) -> Understood:
    """A large log takes seconds, and every click runs the page again."""
    if st.session_state.get("shapes-read", (None,))[0] != (identity, source):
        outcome: Understood | str
        try:
            with st.spinner("Reading"):
                outcome = shapefiles.read(content, source)
        except Refusal as error:
            outcome = str(error)
        st.session_state["shapes-read"] = (identity, source), outcome
    outcome = st.session_state["shapes-read"][1]
    if isinstance(outcome, str):
        raise Refusal(outcome)
    return outcome


def _show_understood(chosen: _Chosen) -> None:
    understood = chosen.understood
    table = listing(understood.shapes)
    with st.expander(f"{plain(understood.summary)}, shown row-major", expanded=isinstance(chosen.source, FileSource)):
        st.dataframe(without_unused(table), hide_index=True, height=min(250, 38 + 35 * len(table)), placeholder="")
        if understood.notes:
            st.caption("  \n".join(plain(f"{note}.") for note in understood.notes))
        if understood.skipped:
            rows = [{"skipped line": each.line, "times": each.times, "why": each.reason} for each in understood.skipped]
            st.dataframe(rows, hide_index=True, height=min(180, 38 + 35 * len(rows)))
        sharing.download(f"These shapes ({_LIST_FILE})", _LIST_FILE, lambda: spreadsheet.to_csv(table))
