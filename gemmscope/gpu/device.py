"""The GPUs that CUDA can see, and the software that drives them."""

import functools
import os
from importlib import metadata

import cupy
from cuda.core import Device

from gemmscope.core.conditions import Card, Conditions
from gemmscope.core.version import __version__
from gemmscope.gpu import telemetry, versions

_CHANGES_RESULTS = ("NVIDIA_TF32_OVERRIDE", "CUBLAS_EMULAT", "CUBLAS_FIXEDPOINT", "CUBLAS_WORKSPACE_CONFIG")


@functools.cache
def card(index: int) -> Card:
    """Creates no context, so it takes none of the GPU's memory."""
    device = Device(index)
    properties = device.properties
    return Card(
        name=device.name,
        uuid=device.uuid,
        capability=tuple(device.compute_capability),
        sm_count=properties.multiprocessor_count,
        max_clock_mhz=properties.clock_rate // 1000,
        memory_bytes=cupy.cuda.runtime.getDeviceProperties(index)["totalGlobalMem"],
        memory_gb_per_s=round(2 * properties.memory_clock_rate * properties.global_memory_bus_width / 8e6, 1),
        l2_bytes=properties.l2_cache_size,
        registers_per_sm=properties.max_registers_per_multiprocessor,
        shared_bytes_per_sm=properties.max_shared_memory_per_multiprocessor,
        reserved_shared_bytes_per_block=properties.reserved_shared_memory_per_block,
        threads_per_sm=properties.max_threads_per_multiprocessor,
        blocks_per_sm=properties.max_blocks_per_multiprocessor,
    )


def conditions() -> Conditions:
    """Those of the current GPU."""
    return Conditions(
        card=card(cupy.cuda.Device().id),
        driver=telemetry.driver_version() or f"that {versions.driver()}",
        versions={
            "cuBLAS": versions.cublas(),
            "NVRTC": versions.nvrtc(),
            "CuPy": cupy.__version__,
            "cuda-core": metadata.version("cuda-core"),
            "gemmscope": __version__,
        },
        environment=environment(),
    )


def environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name.startswith(_CHANGES_RESULTS)}
