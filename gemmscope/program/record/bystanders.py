"""The other processes on a traced program's GPU, by NVML. Nothing is launched, and nothing is asked while it runs."""

import time
from collections.abc import Collection
from typing import Any

import pynvml

from gemmscope.core.conditions import Card, Reading
from gemmscope.gpu.nvml import ask

# NVML gives the utilization of its last whole period, which takes up to a second.
_FORGOTTEN_SECONDS, _POLL_SECONDS = 2.0, 0.1
_BUSY_PERCENT = 10


def after_program(card: Card, own: Collection[int], ended_at: float | None) -> Reading:
    """A GPU that stays busy after the program's end, by time.monotonic(), is another's. None waits for nothing."""
    handle = _handle(card)
    while True:
        listed = _listed(handle)
        others = None if listed is None else sum(process.pid not in own for process in listed)
        rates = ask(pynvml.nvmlDeviceGetUtilizationRates, handle) if others else None
        if ended_at is None or not rates or rates.gpu < _BUSY_PERCENT:
            return Reading(other_processes=others)
        if time.monotonic() - ended_at >= _FORGOTTEN_SECONDS:
            return Reading(other_processes=others, contended=True)
        time.sleep(_POLL_SECONDS)


def after_block(card: Card) -> Reading:
    """This process is among those listed, in a container under another id, and may keep the GPU busy itself."""
    listed = _listed(_handle(card))
    return Reading(other_processes=len(listed) - 1 if listed else None)


def _handle(card: Card) -> Any:
    return ask(pynvml.nvmlDeviceGetHandleByUUID, f"GPU-{card.uuid.removeprefix('GPU-')}")


def _listed(handle: Any) -> list[Any] | None:
    return None if handle is None else ask(pynvml.nvmlDeviceGetComputeRunningProcesses, handle)
