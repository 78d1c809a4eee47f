"""PyTorch's profiler traces."""

import gzip
import json
import tracemalloc

import pytest

from gemmscope.core.base import Refusal
from gemmscope.program.read import files
from gemmscope.program.trace import figures
from tests.program.read.writing import counts, read

BF16, FP8 = "c10::BFloat16", "c10::Float8_e4m3fn"
X, W = ([64, 32], [32, 1], BF16, ""), ([32, 96], [1, 32], BF16, "")
SCALE, NONE = ([], [], "float", ""), ([], [], "", "")


def scalar(value):
    return [], [], "Scalar", str(value)


def typed(tensor, dtype):
    return *tensor[:2], dtype, ""


def call(number, operator, *inputs, kernel="nvjet_tst"):
    """An operator inside aten::linear, and its kernel."""
    keys = ("Input Dims", "Input Strides", "Input type", "Concrete Inputs")
    recorded = dict(zip(keys, zip(*inputs, strict=True), strict=False))
    host = {"ph": "X", "cat": "cpu_op", "pid": 1, "tid": 1}
    launch = {"External id": number, "stream": 7, "correlation": 1000 + number, "grid": [1, 1, 1], "block": [32, 1, 1]}
    return [
        host | {"name": "aten::linear", "ts": 100 * number - 1, "dur": 20, "args": recorded},
        host | {"name": f"aten::{operator}", "ts": 100 * number, "dur": 10, "args": recorded | {"External id": number}},
        {"ph": "X", "cat": "kernel", "name": kernel, "ts": 100 * number + 5, "dur": 4, "args": launch},
    ]


def profile(*events):
    gpu = {"id": 0, "name": "Some GPU", "computeMajor": 9, "computeMinor": 0, "numSms": 132, "totalGlobalMem": 1}
    return json.dumps({"deviceProperties": [gpu], "traceEvents": [part for some in events for part in some]}).encode()


@pytest.mark.parametrize(
    ("operator", "inputs", "gemm"),
    [
        ("mm", [X, W], "bf16:64x96x32"),
        ("mm", [([64, 32], [1, 72], BF16, ""), ([32, 96], [96, 1], BF16, "")], "bf16:64x96x32:layout=TN:lda=72"),
        ("mm", [X, W, scalar(6)], "bf16:64x96x32:out=f32"),
        ("addmm", [([96], [1], BF16, ""), X, W, scalar(1), scalar(1)], "bf16:64x96x32:epilogue=bias"),
        ("addmm", [([64, 96], [96, 1], BF16, ""), X, W, scalar(1), scalar(1)], "bf16:64x96x32:beta=1"),
        (
            "bmm",
            [([5, 64, 32], [2048, 32, 1], BF16, ""), ([5, 32, 96], [3072, 1, 32], BF16, "")],
            "bf16:64x96x32:batch=5",
        ),
        (
            "bmm",
            [([5, 64, 32], [2048, 32, 1], BF16, ""), ([5, 32, 96], [0, 1, 32], BF16, "")],
            "bf16:64x96x32:batch=5:broadcast=b",
        ),
        ("bmm", [([1, 64, 32], [2048, 32, 1], BF16, ""), ([1, 32, 96], [0, 1, 32], BF16, "")], "bf16:64x96x32"),
        (
            "_scaled_mm",
            [typed(X, FP8), typed(W, FP8), SCALE, SCALE, NONE, NONE, scalar(15), scalar(True)],
            "fp8:64x96x32:fastaccum=yes:scaling=tensor",
        ),
    ],
)
def test_an_operator_counts_once_as_its_gemm(operator, inputs, gemm):
    content = profile(call(1, operator, *inputs), call(2, operator, *inputs))
    assert counts(content) == counts(gzip.compress(content)) == {f"cublas:{gemm}": 2}


def test_the_kernel_shows_tf32():
    floats = typed(X, "float"), typed(W, "float")
    content = profile(
        call(1, "mm", *floats, kernel="sm90_xmma_gemm_tf32f32"), call(2, "mm", *floats, kernel="sgemm_ffma")
    )
    assert counts(content) == {"cublas:f32:64x96x32:mode=tf32": 1, "cublas:f32:64x96x32": 1}


def test_a_profile_becomes_a_trace_with_its_copies():
    copy = {"ph": "X", "cat": "gpu_memcpy", "name": "Memcpy HtoD (Pageable -> Device)", "ts": 103, "dur": 4}
    content = profile(call(1, "mm", X, W), [copy | {"args": {"stream": 9, "bytes": 4096}}])
    run = files.read_trace(content, "p.json")
    assert run.results[0].copies == (("h2d", 1, 0, 4000, 4096, True, 0, -1),)
    assert "of GPU time in GEMMs, led by bf16 64×96×32 NT. Its 2 streams overlapped for 33%" in figures.verdict(run)
    kernel, moved = figures.slices(run)
    assert (kernel.details["GEMM (M×N×K)"], moved.name) == ("bf16 64×96×32 NT", "Memcpy HtoD (pageable)")
    assert "64×96×32" in figures.whole_timeline(run).data[0].hovertext[0]


def test_a_profile_without_shapes_says_so_and_still_has_a_timeline(cli, tmp_path):
    (tmp_path / "p.json").write_bytes(profile(call(1, "mm")))
    for words, status in ((["shapes", "--list"], 2), (["advise"], 0)):
        outcome = cli(*words, tmp_path / "p.json")
        assert outcome[0] == status and "record_shapes=True" in outcome[2]


def test_a_profile_takes_memory_in_proportion():
    content = profile(*(call(number, "mm", X, W) for number in range(1, 1001)))
    tracemalloc.start()
    files.read_trace(content, "p.json")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    # Every operator is kept, not only the GEMMs, since any of them may be behind a kernel.
    assert peak < 4 * len(content)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (profile(call(1, "mm", X, W))[:-40], "damaged or cut short"),
        (gzip.compress(profile())[:-9], "gzip file that is damaged"),
        (profile([{"ph": "X", "cat": "kernel", "name": "k", "ts": "soon"}]), "damaged event"),
        (b'{"traceEvents": [' + b"[]," * 2_000_000, "little but brackets"),
        ('{"a": 1}', "it is JSON, but"),
    ],
    ids=range(5),
)
def test_a_file_that_cannot_be_read_names_the_cause(content, cause):
    with pytest.raises(Refusal, match=cause):
        read(content)
