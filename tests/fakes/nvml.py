"""NVML for a box of made-up GPUs. It stands in for pynvml's functions, so the real instrument runs on it."""

import itertools
import math
from types import SimpleNamespace

import pynvml

from gemmscope.gpu import gpm, nvml

TENSOR = {"busy": 100, "sm": 98, "tensor": 93, "hmma": 93, "dram": 25}
STALE = {"dram": math.nan}


class Gpu:
    """`load` gives the counters by name, and those that it leaves out are 0. An int in its place is an NVML error."""

    def __init__(self, load=TENSOR, *, capability=(9, 0), instances=None, pids=(), failing=()):
        self.load, self.capability, self.instances, self.pids = load, capability, instances, pids
        self.failing, self.samples_taken = failing, 0


def install(patch, *gpus):
    """`patch` is monkeypatch.setattr, or setattr. Returns the sample buffers that are not yet freed."""
    buffers, addresses = {}, itertools.count(8, 8)
    names = {number: name for name, number in gpm._METRICS.items()}

    def refuse(code=pynvml.NVML_ERROR_NOT_SUPPORTED):
        raise pynvml.NVMLError(code)

    def address(buffer):
        return pynvml.cast(buffer, pynvml.c_void_p).value

    def allocate():
        buffers[at := next(addresses)] = None
        return pynvml.cast(at, pynvml.c_nvmlGpmSample_t)

    def take(gpu, buffer):
        gpu.samples_taken += 1
        buffers[address(buffer)] = refuse(gpu.load) if isinstance(gpu.load, int) else gpu

    def metrics(request):
        gpu = buffers[address(request.sample2)]
        for metric in request.metrics[: request.numMetrics]:
            metric.value = gpu.load.get(names[metric.metricId], 0)
            metric.nvmlReturn = pynvml.NVML_ERROR_NOT_SUPPORTED if names[metric.metricId] in gpu.failing else 0

    def parent(part):
        return next((gpu for gpu in gpus if part in (gpu.instances or {}).values()), None)

    def instance(gpu, slot):
        return [*gpu.instances.values()][slot] if slot < len(gpu.instances) else refuse(pynvml.NVML_ERROR_NOT_FOUND)

    answers = {
        "SystemGetDriverVersion": lambda: "580.0",
        "DeviceGetCount": lambda: len(gpus),
        "DeviceGetHandleByIndex": gpus.__getitem__,
        "DeviceGetName": lambda gpu: "Test GPU",
        "DeviceGetCudaComputeCapability": lambda gpu: gpu.capability,
        "DeviceGetNumGpuCores": lambda gpu: 16896,
        "DeviceGetMaxClockInfo": lambda gpu, clock: 1980,
        "DeviceGetClockInfo": lambda gpu, clock: 1980,
        "DeviceGetPowerUsage": lambda gpu: 400_000,
        "DeviceGetCurrentClocksEventReasons": lambda gpu: 0,
        "DeviceGetUtilizationRates": lambda gpu: refuse() if parent(gpu) else SimpleNamespace(gpu=100),
        "DeviceGetComputeRunningProcesses": lambda gpu: [SimpleNamespace(pid=p, usedGpuMemory=2**31) for p in gpu.pids],
        "DeviceGetMigMode": lambda gpu: [1, 1] if gpu.instances else refuse(),
        "DeviceGetMaxMigDeviceCount": lambda gpu: 7,
        "DeviceGetMigDeviceHandleByIndex": instance,
        "DeviceGetGpuInstanceId": lambda part: next(key for key, it in parent(part).instances.items() if it is part),
        "GpmQueryDeviceSupport": lambda gpu: SimpleNamespace(isSupportedDevice=gpu.capability >= (9, 0)),
        "GpmSampleAlloc": allocate,
        "GpmSampleFree": lambda buffer: buffers.pop(address(buffer)),
        "GpmSampleGet": lambda gpu, buffer: refuse() if gpu.instances else take(gpu, buffer),
        "GpmMigSampleGet": lambda gpu, number, buffer: take(gpu.instances[number], buffer),
        "GpmMetricsGet": metrics,
    }
    for name in [name for name in vars(pynvml) if name.startswith(("nvmlDeviceGet", "nvmlGpm", "nvmlSystemGet"))]:
        patch(pynvml, name, answers.get(name.removeprefix("nvml"), lambda *_: refuse()))
    patch(nvml, "start", lambda: None)
    return buffers
