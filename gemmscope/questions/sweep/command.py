"""The command that times kernels against problem size."""

from typing import Annotated

import typer

from gemmscope.core.conditions import Method
from gemmscope.questions.sweep.spec import DEFAULT_SIZES, SweepSpec
from gemmscope.terminal.execute import Common, Timer, execute
from gemmscope.terminal.groups import with_groups
from gemmscope.terminal.loading import Load


@with_groups
def sweep(
    series: Annotated[
        list[str], typer.Argument(help="Each KERNEL:DTYPE[:SIZE][:key=value...]; SIZE gives the fixed sizes.")
    ],
    sizes: Annotated[
        str, typer.Option(help="A list of SIZE, FIRST..LAST (doubling) or FIRST..LAST+STEP.")
    ] = DEFAULT_SIZES,
    axis: Annotated[str, typer.Option(help="What varies: square, m, n or k.")] = "square",
    *,
    load: Load = None,
    timer: Timer,
    common: Common,
) -> None:
    """Time kernels against problem size."""
    execute(SweepSpec.parse(series, sizes, axis, Method.from_flags(*timer)), **common._asdict())
