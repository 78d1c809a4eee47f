"""How fast are these GEMMs?"""

from collections.abc import Sequence
from typing import Annotated, Literal, Self

from pydantic import Field

from gemmscope.core.conditions import Method
from gemmscope.core.gemm import Gemm
from gemmscope.core.kernel import Timing
from gemmscope.core.run import Run, Spec

_MOST_GEMMS = 64


class GemmListSpec(Spec):
    gemms: Annotated[tuple[Gemm, ...], Field(min_length=1, max_length=_MOST_GEMMS)]
    method: Method = Method()

    @classmethod
    def parse(cls, gemms: Sequence[str], method: Method) -> Self:
        return cls(gemms=tuple(map(Gemm.parse, gemms)), method=method)

    def arguments(self) -> list[str]:
        return [*map(str, self.gemms), *self.method.arguments()]


class GemmListRun(Run[GemmListSpec, Timing]):
    experiment: Literal["gemm"] = "gemm"
    results: Annotated[tuple[Timing, ...], Field(max_length=_MOST_GEMMS)] = ()
