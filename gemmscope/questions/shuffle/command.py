"""The command that permutes a warp's registers by every method."""

from typing import Annotated

import typer

from gemmscope.questions.shuffle.spec import ShuffleSpec
from gemmscope.terminal.execute import Common, execute
from gemmscope.terminal.groups import with_groups


@with_groups
def shuffle(
    permutation: Annotated[str, typer.Argument(help="reverse, rotate, transpose or random.")] = "reverse",
    axis: Annotated[str, typer.Option(help="What moves: columns, rows or both. A transpose takes none.")] = "columns",
    seed: Annotated[int, typer.Option(help="Of a random permutation.")] = 0,
    *,
    common: Common,
) -> None:
    """Move values between lanes with an MMA, shfl.sync, shared memory and movmatrix."""
    spec = ShuffleSpec.model_validate({"permutation": permutation.lower(), "axis": axis.lower(), "seed": seed})
    execute(spec, **common._asdict())
