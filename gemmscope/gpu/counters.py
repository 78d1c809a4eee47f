"""Pipe activity against time, from CUPTI's PM sampling. Unlike Nsight Compute, it lets kernels run together.

The calls go through ctypes because cupti-python needs libcupti 13.4, which neither CUDA 12 nor PyTorch installs.
"""

import bisect
import contextlib
import ctypes
import functools
from collections.abc import Iterator, Sequence
from ctypes import c_char_p, c_int, c_size_t, c_uint8, c_uint32, c_uint64, c_void_p
from typing import Any, NamedTuple

import numpy as np

from gemmscope.core.stream import Track
from gemmscope.gpu import cupti

# Chips name their counters differently. For each track, the first that fits into the one pass is taken.
_COUNTERS: dict[Track, tuple[str, ...]] = {
    "tensor": ("sm__pipe_tensor_cycles_active_realtime", "sm__pipe_tensor_cycles_active"),
    "issue": ("sm__inst_executed_realtime",),
    "fp32": (
        "TPC.TriageCompute.sm__inst_executed_pipe_fma_realtime",
        "TPC.TriageCompute.sm__pipe_fma_cycles_active_realtime",
        "sm__inst_executed_pipe_fma_realtime",
        "sm__pipe_fma_cycles_active_realtime",
        "SM_C.TriageAC.smsp__inst_executed_pipe_fma",
    ),
    "fp64": ("TPC.TriageCompute.sm__pipe_fp64_cycles_active_realtime", "sm__pipe_fp64_cycles_active"),
}
_AS_PERCENT = ".avg.pct_of_peak_sustained_elapsed"
_PM_SAMPLING = 1
_BYTES_PER_SAMPLE = 16384
# Only this trigger exists on every chip. Its clock varies, so each sample carries its own times.
_SYSTEM_CLOCK_TRIGGER, _CLOCKS_PER_US = 0, 1700
_REMEDIES = {
    "PRIVILEGES": "the driver denies them to this user. Run as root (in a container, with --cap-add SYS_ADMIN), "
    "or load the driver with NVreg_RestrictProfilingToAdminUsers=0",
    "too old": "they need a newer libcupti. Install gemmscope's cuda12 or cuda13 extra again",
    "HARDWARE_BUSY": "another profiler or monitor holds them. Close Nsight, or run `dcgmi profile --pause`",
    "OUT_OF_MEMORY": "the run took longer than planned and the samples overflowed. Try again on an idle GPU",
}
_OTHERWISE = "they need Ampere or newer, and a machine or container that passes them through"


class Samples(NamedTuple):
    edges_us: tuple[float, ...]
    percent: dict[Track, list[float]]


class MetricPlan(NamedTuple):
    host: c_void_p
    metrics: dict[Track, str]
    config: np.ndarray


def _call(function: str, **fields: Any) -> Any:
    """Each of these functions takes one structure: its size, a private pointer, then `fields` in their order."""
    layout = (("size", c_size_t), ("private", c_void_p), *((name, type(value)) for name, value in fields.items()))
    structure = _structure(layout)
    last = getattr(structure, layout[-1][0])
    parameters = structure(last.offset + last.size, None, *fields.values())
    cupti.call(f"cupti{function}", ctypes.byref(parameters))
    return parameters


@functools.cache
def _structure(layout: tuple[tuple[str, type], ...]) -> type[ctypes.Structure]:
    return type("Parameters", (ctypes.Structure,), {"_fields_": layout})


def _names(metrics: Sequence[str]) -> dict[str, Any]:
    array = (c_char_p * len(metrics))(*(metric.encode() for metric in metrics))
    return {"names": ctypes.cast(array, ctypes.POINTER(c_char_p)), "count": c_size_t(len(metrics))}


def _address(array: np.ndarray) -> c_void_p:
    return c_void_p(array.ctypes.data)


@functools.cache
def plan(chip: bytes) -> MetricPlan:
    """The tracks that one pass can sample on this chip. Needs no GPU."""
    chosen = None
    for track, counters in _COUNTERS.items():
        for counter in counters:
            if larger := _one_pass(chip, (chosen.metrics if chosen else {}) | {track: counter + _AS_PERCENT}):
                chosen = larger
                break
        if chosen is None:
            raise cupti.CuptiUnavailable(f"the {chip.decode()} chip cannot sample its tensor pipe")
    assert chosen
    return chosen


def _one_pass(chip: bytes, metrics: dict[Track, str]) -> MetricPlan | None:
    start = _call(
        "ProfilerHostInitialize", kind=c_int(_PM_SAMPLING), chip=c_char_p(chip), only=c_void_p(), host=c_void_p()
    )
    host = c_void_p(start.host)
    with contextlib.suppress(cupti.CuptiUnavailable):
        _call("ProfilerHostConfigAddMetrics", host=host, **_names(list(metrics.values())))
        config = np.zeros(_call("ProfilerHostGetConfigImageSize", host=host, length=c_size_t()).length, np.uint8)
        image = {"length": c_size_t(config.size), "config": _address(config)}
        _call("ProfilerHostGetConfigImage", host=host, **image)
        if _call("ProfilerHostGetNumOfPasses", **image, passes=c_size_t()).passes == 1:
            return MetricPlan(host, metrics, config)
    _call("ProfilerHostDeinitialize", host=host)
    return None


class Sampler:
    """The counters cover the whole GPU, whoever uses it."""

    def __init__(self, handle: c_void_p, chosen: MetricPlan, most: int) -> None:
        self._handle, self._plan, self._names = handle, chosen, _names(list(chosen.metrics.values()))
        size = self._call("GetCounterDataSize", **self._names, most=c_uint32(most), length=c_size_t()).length
        self._data = np.zeros(size, np.uint8)
        self._image = {"data": _address(self._data), "length": c_size_t(size)}
        self._call("CounterDataImageInitialize", length=c_size_t(size), data=_address(self._data))

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        self._call("Start")
        try:
            yield
        finally:
            self._call("Stop")
        self._call("DecodeData", **self._image, reason=c_int(), overflow=c_uint8())

    def read(self, start_ns: int, end_ns: int) -> Samples:
        """Those that touch this span of the kernel records' clock, in time since its start."""
        unknown = {"total": c_size_t(), "filled": c_size_t(), "whole": c_size_t()}
        every = range(_call("PmSamplingGetCounterDataInfo", **self._image, **unknown).whole)
        first = bisect.bisect_right(every, start_ns, key=lambda index: self._span(index)[1])
        last = bisect.bisect_left(every, end_ns, key=lambda index: self._span(index)[1])
        if last == len(every):
            raise cupti.CuptiUnavailable("sampling gave OUT_OF_MEMORY")
        values = np.zeros((last + 1 - first, len(self._plan.metrics)))
        for index, row in enumerate(values, first):
            sample = self._image | {"index": c_size_t(index)} | self._names
            _call("ProfilerHostEvaluateToGpuValues", host=self._plan.host, **sample, values=_address(row))
        edges = [self._span(first)[0], *(self._span(index)[1] for index in range(first, last + 1))]
        percent = dict(zip(self._plan.metrics, values.T.tolist(), strict=True))
        return Samples(tuple((edge - start_ns) / 1000 for edge in edges), percent)

    def _span(self, index: int) -> tuple[int, int]:
        sample = self._image | {"index": c_size_t(index)}
        found = self._call("CounterDataGetSampleInfo", **sample, start=c_uint64(), end=c_uint64())
        return found.start, found.end

    def _call(self, function: str, **fields: Any) -> Any:
        return _call(f"PmSampling{function}", sampler=self._handle, **fields)


@contextlib.contextmanager
def sampler(device: int, interval_us: float, most: int) -> Iterator[Sampler]:
    """Holds the GPU's counters, with room for `most` samples about `interval_us` apart."""
    _call("ProfilerInitialize")
    chosen = plan(_call("DeviceGetChipName", device=c_size_t(device), chip=c_char_p()).chip)
    handle = c_void_p(_call("PmSamplingEnable", device=c_size_t(device), sampler=c_void_p()).sampler)
    try:
        _call(
            "PmSamplingSetConfig",
            sampler=handle,
            length=c_size_t(chosen.config.size),
            config=_address(chosen.config),
            buffer_bytes=c_size_t(most * _BYTES_PER_SAMPLE),
            interval=c_uint64(round(interval_us * _CLOCKS_PER_US)),
            trigger=c_int(_SYSTEM_CLOCK_TRIGGER),
            keep_latest=c_int(False),
        )
        yield Sampler(handle, chosen, most)
    finally:
        _call("PmSamplingDisable", sampler=handle)


def why_unavailable(error: cupti.CuptiUnavailable) -> str:
    """One line: the cause, and how to get the counters."""
    remedy = next((remedy for mark, remedy in _REMEDIES.items() if mark in str(error)), _OTHERWISE)
    return f"{remedy} ({error})"
