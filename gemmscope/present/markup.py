"""A summary's parts as HTML, for the report and for notebooks. All text is escaped here."""

import html
from collections.abc import Iterable

import pandas as pd

from gemmscope.present.summary import Summary
from gemmscope.present.tables import Table

# Colours are inherited or translucent, since a notebook may be dark.
STYLE = """
.gemmscope h1 { font-size: 1.25rem; line-height: 1.35; margin: .2rem 0 .8rem; overflow-wrap: anywhere; }
.gemmscope h2 { font-size: 1.05rem; margin: 2rem 0 .4rem; }
.gemmscope .aside { font-size: 13px; opacity: .75; margin: .3rem 0; overflow-wrap: anywhere; white-space: pre-line; }
.gemmscope .warning { background: rgba(230,159,0,.18); padding: .5rem .8rem; border-radius: 6px; }
.gemmscope .headlines { display: flex; flex-wrap: wrap; gap: .6rem; margin: .8rem 0; }
.gemmscope .headlines div { flex: 1 1 9rem; padding: .5rem .8rem; border: 1px solid rgba(138,143,152,.35);
  border-radius: 8px; font-size: 13px; overflow-wrap: anywhere; }
.gemmscope .headlines b { display: block; font-size: 1.5rem; line-height: 1.3; }
.gemmscope .table { overflow: auto; max-height: 36rem; }
.gemmscope table { border-collapse: collapse; font-size: 13px; }
.gemmscope th, .gemmscope td { padding: 3px 9px; text-align: left; white-space: nowrap;
  border-bottom: 1px solid rgba(138,143,152,.25); }
.gemmscope .number { text-align: right; }
.gemmscope pre { background: rgba(138,143,152,.12); padding: .5rem .7rem; margin: .4rem 0; border-radius: 6px;
  white-space: pre-wrap; overflow-wrap: anywhere; }
"""


def tag(name: str, text: str, kind: str = "") -> str:
    attribute = f' class="{kind}"' if kind else ""
    return f"<{name}{attribute}>{html.escape(text)}</{name}>"


def warnings(sentences: Iterable[str]) -> str:
    return "".join(tag("p", f"{sentence}.", "warning") for sentence in sentences)


def answer(summary: Summary) -> str:
    """What stands above the main chart."""
    tiles = "".join(
        f"<div>{html.escape(label)}{tag('b', value)}{html.escape(note)}</div>"
        for label, value, note in summary.headlines
    )
    head = tag("p", summary.question, "aside") + tag("h1", summary.verdict) + warnings(summary.warnings)
    return f'{head}<div class="headlines">{tiles}</div>'


def origin(conditions: str, command: str) -> str:
    """What stands below it."""
    return tag("p", conditions, "aside") + tag("pre", command)


def table(shown: Table) -> str:
    kinds = ["number" if pd.api.types.is_numeric_dtype(column) else "" for _, column in shown.frame.items()]
    cells = shown.cells()

    def row(name: str, texts: Iterable[str]) -> str:
        return f"<tr>{''.join(tag(name, text, kind) for text, kind in zip(texts, kinds, strict=True))}</tr>"

    rows = "".join(row("td", texts) for texts in zip(*cells.values(), strict=True))
    return f'<div class="table"><table>{row("th", cells)}{rows}</table></div>'
