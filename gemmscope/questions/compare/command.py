"""The command that compares runs, which needs no GPU."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from gemmscope.core.wording import printable
from gemmscope.present import spreadsheet
from gemmscope.questions.compare import comparison
from gemmscope.questions.compare.verdict import DRIFT
from gemmscope.runs import store
from gemmscope.terminal.execute import RUN_HELP, Csv
from gemmscope.terminal.output import (
    refuse_a_picture,
    spare_inputs,
    tolerating_a_closed_pipe,
    warn,
    warn_if_named_csv,
)


def compare(
    a: Annotated[str, typer.Argument(help=f"The baseline. {RUN_HELP}")],
    b: Annotated[str, typer.Argument(help="The run that is judged against it.")],
    noise: Annotated[
        float, typer.Option(min=0, max=1000, help="Changes up to this many percent always count as noise.")
    ] = 100 * DRIFT,
    csv: Csv = False,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", dir_okay=False, help="Also write an HTML report here.")
    ] = None,
    more: Annotated[
        list[str] | None, typer.Argument(help="With three or more runs, each is judged against their median.")
    ] = None,
) -> None:
    """Compare runs of one command, and print PASS or FAIL. Exits 1 on FAIL.

    B fails where it is slower than A by more than the noise, at one point or overall, or lacks a point of A.
    """
    names = [a, b, *(more or [])]
    spare_inputs(output, *names)
    refuse_a_picture(output)
    result = comparison.compare(*names, noise=noise)
    if output:
        store.write(output, result.report().encode())
        warn_if_named_csv(output, "HTML")
    if csv:
        print(printable(result.verdict), file=sys.stderr)
    # A reader that leaves after the first line, as `head -1` does, must not turn a PASS into a FAIL.
    with tolerating_a_closed_pipe():
        sys.stdout.write(spreadsheet.to_csv(result.table) if csv else f"{result}\n")
    warn(result.warnings)
    if not result.passes:
        raise typer.Exit(1)
