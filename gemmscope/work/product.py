"""What every kind of GEMM shares: its operands, and the check of its result."""

from collections.abc import Callable
from typing import Any

from gemmscope.core.gemm import Gemm
from gemmscope.core.kernel import Accuracy
from gemmscope.work.operands import Operands
from gemmscope.work.protocol import Inputs, Product


class GemmWork(Product):
    """`bind` makes, for a set of operands, an object whose `launch(stream)` multiplies them."""

    def __init__(self, gemm: Gemm, operands: Operands, bind: Callable[[Operands], Any]) -> None:
        self.gemm = gemm
        self.operands = operands
        self.implementation = bind(operands)
        self.idempotent = not gemm.beta
        self._bind = bind

    def launch(self, stream: Any) -> None:
        self.implementation.launch(stream)

    def poison(self) -> None:
        self.operands.poison()

    def verify(self) -> float:
        return self.operands.verify(self.gemm)

    def fill(self, inputs: Inputs) -> None:
        self.operands.fill(inputs)

    def relocated(self, count: int) -> list["GemmWork"]:
        return [GemmWork(self.gemm, operands, self._bind) for operands in self.operands.copies(count)]

    def accuracy(self) -> Accuracy:
        return self.operands.accuracy()
