"""The advice as a terminal shows it."""

import textwrap

from gemmscope.core.wording import counted, printable
from gemmscope.present.cautions import provenance
from gemmscope.present.tables import TERMINAL_COLUMNS, Table
from gemmscope.program.account import text as account_text
from gemmscope.program.advise import verdict as analysis
from gemmscope.program.advise.spec import AdviseRun
from gemmscope.program.advise.verdict import Advice
from gemmscope.program.trials import text as trial_text

_GEMMS_PRINTED = 8


def changes_as_text(advice: Advice) -> str:
    """The verdict, the trials and the list."""
    parts = [_wrapped(analysis.verdict(advice))]
    if trials := advice.spec.trials:
        parts.append(trial_text.as_text(trials))
        if advice.untried and trials.baseline:
            parts.append("Beyond the trials, with the times of the program as it is:")
    for place, change in enumerate(advice.untried, 1):
        parts.append("\n".join([f"{place}. {change}", *(_wrapped(line, "   ") for line in change.paragraphs)]))
    return "\n\n".join(filter(None, parts))


def as_text(advice: Advice, run: AdviseRun | None = None) -> str:
    """For a terminal, without the cautions, which go to standard error."""
    parts = [changes_as_text(advice)]
    if advice.account:
        parts.append(account_text.as_text(advice.account))
    rows, formats = advice.gemm_table()
    if len(rows):
        more = f"\nand {counted(len(rows) - _GEMMS_PRINTED, 'more GEMM')}" if len(rows) > _GEMMS_PRINTED else ""
        parts.append(Table(rows[:_GEMMS_PRINTED], formats).text() + more)
    if shown := run or advice.spec.traced:
        parts.append(provenance(shown))
    return printable("\n\n".join(parts))


def _wrapped(paragraph: str, indent: str = "") -> str:
    return textwrap.fill(
        paragraph, TERMINAL_COLUMNS, initial_indent=indent, subsequent_indent=indent, break_on_hyphens=False
    )
