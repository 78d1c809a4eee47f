"""A read a few bytes past a buffer, or a race that is rarely lost, changes no result. Only compute-sanitizer tells."""

import shutil
import subprocess
import sys

import pytest

from gemmscope.core.paths import APP_DIR

pytestmark = pytest.mark.skipif(not shutil.which("compute-sanitizer"), reason="needs compute-sanitizer")


def assert_clean(tool, module):
    sanitizer = ["compute-sanitizer", "--tool", tool, "--report-api-errors", "no", "--error-exitcode", "1"]
    command = [*sanitizer, "--show-backtrace", "device", sys.executable, "-m", module]
    ran = subprocess.run(command, cwd=APP_DIR, capture_output=True, text=True, timeout=300, check=False)
    assert ran.returncode == 0, ran.stdout[:4000] + ran.stderr[-2000:]


@pytest.mark.gpu
def test_no_kernel_reads_past_the_end_of_a_buffer():
    assert_clean("memcheck", "tests.kernels.exact_buffers")


@pytest.mark.gpu(only=(9, 0))
def test_no_factor_or_claimed_tile_is_overwritten_before_it_is_read():
    assert_clean("racecheck", "tests.kernels.reused_slots")
