"""What a measurement needs of a GPU. `cuda_gpu` provides it, and the tests provide a simulated one."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from gemmscope.core.conditions import Card
from gemmscope.core.kernel import KernelInfo, Load
from gemmscope.gpu.cupti import CopyRecord, Record

if TYPE_CHECKING:
    from gemmscope.gpu.counters import Sampler

Stream = Any
"""CuPy's."""
Launch = Callable[[Stream], None]
Execution = Record | CopyRecord


class Step(NamedTuple):
    """Steps on one stream run in turn; steps on different streams start together."""

    stream: Stream
    launch: Launch
    repeat: int = 1
    delay_us: float = 0
    """From the common start."""
    follows: bool = False
    """Start only after the step before it has. Streams that one event releases start in any order."""
    blocks_host: bool = False
    """Its launch returns only when the GPU has done the work, so it cannot be queued ahead."""
    host_copy: bool = False
    """It copies to or from the host, which takes no SM."""


class Span(NamedTuple):
    """Microseconds since the common start. It comes from events, so it includes queueing."""

    start: float
    end: float


class Build(NamedTuple):
    """One kernel to compile."""

    source: str
    entry: str
    defines: dict[str, int | str]


class Partition(Protocol):
    """A green context."""

    @property
    def sms(self) -> int: ...


class Gpu(Protocol):
    @property
    def card(self) -> Card: ...

    def stream(
        self, slot: int, *, high_priority: bool = False, blocking: bool = False, partition: Any = None
    ) -> Stream:
        """Always the same stream for the same arguments."""

    def legacy_stream(self) -> Stream: ...

    def partitions(self, counts: tuple[int, ...]) -> Sequence[Partition]:
        """One for each count of SMs, and one more for any SMs that are left. Raises Refusal."""

    def partition_sizes(self) -> list[int]: ...

    def warm(self, steps: Sequence[Step]) -> None:
        """Launch each step once and wait for it. A first launch may load code or allocate, and cannot be timed."""

    def run(self, steps: Sequence[Step], *, gated: bool = True) -> list[Span]:
        """Each step's span. Gated, all launches are queued ahead, so that Python stays out of the times."""

    def run_eagerly(self, launches: Sequence[tuple[Launch, Stream]]) -> float:
        """Microseconds on the host's clock from the first launch of a plain loop until the GPU is idle."""

    def trace(self, steps: Sequence[Step]) -> list[Execution] | None:
        """The kernels and copies of one run, in launch order. None where CUPTI gives no records."""

    def compile_all(self, builds: Sequence[Build]) -> None:
        """Compile these kernels on all cores, and wait."""

    def read_ahead(self, executions: Sequence[Execution]) -> None:
        """Start reading their SASS in the background, for `describe`."""

    def describe(self, execution: Execution) -> KernelInfo: ...

    def spin(self, duration_us: float) -> Launch:
        """A one-thread kernel of known length."""

    def l2_evictor(self) -> Launch: ...

    def graph(self, step: Step) -> Launch:
        """All the step's launches as one CUDA graph."""

    def synchronize(self) -> None:
        """Raises after a fault."""

    def rest(self, duration_us: float) -> None:
        """Leave the GPU idle, so that a row of bursts does not run into the power limit."""

    def load(self) -> Load:
        """Clock and power at this moment. It launches nothing."""

    def counters(self, interval_us: float, most_samples: int) -> AbstractContextManager["Sampler"]: ...

    def free_memory(self) -> None:
        """Give back to the driver what no array holds."""


def elapsed(spans: Sequence[Span]) -> float:
    """From the first start to the last end."""
    return max(span.end for span in spans) - min(span.start for span in spans)
