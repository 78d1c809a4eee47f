"""Builds the recorder from its C sources, once for each version of them."""

import hashlib
import importlib.util
import os
import platform
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from gemmscope.core import paths
from gemmscope.core.base import MeasurementError

SOURCES = Path(__file__).with_name("native")
# The recorder knows its own frames by this name.
_NAME = "libgemmscope.so"
# It must outlive a dlclose, since CUPTI and cuBLASLt hold its callbacks.
_FLAGS = ("-std=gnu11", "-O2", "-shared", "-fPIC", "-fvisibility=hidden", "-pthread", "-Wl,-z,nodelete")


def library() -> Path:
    # A home directory is often shared by machines of several kinds.
    machine = platform.machine(), os.confstr("CS_GNU_LIBC_VERSION"), os.environ.get("CC"), _FLAGS
    sources = b"".join(path.read_bytes() for path in sorted(SOURCES.iterdir()))
    path = paths.cache_dir() / "recorder" / hashlib.sha256(repr(machine).encode() + sources).hexdigest()[:16] / _NAME
    if not path.exists():
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            # Ranks build at the same time, and none may load half a file.
            with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
                _build_with_any(Path(scratch, _NAME)).replace(path)
        except OSError as error:
            raise MeasurementError(f"cannot build the recorder: {error}. Set GEMMSCOPE_CACHE_DIR to a folder") from None
    return path.absolute()


def compile_with(compiler: Sequence[str], output: Path, flags: Sequence[str] = ()) -> None:
    command = [*compiler, *_FLAGS, *flags, *map(str, sorted(SOURCES.glob("*.c"))), "-o", str(output), "-ldl"]
    environment = os.environ | {"ZIG_GLOBAL_CACHE_DIR": str(output.parent), "ZIG_LOCAL_CACHE_DIR": str(output.parent)}
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", env=environment)
    except OSError as error:
        raise MeasurementError(f"cannot build the recorder with {compiler[0]}: {error.strerror}") from None
    if done.returncode:
        raise MeasurementError(f"cannot build the recorder with {shlex.join(compiler)}: {done.stderr.strip():.600}")


def zig() -> list[str]:
    """For a glibc as old as any that CUDA runs on."""
    return [sys.executable, "-m", "ziglang", "cc", "-s", "-target", f"{platform.machine()}-linux-gnu.2.17"]


def _compilers() -> Iterator[list[str]]:
    if chosen := shlex.split(os.environ.get("CC", "")):
        yield chosen
        return
    # The system's is quicker, but may lack the C library's headers.
    if shutil.which("cc"):
        yield ["cc"]
    if importlib.util.find_spec("ziglang"):
        yield zig()


def _build_with_any(output: Path) -> Path:
    failure = MeasurementError("cannot build the recorder without a C compiler: run `pip install ziglang`, or set CC")
    for compiler in _compilers():
        try:
            compile_with(compiler, output)
            return output
        except MeasurementError as error:
            failure = error
    raise failure
