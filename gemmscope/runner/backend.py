"""What the worker process offers to the server."""

import contextlib
import importlib
import traceback
from collections.abc import Iterator

import cupy

from gemmscope.core.base import Fault, Frozen, MeasurementError, Refusal
from gemmscope.core.conditions import Card, Conditions, Reading
from gemmscope.core.gemm import Gemm
from gemmscope.core.interruption import Interrupted
from gemmscope.gpu import ahead, cubins, cupti, device, telemetry, versions
from gemmscope.library.plan import builds
from gemmscope.work import ready, user_code

_MOST_BYTES_KEPT = 4 * 2**30
_CUDA_ERROR_MEMORY_ALLOCATION = 2

# Code is seen only as it is loaded. Where it cannot be, a kernel's name is the evidence, and says so.
with contextlib.suppress(cupti.CuptiUnavailable):
    cubins.watch()


@contextlib.contextmanager
def _naming_a_full_gpu() -> Iterator[None]:
    """For the memory that CUDA itself needs, such as a context's."""
    try:
        yield
    except cupy.cuda.runtime.CUDARuntimeError as error:
        if error.status != _CUDA_ERROR_MEMORY_ALLOCATION:
            raise
        raise Fault(
            "the GPU's memory is full. `nvidia-smi` shows who holds it, and --gpu chooses another GPU"
        ) from None


def cards() -> list[Card]:
    # A missing compiler should show as the box's fault at start-up, not as each point's.
    versions.nvrtc()
    return [device.card(index) for index in range(cupy.cuda.runtime.getDeviceCount())]


@_naming_a_full_gpu()
def conditions(gpu: int) -> Conditions:
    """Every run starts with this."""
    cupy.cuda.Device(gpu).use()
    if user_code.refresh():
        ready.keep_only(())
    return device.conditions()


@_naming_a_full_gpu()
def measure(gpu: int, module: str, point: Frozen) -> tuple[list[Frozen], Reading]:
    """Measure one point of the experiment in `module`."""
    cupy.cuda.Device(gpu).use()
    telemetry.begin_point()
    try:
        outcomes = importlib.import_module(module).measure(point)
    except (cupy.cuda.memory.OutOfMemoryError, Refusal, MeasurementError, Interrupted) as error:
        free = cupy.cuda.runtime.memGetInfo()[0]
        # The frames of the traceback hold the point's arrays.
        traceback.clear_frames(error.__traceback__)
        ready.keep_only(())
        if isinstance(error, Refusal | MeasurementError | Interrupted):
            raise
        raise Refusal(f"the GPU is out of memory, with {free:,} bytes free: {error}") from None
    reading = telemetry.reading()
    release_if_large()
    return list(outcomes), reading


def compile_ahead(gemms: list[Gemm], card: Card) -> None:
    ahead.compile_ahead(builds(gemms, card), card)


def release_if_large() -> None:
    """Between points, hold no more of a shared GPU than is worth the time to allocate it again."""
    if cupy.get_default_memory_pool().total_bytes() > _MOST_BYTES_KEPT:
        ready.keep_only(())
