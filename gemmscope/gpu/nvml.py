"""Calling NVML, which needs no CUDA context."""

import functools
from collections.abc import Callable
from typing import Any

import pynvml

start = functools.cache(pynvml.nvmlInit)


def ask(function: Callable[..., Any], *arguments: object) -> Any:
    """None where NVML denies it, as it does much under MIG."""
    try:
        start()
        return function(*arguments)
    except pynvml.NVMLError:
        return None


def watts(function: Callable[..., Any], handle: Any) -> float | None:
    milliwatts = ask(function, handle)
    return None if milliwatts is None else milliwatts / 1000


def throttle_reasons(handle: Any) -> int | None:
    reasons = ask(pynvml.nvmlDeviceGetCurrentClocksEventReasons, handle)
    # Driver 525 knows only the older name, which CUDA 14's NVML is to drop.
    if reasons is None and (older := getattr(pynvml, "nvmlDeviceGetCurrentClocksThrottleReasons", None)):
        reasons = ask(older, handle)
    return reasons
