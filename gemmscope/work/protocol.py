"""What can be put on a stream. Timing, tracing and overlap know nothing else about it.

A kind of work is a module of this package with a function `prepare(spec, slot)`, which allocates, compiles and
returns a Work, or raises Refusal. Work in one slot may share memory, so only that of different slots runs together.
The spec states the FLOPs and bytes.
"""

from collections.abc import Sequence
from typing import Any, Literal, Protocol, runtime_checkable

import numpy as np

from gemmscope.core.kernel import Accuracy
from gemmscope.core.matrices import Matrices
from gemmscope.gpu.protocol import Stream

Inputs = Literal["random", "zeros", "uneven"] | Matrices


class Work(Protocol):
    blocks_host: bool = False
    """Its launch waits for the GPU, as a pageable copy's does."""
    idempotent: bool = True
    """Many launches leave the same result as one."""

    def launch(self, stream: Stream) -> None:
        """Enqueue it, and no more."""

    def poison(self) -> None:
        """Overwrite the result, so that one which is never written cannot pass."""

    def verify(self) -> float | None:
        """The result's relative error, or None if it has no reference. Raises MeasurementError if it is wrong."""


@runtime_checkable
class Product(Work, Protocol):
    """A GEMM, whose inputs can be changed and moved."""

    def fill(self, inputs: Inputs, first_row: int = 0) -> None:
        """Of Matrices, A's rows are taken from `first_row` on, and start again where M is larger."""

    def relocated(self, count: int) -> Sequence[Work]:
        """The same GEMM on so many copies of its operands."""

    def accuracy(self) -> Accuracy:
        """Of the whole result, against the Matrices that it was last filled with."""

    def quantizing(self) -> "Product":
        """Of an FP8 GEMM that is filled with Matrices: the same, but each launch first quantizes A from bf16."""

    def result(self) -> Any:
        """A copy of C after a launch that has finished, for `differences`."""

    def differences(self, earlier: Any, first_row: int = 0) -> int:
        """How many elements differ in any bit from an earlier result's rows from `first_row` on, as far as both go."""

    def fallback_share(self) -> float | None:
        """Of hybrid's latest launch, which has finished: the share of C's tiles that the CUDA cores computed."""
        return None


@runtime_checkable
class Timestamped(Work, Protocol):
    """A kernel of ours, which has a build that writes in-kernel timestamps for each tile."""

    @property
    def tiles(self) -> int: ...

    def with_timestamps(self, launches: int) -> "Timestamped":
        """The build that keeps the timestamps of so many of its latest launches."""

    def read_timestamps(self) -> np.ndarray:
        """A record per tile, with the fields sm, start_ns, end_ns and cycles."""
