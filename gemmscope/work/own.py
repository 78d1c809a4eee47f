"""GEMMs by gemmscope's own kernels."""

import functools

import numpy as np

from gemmscope.core.gemm import Gemm
from gemmscope.gpu.loader import capability, sm_count
from gemmscope.library.plan import plan
from gemmscope.work.memory import require_memory
from gemmscope.work.operands import Operands, shared_operands
from gemmscope.work.own_gemm import OwnGemm
from gemmscope.work.product import GemmWork


class OwnWork(GemmWork):
    def __init__(self, gemm: Gemm, operands: Operands, timestamped_launches: int = 0) -> None:
        build = functools.partial(OwnGemm, gemm, stamps=timestamped_launches > 0, stamped_launches=timestamped_launches)
        super().__init__(gemm, operands, build)

    @property
    def tiles(self) -> int:
        return self.implementation.plan.tiles

    def fallback_share(self) -> float | None:
        return self.implementation.fallback_share()

    def with_timestamps(self, launches: int) -> "OwnWork":
        return OwnWork(self.gemm, self.operands, launches)

    def read_timestamps(self) -> np.ndarray:
        return self.implementation.read_stamps()


def prepare(gemm: Gemm, slot: int) -> OwnWork:
    operands = shared_operands(gemm, slot)
    require_memory(plan(gemm, sm_count(), capability()).scratch_bytes, "the kernel's workspace needs")
    return OwnWork(gemm, operands)
