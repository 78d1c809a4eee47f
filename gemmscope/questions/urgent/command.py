"""The command that sends a small kernel into a large GEMM."""

from typing import Annotated

import typer

from gemmscope.core.gemm import Gemm
from gemmscope.questions.urgent.spec import UrgentSpec
from gemmscope.terminal.execute import Common, execute
from gemmscope.terminal.groups import with_groups
from gemmscope.terminal.loading import Load


@with_groups
def urgent(
    large: Annotated[str, typer.Argument(help="The GEMM that fills the GPU, such as cublas:f32:4096.")],
    small: Annotated[str | None, typer.Argument(help="The urgent GEMM. Without it, a kernel of one warp.")] = None,
    at: Annotated[int, typer.Option(help="Its arrival in percent of the large GEMM's length, -50 to 100.")] = 10,
    reserve: Annotated[int, typer.Option(help="The SMs that a green context sets aside for it.")] = 8,
    arrivals: Annotated[int, typer.Option(help="Arrivals for each policy and size, 10 to 1,000.")] = 100,
    *,
    load: Load = None,
    common: Common,
) -> None:
    """Time a small kernel's wait behind a large GEMM: at equal priority, at high priority and on reserved SMs."""
    urgent_gemm = None if small is None else Gemm.parse(small)
    spec = UrgentSpec(large=Gemm.parse(large), small=urgent_gemm, at=at, reserve=reserve, arrivals=arrivals)
    execute(spec, **common._asdict())
