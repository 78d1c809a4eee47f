"""The command that checks and times some GEMMs."""

from typing import Annotated

import typer

from gemmscope.core.conditions import Method
from gemmscope.questions.gemm.spec import GemmListSpec
from gemmscope.terminal.execute import Common, Timer, execute
from gemmscope.terminal.groups import with_groups
from gemmscope.terminal.loading import Load


@with_groups
def gemm(
    gemms: Annotated[list[str], typer.Argument(help="Each KERNEL:DTYPE:SIZE[:key=value...], such as cublas:f16:4096.")],
    *,
    load: Load = None,
    timer: Timer,
    common: Common,
) -> None:
    """Check and time some GEMMs."""
    execute(GemmListSpec.parse(gemms, Method.from_flags(*timer)), **common._asdict(), strict=True)
