"""The machine instructions that the pipe probes time."""

from dataclasses import dataclass
from typing import Literal

from gemmscope.core.registry import Capability

Kind = Literal[
    "ffma",
    "dfma",
    "hfma2",
    "imad",
    "shfl",
    "movmatrix",
    "hmma",
    "hmma-k8",
    "hmma-f16",
    "hmma-f16-k8",
    "tf32-mma",
    "imma",
    "dmma",
    "dmma-k8",
    "wgmma",
]


@dataclass(frozen=True)
class Instruction:
    name: str
    detail: str
    """Its shape and types."""
    family: Literal["fma", "move", "mma"]
    flop: int
    """Of one warp's instruction. Integer operations count alike."""
    unit: str = ""
    """Its column in the table of peak rates, if it has one."""
    oldest: Capability = (7, 0)
    hopper_only: bool = False

    def __str__(self) -> str:
        return f"{self.name} ({self.detail})"

    @property
    def f16_sums(self) -> bool:
        return "f16 accumulate" in self.detail

    def why_unavailable(self, capability: Capability) -> str | None:
        card = "this GPU has {}.{}".format(*capability)
        if self.hopper_only and capability != (9, 0):
            return f"{self} is an instruction of compute capability 9.0 alone; {card}"
        if capability < self.oldest:
            return "{} needs compute capability {}.{} or newer; {}".format(self, *self.oldest, card)
        return None


INSTRUCTIONS: dict[Kind, Instruction] = {
    "ffma": Instruction("FFMA", "f32", "fma", 2 * 32, "f32"),
    "dfma": Instruction("DFMA", "f64", "fma", 2 * 32, "f64"),
    "hfma2": Instruction("HFMA2", "two f16", "fma", 2 * 64),
    "imad": Instruction("IMAD", "i32", "fma", 2 * 32),
    "shfl": Instruction("SHFL", "32 bits", "move", 0),
    "movmatrix": Instruction("movmatrix", "8×8", "move", 0, oldest=(7, 5)),
    "hmma": Instruction("HMMA", "m16n8k16, f32 accumulate", "mma", 2 * 16 * 8 * 16, "f16_tensor", (8, 0)),
    "hmma-k8": Instruction("HMMA k8", "m16n8k8, f32 accumulate", "mma", 2 * 16 * 8 * 8, "f16_tensor", (7, 5)),
    "hmma-f16": Instruction("HMMA f16", "m16n8k16, f16 accumulate", "mma", 2 * 16 * 8 * 16, "f16_tensor", (8, 0)),
    "hmma-f16-k8": Instruction("HMMA f16 k8", "m16n8k8, f16 accumulate", "mma", 2 * 16 * 8 * 8, "f16_tensor", (7, 5)),
    "tf32-mma": Instruction("TF32 MMA", "m16n8k8", "mma", 2 * 16 * 8 * 8, "tf32_tensor", (8, 0)),
    "imma": Instruction("INT8 MMA", "m16n8k32", "mma", 2 * 16 * 8 * 32, "i8_tensor", (8, 0)),
    "dmma": Instruction("DMMA", "m8n8k4", "mma", 2 * 8 * 8 * 4, "f64_tensor", (8, 0)),
    "dmma-k8": Instruction("DMMA k8", "m16n8k8", "mma", 2 * 16 * 8 * 8, "f64_tensor", hopper_only=True),
    # Each of a warpgroup's four warps does 16 of the 64 rows.
    "wgmma": Instruction("wgmma", "m64n128k16, f16", "mma", 2 * 16 * 128 * 16, "f16_tensor", hopper_only=True),
}


def kinds_of(family: str) -> list[Kind]:
    return [kind for kind, instruction in INSTRUCTIONS.items() if instruction.family == family]
