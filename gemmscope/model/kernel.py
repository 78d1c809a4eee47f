"""A kernel that ran, and the evidence on whether it used tensor cores."""

import math
from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import Field, PositiveFloat, field_validator

from gemmscope.model.base import Frozen
from gemmscope.model.gemm import Gemm

# The launches that one trace keeps.
MOST_RECORDS = 1_000_000
_MOST_THREADS = 1024

Samples = Annotated[tuple[PositiveFloat, ...], Field(min_length=1)]


class TensorUse(Frozen):
    answer: Literal["yes", "no", "unknown"] = "unknown"
    evidence: Literal["counters", "machine code", "name", "none"] = "none"
    instructions: tuple[str, ...] = ()
    """The tensor opcodes in the machine code, the most frequent first."""
    excerpt: tuple[str, ...] = ()
    """A few lines of machine code around the arithmetic."""
    loop_length: int = 0
    """The instructions in the inner loop that the excerpt is from; 0 if it is from no loop."""

    def __str__(self) -> str:
        return "unknown" if self.answer == "unknown" else f"{self.answer} (from the {self.evidence})"


class KernelInfo(Frozen):
    name: str
    grid: tuple[int, int, int]
    block: tuple[int, int, int]
    registers: int
    """Per thread."""
    shared_bytes: int
    """Per block, static and dynamic together."""
    tensor: TensorUse = TensorUse()

    @field_validator("block")
    @classmethod
    def _check_threads(cls, block: tuple[int, int, int]) -> tuple[int, int, int]:
        # An SM's budget is worked out warp by warp, so an edited file could make that endless.
        if math.prod(block) > _MOST_THREADS:
            raise ValueError(f"a block has at most {_MOST_THREADS:,} threads")
        return block


def tensor_use_of(kernels: Sequence[KernelInfo]) -> TensorUse:
    """One answer for a call that ran several kernels: yes if any did, no only if none did."""
    uses = [kernel.tensor for kernel in kernels]
    for answer in ("yes", "unknown", "no"):
        matching = [use for use in uses if use.answer == answer]
        if matching:
            # A no is as weak as its weakest evidence, a yes as strong as its strongest.
            pick = max if answer == "no" else min
            return pick(matching, key=lambda use: use.evidence == "name")
    return TensorUse()


class Timing(Frozen):
    """One GEMM, checked and then timed."""

    gemm: Gemm
    samples_us: Samples
    """Time per GEMM."""
    error: float
    """Relative to the FP64 reference."""
    kernels: tuple[KernelInfo, ...] = ()
    """What one GEMM launches, in order. Empty where CUPTI was unavailable."""
    main_kernel: int = 0
    """Which of them took longest."""

    @property
    def kernel_name(self) -> str:
        return self.kernels[self.main_kernel].name if self.main_kernel < len(self.kernels) else "unknown"

    @property
    def tensor(self) -> TensorUse:
        return tensor_use_of(self.kernels)
