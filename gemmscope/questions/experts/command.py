"""The command that finds the fastest way to run the experts of a layer."""

from typing import Annotated

import typer

from gemmscope.questions.experts.spec import USUAL_LAYER, USUAL_STREAMS, ExpertsSpec
from gemmscope.terminal.execute import Common, execute
from gemmscope.terminal.groups import with_groups
from gemmscope.terminal.loading import Load

_GEMM_HELP = "A GEMM with groups. M is tokens × experts per token, and skew=1 makes the groups more uneven."


@with_groups
def experts(
    gemm: Annotated[str, typer.Argument(help=_GEMM_HELP)] = USUAL_LAYER,
    streams: Annotated[int, typer.Option(help="How many streams share the loop's calls.")] = USUAL_STREAMS,
    torch: Annotated[bool, typer.Option("--torch", help="Also time torch._grouped_mm. Needs PyTorch.")] = False,
    *,
    load: Load = None,
    common: Common,
) -> None:
    """Find the fastest way to run the experts of a layer.

    It times a loop, several streams, a padded batch and one grouped launch, each queued ahead and from a Python loop.
    """
    execute(ExpertsSpec.parse(gemm, streams, torch), **common._asdict())
