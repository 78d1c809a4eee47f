"""The command that finds the best way to run two GEMMs."""

from typing import Annotated

import typer

from gemmscope.core.stream import StreamSpec
from gemmscope.questions.arrange.spec import ArrangeSpec
from gemmscope.questions.overlap.command import Match, Rounds
from gemmscope.terminal.execute import Common, execute
from gemmscope.terminal.groups import with_groups
from gemmscope.terminal.loading import Load


@with_groups
def arrange(
    a: Annotated[str, typer.Argument(help="A GEMM, such as cublas:f64:4096.")],
    b: Annotated[str, typer.Argument(help="The other GEMM.")],
    match: Match = False,
    rounds: Rounds = 7,
    *,
    load: Load = None,
    common: Common,
) -> None:
    """Find the fastest way to run two GEMMs.

    It tries back to back, two streams, priorities, SM partitions (green contexts) and small-footprint kernels.
    """
    spec = ArrangeSpec(streams=(StreamSpec.parse(a), StreamSpec.parse(b)), match=match, rounds=rounds)
    execute(spec, **common._asdict())
