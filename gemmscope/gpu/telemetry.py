"""Clock, power, throttling and other processes. A reading that NVML denies, as under MIG, is left out."""

import functools
from collections.abc import Callable
from typing import Any

import cupy
import pynvml
from cuda.core import Device

from gemmscope.core.conditions import Reading
from gemmscope.core.kernel import Load
from gemmscope.gpu.neighbours import watch

_THROTTLES = {0x04: "its power limit", 0x08: "a hardware slowdown", 0x60: "heat", 0x80: "its power brake"}


def driver_version() -> str | None:
    return _ask(pynvml.nvmlSystemGetDriverVersion)


def begin_point() -> None:
    watch.begin(alone=_neighbours()[1])


def reading() -> Reading:
    others, alone = _neighbours()
    handle = _handle()
    if handle is None:
        return Reading(contended=watch.end(alone=alone))
    clock_mhz = _ask(pynvml.nvmlDeviceGetClockInfo, handle, pynvml.NVML_CLOCK_SM)
    milliwatts = _ask(pynvml.nvmlDeviceGetPowerUsage, handle)
    limit_milliwatts = _ask(pynvml.nvmlDeviceGetEnforcedPowerLimit, handle)
    reasons = _throttle_reasons(handle)
    return Reading(
        clock_mhz=clock_mhz,
        power_w=None if milliwatts is None else milliwatts / 1000,
        power_limit_w=None if limit_milliwatts is None else limit_milliwatts / 1000,
        throttles=tuple(cause for bits, cause in _THROTTLES.items() if reasons & bits),
        other_processes=others,
        contended=watch.end(alone=alone),
    )


def load() -> Load:
    if (handle := _handle()) is None:
        return Load()
    clock_mhz = _ask(pynvml.nvmlDeviceGetClockInfo, handle, pynvml.NVML_CLOCK_SM)
    milliwatts = _ask(pynvml.nvmlDeviceGetPowerUsage, handle)
    return Load(clock_mhz=clock_mhz or None, power_w=milliwatts / 1000 if milliwatts else None)


def _throttle_reasons(handle: Any) -> int:
    reasons = _ask(pynvml.nvmlDeviceGetCurrentClocksEventReasons, handle)
    # Driver 525 knows only the older name, which CUDA 14's NVML is to drop.
    if reasons is None and (older := getattr(pynvml, "nvmlDeviceGetCurrentClocksThrottleReasons", None)):
        reasons = _ask(older, handle)
    return reasons or 0


def _neighbours() -> tuple[int | None, bool]:
    """How many other compute processes there are, and whether this one is known to have the GPU to itself."""
    if (handle := _handle()) is None:
        return None, False
    computing = _ask(pynvml.nvmlDeviceGetComputeRunningProcesses, handle)
    # Counted and not matched by id, because in a container NVML gives the host's ids, or an empty list.
    others = len(computing) - 1 if computing else None
    # An idle display server is no reason for a warning, so those that draw are probed for but not counted.
    return others, others == 0 and not _ask(pynvml.nvmlDeviceGetGraphicsRunningProcesses, handle)


@functools.cache
def _handle() -> Any:
    """By UUID: NVML's own numbering ignores CUDA_VISIBLE_DEVICES."""
    return _ask(pynvml.nvmlDeviceGetHandleByUUID, f"GPU-{Device(cupy.cuda.Device().id).uuid}")


def _ask(function: Callable[..., Any], *arguments: object) -> Any:
    try:
        _start_nvml()
        return function(*arguments)
    except pynvml.NVMLError:
        return None


_start_nvml = functools.cache(pynvml.nvmlInit)
