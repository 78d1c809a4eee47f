"""Can a small kernel start while a large GEMM fills the GPU?"""

from typing import Annotated, Literal, NamedTuple

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, field_validator

from gemmscope.core.base import Frozen
from gemmscope.core.gemm import Gemm
from gemmscope.core.kernel import Samples
from gemmscope.core.run import Run, Spec

Policy = Literal["equal", "high", "reserved"]
Purpose = Literal["chosen", "launch", "spread"]
"""Arrivals at the chosen moment, within microseconds of the large GEMM's launch, or all through it."""
RESERVATION = "reserved SMs"
"""The subject of the failure, in run files, where green contexts were refused."""


class UrgentSpec(Spec):
    large: Gemm
    small: Gemm | None = None
    """None for a kernel of one warp that does nothing."""
    at: Annotated[int, Field(ge=-50, le=100)] = 10
    """When it arrives, in percent of the large GEMM's length. Below 0 it comes first."""
    reserve: Annotated[int, Field(ge=1, le=1024)] = 8
    """The SMs that are set aside for it."""
    arrivals: Annotated[int, Field(ge=10, le=1000)] = 100
    """For each policy: at the chosen moment, and spread through the GEMM at each size."""

    @field_validator("large")
    @classmethod
    def _check_unlimited(cls, large: Gemm) -> Gemm:
        if large.sms:
            raise ValueError("the large GEMM takes no sms: the SMs that it leaves are set with reserve")
        return large

    def arguments(self) -> list[str]:
        options = self.model_dump(exclude_defaults=True, include={"at", "reserve", "arrivals"})
        gemms = [str(gemm) for gemm in (self.large, self.small) if gemm]
        return [*gemms, *(f"--{name}={value}" for name, value in options.items())]


class Arrival(NamedTuple):
    """One run of both, timed by events on the GPU."""

    moment_us: float
    """From the large GEMM's launch to the small kernel's."""
    response_us: NonNegativeFloat
    """From the small kernel's launch to its end."""
    large_us: PositiveFloat


class Batch(Frozen):
    purpose: Purpose
    large: Gemm
    """As it ran: scaled."""
    small_alone_us: Samples
    large_alone_us: Samples
    """Both on the whole GPU, with nothing else on it."""
    arrivals: Annotated[dict[Policy, Annotated[tuple[Arrival, ...], Field(min_length=1)]], Field(min_length=1)]
    granted_sms: tuple[PositiveInt, PositiveInt] | None = None
    """To the large GEMM and the small kernel, where SMs were reserved."""
    fill_us: tuple[NonNegativeFloat, ...] = ()
    """From the large GEMM's first tile until its first wave is complete, by its timestamps."""


class UrgentRun(Run[UrgentSpec, Batch]):
    experiment: Literal["urgent"] = "urgent"
