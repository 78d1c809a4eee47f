"""One grouped GEMM, and the ways to run it."""

from typing import Annotated, Literal, Self

from pydantic import Field, field_validator

from gemmscope.core.base import Frozen
from gemmscope.core.conditions import Method
from gemmscope.core.gemm import MOST_LOOP_STREAMS, Gemm
from gemmscope.core.integers import rounded_up
from gemmscope.core.kernel import Samples, Timing
from gemmscope.core.registry import Capability, why_unavailable
from gemmscope.core.run import Run, Spec
from gemmscope.core.scales import BLOCK_SCALED_ROWS

Way = Literal["loop", "streams", "padded", "grouped", "dense"]
USUAL_LAYER = "cublas:bf16:32768x1536x2048:groups=128"
USUAL_STREAMS = 4
# A model's weights do not stay in L2 from one use to the next.
METHOD = Method(l2="cold")
_MOST_WAYS = 8


class ExpertsSpec(Spec):
    gemm: Gemm = Gemm.parse(USUAL_LAYER)
    streams: Annotated[int, Field(ge=2, le=MOST_LOOP_STREAMS)] = USUAL_STREAMS
    torch: bool = False
    """Also time torch._grouped_mm."""

    @field_validator("gemm")
    @classmethod
    def _check_grouped(cls, gemm: Gemm) -> Gemm:
        if not gemm.groups:
            raise ValueError(f"experts takes a GEMM with groups, such as {gemm}:groups=8")
        if gemm.streams > 1:
            raise ValueError("experts chooses the ways itself: give the number of streams as --streams")
        return gemm

    @classmethod
    def parse(cls, gemm: str, streams: int, torch: bool) -> Self:
        return cls(gemm=Gemm.parse(gemm), streams=streams, torch=torch)

    def arguments(self) -> list[str]:
        streams = ["--streams", str(self.streams)] if self.streams != USUAL_STREAMS else []
        return [str(self.gemm), *streams, *(["--torch"] if self.torch else [])]

    def ways(self, capability: Capability) -> list[tuple[Way, Gemm]]:
        """The kernel that was named is one of the grouped launches, beside each other that this GPU has."""
        named = self.gemm
        cublas = named.replace(loop=False) if named.kernel == "cublas" else named.on("cublas")
        assert cublas
        # wgmma has no math modes, so it would not be doing the same work.
        others = [] if cublas.trades_accuracy else [named.on("wgmma"), named.on("torch") if self.torch else None]
        offered = [gemm for gemm in others if gemm and not why_unavailable(gemm.kernel, gemm.dtype, capability)]
        launches = {gemm.kernel: gemm for gemm in (cublas, *offered, named) if not gemm.loop}
        step = BLOCK_SCALED_ROWS if named.scaling == "block" else 1
        tallest = max(named.group_sizes)
        return [
            ("loop", cublas.replace(loop=True)),
            ("streams", cublas.replace(loop=True, streams=self.streams)),
            ("padded", cublas.ungrouped(m=rounded_up(tallest, step), batch=named.groups)),
            *(("grouped", gemm) for gemm in launches.values()),
            ("dense", cublas.ungrouped(m=rounded_up(named.m, step))),
        ]


class TimedWay(Frozen):
    way: Way
    timing: Timing
    """With the launches queued ahead."""
    eager_us: Samples
    """From a Python loop with nothing queued ahead, by the host's clock."""


class ExpertsRun(Run[ExpertsSpec, TimedWay]):
    experiment: Literal["experts"] = "experts"
    results: Annotated[tuple[TimedWay, ...], Field(max_length=_MOST_WAYS)] = ()
