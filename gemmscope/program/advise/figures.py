"""What to change in a program: the ranked list as text and as a table."""

import textwrap

import pandas as pd

from gemmscope.core.wording import counted, printable
from gemmscope.present import timings
from gemmscope.present.cautions import provenance
from gemmscope.present.exported import Metric
from gemmscope.present.tables import TERMINAL_COLUMNS, Table
from gemmscope.program.advise import picture
from gemmscope.program.advise import verdict as analysis
from gemmscope.program.advise.remedies.change import Change
from gemmscope.program.advise.spec import AdviseRun, Replayed
from gemmscope.program.advise.verdict import Advice
from gemmscope.program.trace import gemm_table
from gemmscope.program.trace.spec import TraceRun

_GEMMS_PRINTED = 8

traced, title, slices, summary, charts = picture.traced, picture.title, picture.slices, picture.summary, picture.charts


def changes(run: AdviseRun | TraceRun) -> list[Change]:
    """A trace has those that need no measurement."""
    return analysis.of_run(run).changes


def verdict(run: AdviseRun) -> str:
    return analysis.verdict(analysis.of_run(run))


def table(run: AdviseRun) -> pd.DataFrame:
    return table_of(analysis.of_run(run))


def table_of(advice: Advice) -> pd.DataFrame:
    rows = [
        {
            "change": change.title + (f" ({change.scope})" if change.saved_us and change.scope else ""),
            "gemms": len(change.gemms),
            "saved_us": change.saved_us and round(change.saved_us, 3),
            "share_percent": change.share and round(100 * change.share, 2),
        }
        for change in advice.changes
    ]
    return pd.DataFrame(rows)


def metrics(run: AdviseRun) -> list[Metric]:
    bursts = (result.timing for result in run.results if isinstance(result, Replayed) and result.method.pace == "burst")
    return [timings.metric(timing, "Replay", str(timing.gemm)) for timing in bursts]


def as_text(advice: Advice, run: AdviseRun | None = None) -> str:
    """For a terminal, without the cautions, which go to standard error."""
    parts = [_wrapped(analysis.verdict(advice))]
    for place, change in enumerate(advice.changes, 1):
        if change.kind != "nothing":
            touches = change.touches and f"GEMMs: {change.touches}."
            below = [_wrapped(line, "   ") for line in (touches, change.detail, _price(change)) if line]
            parts.append("\n".join([f"{place}. {change}", *below]))
    rows, formats = _gemm_table(advice)
    if len(rows):
        more = f"\nand {counted(len(rows) - _GEMMS_PRINTED, 'more GEMM')}" if len(rows) > _GEMMS_PRINTED else ""
        parts.append(Table(rows[:_GEMMS_PRINTED], formats).text() + more)
    if shown := run or advice.spec.traced:
        parts.append(provenance(shown))
    return printable("\n\n".join(parts))


def _price(change: Change) -> str:
    return change.price and f"Price: {change.price}"


def _wrapped(paragraph: str, indent: str = "") -> str:
    return textwrap.fill(paragraph, TERMINAL_COLUMNS, initial_indent=indent, subsequent_indent=indent)


def _gemm_table(advice: Advice) -> Table:
    return gemm_table.table_of(advice.called, advice.spec.traced, advice.replays)
