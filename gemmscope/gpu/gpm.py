"""Watching GPUs from outside, by NVML's GPU performance monitoring (GPM). It loads no CUDA and takes no GPU memory."""

import contextlib
import functools
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pynvml

from gemmscope.core.activity import Process, Sample
from gemmscope.core.base import MeasurementError
from gemmscope.core.conditions import Card
from gemmscope.core.peaks import flop_per_clock
from gemmscope.gpu import nvml
from gemmscope.gpu.nvml import ask

_METRICS = {
    "busy": pynvml.NVML_GPM_METRIC_GRAPHICS_UTIL,
    "sm": pynvml.NVML_GPM_METRIC_SM_UTIL,
    "tensor": pynvml.NVML_GPM_METRIC_ANY_TENSOR_UTIL,
    "hmma": pynvml.NVML_GPM_METRIC_HMMA_TENSOR_UTIL,
    "imma": pynvml.NVML_GPM_METRIC_IMMA_TENSOR_UTIL,
    "fp64_tensor": pynvml.NVML_GPM_METRIC_DFMA_TENSOR_UTIL,
    "fp64": pynvml.NVML_GPM_METRIC_FP64_UTIL,
    "fp32": pynvml.NVML_GPM_METRIC_FP32_UTIL,
    "fp16": pynvml.NVML_GPM_METRIC_FP16_UTIL,
    "integer": pynvml.NVML_GPM_METRIC_INTEGER_UTIL,
    "dram": pynvml.NVML_GPM_METRIC_DRAM_BW_UTIL,
}
# NVML's docs ask for over 100 ms between two samples. Closer ones can give zeros, and no error.
_SHORTEST_SECONDS = 0.11
# A little over 100% is the counters' rounding. Far more is a counter that was reset.
_HIGHEST_PERCENT = 110
_DEVICE_FILES = "/dev/nvidia"


class Meter:
    """A whole GPU, or one GPU instance of it under MIG."""

    def __init__(self, index: int, gpu: Any, instance: Any = None) -> None:
        self.index, self._gpu, self._part = index, gpu, instance or gpu
        self.mig_instance: int | None = ask(pynvml.nvmlDeviceGetGpuInstanceId, instance) if instance else None
        self.card = _card(gpu, instance)
        self.max_clock_mhz: int | None = self.card.max_clock_mhz if self.card.max_clock_mhz > 1 else None
        self.power_limit_w = nvml.watts(pynvml.nvmlDeviceGetEnforcedPowerLimit, gpu)
        self.missing = ""
        """Why the counters were last missing."""
        self._buffers: list[Any] = []
        self._taken_at: float | None = None
        support = ask(pynvml.nvmlGpmQueryDeviceSupport, gpu)
        self._supported = bool(support and support.isSupportedDevice)
        if not self._supported:
            old = self.card.capability < (9, 0)
            self.missing = "they need Hopper or newer" if old else "the driver does not offer them on this GPU"

    def begin(self) -> None:
        self._counters()

    def sample(self, time_s: float, seconds: float) -> Sample:
        """Its counters cover the time since the last call."""
        counters, rates = self._counters(), ask(pynvml.nvmlDeviceGetUtilizationRates, self._part)
        power_w, reasons = nvml.watts(pynvml.nvmlDeviceGetPowerUsage, self._gpu), nvml.throttle_reasons(self._gpu)
        return Sample(
            time_s,
            seconds,
            utilization=min(rates.gpu, 100) if rates else None,
            clock_mhz=ask(pynvml.nvmlDeviceGetClockInfo, self._gpu, pynvml.NVML_CLOCK_SM),
            power_w=None if power_w is None else round(power_w, 1),
            throttle_reasons=None if reasons is None else reasons % 2**32,
            **counters,
        )

    def processes(self) -> list[Process]:
        running = ask(pynvml.nvmlDeviceGetComputeRunningProcesses, self._part) or []
        return [Process(pid=found.pid, name=_name(found.pid), memory_bytes=found.usedGpuMemory) for found in running]

    def close(self) -> None:
        while self._buffers:
            ask(pynvml.nvmlGpmSampleFree, self._buffers.pop())

    def _counters(self) -> dict[str, float]:
        if not self._supported:
            return {}
        earlier, self._taken_at = self._taken_at, None
        try:
            self._buffers = self._buffers[::-1] or [pynvml.nvmlGpmSampleAlloc(), pynvml.nvmlGpmSampleAlloc()]
            if self.mig_instance is None:
                pynvml.nvmlGpmSampleGet(self._gpu, self._buffers[1])
            else:
                pynvml.nvmlGpmMigSampleGet(self._gpu, self.mig_instance, self._buffers[1])
            self._taken_at = time.monotonic()
            if earlier is None or self._taken_at - earlier < _SHORTEST_SECONDS:
                return {}
            if not (percent := _between(*self._buffers)):
                self.missing = "the driver gave no figures"
            return percent
        except pynvml.NVMLError as error:
            self.missing = f"the driver refuses them ({error})"
            return {}


def _between(earlier: Any, later: Any) -> dict[str, float]:
    request = pynvml.c_nvmlGpmMetricsGet_t(pynvml.NVML_GPM_METRICS_GET_VERSION, len(_METRICS), earlier, later)
    for metric, number in zip(request.metrics, _METRICS.values(), strict=False):
        metric.metricId = number
    pynvml.nvmlGpmMetricsGet(request)
    # Each metric has a status of its own, and the value of one that failed means nothing.
    given = {
        name: metric.value for name, metric in zip(_METRICS, request.metrics, strict=False) if not metric.nvmlReturn
    }
    valid = {name: min(100, round(value, 1)) for name, value in given.items() if 0 <= value <= _HIGHEST_PERCENT}
    # Where the counters did not advance, DRAM is NaN and the rest are zeros, which would read as idle.
    return valid if len(valid) == len(given) or any(valid.values()) else {}


def _name(pid: int) -> str:
    """NVML's own name is the command line's first entry: a path, or with a process title the arguments too."""
    with contextlib.suppress(OSError, IndexError):
        name = Path(f"/proc/{pid}/comm").read_text(errors="replace").split()[0][:64]
        return name if _may_use_a_gpu(pid, name) else ""
    return ""


@functools.lru_cache(1024)
def _may_use_a_gpu(pid: int, _name: str) -> bool:
    """In a container NVML may give the host's PID, which may be another process's there. Only ours can be checked."""
    try:
        return any(os.path.realpath(file).startswith(_DEVICE_FILES) for file in Path(f"/proc/{pid}/fd").iterdir())
    except PermissionError:
        return True


def _card(gpu: Any, instance: Any) -> Card:
    memory = ask(pynvml.nvmlDeviceGetMemoryInfo, instance or gpu)
    card = Card.described(
        name=ask(pynvml.nvmlDeviceGetName, instance or gpu) or "NVIDIA GPU",
        uuid=(ask(pynvml.nvmlDeviceGetUUID, instance or gpu) or "").removeprefix("GPU-"),
        capability=ask(pynvml.nvmlDeviceGetCudaComputeCapability, gpu) or (1, 0),
        max_clock_mhz=ask(pynvml.nvmlDeviceGetMaxClockInfo, gpu, pynvml.NVML_CLOCK_SM) or 1,
        memory_bytes=memory.total if memory else 0,
    )
    if instance:
        attributes = ask(pynvml.nvmlDeviceGetAttributes, instance)
        sm_count = attributes and attributes.multiprocessorCount
    else:
        # NVML counts a whole GPU's CUDA cores, not its SMs. Each does an FMA, two FLOP, in a clock.
        cores, per_sm = ask(pynvml.nvmlDeviceGetNumGpuCores, gpu), flop_per_clock(card, "f32")
        sm_count = cores and per_sm and 2 * cores // per_sm
    return card.model_copy(update={"sm_count": sm_count or 1})


def _instances(gpu: Any) -> Iterator[Any]:
    """A MIG device for each GPU instance that this process may see. Its compute instances share the counters."""
    if (ask(pynvml.nvmlDeviceGetMigMode, gpu) or [0])[0] == pynvml.NVML_DEVICE_MIG_ENABLE:
        slots = range(ask(pynvml.nvmlDeviceGetMaxMigDeviceCount, gpu) or 0)
        devices = filter(None, (ask(pynvml.nvmlDeviceGetMigDeviceHandleByIndex, gpu, slot) for slot in slots))
        yield from {ask(pynvml.nvmlDeviceGetGpuInstanceId, device): device for device in devices}.values()


def meters(only: int | None = None) -> list[Meter]:
    """For every GPU, or `only` one, numbered as by nvidia-smi."""
    try:
        nvml.start()
        count = pynvml.nvmlDeviceGetCount()
    except pynvml.NVMLError as error:
        raise MeasurementError(f"cannot watch here: NVML says {error}. Check the driver with `nvidia-smi`") from None
    gpus = {index: ask(pynvml.nvmlDeviceGetHandleByIndex, index) for index in range(count) if only in (None, index)}
    return [Meter(index, gpu, part) for index, gpu in gpus.items() if gpu for part in [*_instances(gpu)] or [None]]


def driver_version() -> str:
    return ask(pynvml.nvmlSystemGetDriverVersion) or "unknown"
