import json
import os
import resource
import subprocess
import sys

import pytest

from gemmscope.core.base import Refusal
from gemmscope.core.paths import APP_DIR
from gemmscope.runs import store
from tests.example_runs import RELEASED, sweep


def test_a_new_run_is_written_in_format_2():
    assert json.loads(store.dumps(sweep()))["format"] == 2


@pytest.mark.parametrize("name", [name for name in RELEASED if name < "released-0.3"])
def test_a_run_in_format_1_is_saved_again_as_it_was(name):
    content = RELEASED[name]
    assert json.loads(store.dumps(store.loads(content), whole=True)) == json.loads(content)


def test_a_newer_format_is_named_before_its_keys_are_looked_at():
    with pytest.raises(Refusal, match=r"newer gemmscope wrote it, in format 3.*reads formats 1 to 2: upgrade"):
        store.loads(b'{"format": 3, "experiment": "unheard-of", "more": 1}')


def with_results(text):
    return store.dumps(sweep().model_copy(update={"results": ()})).replace(b'"results":[]', b'"results":' + text)


@pytest.mark.parametrize(
    ("start", "item", "count", "end", "cause"),
    [
        (b'[{"samples_us":[', b'"x",', 10_000_000, b"1]}]", "gemm is missing"),
        (b"[", b"{},", 400_000, b"{}]", "gemm is missing"),
        (b"[", b"{},", 13_000_000, b"{}]", "over 500,000 objects"),
    ],
    ids=["wrong samples", "empty results", "too many results"],
)
def test_a_large_damaged_file_is_refused_in_little_memory(tmp_path, start, item, count, end, cause):
    (tmp_path / "run.json").write_bytes(with_results(start + item * count + end))
    done = subprocess.run(
        [sys.executable, "-m", "gemmscope", "report", tmp_path / "run.json"],
        cwd=APP_DIR,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31)),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 2 and cause in done.stderr


def test_a_report_that_cannot_be_written_leaves_the_old_one(cli, tmp_path):
    store.save(sweep(), tmp_path / "run.json")
    (tmp_path / "report.html").write_text("last week's")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, limits[1]))
    try:
        status, _, err = cli("report", tmp_path / "run.json", "-o", tmp_path / "report.html")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert status == 2 and "report.html" in err
    assert (tmp_path / "report.html").read_text() == "last week's" and len(list(tmp_path.iterdir())) == 2


def test_a_replaced_file_keeps_its_permissions(tmp_path):
    (tmp_path / "run.json").touch(0o600)
    store.save(sweep(), tmp_path / "run.json")
    assert (tmp_path / "run.json").stat().st_mode & 0o777 == 0o600
