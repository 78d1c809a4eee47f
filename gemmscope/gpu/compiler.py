"""CUDA C++ in kernels/ to a cubin, through NVRTC and a disk cache. Needs no GPU."""

import functools
import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from cuda.core import Program, ProgramOptions
from cuda.core.utils import FileStreamProgramCache, make_program_cache_key
from cuda.pathfinder import find_nvidia_header_directory

from gemmscope.core import paths
from gemmscope.core.registry import Capability

Defines = Mapping[str, int | str]

_CACHE_BYTES = 256 * 2**20
_CHECKSUM_BYTES = 32
# At higher levels ptxas reorders the FMAs, which undoes their reuse of operands.
_PTXAS_OPTIONS = {"simt.cu": "-O1"}


def architecture(capability: Capability) -> str:
    """NVRTC's name for a GPU. Hopper's wgmma exists only in the sm_90a target."""
    return "sm_90a" if capability == (9, 0) else "sm_{}{}".format(*capability)


def compile_source(source: str, defines: Defines, arch: str, target: Literal["cubin", "ptx"] = "cubin") -> bytes:
    """Compile `source`, a path under kernels/, with the given macros."""
    code = (paths.KERNELS_DIR / source).read_text(encoding="utf-8")
    options = ProgramOptions(
        name=source,
        arch=arch,
        std="c++17",
        ptxas_options=_PTXAS_OPTIONS.get(source),
        include_path=_include_path(),
        define_macro=[(name, str(value)) for name, value in sorted(defines.items())] or None,
    )
    key = make_program_cache_key(
        code=code, code_type="c++", options=options, target_type=target, extra_digest=_headers_digest()
    )
    with FileStreamProgramCache(paths.cache_dir() / "compiled", max_size_bytes=_CACHE_BYTES) as cache:
        # A checksum leads each entry, so that one damaged on disk is compiled again.
        entry = cache.get(key) or b""
        checksum, binary = entry[:_CHECKSUM_BYTES], entry[_CHECKSUM_BYTES:]
        if checksum != hashlib.sha256(binary).digest():
            binary = bytes(Program(code, "c++", options).compile(target).code)
            cache[key] = hashlib.sha256(binary).digest() + binary
    return binary


@functools.cache
def _include_path() -> list[str]:
    # <mma.h> needs crt/, which CUDA 13's wheels put beside the runtime's headers and CUDA 12's in nvcc's folder.
    runtime = find_nvidia_header_directory("cudart")
    crt = runtime if runtime and Path(runtime, "crt").is_dir() else find_nvidia_header_directory("nvcc")
    folders = (str(paths.KERNELS_DIR), runtime, crt, find_nvidia_header_directory("cccl"))
    return [folder for folder in dict.fromkeys(folders) if folder]


@functools.cache
def _headers_digest() -> bytes:
    """cuda-core's own key ignores headers, and would return a stale cubin after one changed."""
    headers = sorted(paths.KERNELS_DIR.rglob("*.cuh"))
    return hashlib.sha256(b"".join(header.read_bytes() for header in headers)).digest()
