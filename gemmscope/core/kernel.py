"""A kernel that ran, and the evidence on whether it used tensor cores."""

import math
from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, field_validator

from gemmscope.core.base import Frozen
from gemmscope.core.gemm import Gemm

CopyKind = Literal["h2d", "d2h", "d2d", "p2p", "h2h", "memset"]
# As CUDA's profilers spell a memcpy's direction.
COPY_NAMES = {"h2d": "HtoD", "d2h": "DtoH", "d2d": "DtoD", "p2p": "PtoP", "h2h": "HtoH"}


# The launches that one trace keeps.
MOST_RECORDS = 1_000_000
_MOST_THREADS = 1024
DECADES = 19

Samples = Annotated[tuple[PositiveFloat, ...], Field(min_length=1)]


class TensorUse(Frozen):
    answer: Literal["yes", "no", "unknown"] = "unknown"
    evidence: Literal["counters", "machine code", "name", "none"] = "none"
    instructions: tuple[str, ...] = ()
    """The tensor opcodes in the SASS, the most frequent first."""
    excerpt: tuple[str, ...] = ()
    """A few lines of SASS around the arithmetic."""
    loop_length: int = 0
    """The instructions in the inner loop that the excerpt is from; 0 if it is from no loop."""

    @property
    def source(self) -> str:
        """The evidence, as a reader knows it."""
        return "SASS" if self.evidence == "machine code" else self.evidence

    def __str__(self) -> str:
        return "unknown" if self.answer == "unknown" else f"{self.answer} (from the {self.source})"


class KernelInfo(Frozen):
    name: str
    grid: tuple[int, int, int]
    block: tuple[int, int, int]
    registers: int
    """Per thread."""
    shared_bytes: int
    """Per block, static and dynamic together."""
    tensor: TensorUse = TensorUse()
    copied_bytes: NonNegativeInt = 0
    """Above 0 for a memcpy, which takes no place on an SM: its grid and block are ones, and it has no registers."""

    @field_validator("block")
    @classmethod
    def _check_threads(cls, block: tuple[int, int, int]) -> tuple[int, int, int]:
        # Occupancy is worked out warp by warp, so an edited file could make that endless.
        if math.prod(block) > _MOST_THREADS:
            raise ValueError(f"a block has at most {_MOST_THREADS:,} threads")
        return block


def tensor_use_of(kernels: Sequence[KernelInfo]) -> TensorUse:
    """One answer for a call that ran several kernels: yes if any did, no only if none did."""
    uses = [kernel.tensor for kernel in kernels if not kernel.copied_bytes]
    for answer in ("yes", "unknown", "no"):
        matching = [use for use in uses if use.answer == answer]
        if matching:
            # A no is as weak as its weakest evidence, a yes as strong as its strongest.
            pick = max if answer == "no" else min
            return pick(matching, key=lambda use: use.evidence == "name")
    return TensorUse()


class Load(Frozen):
    """The GPU while one GEMM kept it busy. What NVML denies is None."""

    clock_mhz: PositiveInt | None = None
    power_w: PositiveFloat | None = None
    """Of the whole board, idle power included."""


class Losses(Frozen):
    """What rounding to a GEMM's type did to the values of one of the user's matrices."""

    nonzero: NonNegativeInt
    overflowed: NonNegativeInt = 0
    flushed: NonNegativeInt = 0
    """Became zero."""


class Accuracy(Frozen):
    """Every element of a product of the user's matrices, against a reference from their own values."""

    norm: float
    """The error's Frobenius norm over the reference's."""
    worst: float
    """The largest error of an element, over the root mean square of the reference."""
    worst_at: tuple[int, int]
    """Its row and column."""
    decades: Annotated[tuple[NonNegativeInt, ...], Field(min_length=DECADES, max_length=DECADES)]
    """Elements by their own relative error: entry i counts those from 10^-i up to ten times that.

    The first also counts all above, and the last all below.
    """
    not_finite: NonNegativeInt = 0
    """Elements that overflowed. They are left out of the other figures."""
    flushed: NonNegativeInt = 0
    """Elements that are zero because they are too small for C's type."""
    inputs: tuple[Losses, Losses] | None = None

    @property
    def overflows(self) -> bool:
        """FP8 saturates, so its product can be finite all the same."""
        return bool(self.not_finite or any(losses.overflowed for losses in self.inputs or ()))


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
    placements: PositiveInt = 1
    """How many different sets of buffers the samples cover. With more than one, each round had its own."""
    other_l2_us: Samples | None = None
    """With a cold L2 if the samples had a warm one, and the reverse. None where L2 is too small to matter."""
    load: Load | None = None
    """Only of a sustained run."""
    accuracy: Accuracy | None = None
    """Only on the user's own matrices."""
    quantizing_us: Samples | None = None
    """Only of FP8 on the user's own matrices: the time of quantizing A from bf16 and then the GEMM."""
    fallback_share: Annotated[float, Field(ge=0, le=1)] | None = None
    """Only of hybrid: the share of C's tiles that it computed on the CUDA cores."""

    @property
    def kernel_name(self) -> str:
        return self.kernels[self.main_kernel].name if self.main_kernel < len(self.kernels) else "unknown"

    @property
    def tensor(self) -> TensorUse:
        return tensor_use_of(self.kernels)
