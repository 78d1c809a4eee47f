"""The command for the user's own shapes."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from gemmscope.core.base import Refusal
from gemmscope.core.conditions import Method
from gemmscope.core.wording import printable
from gemmscope.present import spreadsheet
from gemmscope.program.read import asking, presets
from gemmscope.program.shapes.figures import listing
from gemmscope.terminal.execute import Common, Timer, execute
from gemmscope.terminal.groups import with_groups
from gemmscope.terminal.loading import Load


@with_groups
def shapes(
    file: Annotated[
        str | None,
        typer.Argument(help="A table, a cuBLAS or cuBLASLt log, a trace or a config.json; - is standard input."),
    ] = None,
    only_list: Annotated[
        bool, typer.Option("--list", help="Print what was understood as CSV, and measure nothing.")
    ] = False,
    column_major: Annotated[
        bool, typer.Option("--column-major", help="The table holds cuBLAS's own arguments, as logs always do.")
    ] = False,
    dtype: Annotated[
        str | None, typer.Option(help="The precision of rows that name none (f16), or of a model.")
    ] = None,
    preset: Annotated[str | None, typer.Option(help=f"In place of a file: {', '.join(presets.models())}.")] = None,
    tokens: Annotated[int | None, typer.Option(help="A model's batch size times sequence length (8192).")] = None,
    backward: Annotated[bool, typer.Option("--backward", help="Add a model's backward pass.")] = False,
    *,
    kernel: Annotated[str, typer.Option(help="The kernel that runs them: one of gemmscope's, or yours.")] = "cublas",
    load: Load = None,
    timer: Timer,
    common: Common,
) -> None:
    """Rank your own GEMMs by count × time, and find what to pad them to."""
    if file and common.output and common.output.resolve() == Path(file).resolve():
        raise Refusal(f"writing to {common.output} would replace the shapes themselves")
    if only_list and common.output:
        raise Refusal("--list measures nothing, so there is no run for --output")
    source, understood = asking.shapes(
        file, preset=preset, tokens=tokens, backward=backward, dtype=dtype, column_major=column_major
    )
    understood = understood.on(kernel.lower())
    remarks = [understood.summary, *understood.notes, *(f"Skipped {row}" for row in understood.skipped)]
    print(*(f"{printable(remark)}." for remark in remarks), sep="\n", file=sys.stderr)
    if only_list:
        sys.stdout.write(spreadsheet.to_csv(listing(understood.shapes)))
    else:
        execute(understood.spec(source, Method.from_flags(*timer)), **common._asdict())
