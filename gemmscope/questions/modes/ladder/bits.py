"""Whether a row of the product keeps its bits: from run to run, at another place in the batch, and in other batches."""

import contextlib
from collections.abc import Sequence
from typing import Any

from gemmscope.core import interruption
from gemmscope.core.base import Frozen, Refusal
from gemmscope.core.gemm import Gemm
from gemmscope.core.matrices import MOST_ELEMENTS, Matrices
from gemmscope.gpu.current import current
from gemmscope.gpu.protocol import Step
from gemmscope.questions.modes.spec import Batch, Bits
from gemmscope.work import ready
from gemmscope.work.protocol import Product

# Launches at the matrices' own M. Each other batch size has two.
RUNS = 5
_SIZES = (*(2**power for power in range(13)), 100, 1000)


class BitsPoint(Frozen):
    gemms: tuple[Gemm, ...]
    """Of one type, each checked at its own M by an earlier point."""
    matrices: Matrices

    def __str__(self) -> str:
        return f"the bits of {self.gemms[0]}"


def measure(point: BitsPoint) -> list[Bits]:
    ready.keep_only(())
    probes = [_Probe(gemm, point.matrices) for gemm in point.gemms]
    # Sizes go round the outside, so that the settings share their operands.
    for rows in sorted({*_batch_sizes(point.matrices), *(gemm.m for gemm in point.gemms)}):
        for probe in probes:
            interruption.check()
            # A size that cuBLAS does not take, or that has no room, is left out.
            with contextlib.suppress(Refusal):
                probe.run(rows)
    return [probe.bits() for probe in probes if probe.complete]


def _batch_sizes(matrices: Matrices) -> Sequence[int]:
    return [rows for rows in _SIZES if rows * max(matrices.n, matrices.k) <= MOST_ELEMENTS]


class _Probe:
    def __init__(self, gemm: Gemm, matrices: Matrices) -> None:
        self._gemm, self._matrices = gemm, matrices
        self._batches: list[Batch] = []
        self._between_runs = self._when_moved = 0
        self._earlier: Any = None
        # The last one holds the matrices on the GPU for the next.
        self._work: Product | None = None

    def run(self, rows: int) -> None:
        work = ready.prepare(self._gemm.replace(m=rows), 0)
        assert isinstance(work, Product)
        work.fill(self._matrices)
        _launch(work)
        self._batches.append(Batch(rows=rows, changed=work.differences(self._earlier) if self._batches else 0))
        self._work, self._earlier = work, work.result()
        for _ in range(RUNS - 1 if rows == self._gemm.m else 1):
            _launch(work)
            self._between_runs = max(self._between_runs, work.differences(self._earlier))
        if rows == self._gemm.m > 1:
            # Odd, so that each row also has another place in its tile.
            shift = rows // 3 | 1
            work.fill(self._matrices, shift)
            _launch(work)
            self._when_moved = work.differences(self._earlier, shift)

    @property
    def complete(self) -> bool:
        return len(self._batches) > 1 and any(batch.rows == self._gemm.m for batch in self._batches)

    def bits(self) -> Bits:
        return Bits(
            gemm=self._gemm, between_runs=self._between_runs, when_moved=self._when_moved, batches=tuple(self._batches)
        )


def _launch(work: Product) -> None:
    work.poison()
    current().warm([Step(current().stream(0), work.launch)])
