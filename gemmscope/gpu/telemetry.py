"""Clock, power, throttling and other processes. A reading that NVML denies, as under MIG, is left out."""

import functools
from typing import Any

import cupy
import pynvml
from cuda.core import Device

from gemmscope.core.activity import throttles
from gemmscope.core.conditions import Reading
from gemmscope.core.kernel import Load
from gemmscope.gpu.neighbours import watch
from gemmscope.gpu.nvml import ask, throttle_reasons, watts


def driver_version() -> str | None:
    return ask(pynvml.nvmlSystemGetDriverVersion)


def begin_point() -> None:
    watch.begin(alone=_neighbours()[1])


def reading() -> Reading:
    others, alone = _neighbours()
    handle = _handle()
    if handle is None:
        return Reading(contended=watch.end(alone=alone))
    return Reading(
        clock_mhz=ask(pynvml.nvmlDeviceGetClockInfo, handle, pynvml.NVML_CLOCK_SM),
        power_w=watts(pynvml.nvmlDeviceGetPowerUsage, handle),
        power_limit_w=watts(pynvml.nvmlDeviceGetEnforcedPowerLimit, handle),
        throttles=throttles(throttle_reasons(handle) or 0),
        other_processes=others,
        contended=watch.end(alone=alone),
    )


def load() -> Load:
    if (handle := _handle()) is None:
        return Load()
    clock_mhz = ask(pynvml.nvmlDeviceGetClockInfo, handle, pynvml.NVML_CLOCK_SM)
    return Load(clock_mhz=clock_mhz or None, power_w=watts(pynvml.nvmlDeviceGetPowerUsage, handle) or None)


def _neighbours() -> tuple[int | None, bool]:
    """How many other compute processes there are, and whether this one is known to have the GPU to itself."""
    if (handle := _handle()) is None:
        return None, False
    computing = ask(pynvml.nvmlDeviceGetComputeRunningProcesses, handle)
    # Counted and not matched by id, because in a container NVML gives the host's ids, or an empty list.
    others = len(computing) - 1 if computing else None
    # An idle display server is no reason for a warning, so those that draw are probed for but not counted.
    return others, others == 0 and not ask(pynvml.nvmlDeviceGetGraphicsRunningProcesses, handle)


@functools.cache
def _handle() -> Any:
    """By UUID: NVML's own numbering ignores CUDA_VISIBLE_DEVICES."""
    return ask(pynvml.nvmlDeviceGetHandleByUUID, f"GPU-{Device(cupy.cuda.Device().id).uuid}")
