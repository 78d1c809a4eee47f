"""The command that traces the user's own program."""

import os
import sys
import textwrap
from typing import Annotated

import typer

from gemmscope.core.wording import printable
from gemmscope.present.tables import TERMINAL_COLUMNS
from gemmscope.program.account import text
from gemmscope.program.account.ledger import account_of
from gemmscope.program.commands import running
from gemmscope.program.record import programs
from gemmscope.program.trace import figures
from gemmscope.program.trace.verdict import program_name
from gemmscope.runner.ranks import output_path
from gemmscope.runs import saved as saved_runs
from gemmscope.runs import store
from gemmscope.terminal.execute import Output
from gemmscope.terminal.output import (
    tolerating_a_closed_pipe,
    warn,
    warn_if_named_csv,
)


def trace(
    script: Annotated[str, typer.Argument(help="A Python script, an executable, or a command such as mpirun.")],
    arguments: running.Arguments = None,
    output: Output = None,
    module: running.Module = False,
    skip: running.Skip = 0,
    duration: running.Duration = 0,
) -> None:
    """Run a program and record its kernels, GEMMs and copies. Options go before the program's name."""
    words = [os.fspath(script), *(arguments or ())]
    running.check_output(output, words)
    ran = programs.run(words, module=module, skip=skip, duration=duration)
    running.use_utf8()
    if ran.run is None:
        print(f"gemmscope: {ran.why_no_run}", file=sys.stderr)
        sys.exit(ran.status or int(bool(output)))
    saved = saved_runs.keep_and_describe(ran.run)
    try:
        if output:
            store.save(ran.run, output_path(output, 0))
            warn_if_named_csv(output, "JSON", remedy="run `gemmscope report` on it with --csv")
    finally:
        account = account_of(ran.run)
        with tolerating_a_closed_pipe():
            print(f"\n{figures.as_text(ran.run)}")
            if account.steps.repeats:
                step = textwrap.fill(f"{text.sentence(account, program_name(ran.run.spec))}.", TERMINAL_COLUMNS)
                print(printable(f"\n{step}\n\n{text.as_text(account)}"))
        warn([account.shared.caution] if account.shared else [])
        print(saved, file=sys.stderr)
    sys.exit(ran.status)
