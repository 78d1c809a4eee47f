"""Can an MMA move data between lanes faster than shfl.sync, and is it exact?"""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from gemmscope.core.base import Frozen
from gemmscope.core.run import Run, Spec
from gemmscope.probes.spec import Clocked

Permutation = Literal["reverse", "rotate", "transpose", "random"]
Axis = Literal["columns", "rows", "both"]
Route = Literal["mma-f16", "mma-i8", "shfl", "shared", "movmatrix"]
ValueClass = Literal["normal", "subnormal", "+0", "-0", "infinity", "NaN"]

ROWS, COLUMNS = 16, 8
PLACES = ROWS * COLUMNS
"""A warp's 16-bit values, numbered 64 × register + 2 × lane + half."""
TILE_BYTES = 2 * PLACES
WARPS = 8
"""On each scheduler, while a rate is measured."""
MOST_SEED = 2**32 - 1

MMA_ROUTES: tuple[Route, ...] = ("mma-f16", "mma-i8")
ROUTE_NAMES: dict[Route, str] = {
    "mma-f16": "f16 MMA",
    "mma-i8": "INT8 MMA",
    "shfl": "shfl.sync",
    "shared": "shared memory",
    "movmatrix": "movmatrix",
}

Bits = Annotated[int, Field(ge=0, le=0xFFFF)]


def locate(place: int) -> tuple[int, int, int]:
    """Its register, its lane, and its half of the register."""
    return place // 64, place % 64 // 2, place % 2


class ShuffleSpec(Spec):
    permutation: Permutation = "reverse"
    axis: Axis = "columns"
    seed: Annotated[int, Field(ge=0, le=MOST_SEED)] = 0

    @model_validator(mode="after")
    def _check_applicable(self) -> Self:
        if self.permutation == "transpose" and self.axis != "columns":
            raise ValueError("a transpose exchanges rows and columns, so it takes no axis")
        if self.permutation != "random" and self.seed:
            raise ValueError("only a random permutation takes a seed")
        return self

    def __str__(self) -> str:
        if self.permutation == "transpose":
            return "transposing 8×8 blocks"
        what = "rows and columns" if self.axis == "both" else self.axis
        doing = {"reverse": "reversing {}", "rotate": "rotating {} by one", "random": "permuting {} at random"}
        return doing[self.permutation].format(what)

    def arguments(self) -> list[str]:
        axis = ["--axis", self.axis] * (self.axis != "columns")
        return [self.permutation, *axis, *["--seed", str(self.seed)] * (self.seed != 0)]


class Exactness(Frozen):
    """What a route did to the 16-bit patterns of one class, each sent in a tile of ordinary values."""

    values: ValueClass
    patterns: PositiveInt
    changed: NonNegativeInt
    """Patterns that arrived with other bits."""
    became: tuple[Bits, ...] = ()
    """The first few of the patterns that those arrived as."""
    spoiling: NonNegativeInt
    """Patterns that changed other values of their tile."""
    most_spoiled: NonNegativeInt
    """How many other values one pattern changed, at most."""
    spoiled_became: tuple[Bits, ...] = ()


class Routed(Frozen):
    """One route, checked against NumPy and then timed. Clocks are per tile on one scheduler."""

    route: Route
    instructions: str
    """Per tile."""
    came_from: tuple[int, ...]
    """For each place, the place that its value was seen to come from."""
    latency: Clocked
    interval: Clocked
    exactness: Annotated[tuple[Exactness, ...], Field(min_length=1)]

    @model_validator(mode="after")
    def _check_permutation(self) -> Self:
        if sorted(self.came_from) != list(range(PLACES)):
            raise ValueError(f"came_from is not a permutation of {PLACES} places")
        return self


class Shared(Clocked):
    """Some warps use an MMA route and the rest shfl.sync. All move equally many tiles, and `clocks` is per tile."""

    route: Route
    mma_warps: Annotated[int, Field(ge=1, lt=WARPS)]


class ShuffleRun(Run[ShuffleSpec, Routed | Shared]):
    experiment: Literal["shuffle"] = "shuffle"

    @model_validator(mode="after")
    def _check_baselines(self) -> Self:
        routed = {result.route for result in self.results if isinstance(result, Routed)}
        if any(not routed.issuperset([result.route, "shfl"]) for result in self.results if isinstance(result, Shared)):
            raise ValueError("a mix has a route that was not measured alone")
        return self
