"""A GPU's dense peak rates at its maximum SM clock, from data/peak_rates.csv."""

import csv
import functools
import re

from gemmscope.core.conditions import Card
from gemmscope.core.gemm import Gemm
from gemmscope.core.kernel import Timing
from gemmscope.core.operation import Operation
from gemmscope.core.paths import DATA_DIR
from gemmscope.core.registry import Capability
from gemmscope.core.stream import WorkSpec

_HOST_GB_PER_S = 10
_ASKS_FOR_TF32 = {("tf32", "auto"), ("tf32", "32f"), ("tf32", "32f-fast-tf32"), ("default", "32f-fast-tf32")}


@functools.cache
def _rates(capability: Capability, name: str) -> dict[str, str]:
    """The first row for this compute capability that names this model, or names none."""
    for row in csv.DictReader((DATA_DIR / "peak_rates.csv").read_text(encoding="utf-8").splitlines()):
        named = not row["models"] or re.search(rf"\b({row['models']})\b", name)
        if named and row["capability"] == "{}.{}".format(*capability):
            return row
    return {}


def flop_per_clock(card: Card, unit: str, *, f16_sums: bool = False) -> int | None:
    """Per SM, for a column of the table such as f32 or f16_tensor. None where it is unknown."""
    column = "f16_tensor_f16_accumulate" if unit == "f16_tensor" and f16_sums else unit
    rate = _rates(card.capability, card.name).get(column)
    return int(rate) if rate else None


def unit_of(gemm: Gemm, *, tensor: bool) -> str:
    """The hardware that does this GEMM's arithmetic, or "" where the request does not settle it."""
    if gemm.entry.f16_products and tensor:
        return "f16_tensor"
    dtype = {"c64": "f32", "c128": "f64"}.get(gemm.dtype, gemm.dtype)
    if not tensor:
        return dtype
    if dtype == "f32":
        # The toggles that allow 16-bit instructions run TF32 ones on some GPUs.
        return "tf32_tensor" if (gemm.mode, gemm.compute) in _ASKS_FOR_TF32 else ""
    if dtype == "f64" and "emulated" in gemm.mode + gemm.compute:
        return ""
    return "f16_tensor" if dtype == "bf16" else f"{dtype}_tensor"


def peak_tflops(card: Card, gemm: Gemm, *, tensor: bool) -> float | None:
    rate = flop_per_clock(card, unit_of(gemm, tensor=tensor), f16_sums=gemm.compute.startswith("16f"))
    products = (gemm.entry.f16_products if tensor else 0) or 1
    return None if rate is None else card_tflops(card, rate / products)


def card_tflops(card: Card, per_clock: float) -> float:
    """From FLOP per clock per SM to the whole GPU at its maximum clock."""
    return per_clock * card.sm_count * card.max_clock_mhz / 1e6


def peak_of(card: Card, timing: Timing) -> float | None:
    """The peak of the hardware that this GEMM was seen to use."""
    answer = timing.tensor.answer
    return None if answer == "unknown" else peak_tflops(card, timing.gemm, tensor=answer == "yes")


def rough_seconds(card: Card, gemm: WorkSpec) -> float:
    """A guess at one launch, for deciding whether work is quick. It is never shown as a result."""
    if isinstance(gemm, Operation):
        gb_per_s = _HOST_GB_PER_S if gemm.uses_host else 0.6 * card.memory_gb_per_s
        return gemm.moved_bytes / (1e9 * gb_per_s)
    off_tensor = gemm.entry.cuda_cores_only or gemm.mode == "no-tensor" or "pedantic" in gemm.compute
    wants_tensor = not off_tensor and gemm.allows_tensor_cores
    peak = peak_tflops(card, gemm, tensor=wants_tensor) or peak_tflops(card, gemm, tensor=False)
    # Where an FP64 rate is unknown, it is most likely one that has been cut down.
    fallback = card_tflops(card, 4 if gemm.dtype in ("f64", "c128") else 128)
    share = min(1, (gemm.sms or card.sm_count) / card.sm_count) * gemm.entry.rough_share
    arithmetic = gemm.flop / (0.6e12 * (peak or fallback) * share)
    return max(arithmetic, sum(gemm.operand_bytes) / (0.6e9 * card.memory_gb_per_s))


def needs_tcgen05(card: Card) -> bool:
    """Whether the tensor cores reach their peak only through instructions that none of our kernels use."""
    return card.capability[0] in (10, 11)
