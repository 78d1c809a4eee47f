"""Builds the recorder, the stand-ins for CUDA's libraries, and a program that uses them."""

import os
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

import pytest

from gemmscope.program.record import build, recording

SOURCES = Path(__file__).with_name("stand_in")
STRICT = ("-Wall", "-Wextra", "-Wshadow", "-Wno-unused-parameter", "-Werror")


class StandIns(NamedTuple):
    folder: Path

    @property
    def program(self):
        return self.folder / "program"

    @property
    def recorder(self):
        return self.folder / "libgemmscope.so"

    def environment(self, traces):
        return os.environ | {
            "CUDA_INJECTION64_PATH": str(self.recorder),
            "NVTX_INJECTION64_PATH": str(self.recorder),
            "GEMMSCOPE_TRACE_FOLDER": str(traces),
            "LD_LIBRARY_PATH": str(self.folder),
            "TSAN_OPTIONS": "atexit_sleep_ms=0 exitcode=66",
            # ThreadSanitizer does not see the lock on glibc's cache of ended threads' stacks.
            "GLIBC_TUNABLES": "glibc.pthread.stack_cache_size=0",
            # The leak checker needs ptrace, which containers often deny.
            "ASAN_OPTIONS": "detect_leaks=0",
        }

    def run(self, traces, actions, **variables):
        """The ended process, and its recording. The program must print no error: a sanitizer's report is one."""
        environment = self.environment(traces) | variables
        done = subprocess.run(self.command(actions), env=environment, capture_output=True, text=True, timeout=60)
        assert not done.stderr, done.stderr
        return done, next(iter(recording.read_all(traces)), None)

    def command(self, actions):
        # GCC's sanitizers before version 14 fail at random where the kernel randomizes more bits of an address.
        fixed = subprocess.run(["setarch", "-R", "true"], capture_output=True).returncode == 0
        return [*(["setarch", "-R"] if fixed else []), self.program, *actions.split()]


def built(folder, sanitizer=""):
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler with the sanitizers' libraries")
    flags = ["-g", *([f"-fsanitize={sanitizer}", "-fno-sanitize-recover=all"] if sanitizer else [])]
    build.compile_with(["cc"], folder / "libgemmscope.so", [*STRICT, *flags])
    flags += [f"-I{build.SOURCES}", "-pthread", "-fPIC", f"-L{folder}", f"-Wl,-rpath,{folder}"]
    for source, output, needs in (
        ("cupti.c", "libcupti.so", ["-shared"]),
        ("driver.c", "libcuda.so", ["-shared", "-lcupti"]),
        ("cublas.c", "libcublasLt.so", ["-shared", "-lcuda"]),
        # Read-only relocations, as Python has them.
        ("program.c", "program", ["-Wl,-z,relro,-z,now", "-lcublasLt", "-lcuda", "-lcupti"]),
    ):
        subprocess.run(["cc", *flags, SOURCES / source, "-o", folder / output, *needs, "-ldl"], check=True)
    return StandIns(folder)
