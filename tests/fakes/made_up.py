"""Hand-made GPUs, timings and runs."""

from datetime import UTC, datetime

from gemmscope.core.conditions import Card, Conditions
from gemmscope.core.gemm import Gemm
from gemmscope.core.kernel import KernelInfo, TensorUse, Timing


def card(**changes):
    hopper = {
        "name": "Test card",
        "uuid": "test-a",
        "capability": (9, 0),
        "sm_count": 132,
        "max_clock_mhz": 1980,
        "memory_bytes": 80 * 2**30,
        "memory_gb_per_s": 3350,
        "l2_bytes": 50 * 2**20,
        "registers_per_sm": 65536,
        "shared_bytes_per_sm": 233472,
        "reserved_shared_bytes_per_block": 1024,
        "threads_per_sm": 2048,
        "blocks_per_sm": 32,
    }
    return Card(**hopper | changes)


def conditions(**changes):
    return Conditions(**{"card": card(), "driver": "1.2.3", "versions": {"cuBLAS": "4.5.6"}} | changes)


def kernel(name="test_kernel", tensor="yes"):
    use = TensorUse(answer=tensor, evidence="none" if tensor == "unknown" else "name")
    return KernelInfo(name=name, grid=(132, 1, 1), block=(256, 1, 1), registers=128, shared_bytes=49152, tensor=use)


def samples(middle, spread=0.001):
    return tuple(middle * (1 + spread * step) for step in range(-3, 4))


def timing(gemm, tflops, *, error=1e-6, name="test_kernel", tensor="yes", spread=0.001):
    gemm = Gemm.parse(gemm) if isinstance(gemm, str) else gemm
    times = samples(gemm.flop / tflops / 1e6, spread)
    return Timing(gemm=gemm, samples_us=times, error=error, kernels=(kernel(name, tensor),))


def run(spec, results, **changes):
    # Here, so that a worker starts without pandas and Plotly.
    from gemmscope import catalog

    fields = {"created": datetime(2026, 1, 2, 3, 4, tzinfo=UTC), "conditions": conditions(), "complete": True}
    return catalog.question_for(spec).run_type(spec=spec, results=tuple(results), **fields | changes)
