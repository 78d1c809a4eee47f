"""A read a few bytes past a buffer changes no result, so only compute-sanitizer can tell."""

import shutil
import subprocess
import sys

import pytest

from gemmscope.core.paths import APP_DIR


@pytest.mark.gpu
@pytest.mark.skipif(not shutil.which("compute-sanitizer"), reason="needs compute-sanitizer")
def test_no_kernel_reads_past_the_end_of_a_buffer():
    sanitizer = ["compute-sanitizer", "--tool", "memcheck", "--report-api-errors", "no", "--error-exitcode", "1"]
    command = [*sanitizer, "--show-backtrace", "device", sys.executable, "-m", "tests.kernels.exact_buffers"]
    ran = subprocess.run(command, cwd=APP_DIR, capture_output=True, text=True, timeout=300, check=False)
    assert ran.returncode == 0, ran.stdout[:4000] + ran.stderr[-2000:]
