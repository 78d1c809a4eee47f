"""The command that exports a run, which needs no GPU."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from gemmscope import catalog
from gemmscope.core.base import Refusal
from gemmscope.core.run import Run
from gemmscope.present import spreadsheet
from gemmscope.present.exported import consistent
from gemmscope.program.account import table as account_table
from gemmscope.program.account.ledger import Account, account_of
from gemmscope.program.advise.spec import AdviseRun
from gemmscope.program.trace.spec import TraceRun
from gemmscope.runs import perfetto, saved, store
from gemmscope.runs import report as reports
from gemmscope.terminal.execute import RUN_HELP
from gemmscope.terminal.output import (
    refuse_a_picture,
    spare_inputs,
    warn_if_named_csv,
)


def report(
    run: Annotated[str, typer.Argument(help=RUN_HELP)],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", dir_okay=False, help="Write here, not to standard output.")
    ] = None,
    csv: Annotated[bool, typer.Option("--csv", help="The table as CSV, in place of the report.")] = False,
    trace: Annotated[bool, typer.Option("--perfetto", help="The timeline for Perfetto, likewise.")] = False,
    account: Annotated[
        bool, typer.Option("--account", help="A traced program's step by kind of work, as CSV, likewise.")
    ] = False,
) -> None:
    """Write a run as one HTML file that works offline."""
    if trace and (csv or account):
        raise Refusal(f"choose one of {'--csv' if csv else '--account'} and --perfetto")
    spare_inputs(output, run)
    refuse_a_picture(output)
    opened, problems = saved.find(run), list[str]()
    if trace:
        text = perfetto.to_trace(opened)
    elif account:
        with consistent("make the account"):
            text = spreadsheet.to_csv(account_table.table(_account_of(opened)))
    elif csv:
        if not opened.results:
            raise Refusal("this run has no results")
        with consistent("make the table"):
            text = spreadsheet.to_csv(catalog.figures_for(opened).table(opened))
    else:
        text, problems = reports.of_run(opened)
    if output:
        store.write(output, text.encode())
        if not (csv or account):
            warn_if_named_csv(output, "JSON" if trace else "HTML")
    else:
        sys.stdout.buffer.write(text.encode())
    if problems:
        raise Refusal(f"the report lacks parts: {'; '.join(problems)}")


def _account_of(run: Run) -> Account:
    if isinstance(run, TraceRun) and run.results:
        return account_of(run)
    if isinstance(run, AdviseRun) and run.spec.traced:
        return account_of(run.spec.traced, run.spec.untraced_us)
    raise Refusal("--account needs a program's timeline: a trace, advice on a program, or a PyTorch profiler trace")
