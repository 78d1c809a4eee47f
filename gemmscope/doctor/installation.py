"""Which CUDA packages are installed, and the one command that makes them agree. It imports none of them."""

import re
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

# Not cupy-xarray or cupynumeric, which are other projects.
_CUPY_BUILD = re.compile(r"cupy(-(cuda(?P<major>\d\d)\d?x?|rocm[-\d]+))?")
# Those that gemmscope loads. They are found by search, so one of another CUDA release may be found first.
_LIBRARY = re.compile(r"nvidia-(cublas|cuda-(runtime|nvrtc|cupti|nvcc|crt|cccl))(-cu\d\d)?")
_EXTRAS = (12, 13)


class Installation(NamedTuple):
    versions: dict[str, str]
    """Of every package, by its normalised name."""
    torch_cuda: int | None = None
    """The CUDA major version that PyTorch was built for."""

    @classmethod
    def read(cls) -> "Installation":
        # Reversed, so that the first on the path wins.
        found = {
            re.sub("[_.]", "-", (package.name or "").lower()): package for package in [*metadata.distributions()][::-1]
        }
        torch_cuda = _torch_cuda(found["torch"]) if "torch" in found else None
        return cls({name: package.version for name, package in found.items()}, torch_cuda)

    @property
    def cupy_packages(self) -> list[str]:
        return sorted(filter(_CUPY_BUILD.fullmatch, self.versions))

    @property
    def cupy_cuda(self) -> int | None:
        """None for a build from source or from conda, whose name does not say."""
        return _cuda_of_cupy(self.cupy_packages[0]) if len(self.cupy_packages) == 1 else None

    @property
    def bindings_cuda(self) -> int | None:
        """That of cuda-bindings, through which NVRTC is called."""
        return _major(self.versions["cuda-bindings"]) if "cuda-bindings" in self.versions else None

    @property
    def wanted_cuda(self) -> int:
        """PyTorch decides, since a traced program shares its process with gemmscope."""
        return next((cuda for cuda in (self.torch_cuda, self.cupy_cuda, self.bindings_cuda) if cuda in _EXTRAS), 12)

    def remedy(self, cuda: int | None = None) -> str:
        """How to get the extra for this CUDA release, by default the wanted one."""
        cuda = cuda or self.wanted_cuda
        cupy = self.cupy_packages
        # Two CuPy packages overwrite each other's files, so neither can stay.
        stale = [name for name in cupy if len(cupy) > 1 or _cuda_of_cupy(name) not in (cuda, None)]
        stale += [
            name for name in sorted(self.versions) if _LIBRARY.fullmatch(name) and _major(self.versions[name]) != cuda
        ]
        removal = f"pip uninstall -y {' '.join(stale)} && " if stale else ""
        # pip takes the extra from the installed copy, which stays as it is.
        if "gemmscope" in self.versions:
            return f'run `{removal}pip install "gemmscope[cuda{cuda}]"`'
        return f'in gemmscope\'s source folder, run `{removal}pip install ".[cuda{cuda}]"`'


def _cuda_of_cupy(name: str) -> int | None:
    match = _CUPY_BUILD.fullmatch(name)
    return int(match["major"]) if match and match["major"] else None


def _major(version: str) -> int:
    return int(version.partition(".")[0])


def _torch_cuda(torch: metadata.Distribution) -> int | None:
    """Read from its file, since importing PyTorch takes seconds."""
    source = Path(str(torch.locate_file("torch/version.py")))
    built_for = (
        re.search(r"^cuda\b.*= ['\"](\d+)\.", source.read_text("utf-8"), re.MULTILINE) if source.is_file() else None
    )
    return int(built_for[1]) if built_for else None
