import importlib.util
import subprocess
from pathlib import Path

import pytest

from gemmscope.core.base import MeasurementError
from gemmscope.program.record import build
from tests.program.record import stand_ins

pytestmark = pytest.mark.xdist_group("recorder")


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("GEMMSCOPE_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("CC", raising=False)


def test_cc_is_honoured_and_called_once(tmp_path, monkeypatch):
    compiler = tmp_path / "my cc"
    compiler.write_text(f'#!/bin/sh\necho $1 >> {tmp_path}/calls\nwhile [ "$1" != -o ]; do shift; done\ntouch "$2"')
    compiler.chmod(0o755)
    monkeypatch.setenv("CC", f"'{compiler}' -m64")
    assert build.library() == build.library()
    assert (tmp_path / "calls").read_text() == "-m64\n"


def test_a_cc_that_fails_is_named(monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    with pytest.raises(MeasurementError, match="cannot build the recorder with no-such-compiler"):
        build.library()


@pytest.mark.slow
@pytest.mark.skipif(not importlib.util.find_spec("ziglang"), reason="needs the cuda12 or cuda13 extra")
def test_a_box_without_a_compiler_builds_a_recorder_that_works(plain, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("PATH", str(tmp_path))
        library = build.library()
    _, found = plain.run(tmp_path, "context gemms _exit", CUDA_INJECTION64_PATH=str(library))
    assert len(found.kernels) == 11


@pytest.mark.toolkit
def test_our_declarations_agree_with_cuptis_headers(plain):
    roots = importlib.util.find_spec("nvidia").submodule_search_locations
    folders = [f"-I{folder}" for root in roots for folder in Path(root).glob("*/include")]
    check = ["cc", "-fsyntax-only", f"-I{build.SOURCES}", *folders, stand_ins.SOURCES / "abi_check.c"]
    done = subprocess.run(check, capture_output=True, text=True)
    assert not done.returncode, done.stderr
