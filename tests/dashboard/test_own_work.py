"""The user's kernels, workloads and matrices, copies, and the keys of a real call, on the pages."""

import io
import json

import numpy as np
import pytest

from dashboard.uploads import Upload
from gemmscope.core.notation import LOAD_VARIABLE
from tests.dashboard.driving import button, command, control, jobs, open_page, sent_to, settle, verdict, words

MINE = """
import gemmscope

@gemmscope.kernel(dtypes=["bf16", "f16"])
def tiled(a, b, c): ...

@gemmscope.workload
def attention(): ...
"""


@pytest.fixture
def mine(tmp_path, monkeypatch, fake_gpu):
    path = tmp_path / "mine.py"
    path.write_text(MINE)
    monkeypatch.setenv(LOAD_VARIABLE, str(path))
    return path


def legend(app):
    return [trace.get("name") for trace in json.loads(sent_to(app, "charts")["charts"][0]["figure"])["data"]]


def test_the_files_functions_are_in_the_selectors(mine):
    app = open_page("overlap", a_kernel="tiled", b_kernel="attention")
    assert [str(stream) for stream in jobs(app)[0].spec.streams] == ["tiled:f16:4096", "attention"]
    offered = control(open_page("urgent", arrivals="99999"), "large_kernel").options
    assert "tiled" in offered and "attention" not in offered


def test_saving_the_file_measures_again_and_leaves_the_last_curve(mine):
    app = open_page("throughput", range=["128", "256"])
    (first,) = jobs(app)
    assert "tiled:bf16 cublas:bf16" in command(app) and jobs(app.run()) == [first]
    mine.write_text(MINE + "def broken(:\n")
    assert "mine.py:9: SyntaxError" in words(app.run().error) and jobs(app) == [first] and verdict(app)
    mine.write_text(MINE + "# faster\n")
    assert jobs(settle(app.run())) != [first] and not app.error
    assert "tiled bf16, previous version" in legend(app)
    assert sent_to(app, "summary")["headlines"][0]["label"] == "Against the previous version"


def test_saving_the_file_leaves_a_run_without_its_kernels_alone(mine):
    app = open_page("throughput", series="cublas:f16", range=["128", "256"])
    before = jobs(app)
    mine.write_text(MINE + "# faster\n")
    assert jobs(app.run()) == before


def test_copies_have_a_preset_bars_and_rates(fake_gpu):
    app = settle(button(open_page("overlap"), "Copy in, GEMM, copy out").click().run())
    assert "h2d:64MiB cublas:f16:8192 d2h:64MiB" in command(app)
    assert "copy" in legend(app) and "GB" in sent_to(app, "charts")["charts"][0]["bare"]
    assert "h2d:64MiB:host=pageable" in command(settle(control(app, "a_host").set_value("pageable").run()))


@pytest.mark.parametrize(
    ("module", "query", "expected"),
    [
        ("overlap", {"a_kernel": "cublas", "a_beta": "1", "a_out": "f32"}, "cublas:f16:4096:beta=1:out=f32"),
        ("modes", {"dtype": "bf16", "epilogue": "bias-gelu", "offset": "1"}, "epilogue=bias-gelu:offset=1"),
        (
            "throughput",
            {"workspace": "4MiB", "fastaccum": "true"},
            "wgmma:f16 cublas:f16:workspace=4MiB hybrid:f32 cublas:f32:workspace=4MiB simt:f32",
        ),
    ],
)
def test_the_keys_of_a_real_call_reach_the_run(fake_gpu, module, query, expected):
    assert expected in jobs(open_page(module, **query))[0].run.command


def test_uploaded_matrices_are_measured_and_a_mismatch_is_named(fake_gpu):
    def upload(slot, rows, columns):
        content = io.BytesIO()
        np.save(content, np.random.default_rng(0).normal(size=(rows, columns)).astype(np.float32))
        app.session_state[f"upload-{slot}"] = Upload(f"{slot}{rows}", f"{slot}.npy", content.getvalue())

    app = open_page("modes", inputs="own")
    assert "numpy.save" in words(app.info) and not jobs(app)
    upload("a", 32, 16)
    upload("b", 8, 24)
    assert "a.npy is 32×16 and b.npy is 8×24" in words(app.run().error)
    upload("b", 16, 24)
    assert "--a a.npy --b b.npy" in command(settle(app.run())) and "On a.npy × b.npy" in verdict(app)
    measured = jobs(app)
    control(app, "tolerance").set_value("1e-3").run()
    assert "the fastest within a relative error of 0.001" in verdict(app) and "--tolerance 0.001" in command(app)
    assert jobs(app) == measured
