"""What is wrong with this box, and the command that fixes it."""

import tempfile
from pathlib import Path
from typing import NamedTuple

from packaging.version import Version

from gemmscope.core import paths
from gemmscope.core.base import MeasurementError, Refusal
from gemmscope.doctor.installation import Installation
from gemmscope.runner.gpu_queue import GpuQueue, open_queues
from gemmscope.runner.worker import Worker

_PROBES = "gemmscope.doctor.cuda_checks"
_OLDEST_TORCH = (2, 6)
_OLDEST_DRIVER = {12: 525, 13: 580}


class Finding(NamedTuple):
    part: str
    ok: bool
    detail: str
    remedy: str = ""
    essential: bool = True
    """Whether nothing can be measured while it is wrong."""

    @property
    def stops_measuring(self) -> bool:
        return self.essential and not self.ok


class NoGpu(MeasurementError):
    def __init__(self, finding: Finding) -> None:
        super().__init__(f"cannot measure here. {finding.part}: {finding.detail}. To fix it: {finding.remedy}")
        self.finding = finding


def open_gpus() -> list[GpuQueue]:
    """A queue for each GPU. Raises NoGpu with the first thing that is wrong."""
    installed = Installation.read()
    # Without CuPy the worker says what is missing.
    for finding in [*(_packages(installed) if installed.cupy_packages else []), _cache()]:
        if finding.stops_measuring:
            raise NoGpu(finding)
    try:
        return open_queues()
    except MeasurementError as error:
        unexplained = Finding("CUDA", False, str(error), "run `gemmscope doctor`")
        raise NoGpu(next((finding for finding in examine() if finding.stops_measuring), unexplained)) from None


def examine() -> list[Finding]:
    installed = Installation.read()
    findings = _packages(installed)
    if not any(finding.stops_measuring for finding in findings):
        findings += _in_worker(installed)
    data = _folder("Data folder", paths.user_data_dir(), "GEMMSCOPE_DATA_DIR")
    paths.protect_data()
    return [*findings, _cache(), data._replace(essential=False)]


def _packages(installed: Installation) -> list[Finding]:
    """What can be told without loading any of them."""
    names, remedy = " ".join(installed.cupy_packages), installed.remedy()
    if not names:
        return [Finding("CuPy", False, "it is not installed", remedy)]
    if len(installed.cupy_packages) > 1:
        return [Finding("CuPy", False, f"these packages overwrite each other: {names}", remedy)]
    cupy, bindings, torch = installed.cupy_cuda, installed.bindings_cuda, installed.torch_cuda
    if cupy and bindings and cupy != bindings:
        cause = ", as PyTorch installed it" if torch == bindings else ""
        detail = f"{names} is for CUDA {cupy}, but cuda-bindings, and so NVRTC, is for CUDA {bindings}{cause}"
        return [Finding("CuPy", False, detail, remedy)]
    found = [Finding("CuPy", True, f"{names} {installed.versions[names]}")]
    if torch and cupy and torch != cupy:
        # The newest NVRTC and cuBLAS in the environment are the ones that get loaded.
        effect = "its libraries get loaded in place of CuPy's" if torch > cupy else "tracing it may fail"
        fix = remedy if torch == installed.wanted_cuda else f"install a PyTorch for CUDA {cupy}"
        detail = f"it is for CUDA {torch} and CuPy for CUDA {cupy}, so {effect}"
        found.append(Finding("PyTorch", False, detail, fix, essential=torch > cupy))
    elif torch and installed.replaced:
        detail = f"its CUDA packages were replaced: {'; '.join(installed.replaced)}"
        # Such a PyTorch cannot have its libraries back while gemmscope has those that it needs.
        too_old = Version(installed.versions["torch"]).release < _OLDEST_TORCH
        apart = f"run `pip install torch=={installed.versions['torch']}`, and give gemmscope an environment of its own"
        found.append(Finding("PyTorch", False, detail, apart if too_old else remedy, essential=False))
    elif torch:
        found.append(Finding("PyTorch", True, f"{installed.versions['torch']} for CUDA {torch}"))
    return found


def _cache() -> Finding:
    return _folder("Kernel cache", paths.cache_dir(), "GEMMSCOPE_CACHE_DIR")


def _folder(part: str, folder: Path, variable: str) -> Finding:
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        remedy = f"run `export {variable}=FOLDER` with a folder that you can write to"
        return Finding(part, False, f"{folder} cannot be written ({error.strerror})", remedy)
    return Finding(part, True, str(folder))


def _matching_cupy(nvrtc: Finding, installed: Installation) -> Finding:
    """The library that was loaded may be another than the packages say, such as a system toolkit's."""
    if not nvrtc.ok or not installed.cupy_cuda or nvrtc.detail.startswith(f"{installed.cupy_cuda}."):
        return nvrtc
    detail = f"version {nvrtc.detail} was loaded, but CuPy is for CUDA {installed.cupy_cuda}"
    return nvrtc._replace(ok=False, detail=detail, remedy=installed.remedy())


def _in_worker(installed: Installation) -> list[Finding]:
    worker = Worker()

    def probe(part: str, function: str, remedy: str, *, essential: bool = True) -> Finding:
        try:
            return Finding(part, True, worker.call(f"{_PROBES}:{function}"))
        except (MeasurementError, Refusal) as error:
            return Finding(part, False, str(error).splitlines()[0].rstrip("."), remedy, essential)

    install, cuda = installed.remedy(), 13 if installed.bindings_cuda == 13 else 12
    driver_remedy = f"install NVIDIA's driver {_OLDEST_DRIVER[cuda]} or newer and check it with `nvidia-smi`"
    if cuda == 13:
        older = (
            "use an environment whose PyTorch is for CUDA 12" if installed.torch_cuda == 13 else installed.remedy(12)
        )
        driver_remedy += f"; or, with driver {_OLDEST_DRIVER[12]} or newer, {older}"
    try:
        findings = [
            probe("Packages", "packages", install),
            driver := probe("Driver", "driver", driver_remedy),
            _matching_cupy(probe("NVRTC", "nvrtc", install), installed),
            probe("cuBLAS", "cublas", install),
        ]
        if driver.ok:
            findings.append(probe("GPU", "gpus", "check `nvidia-smi -L` and `echo $CUDA_VISIBLE_DEVICES`"))
        if all(finding.ok for finding in findings):
            findings += [
                probe("GEMM", "gemm", f"free the GPU (`nvidia-smi` shows who holds it), or, {install}"),
                probe("CUPTI", "cupti", f"close any other profiler, or, {install}", essential=False),
                probe("SASS", "machine_code", f"close any other profiler, or, {install}", essential=False),
                probe(
                    "NVML",
                    "nvml",
                    "in a container, set NVIDIA_DRIVER_CAPABILITIES=compute,utility",
                    essential=False,
                ),
            ]
        return findings
    finally:
        worker.close()
