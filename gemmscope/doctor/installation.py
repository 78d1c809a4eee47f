"""Which CUDA packages are installed, and the one command that makes them agree. It imports none of them."""

import re
from collections.abc import Iterable, Iterator, Mapping
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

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
    replaced: tuple[str, ...] = ()
    """PyTorch's CUDA packages that are not at the versions that it asks for, each in words."""

    @classmethod
    def read(cls) -> "Installation":
        # Reversed, so that the first on the path wins.
        found = {str(canonicalize_name(package.name or "")): package for package in [*metadata.distributions()][::-1]}
        versions = {name: package.version for name, package in found.items()}
        if "torch" not in found:
            return cls(versions)
        replaced = (
            f"{name} is {versions[name]} and must be {str(needed.specifier).removeprefix('==')}"
            for name, needed in _cuda_requirements(found["torch"], [""], found)
            if not needed.specifier.contains(versions[name], prereleases=True)
        )
        return cls(versions, _torch_cuda(found["torch"]), tuple(dict.fromkeys(replaced)))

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
        # Named, PyTorch stays as it is and gets its own libraries back.
        torch = f" torch=={self.versions['torch']}" if self.replaced and cuda == self.torch_cuda else ""
        # pip takes the extra from the installed copy, which stays as it is.
        if "gemmscope" in self.versions:
            return f'run `{removal}pip install "gemmscope[cuda{cuda}]"{torch}`'
        return f'in gemmscope\'s source folder, run `{removal}pip install ".[cuda{cuda}]"{torch}`'


def _cuda_requirements(
    package: metadata.Distribution, extras: Iterable[str], found: Mapping[str, metadata.Distribution]
) -> Iterator[tuple[str, Requirement]]:
    """Those that are installed. Newer PyTorch releases pin theirs through the extras of cuda-toolkit."""
    for needed in map(Requirement, package.requires or ()):
        name = canonicalize_name(needed.name)
        applies = not needed.marker or any(needed.marker.evaluate({"extra": extra}) for extra in extras)
        if applies and name.startswith(("nvidia-", "cuda-")) and name in found:
            yield name, needed
            if name == "cuda-toolkit" and needed.specifier.contains(found[name].version, prereleases=True):
                yield from _cuda_requirements(found[name], needed.extras, found)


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
