"""What every kind of GEMM shares: its operands, and the check of its result."""

from collections.abc import Callable
from typing import Any

import cupy

from gemmscope.core.gemm import Gemm
from gemmscope.core.kernel import Accuracy
from gemmscope.work import own_matrices
from gemmscope.work.operands import Operands
from gemmscope.work.protocol import Inputs, Product
from gemmscope.work.quantize import Quantizer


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

    def fill(self, inputs: Inputs, first_row: int = 0) -> None:
        self.operands.fill(inputs, first_row)

    def relocated(self, count: int) -> list["GemmWork"]:
        return [GemmWork(self.gemm, operands, self._bind) for operands in self.operands.copies(count)]

    def accuracy(self) -> Accuracy:
        return self.operands.accuracy()

    def quantizing(self) -> "GemmWork":
        assert self.operands.own
        activations = self.operands.own.rounded(self.gemm, 0, "bf16")
        cupy.cuda.runtime.deviceSynchronize()

        def bind(operands: Operands) -> _InTurn:
            factors = operands.scales[0] if operands.scales else None
            return _InTurn(Quantizer(self.gemm, 0, activations, "bf16", operands.a, factors), self._bind(operands))

        return GemmWork(self.gemm, self.operands, bind)

    def result(self) -> cupy.ndarray:
        c, copy = self.operands.c, cupy.empty_like(self.operands.c)
        copy.data.copy_from_device(c.data, c.nbytes)
        cupy.cuda.runtime.deviceSynchronize()
        return copy

    def differences(self, earlier: cupy.ndarray, first_row: int = 0) -> int:
        width = self.gemm.widths[2]
        return own_matrices.differences(self.operands.c, earlier[first_row * self.gemm.n * width :], width)


class _InTurn:
    def __init__(self, *parts: Any) -> None:
        self._parts = parts

    def launch(self, stream: Any) -> None:
        for part in self._parts:
            part.launch(stream)
