"""A grouped GEMM through `torch._grouped_mm`, as the peer of ours."""

import functools
import importlib.util
from typing import Any

from gemmscope.core.base import Refusal
from gemmscope.core.gemm import Gemm
from gemmscope.gpu.current import current
from gemmscope.gpu.protocol import Stream
from gemmscope.work import views
from gemmscope.work.operands import Operands, shared_operands
from gemmscope.work.product import GemmWork


class GroupedMm:
    def __init__(self, gemm: Gemm, operands: Operands) -> None:
        self._torch = views.library("torch")
        self._a, self._b, self.c, self._ends = views.of(gemm, operands, "torch")

    def launch(self, stream: Stream) -> Any:
        with views.in_torch(stream):
            return self._torch._grouped_mm(self._a, self._b, self._ends)


class TorchWork(GemmWork):
    def verify(self) -> float:
        """It allocates its own result. A copy into C would be timed with it, so only the check's call has one."""
        stream = current().stream(0)
        with views.in_torch(stream):
            self.implementation.c.copy_(self.implementation.launch(stream))
        return super().verify()


def prepare(gemm: Gemm, slot: int) -> TorchWork:
    torch = views.library("torch") if importlib.util.find_spec("torch") else None
    if not torch or not hasattr(torch, "_grouped_mm") or not torch.cuda.is_available():
        raise Refusal("torch._grouped_mm needs PyTorch 2.8 or newer, built for CUDA, where gemmscope is installed")
    if current().card.capability[0] not in (9, 10):
        raise Refusal("only on compute capability 9 and 10 is torch._grouped_mm one launch, which can be queued ahead")
    work = TorchWork(gemm, shared_operands(gemm, slot), functools.partial(GroupedMm, gemm))
    try:
        work.launch(current().stream(slot))
    except RuntimeError as error:
        raise Refusal(f"torch._grouped_mm refuses this: {str(error).splitlines()[0]}") from None
    return work
