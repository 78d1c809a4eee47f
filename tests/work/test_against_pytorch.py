"""Our figures against the program that a user would write, under PyTorch's own timers."""

import statistics
import sys
import time

import pytest

from gemmscope.core import paths, stats
from gemmscope.core.conditions import Method
from gemmscope.core.gemm import Gemm
from gemmscope.core.stream import StreamSpec
from gemmscope.gpu.current import current
from gemmscope.measuring import timing
from gemmscope.questions.overlap import concurrency
from gemmscope.questions.overlap import verdict as overlap

pytestmark = [pytest.mark.gpu(at_least=(9, 0)), pytest.mark.alone]


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch")


def graphed_us(torch, launch, count=40):
    """Per launch, replayed from a CUDA graph in short bursts."""
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    with torch.cuda.stream(stream):
        launch()
    torch.cuda.synchronize()
    with torch.cuda.graph(graph, stream=stream):
        for _ in range(count):
            launch()
    times = []
    for _ in range(7):
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        torch.cuda._sleep(200_000)
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        times.append(1000 * start.elapsed_time(end) / count)
        time.sleep(times[-1] * count / 1e6)
    return statistics.median(times)


def ours_us(notation, **method):
    (result,) = timing.measure([Gemm.parse(notation)], Method(**method))
    return stats.median(result.samples_us)


def agree(name, ours, theirs, within):
    print(f"{name}: gemmscope {ours:.2f}, PyTorch {theirs:.2f}")
    return ours == pytest.approx(theirs, rel=within)


def test_each_key_takes_as_long_as_the_same_call_in_pytorch(torch):
    m, n, k = 6144, 5120, 512

    def normal(*shape, dtype=torch.bfloat16):
        return torch.randn(*shape, dtype=dtype, device="cuda")

    a, b, c, bias = normal(m, k), normal(n, k).T, normal(m, n), normal(n)
    shifted, one = normal(m * k + 1)[1:].view(m, k), torch.ones((), device="cuda")
    a8, b8 = a.to(torch.float8_e4m3fn), b.to(torch.float8_e4m3fn)
    complexes = {t: (normal(2048, 512, dtype=t), normal(2048, 512, dtype=t).T) for t in (torch.cfloat, torch.cdouble)}
    calls = {
        "bf16": lambda: torch.mm(a, b),
        "bf16:beta=1": lambda: c.addmm_(a, b),
        "bf16:out=f32": lambda: torch.mm(a, b, out_dtype=torch.float32),
        "bf16:epilogue=bias": lambda: torch.addmm(bias, a, b),
        "bf16:epilogue=bias-relu": lambda: torch._addmm_activation(bias, a, b),
        "bf16:epilogue=bias-gelu": lambda: torch._addmm_activation(bias, a, b, use_gelu=True),
        "bf16:offset=1": lambda: torch.mm(shifted, b),
        "bf16:workspace=32MiB": lambda: torch.mm(a, b),
        "fp8:scaling=tensor": lambda: torch._scaled_mm(a8, b8, one, one, out_dtype=c.dtype),
        "fp8:scaling=tensor:fastaccum=yes": lambda: torch._scaled_mm(
            a8, b8, one, one, out_dtype=c.dtype, use_fast_accum=True
        ),
        "c64": lambda: torch.mm(*complexes[torch.cfloat]),
        "c128": lambda: torch.mm(*complexes[torch.cdouble]),
    }
    apart = []
    for name, call in calls.items():
        dtype, *keys = name.split(":")
        size = "2048x2048x512" if dtype.startswith("c") else f"{m}x{n}x{k}"
        if not agree(name, ours_us(":".join(["cublas", dtype, size, *keys])), graphed_us(torch, call), 0.1):
            apart.append(name)
    assert not apart


@pytest.mark.parametrize(("m", "n", "k"), [(16, 4096, 4096), (512, 512, 512), (128, 1024, 1024)])
def test_cold_is_what_a_program_that_rotates_its_buffers_meets(torch, m, n, k):
    count = 4 * current().card.l2_bytes // (2 * (m * k + n * k + m * n)) + 1
    a, b, c = (torch.randn(count, *shape, dtype=torch.bfloat16, device="cuda") for shape in ((m, k), (n, k), (m, n)))
    turns = iter(range(10**6))

    def launch():
        index = next(turns) % count
        torch.mm(a[index], b[index].T, out=c[index])

    ours, theirs = ours_us(f"cublas:bf16:{m}x{n}x{k}", l2="cold"), graphed_us(torch, launch, 2 * count)
    # Launches from a stream lie up to a microsecond further apart than a graph's.
    assert agree(f"cold {m}x{n}x{k}", ours, theirs, 0.1 + 1 / theirs)


@pytest.mark.parametrize("size", ["128x128x512", "512x512x512", "4096x4096x4096"])
def test_the_eager_and_the_queued_speed_up_are_pytorch_s(torch, size):
    streams = [StreamSpec.parse(f"cublas:{dtype}:{size}") for dtype in ("f64", "f32")]
    result = concurrency.measure(streams, scale=1, match=True, rounds=7)
    m, n, k = map(int, size.split("x"))
    work = [
        [torch.randn(shape, dtype=dtype, device="cuda") for shape in ((m, k), (n, k), (m, n))]
        for dtype in (torch.float64, torch.float32)
    ]
    work = [(a, b.T, c) for a, b, c in work]
    repeats = [stream.spec.repeat for stream in result.streams]
    order = [slot for _, slot in sorted((i / count, slot) for slot, count in enumerate(repeats) for i in range(count))]
    first, second = torch.cuda.Stream(), torch.cuda.Stream()

    def loop(streams):
        before = torch.cuda.current_stream()
        for slot in order:
            torch.cuda.set_stream(streams[slot])
            torch.mm(*work[slot][:2], out=work[slot][2])
        torch.cuda.set_stream(before)

    def eager_us(streams):
        began = time.perf_counter()
        loop(streams)
        torch.cuda.synchronize()
        took = time.perf_counter() - began
        time.sleep(took if took > 0.01 else 0)
        return 1e6 * took

    def forked():
        main = torch.cuda.current_stream()
        second.wait_stream(main)
        loop([main, second])
        main.wait_stream(second)

    eager = statistics.median(
        [eager_us([first, first]) / eager_us([first, second]) for _ in range(7 if m > 1024 else 41)]
    )
    graphed = graphed_us(torch, lambda: loop([torch.cuda.current_stream()] * 2), 1) / graphed_us(torch, forked, 1)
    ours = stats.ratio(result.eager_serial_us, result.eager_concurrent_us).value
    print("eager, back to back:", stats.median(result.eager_serial_us), eager_us([first, first]), len(order))
    print(f"queued ahead {overlap.speedup(result)}, PyTorch's graph {graphed:.2f}×")
    assert agree(f"eager {size}", ours, eager, 0.1)
    # A graph also closes the gaps between short kernels, so it may gain more than launches that are queued ahead.
    # On the small pair an H200 gave 1.85× against 1.50×, a ratio of 1.23.
    assert 0.9 < graphed / overlap.speedup(result).value < (1.1 if m > 1024 else 1.35)


@pytest.mark.parametrize(
    ("file", "notation"), [("triton_kernel", "tiled:f16:4096"), ("cuda_kernel", "shared_tiles:f32:1024")]
)
def test_a_user_s_kernel_takes_as_long_as_under_an_independent_timer(torch, monkeypatch, file, notation):
    import cupy

    from gemmscope.work import user_code

    pytest.importorskip("triton")
    monkeypatch.setenv("GEMMSCOPE_LOAD", str(paths.APP_DIR / "examples" / f"{file}.py"))
    user_code.refresh()
    gemm, in_sweep = Gemm.parse(notation), ours_us(notation)
    pair = concurrency.measure(
        [StreamSpec(work=gemm, repeat=8), StreamSpec.parse("h2d:1MiB")], scale=1, match=False, rounds=7
    )
    dtype = torch.float16 if gemm.dtype == "f16" else torch.float32
    a, b, c = torch.randn(3, gemm.m, gemm.m, dtype=dtype, device="cuda")
    function = getattr(sys.modules["gemmscope_user_file"], gemm.kernel)
    arrays = (a, b.T, c) if "triton" in file else [cupy.from_dlpack(array) for array in (a, b.T, c)]

    def launch():
        with cupy.cuda.Stream.from_external(torch.cuda.current_stream()):
            function(*arrays)

    theirs = graphed_us(torch, launch, 12)
    assert all(
        [
            agree(notation, in_sweep, theirs, 0.05),
            agree(notation, stats.median(pair.streams[0].alone_us) / 8, theirs, 0.05),
        ]
    )


@pytest.mark.parametrize("notation", ["cublas:bf16:2048", "cublas:bf16:8192"])
def test_a_sustained_run_keeps_the_gpu_near_its_power_limit(torch, notation):
    from gemmscope.gpu import telemetry

    (result,) = timing.measure([Gemm.parse(notation)], Method(pace="sustained"))
    print(notation, stats.tflops(result.gemm, stats.median(result.samples_us)), result.load)
    assert result.load.power_w > 0.75 * telemetry.reading().power_limit_w and result.load.clock_mhz
