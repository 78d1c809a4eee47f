"""The Python that the user docs of 0.3.0 show keeps working."""

import contextlib
import inspect

import pytest

import gemmscope
from gemmscope.runner.gpu_queue import open_queues

TIMER = "sustained cold zeros gpu"
KEYWORDS = {
    "gemm": f"{TIMER} load",
    "sweep": f"{TIMER} load axis sizes",
    "modes": f"{TIMER} a b",
    "shapes": f"{TIMER} load preset tokens backward dtype column_major kernel",
    "overlap": "match curve stamps counters rounds load gpu",
    "compare": "noise",
    "kernel": "dtypes arrays",
    "load": "",
    "trace": "",
    "workload": "",
}


@pytest.mark.parametrize(
    ("name", "keywords"), [*KEYWORDS.items(), pytest.param("matmul", "a b out kernel", marks=pytest.mark.toolkit)]
)
def test_a_documented_function_takes_its_keywords(name, keywords):
    assert set(keywords.split()) <= set(inspect.signature(getattr(gemmscope, name)).parameters)


def test_results_and_comparisons_have_their_documented_attributes():
    result = gemmscope.load("gemm-cublas")
    comparison = gemmscope.compare(result, "gemm-cublas")
    for answer in (result, comparison):
        assert answer.verdict and answer.figures and len(answer.table) and callable(answer.save)
        assert isinstance(answer.warnings, list)
    assert comparison and comparison.passes


def test_the_examples_run(fake_gpu, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with contextlib.closing(open_queues()[0]) as queue:
        monkeypatch.setattr("gemmscope.api._queues", lambda: [queue])
        result = gemmscope.sweep("cublas:bf16", "cublas:f32", sizes="256..8192")
        assert result.verdict and result.table[["gemm", "time_us", "tflops"]].shape == (12, 3)
        result.save("sweep.json")
        assert gemmscope.load("sweep.json").verdict == result.verdict
        gemmscope.sweep("cublas:bf16").save("baseline.json")
        comparison = gemmscope.compare("baseline.json", gemmscope.sweep("cublas:bf16"))
    assert comparison, comparison.verdict


def test_the_schema_of_a_run_has_the_keys_of_its_files():
    from gemmscope.catalog import QUESTIONS

    schemas = QUESTIONS["overlap"].run_type.model_json_schema()["$defs"]
    assert "lanes" in schemas["OverlapSpec"]["properties"] and "lane" in schemas["StreamResult"]["properties"]
