"""How fast does each instruction issue, how many FMAs fit beside an MMA, and which kinds share a pipe?"""

from collections.abc import Sequence
from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from gemmscope.core.base import Refusal
from gemmscope.core.run import Run, Spec
from gemmscope.probes.spec import Clocked
from gemmscope.questions.pipes.instructions import INSTRUCTIONS, Kind, kinds_of

Part = Literal["rates", "mix", "pairs"]
Placement = Literal["interleaved", "warps", "kernels"]

MOST_FMAS = 32
PLACEMENT_NAMES: dict[Placement, str] = {
    "interleaved": "interleaved in one warp",
    "warps": "in different warps",
    "kernels": "in different kernels",
}
DEFAULT_KINDS: dict[Part, tuple[Kind, ...]] = {
    "rates": tuple(INSTRUCTIONS),
    "mix": ("hmma", "ffma"),
    "pairs": ("ffma", "dfma", "hfma2", "imad", "shfl", "hmma", "tf32-mma", "imma", "dmma", "wgmma"),
}


class PipesSpec(Spec):
    part: Part
    kinds: Annotated[tuple[Kind, ...], Field(min_length=1)]
    """For a mix, the MMA and then the FMA."""

    @model_validator(mode="after")
    def _check_kinds(self) -> Self:
        if len(set(self.kinds)) < len(self.kinds):
            raise ValueError("an instruction is named twice")
        if self.part == "pairs" and len(self.kinds) < 2:
            raise ValueError("pairs needs at least two instructions")
        if self.part == "mix" and [INSTRUCTIONS[kind].family for kind in self.kinds] != ["mma", "fma"]:
            mmas, fmas = (", ".join(kinds_of(family)) for family in ("mma", "fma"))
            raise ValueError(f"mix needs one MMA ({mmas}) and then one FMA ({fmas})")
        return self

    @classmethod
    def parse(cls, part: str, kinds: Sequence[str] = ()) -> Self:
        """From words in any letter case. Without kinds, the part's usual ones."""
        part, kinds = part.lower(), [kind.lower() for kind in kinds]
        if part not in DEFAULT_KINDS:
            raise Refusal(f"there is no part {part!r:.40}: start with one of {', '.join(DEFAULT_KINDS)}")
        if unknown := [kind for kind in kinds if kind not in INSTRUCTIONS]:
            raise Refusal(f"there is no instruction {unknown[0]!r:.40}: choose from {', '.join(INSTRUCTIONS)}")
        return cls.model_validate({"part": part, "kinds": kinds or DEFAULT_KINDS[part]})

    def arguments(self) -> list[str]:
        return [self.part, *(() if self.kinds == DEFAULT_KINDS[self.part] else self.kinds)]


class Alone(Clocked):
    """One kind by itself. `clocks` is per instruction on one scheduler."""

    kind: Kind
    chains: PositiveInt
    """Independent ones, in each warp."""
    warps: PositiveInt
    """On each scheduler."""


class Mixed(Clocked):
    """Two kinds together. `clocks` is per instruction of the first kind on one scheduler."""

    kinds: tuple[Kind, Kind]
    counts: tuple[PositiveInt, NonNegativeInt]
    """Their ratio."""
    placement: Placement


class PipesRun(Run[PipesSpec, Alone | Mixed]):
    experiment: Literal["pipes"] = "pipes"

    @model_validator(mode="after")
    def _check_baselines(self) -> Self:
        alone = {result.kind for result in self.results if isinstance(result, Alone)}
        if not alone.issubset(self.spec.kinds):
            raise ValueError("a result is of an instruction that was not asked for")
        if any(not alone.issuperset(result.kinds) for result in self.results if isinstance(result, Mixed)):
            raise ValueError("a mix has an instruction that was not measured alone")
        return self
