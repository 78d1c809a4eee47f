"""The command that times single instructions and pairs of them."""

from typing import Annotated

import typer

from gemmscope.questions.pipes.instructions import INSTRUCTIONS
from gemmscope.questions.pipes.spec import PipesSpec
from gemmscope.terminal.execute import Common, execute
from gemmscope.terminal.groups import with_groups


@with_groups
def pipes(
    part: Annotated[
        str, typer.Argument(help="rates (each instruction alone), mix (FMAs beside an MMA) or pairs (shared pipes).")
    ] = "rates",
    instructions: Annotated[
        list[str] | None,
        typer.Argument(help=f"Any of {', '.join(INSTRUCTIONS)}. For mix, an MMA and then an FMA."),
    ] = None,
    *,
    common: Common,
) -> None:
    """Measure how fast instructions issue, and which of them run together."""
    spec = PipesSpec.parse(part, instructions or ())
    execute(spec, **common._asdict())
