"""gemmscope.matmul on CuPy arrays and PyTorch tensors."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gemmscope
from gemmscope.core.paths import APP_DIR

pytestmark = pytest.mark.gpu

TOLERANCE = {"float64": 1e-14, "float32": 2e-6, "float16": 1e-3, "bfloat16": 8e-3}
# One launch; repacking; K cut into pieces; and for f32, hybrid.
SIZES = [(256, 256, 64), (131, 259, 67), (64, 64, 16384), (1536, 1280, 1024)]


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def numbers(*shape, dtype="float32"):
    return np.random.default_rng().standard_normal(shape).astype(dtype)


def on_host(array):
    return array.get().astype(float) if hasattr(array, "get") else array.cpu().double().numpy()


def assert_product(c, a, b):
    expected = on_host(a) @ on_host(b)
    assert (tuple(c.shape), c.dtype) == (expected.shape, a.dtype)
    tolerance = TOLERANCE[str(a.dtype).removeprefix("torch.")]
    assert np.linalg.norm(on_host(c) - expected) <= tolerance * np.linalg.norm(expected)


@pytest.mark.parametrize("dtype", ["float64", "float32", "float16"])
def test_cupy_arrays_at_new_addresses(cupy, dtype):
    for m, n, k in SIZES:
        pairs = [[cupy.asarray(numbers(*shape, dtype=dtype)) for shape in ((m, k), (k, n))] for _ in range(2)]
        for c, pair in zip([gemmscope.matmul(*pair) for pair in pairs], pairs, strict=True):
            assert_product(c, *pair)


@pytest.mark.parametrize("dtype", TOLERANCE)
def test_views_of_tensors(torch, dtype):
    x, y = (torch.randn(2, 400, 520, device="cuda", dtype=getattr(torch, dtype)) for _ in range(2))
    for a, b in [(x, y[0].T), (x.mT, y), (x[0, 1:, 1:], y[1, :300, 1:].T), (x[0, 0], y[0].T), (x, y[0, 0])]:
        assert_product(gemmscope.matmul(a, b), a, b)
    canvas = torch.zeros(402, 416, device="cuda", dtype=x.dtype)
    out = canvas[1:401, 1:401]
    assert gemmscope.matmul(x[0], y[0].T, out=out) is out
    assert_product(out, x[0], y[0].T)
    out.zero_()
    assert not canvas.any()


def test_empty_arrays(torch):
    assert gemmscope.matmul(torch.ones(0, 4, device="cuda"), torch.ones(4, 5, device="cuda")).shape == (0, 5)
    assert gemmscope.matmul(torch.ones(2, 0, device="cuda"), torch.ones(0, 1, device="cuda")).tolist() == [[0], [0]]


def test_it_follows_the_current_stream(torch):
    a, b = torch.zeros(1024, 1024, device="cuda"), torch.randn(1024, 1024, device="cuda")
    gemmscope.matmul(a, b)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**8)
        c = gemmscope.matmul(gemmscope.matmul(a.normal_(), b), b)
    torch.cuda.synchronize()
    assert_product(c, (a.double() @ b.double()).float(), b)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_chain_of_products_waits_for_each_link(torch, dtype):
    """Each kernel starts before the last has ended, and reads what that one writes. Small integers keep it exact."""
    start = torch.randint(-9, 10, (1024, 1024), device="cuda").to(getattr(torch, dtype))
    shift = torch.eye(1024, device="cuda", dtype=start.dtype).roll(1, 1)
    gemmscope.matmul(start, shift)
    torch.cuda._sleep(10**7)
    x = start
    for _ in range(50):
        x = gemmscope.matmul(x, shift)
    assert torch.equal(x, start.roll(50, 1))


@pytest.mark.gpu(at_least=(8, 0))
def test_small_products_that_wait_in_the_stream_keep_their_own_arrays(torch):
    """Each call rewrites the arguments of the same three launches."""
    pairs = [torch.randn(2, 256, 256, device="cuda").unbind() for _ in range(30)]
    gemmscope.matmul(*pairs[0], kernel="hybrid")
    torch.cuda._sleep(10**8)
    products = [gemmscope.matmul(*pair, kernel="hybrid") for pair in pairs]
    for c, pair in zip(products, pairs, strict=True):
        assert_product(c, *pair)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_pytorch_graph(torch, dtype):
    for m, n, k in SIZES:
        a, b = (torch.randn(shape, device="cuda", dtype=getattr(torch, dtype)) for shape in ((m, k), (k, n)))
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            c = gemmscope.matmul(a, b)
        for _ in range(2):
            a.normal_()
            graph.replay()
            assert_product(c, a, b)


def test_a_cupy_graph(cupy):
    for m, n, k in SIZES:
        a, b = cupy.asarray(numbers(m, k)), cupy.asarray(numbers(k, n))
        with cupy.cuda.Stream() as stream:
            stream.begin_capture()
            c = gemmscope.matmul(a, b)
            graph = stream.end_capture()
            for _ in range(2):
                a.set(numbers(m, k))
                graph.launch()
                assert_product(c, a, b)


def test_threads_with_the_same_shapes(cupy):
    pairs = [(cupy.asarray(numbers(64, 4096)), cupy.asarray(numbers(4096, 64))) for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda pair: [gemmscope.matmul(*pair) for _ in range(200)], pairs))
    for products, pair in zip(results, pairs, strict=True):
        assert_product(products[0], *pair)
        assert all(np.array_equal(c.get(), products[0].get()) for c in products)


def test_writing_into_a_saved_tensor_is_noticed(torch):
    a, x, w = torch.randn(3, 64, 64, device="cuda")
    x, w = x.clone(), w.clone().requires_grad_()
    loss = (w * x).sum()
    gemmscope.matmul(a, a, out=x)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    with torch.inference_mode():
        assert_product(gemmscope.matmul(a, a, out=torch.empty_like(a)), a, a)


def test_lazily_negated_views(torch):
    a, z = torch.randn(8, 40, device="cuda"), torch.randn(40, 1, device="cuda", dtype=torch.complex64)
    assert_product(gemmscope.matmul(a, z.conj().imag), a, -z.imag)
    assert_product(gemmscope.matmul(a._neg_view(), a.T), -a, a.T)
    assert_product(gemmscope.matmul(a, a.T, out=a.new_empty(8, 8)._neg_view()).resolve_neg(), a, a.T)
    with pytest.raises(ValueError, match="complex64"):
        gemmscope.matmul(z.conj().T, z)


@pytest.mark.parametrize(
    "shapes",
    [((5, 7), (7, 3)), ((2, 5, 7), (7, 3)), ((2, 5, 7), (2, 7, 3)), ((7,), (7, 3)), ((5, 7), (7,)), ((7,), (7,))],
)
def test_derivatives(torch, shapes):
    a, b = (torch.randn(shape, device="cuda", dtype=torch.float64, requires_grad=True) for shape in shapes)
    assert torch.autograd.gradcheck(gemmscope.matmul, (a, b), check_forward_ad=True)
    assert torch.autograd.gradgradcheck(gemmscope.matmul, (a, b))
    ours, theirs = (torch.autograd.grad(multiply(a, b).sum(), (a, b)) for multiply in (gemmscope.matmul, torch.matmul))
    torch.testing.assert_close(ours, theirs)


@pytest.mark.parametrize("mode", ["default", "reduce-overhead"])
def test_inside_torch_compile(torch, mode):
    a, b = (torch.randn(1024, 1024, device="cuda", requires_grad=True) for _ in range(2))
    compiled = torch.compile(lambda a, b: gemmscope.matmul(a.sin(), b.T).sum(), fullgraph=True, mode=mode)
    expected = torch.autograd.grad((a.sin() @ b.T).sum(), (a, b))
    for _ in range(3):
        torch.testing.assert_close(torch.autograd.grad(compiled(a, b), (a, b)), expected, atol=1e-3, rtol=1e-4)
    x, out = a.detach(), torch.empty(1024, 1024, device="cuda")
    torch.compile(lambda: gemmscope.matmul(x, x, out=out), fullgraph=True)()
    assert_product(out, x, x)


def test_the_result_is_on_the_operands_gpu(torch):
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    a = torch.randn(1024, 1024, device="cuda:1")
    c = gemmscope.matmul(a, a)
    assert (c.device, torch.cuda.current_device()) == (a.device, 0)
    assert_product(c, a, a)


def test_an_old_driver_needs_a_warm_up_before_capture(cupy, monkeypatch):
    monkeypatch.setattr(cupy.cuda.runtime, "driverGetVersion", lambda: 12020)
    a, out = cupy.asarray(numbers(77, 77)), cupy.empty((77, 77), "f4")
    with cupy.cuda.Stream() as stream:
        stream.begin_capture()
        with pytest.raises(ValueError, match="warm up first"):
            gemmscope.matmul(a, a, out)
        stream.end_capture()
        gemmscope.matmul(a, a, out)
        stream.begin_capture()
        gemmscope.matmul(a, a, out)
        stream.end_capture().launch()
        assert_product(out, a, a)


def test_refusals(torch, cupy):
    from torch.testing._internal.two_tensor import TwoTensor

    x = torch.ones(8, 8, device="cuda")
    refused = {
        "numpy.ndarray": (numbers(8, 8), numbers(8, 8)),
        "torch.Tensor and cupy.ndarray": (x, cupy.asarray(x)),
        "on cpu": (x, x.cpu()),
        "sparse": (x, x.to_sparse()),
        "autograd with out": (x, x.clone().requires_grad_(), x.clone()),
        "wraps others": (x, TwoTensor(x, x)),
        "float32 and float16": (x, x.half()),
        "not int32": (x.int(), x.int()),
        "out has the shape": (x, x, x[:4].clone()),
        "within the memory": (x, x.clone(), x),
        "not one of": (x, x, None, "cublas"),
        "wmma has no f32": (x, x, None, "wmma"),
    }
    for cause, arguments in refused.items():
        with pytest.raises(ValueError, match=cause):
            gemmscope.matmul(*arguments)


@pytest.mark.alone
def test_timing_of_a_warm_call(torch):
    """In a new process: CUPTI slows every launch of one in which it has ever recorded."""
    script = [sys.executable, "-m", "tests.library.matmul_calls"]
    printed = subprocess.run(script, cwd=APP_DIR, stdout=subprocess.PIPE, text=True, check=True).stdout
    print(printed)
    microseconds = json.loads(printed)
    # The aim is 20 µs, which a slow host misses: where PyTorch's own call takes 25 to 27 µs, this takes 21 to 25.
    assert microseconds["float16"] < max(20, microseconds["float32 by PyTorch"])
    # Three launches are mostly the driver's time, which depends on the host: 1.2 to 1.3 times PyTorch's own call.
    assert microseconds["float32 by hybrid"] < 1.4 * microseconds["float32 by PyTorch"]
