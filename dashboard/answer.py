"""One answer on one screen: the verdict, the headline figures, and tabs of which only the open one is drawn."""

import html
import re
from collections.abc import Callable, Collection, Sequence
from statistics import fmean
from typing import Any, NamedTuple

import pandas as pd
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from dashboard import browser, chart
from dashboard.screen import Screen
from dashboard.tabs import MAIN, Tab, bar
from dashboard.text import plain, sentence
from gemmscope.present.summary import Chart, Summary
from gemmscope.present.tables import Table

_TABLE_ROW, _TALLEST_TABLE = 35, 460
_ROWS_MEASURED, _WIDEST_COLUMN = 9, 500


class Places(NamedTuple):
    verdict: DeltaGenerator
    tabs: DeltaGenerator
    options: DeltaGenerator
    """For controls that change how the open tab is drawn."""
    body: DeltaGenerator


class Answer:
    """A summary, with its charts drawn once each however often the page is."""

    def __init__(self, summary: Summary, zoomable: Collection[str] = ()) -> None:
        self.summary = summary
        self._zoomable = zoomable
        self._drawn: dict[str, chart.Drawn] = {}

    def drawn(self, charts: Sequence[Chart]) -> list[chart.Drawn]:
        for name, _, draw in charts:
            if name not in self._drawn:
                zoom = name in self._zoomable
                self._drawn[name] = chart.prepare(draw(), name, self.summary.verdict, report_zoom=zoom)
        return [self._drawn[shown.name] for shown in charts]


def places(screen: Screen) -> Places:
    with screen.answer:
        return Places(st.container(gap="xsmall"), st.container(key="tabs"), st.container(), st.container(gap=None))


def show(
    screen: Screen,
    where: Places,
    answer: Answer,
    revision: str,
    *,
    before: Sequence[Tab] = (),
    tabs: Sequence[Tab] = (),
    details: Callable[[], object] = lambda: None,
) -> None:
    """`before` and `tabs` stand on either side of the summary's charts. `details` ends the Conditions tab."""
    summary = answer.summary
    screen.ask(summary.question)
    with where.verdict:
        st.markdown(f"#### {plain(summary.verdict)}", anchors=False)
        st.html(_headlines(summary))
        if summary.cautions:
            st.warning(" ".join(map(sentence, summary.cautions)), icon=":material/warning:")
    charts = {other.name: [other] for other in summary.others} | ({MAIN: summary.main} if summary.main else {})
    named = {tab.name: tab for tab in tabs}
    tabled = named.get("table", Tab("table", "Table"))
    offered = [
        *before,
        *(Tab(MAIN, first.label) for first in summary.main[:1]),
        *(Tab(other.name, other.label) for other in summary.others if other.name not in named),
        *(tab for tab in tabs if tab.name != "table"),
        Tab("table", tabled.label, lambda: _table_above(summary.table(), tabled.draw)),
        Tab("conditions", "Conditions", lambda: _conditions(answer, details)),
    ]
    with where.tabs:
        opened = bar(offered)
    with where.body:
        if opened.name in charts:
            chart.draw(answer.drawn(charts[opened.name]), revision)
            st.html(f'<div class="gemmscope-conditions">{html.escape(summary.conditions)}</div>')
        else:
            with st.container():
                opened.draw()
    with screen.sharing:
        listing = opened.listing()
        pictured = [] if listing else answer.drawn(charts.get(opened.name, summary.main))
        browser.mount("summary", "summary", for_image(summary, pictured, listing), plotly=True, width="content")


def table(shown: Table) -> None:
    formats = {header: st.column_config.NumberColumn(format=pattern) for header, pattern in shown.formats.items()}
    height = min(_TALLEST_TABLE, _TABLE_ROW * (len(shown.frame) + 1) + 3)
    columns = _text_columns(shown.frame) | formats
    st.dataframe(shown.frame, hide_index=True, column_config=columns, placeholder="", height=height)


def _table_above(shown: Table, note: Callable[[], object]) -> None:
    table(shown)
    note()


def _text_columns(frame: pd.DataFrame) -> dict[str, Any]:
    """Widths where the grid would cut text: it measures only the first rows, and skips cells of twice their mean."""
    columns = {}
    for header, cells in frame.items():
        lengths = [len(cell) if isinstance(cell, str) else 0 for cell in cells] or [0]
        first = lengths[:_ROWS_MEASURED]
        if max(lengths) > max(len(str(header)), min(max(first), 2 * fmean(first))):
            columns[str(header)] = st.column_config.Column(width=min(_WIDEST_COLUMN, 20 + 7 * max(lengths)))
    return columns


def _headlines(summary: Summary) -> str:
    tiles = (
        "<div><span>{}</span><b>{}</b><span>{}</span></div>".format(*map(html.escape, headline))
        for headline in summary.headlines
    )
    return f'<div class="gemmscope-headlines">{"".join(tiles)}</div>'


def _conditions(answer: Answer, details: Callable[[], object]) -> None:
    summary = answer.summary
    notes = [
        *summary.conditions.splitlines(),
        *dict.fromkeys(note for drawn in answer.drawn(summary.main) for note in drawn["sentences"]),
    ]
    st.markdown("\n".join(f"- {sentence(note)}" for note in notes if note))
    st.caption("The command that repeats this:")
    st.code(summary.command, language="bash", wrap_lines=True)
    details()


def for_image(summary: Summary, charts: Sequence[chart.Drawn], listing: str = "") -> dict[str, object]:
    """What web/summary.js paints."""
    return {
        "question": summary.question,
        "verdict": summary.verdict,
        "headlines": [headline._asdict() for headline in summary.headlines],
        "charts": charts,
        "listing": listing,
        "warnings": "\n".join(f"Warning: {warning}." for warning in summary.warnings),
        "conditions": summary.conditions,
        "command": summary.command,
        "file": f"gemmscope-{'-'.join(re.findall(r'[a-z0-9]+', summary.title.lower()))[:80]}.png",
    }
