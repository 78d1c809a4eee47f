"""The doctor's checks that need CUDA. Each returns what it found or raises, and imports only what it checks."""

import importlib
from importlib import metadata

from gemmscope.core.base import Refusal
from gemmscope.core.gemm import Gemm
from gemmscope.gpu import versions
from gemmscope.gpu.protocol import Step

_PACKAGES = {
    "cuda.core": "cuda-core",
    "cuda.bindings": "cuda-bindings",
    "nvmath": "nvmath-python",
    "pynvml": "nvidia-ml-py",
}


driver, nvrtc = versions.driver, versions.nvrtc


def packages() -> str:
    for module in ("cupy", *_PACKAGES):
        importlib.import_module(module)
    return ", ".join(f"{name} {metadata.version(name)}" for name in _PACKAGES.values())


def cublas() -> str:
    from cuda.pathfinder import load_nvidia_dynamic_lib

    return load_nvidia_dynamic_lib("cublas").abs_path


def gpus() -> str:
    from gemmscope.runner.backend import cards

    return "; ".join(
        "{}: {}, compute capability {}.{}".format(index, card.name, *card.capability)
        for index, card in enumerate(cards())
    )


def gemm() -> str:
    from gemmscope.work.ready import checked

    for kernel in ("cublas", "simt"):
        checked(Gemm.parse(f"{kernel}:f32:256"))
    return f"cuBLAS {versions.cublas()} and a kernel compiled here both gave right results"


def cupti() -> str:
    from gemmscope.gpu import cupti, timer

    with cupti.capture() as records:
        timer.warm([Step(timer.plain_stream(0), timer.spin(10))])
    if not records:
        raise Refusal("it recorded no kernel, so timelines would be empty")
    return f"API version {cupti.version()} records kernels"


def machine_code() -> str:
    from gemmscope.gpu import cubins, cupti, evidence, timer

    cubins.watch()
    with cupti.capture() as records:
        timer.warm([Step(timer.plain_stream(0), timer.spin(10))])
    if cause := evidence.why_no_sass(records[0]) if records else "CUPTI recorded no kernel":
        raise Refusal(f"{cause}, so tensor-core use is judged by kernel names")
    return "kernels are disassembled to find their tensor instructions"


def nvml() -> str:
    from gemmscope.gpu import telemetry

    if telemetry.reading().clock_mhz is None:
        raise Refusal("it denies readings, so clock, power and throttling are left out")
    return f"driver {telemetry.driver_version()}"
