"""The GPU, the software and the state of both while a run was measured."""

from typing import Annotated, Literal, Self

from pydantic import Field, PositiveInt

from gemmscope.core.base import Frozen
from gemmscope.core.registry import Capability

# The host blocks at about the 1,020th launch behind the blocking kernel.
MOST_LAUNCHES = 512
# A point that takes longer counts as hung.
POINT_SECONDS = 50


class Card(Frozen):
    name: str
    uuid: str
    capability: Capability
    sm_count: Annotated[int, Field(ge=1, le=1024)]
    max_clock_mhz: PositiveInt
    memory_bytes: int
    memory_gb_per_s: float
    l2_bytes: int
    registers_per_sm: PositiveInt
    shared_bytes_per_sm: PositiveInt
    reserved_shared_bytes_per_block: int
    threads_per_sm: PositiveInt
    blocks_per_sm: Annotated[int, Field(ge=1, le=1024)]

    @classmethod
    def described(cls, **known: object) -> "Card":
        """A GPU that another tool's file names. Its memory bandwidth of 0 marks every rate as unknown."""
        unknown = dict.fromkeys(cls.model_fields, 1) | {"uuid": "", "memory_gb_per_s": 0}
        return cls.model_validate(unknown | known)


class Conditions(Frozen):
    card: Card
    driver: str
    versions: dict[str, str]
    """By library: cuBLAS, NVRTC, CuPy and gemmscope."""
    environment: dict[str, str] = Field(default_factory=dict)
    """The variables that were set and change results."""


class Reading(Frozen):
    """The GPU just after a point. What NVML denies is None."""

    clock_mhz: int | None = None
    power_w: float | None = None
    power_limit_w: float | None = None
    throttles: tuple[str, ...] = ()
    other_processes: int | None = None
    contended: bool = False
    """Another process took time slices of the GPU."""


class Method(Frozen):
    pace: Literal["burst", "sustained"] = "burst"
    l2: Literal["warm", "cold"] = "warm"
    fill: Literal["random", "zeros", "uneven", "own"] = "random"
    """Uneven is for the benchmark, and own for Math modes on the user's matrices."""

    @classmethod
    def from_flags(cls, sustained: bool, cold: bool, zeros: bool) -> Self:
        return cls(
            pace="sustained" if sustained else "burst",
            l2="cold" if cold else "warm",
            fill="zeros" if zeros else "random",
        )

    def __str__(self) -> str:
        inputs = {
            "random": "random inputs",
            "zeros": "zero inputs",
            "uneven": "uneven inputs",
            "own": "inputs from files",
        }[self.fill]
        return f"{self.pace}, {self.l2} L2, {inputs}"

    def arguments(self) -> list[str]:
        flags = {
            "--sustained": self.pace == "sustained",
            "--cold": self.l2 == "cold",
            "--zeros": self.fill == "zeros",
        }
        return [flag for flag, chosen in flags.items() if chosen]
