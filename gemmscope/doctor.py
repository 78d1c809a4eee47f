"""What is wrong with this box, and the command that mends it."""

import re
import tempfile
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from gemmscope import paths
from gemmscope.model.base import MeasurementError, Refusal
from gemmscope.runner.station import Station, open_stations
from gemmscope.runner.worker import Worker

_PROBES = "gemmscope.gpu.probes"
# Not cupy-xarray or cupynumeric, which are other projects.
_CUPY_BUILD = re.compile(r"cupy([-_](cuda\d+x?|rocm[-_\d]+))?", re.IGNORECASE)
_OLDEST_DRIVER = {12: 525, 13: 580}


class Finding(NamedTuple):
    part: str
    ok: bool
    detail: str
    remedy: str = ""
    essential: bool = True
    """Whether nothing can be measured while it is wrong."""


class NoGpu(MeasurementError):
    def __init__(self, finding: Finding) -> None:
        super().__init__(f"cannot measure here. {finding.part}: {finding.detail}. To mend it: {finding.remedy}")
        self.finding = finding


def open_gpus() -> list[Station]:
    """A station for each GPU. Raises NoGpu with the first thing that is wrong."""
    if len(packages := _cupy_packages()) > 1:
        raise NoGpu(_cupy(packages))
    if not (cache := _cache()).ok:
        raise NoGpu(cache)
    try:
        return open_stations()
    except MeasurementError as error:
        unexplained = Finding("CUDA", False, str(error), "run `gemmscope doctor`")
        raise NoGpu(next((each for each in examine() if each.essential and not each.ok), unexplained)) from None


def examine() -> list[Finding]:
    packages = _cupy_packages()
    findings = [_cupy(packages)]
    if findings[0].ok:
        findings += _in_worker(13 if "13" in next(iter(packages)) else 12)
    data = _folder("Run folder", paths.user_data_dir(), "GEMMSCOPE_DATA_DIR")
    return [*findings, _cache(), data._replace(essential=False)]


def _cupy_packages() -> dict[str, str]:
    found = (package for package in metadata.distributions() if _CUPY_BUILD.fullmatch(package.name or ""))
    return {package.name.replace("_", "-"): package.version for package in found}


def _install(cuda: int) -> str:
    return f'in gemmscope\'s source folder, run `pip install ".[cuda{cuda}]"`'


def _cupy(packages: dict[str, str]) -> Finding:
    names = " ".join(sorted(packages))
    if not packages:
        return Finding("CuPy", False, "it is not installed", _install(12))
    if len(packages) > 1:
        remedy = f"run `pip uninstall -y {names}`; then, {_install(12)}"
        return Finding("CuPy", False, f"these packages overwrite each other: {names}", remedy)
    return Finding("CuPy", True, f"{names} {packages[names]}")


def _cache() -> Finding:
    return _folder("Kernel cache", paths.cache_dir(), "GEMMSCOPE_CACHE_DIR")


def _folder(part: str, folder: Path, variable: str) -> Finding:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        remedy = f"run `export {variable}=FOLDER` with a folder that you can write to"
        return Finding(part, False, f"{folder} cannot be written ({error.strerror})", remedy)
    return Finding(part, True, str(folder))


def _in_worker(cuda: int) -> list[Finding]:
    worker = Worker()

    def probe(part: str, function: str, remedy: str, *, essential: bool = True) -> Finding:
        try:
            return Finding(part, True, worker.call(f"{_PROBES}:{function}"))
        except (MeasurementError, Refusal) as error:
            return Finding(part, False, str(error).splitlines()[0].rstrip("."), remedy, essential)

    install = _install(cuda)
    driver_remedy = f"install NVIDIA's driver {_OLDEST_DRIVER[cuda]} or newer and check it with `nvidia-smi`"
    try:
        findings = [
            probe("Packages", "packages", install),
            driver := probe("Driver", "driver", driver_remedy),
            probe("NVRTC", "nvrtc", install),
            probe("cuBLAS", "cublas", install),
        ]
        if driver.ok:
            findings.append(probe("GPU", "gpus", "check `nvidia-smi -L` and `echo $CUDA_VISIBLE_DEVICES`"))
        if all(each.ok for each in findings):
            findings += [
                probe("GEMM", "gemm", f"free the card (`nvidia-smi` shows who holds it), or, {install}"),
                probe("CUPTI", "cupti", f"close any other profiler, or, {install}", essential=False),
                probe("Machine code", "machine_code", f"close any other profiler, or, {install}", essential=False),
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
