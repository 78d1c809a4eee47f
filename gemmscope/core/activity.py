"""What NVML says of a GPU from outside its processes. Whatever it does not say is None, never 0."""

from typing import Annotated, NamedTuple

from pydantic import Field

from gemmscope.core.base import Frozen

Percent = Annotated[float, Field(ge=0, le=100)] | None

# By their bits in nvmlClocksEventReasons.
THROTTLES = {0x04: "its power limit", 0x08: "a hardware slowdown", 0x60: "heat", 0x80: "its power brake"}


def throttles(reasons: int) -> tuple[str, ...]:
    return tuple(cause for bits, cause in THROTTLES.items() if reasons & bits)


class Sample(NamedTuple):
    """From `busy` to `dram`, means over the interval. The others are read at its end."""

    time_s: Annotated[float, Field(ge=0, le=1e9)]
    """The end of the interval, since watching began."""
    seconds: Annotated[float, Field(gt=0, le=1e9)]
    utilization: Percent = None
    """nvidia-smi's figure, which NVML takes over a period of its own, of up to a second."""
    busy: Percent = None
    """The time in which any kernel ran."""
    sm: Percent = None
    tensor: Percent = None
    hmma: Percent = None
    imma: Percent = None
    fp64_tensor: Percent = None
    fp64: Percent = None
    fp32: Percent = None
    fp16: Percent = None
    integer: Percent = None
    dram: Percent = None
    clock_mhz: Annotated[float, Field(ge=0)] | None = None
    power_w: Annotated[float, Field(ge=0)] | None = None
    throttle_reasons: Annotated[int, Field(ge=0, lt=2**32)] | None = None


class Process(Frozen):
    pid: int
    name: str = Field(max_length=64)
    """Empty where it is in another container."""
    memory_bytes: int | None = None
