"""One GEMM by our own kernels, with everything prepared so that a launch only enqueues."""

import cupy
import numpy as np

from gemmscope.core.gemm import Gemm
from gemmscope.core.registry import Capability
from gemmscope.gpu import loader
from gemmscope.library.arguments import DOUBTS, FORECAST_SAMPLES, MOST_DOUBTS, STAMP
from gemmscope.library.plan import plan
from gemmscope.library.product import Addresses, Product
from gemmscope.work.operands import Operands

_TILE_RECORD = np.dtype(
    [("launch", "i4"), ("block", "i4"), ("sm", "i4"), ("start_ns", "i8"), ("end_ns", "i8"), ("cycles", "i8")]
)


class OwnGemm:
    """With `stamps`, each launch records its tiles in the next of `stamped_launches` slots, wrapping round.

    With `ptx_for`, it plans and builds as for that older GPU, and the driver translates the PTX.
    """

    def __init__(
        self,
        gemm: Gemm,
        operands: Operands,
        stamps: bool = False,
        ptx_for: Capability | None = None,
        stamped_launches: int = 1,
    ) -> None:
        self.gemm = gemm
        self.operands = operands
        self.plan = plan(gemm, loader.sm_count(), ptx_for or loader.capability())
        self.launches = self.plan.launches
        self._launched = 0
        self._scratch = cupy.empty(self.plan.scratch_bytes, "u1")
        self._counters = cupy.zeros(self.plan.counter_bytes, "u1")
        if self.plan.counter_bytes:
            # The launches go to other streams.
            cupy.cuda.get_current_stream().synchronize()
        self._stamps = cupy.empty((stamped_launches if stamps else 0, self.plan.tiles * STAMP.itemsize), "u1")
        plain = Addresses(
            *(array.data.ptr for array in (operands.a, operands.b, operands.c, self._scratch, self._counters))
        )
        if gemm.groups:
            plain = plain._replace(ends=operands.ends.data.ptr)
        if gemm.scaling != "none":
            of_a, of_b = (factors.data.ptr for factors in operands.scales or ())
            plain = plain._replace(a_scales=of_a, b_scales=of_b)
        self._slots = [plain._replace(stamps=slot.data.ptr) for slot in self._stamps] or [plain]
        self._product = Product(self.plan, self._slots[0], ptx_for)
        self.kernel = self._product.kernel

    def launch(self, stream: cupy.cuda.Stream) -> None:
        self._product.move(self._slots[self._launched % len(self._slots)])
        self._product.enqueue(stream.ptr)
        self._launched += 1

    def fallback_share(self) -> float | None:
        """hybrid: the share of C's tiles that the last launch, which must have finished, left to the CUDA cores."""
        if not self.plan.fallback:
            return 1.0 if self.gemm.kernel == "hybrid" else None
        start = self._product.doubts_offset
        records = self._scratch[start : start + (1 + self.plan.fallback.all_tiles) * DOUBTS.itemsize].get()
        if records[:FORECAST_SAMPLES].mean() >= 0.5:
            return 1.0
        return float((records.view(DOUBTS)["count"][1:] > MOST_DOUBTS).mean())

    def read_stamps(self) -> np.ndarray:
        """A record per tile, with the fields launch, block, sm, start_ns, end_ns and cycles.

        The launches must have finished.
        """
        timestamps = self._stamps[: self._launched].get().view(STAMP)
        records = np.empty(timestamps.shape, _TILE_RECORD)
        records["launch"] = np.arange(len(timestamps))[:, None]
        for field in ("block", "sm", "start_ns", "end_ns"):
            records[field] = timestamps[field]
        records["cycles"] = timestamps["end_cycle"] - timestamps["start_cycle"]
        return records.ravel()
