"""The command that runs workloads together."""

from typing import Annotated

import typer

from gemmscope.questions.overlap.spec import OverlapSpec
from gemmscope.terminal.execute import Common, execute
from gemmscope.terminal.groups import with_groups
from gemmscope.terminal.loading import Load

Match = Annotated[bool, typer.Option("--match", help="Repeat each workload until all take about as long.")]
Rounds = Annotated[int, typer.Option(help="Timed runs of each arrangement, 3 to 50.")]


@with_groups
def overlap(
    workloads: Annotated[
        list[str],
        typer.Argument(metavar="WORKLOADS...", help="Two to eight, such as wgmma:bf16:8192:repeat=2 or h2d:256MiB."),
    ],
    match: Match = False,
    curve: Annotated[bool, typer.Option("--curve", help="Also measure the speed-up at other sizes.")] = False,
    stamps: Annotated[
        bool, typer.Option("--stamps", help="Also record in-kernel timestamps: each tile's SM and time.")
    ] = False,
    rounds: Rounds = 7,
    counters: Annotated[bool, typer.Option("--counters", help="Also sample the hardware counters.")] = False,
    *,
    load: Load = None,
    common: Common,
) -> None:
    """Run workloads on a stream each, and back to back.

    Keys for a stream: repeat=COUNT, priority=high, order=1, delay=MICROSECONDS, green=SMS, stream=legacy and sms=SMS.
    gemmscope's own kernels also take blocks=PER_SM, and slim=yes for a small footprint.
    """
    spec = OverlapSpec.parse(workloads, match=match, curve=curve, stamps=stamps, counters=counters, rounds=rounds)
    execute(spec, **common._asdict())
