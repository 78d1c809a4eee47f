"""How fast are these GEMMs?"""

from typing import Annotated, Literal

from pydantic import Field

from gemmscope.model.conditions import Method
from gemmscope.model.gemm import Gemm
from gemmscope.model.kernel import Timing
from gemmscope.model.run import Run, Spec

_MOST_GEMMS = 64


class GemmListSpec(Spec):
    gemms: Annotated[tuple[Gemm, ...], Field(min_length=1, max_length=_MOST_GEMMS)]
    method: Method = Method()

    def arguments(self) -> list[str]:
        return [*map(str, self.gemms), *self.method.arguments()]


class GemmListRun(Run[GemmListSpec, Timing]):
    experiment: Literal["gemm"] = "gemm"
    results: Annotated[tuple[Timing, ...], Field(max_length=_MOST_GEMMS)] = ()
