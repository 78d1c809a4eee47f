"""The advice as a terminal shows it."""

import textwrap

from gemmscope.core.wording import counted, printable
from gemmscope.present.cautions import provenance
from gemmscope.present.tables import TERMINAL_COLUMNS, Table
from gemmscope.program.account import text as account_text
from gemmscope.program.advise import tried
from gemmscope.program.advise import verdict as analysis
from gemmscope.program.advise.spec import AdviseRun
from gemmscope.program.advise.verdict import Advice
from gemmscope.program.trace.gemm_table import order_note

_GEMMS_PRINTED, _CHANGES_PICTURED = 8, 3


def changes_as_text(advice: Advice) -> str:
    """The verdict, the trials and the list."""
    return "\n\n".join(filter(None, [_wrapped(analysis.verdict(advice)), tried.as_text(advice), *_listed(advice)]))


def for_a_picture(advice: Advice) -> str:
    """The trials and the first changes. The picture has the verdict and the cautions above them."""
    return "\n\n".join(filter(None, [tried.as_text(advice, with_cautions=False), *_listed(advice, _CHANGES_PICTURED)]))


def _listed(advice: Advice, most: int | None = None) -> list[str]:
    parts, shown = [], advice.untried[:most]
    if shown and advice.spec.trials and advice.spec.trials.baseline:
        parts.append("Beyond the trials, with the times of the program as it is:")
    for place, change in enumerate(shown, 1):
        parts.append("\n".join([f"{place}. {change}", *(_wrapped(line, "   ") for line in change.paragraphs)]))
    if more := len(advice.untried) - len(shown):
        parts.append(f"and {counted(more, 'more change')}")
    return parts


def as_text(advice: Advice, run: AdviseRun | None = None) -> str:
    """For a terminal, without the cautions, which go to standard error."""
    parts = [changes_as_text(advice)]
    if advice.account:
        parts.append(account_text.as_text(advice.account))
    rows, formats = advice.gemm_table()
    if len(rows):
        more = f"\nand {counted(len(rows) - _GEMMS_PRINTED, 'more GEMM')}" if len(rows) > _GEMMS_PRINTED else ""
        parts.append(
            Table(rows[:_GEMMS_PRINTED], formats).text()
            + f"{more}\n{order_note(advice.spec.traced, advice.called)}".rstrip()
        )
    if shown := run or advice.spec.traced:
        parts.append(provenance(shown))
    return printable("\n\n".join(parts))


def _wrapped(paragraph: str, indent: str = "") -> str:
    return textwrap.fill(
        paragraph, TERMINAL_COLUMNS, initial_indent=indent, subsequent_indent=indent, break_on_hyphens=False
    )
