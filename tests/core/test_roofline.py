"""What is said to limit a GEMM, on made-up timings."""

import pytest

from gemmscope.present.throughput import limit_of
from gemmscope.present.timings import bound_name, limit_headline
from tests.fakes import made_up


def limit(gemm, tflops, blocks):
    kernel = made_up.kernel().model_copy(update={"grid": (blocks // 2, 2, 1)})
    return limit_of(made_up.card(), made_up.timing(gemm, tflops).model_copy(update={"kernels": (kernel,)}))


@pytest.mark.parametrize(
    ("gemm", "tflops", "blocks", "name"),
    [
        ("cublas:f16:4096", 700, 132, "compute"),
        ("cublas:f16:4096", 100, 1024, "compute"),
        ("cublas:f16:128", 1, 2, "latency"),
        ("cublas:f16:512x512x65536", 100, 16, "idle SMs"),
        # Half of the SMs can use most of the memory's bandwidth.
        ("cublas:f16:1x8192x8192", 2.7, 64, "memory"),
    ],
)
def test_the_bound_is_named(gemm, tflops, blocks, name):
    assert bound_name(limit(gemm, tflops, blocks)) == name


def test_too_few_blocks_are_counted():
    found = limit("cublas:f16:512x512x65536", 100, 16)
    assert str(found) == limit_headline(found).note == "only 16 blocks for 132 SMs"


@pytest.mark.parametrize(("keys", "megabytes"), [("", 136.3), (":beta=1", 270.5), (":out=f32", 270.5)])
def test_the_bandwidth_counts_a_c_that_is_read_or_wider(keys, megabytes):
    found = limit(f"cublas:bf16:8192x8192x64{keys}", 80, 132)
    assert found.gb_per_s * found.time_us / 1000 == pytest.approx(megabytes, abs=0.1)
