"""What use_hybrid and matmul do to PyTorch's dispatcher, autograd and compiler, with the CPU in the GPU's place."""

import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest

import gemmscope

torch = pytest.importorskip("torch")
pytest.importorskip("cupy")
pytestmark = [pytest.mark.torch, pytest.mark.toolkit]

from gemmscope.library import switch, torch_gemms, torch_matmul  # noqa: E402

SMALL, LARGE = torch.ones(2, 2), torch.ones(40, 40)


@pytest.fixture
def offered():
    return []


@pytest.fixture
def cpu_switch(offered):
    def multiply(axes, tensors, **options):
        offered.append((axes, len(tensors), sorted(options)))
        return torch.tensor(7.0) if tensors[-1].dtype is torch.float16 else None

    return switch.Switch("CPU", multiply, least_pairs=1000)


def test_large_calls_are_offered_until_the_last_user_leaves(cpu_switch, offered, capfd):
    with warnings.catch_warnings(action="error"), switch.HybridInUse(cpu_switch):
        with switch.HybridInUse(cpu_switch):
            assert LARGE.half() @ LARGE.half() == 7
        assert (SMALL @ SMALL == 2).all()
        assert (LARGE.clone().addmm_(LARGE, LARGE, beta=2) == 42).all()
        assert (torch.bmm(LARGE[None], LARGE[None], out=torch.empty(1, 40, 40)) == 40).all()
    LARGE @ LARGE
    assert offered == [(2, 2, []), (2, 3, ["beta", "out"]), (3, 2, ["out"])]
    assert not capfd.readouterr().err


def wait_until_in_place(cpu_switch):
    deadline = time.monotonic() + 60
    while not cpu_switch.is_in_place:
        assert time.monotonic() < deadline
        time.sleep(0.001)


def test_it_rests_in_a_program_of_small_gemms_but_never_after_a_large_one(cpu_switch, monkeypatch):
    may_end, wait = threading.Event(), threading.Timer.run
    monkeypatch.setattr(threading.Timer, "run", lambda timer: may_end.wait(60) and wait(timer))
    with switch.HybridInUse(cpu_switch):
        for _ in range(256):
            assert (SMALL @ SMALL == 2).all()
        assert not cpu_switch.is_in_place
        may_end.set()
        wait_until_in_place(cpu_switch)
        assert LARGE.half() @ LARGE.half() == 7
        for _ in range(2000):
            SMALL @ SMALL
            assert cpu_switch.is_in_place


def test_the_thread_that_multiplies_ends_the_rest_itself(cpu_switch, monkeypatch):
    """PyTorch's table of kernels has no lock."""
    threads, register = [], torch.library.Library.impl

    def watched(*arguments, **options):
        threads.append(threading.current_thread())
        register(*arguments, **options)

    with switch.HybridInUse(cpu_switch):
        monkeypatch.setattr(torch.library.Library, "impl", watched)
        for _ in range(256):
            SMALL @ SMALL
        wait_until_in_place(cpu_switch)
    assert set(threads) == {threading.main_thread()}


def test_a_rest_that_ends_while_the_switch_is_busy_ends_later(cpu_switch):
    with switch.HybridInUse(cpu_switch):
        for _ in range(256):
            SMALL @ SMALL
        with cpu_switch._lock:
            cpu_switch._timer.join()
        wait_until_in_place(cpu_switch)


def test_leaving_during_a_rest_is_final(cpu_switch):
    with switch.HybridInUse(cpu_switch):
        for _ in range(256):
            SMALL @ SMALL
    time.sleep(0.2)
    assert not cpu_switch.is_in_place


def test_it_does_not_rest_while_another_thread_multiplies(cpu_switch):
    with switch.HybridInUse(cpu_switch), ThreadPoolExecutor(1) as pool:
        for _ in range(300):
            pool.submit(torch.mm, SMALL, SMALL).result()
            assert cpu_switch.is_in_place
        for _ in range(600):
            SMALL @ SMALL
            assert cpu_switch.is_in_place


@pytest.mark.parametrize(
    ("shape", "strides", "expected"),
    [((9,), (1,), (0, 0)), ((5, 9), (12, 1), (12, 0)), ((3, 1, 9), (9, 9, 1), (0, 9)), ((5, 1), (1, 1), None),
     ((4, 9), (9, 1), None), ((), (), None)],
)  # fmt: skip
def test_an_addend_broadcasts_along_rows_and_the_batch(shape, strides, expected):
    arguments = (shape, strides, "f32", 0), ((3, 5, 7), (35, 7, 1), "f32", 0), 9
    if expected:
        assert torch_gemms._addend_strides(*arguments) == expected
    else:
        with pytest.raises(ValueError, match="addend"):
            torch_gemms._addend_strides(*arguments)


@pytest.fixture
def on_the_cpu(monkeypatch):
    """As our kernels do, it sees only memory."""

    def multiply(a, b, out, kernel, keep_scratch=True, offsets=None):
        a, b = ((x._neg_view() if x.is_neg() else x).detach().numpy() for x in (a, b))
        if out is None:
            return torch.tensor(a @ b)
        out.detach().numpy()[...] = a @ b
        return out

    monkeypatch.setattr(torch_matmul, "multiply", multiply)


@pytest.mark.parametrize(
    "shapes",
    [((2, 3), (3, 4)), ((2, 2, 3), (3, 4)), ((2, 2, 3), (2, 3, 4)), ((3,), (3, 4)), ((2, 3), (3,)), ((3,), (3,))],
)
def test_derivatives(on_the_cpu, shapes):
    a, b = (torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes)
    assert torch.autograd.gradcheck(gemmscope.matmul, (a, b), check_forward_ad=True)
    assert torch.autograd.gradgradcheck(gemmscope.matmul, (a, b))


def test_tangents_signs_and_versions(on_the_cpu):
    a, x = torch.randn(4, 4), torch.randn(4, 4)
    torch.testing.assert_close(torch.func.jvp(lambda b: gemmscope.matmul(a, b), (a,), (x,))[1], a @ x)
    torch.testing.assert_close(gemmscope.matmul(a, torch.complex(a, x).conj().imag), a @ -x)
    loss = (torch.ones(4, 4, requires_grad=True) * x).sum()
    gemmscope.matmul(a, a, out=x)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_wrapper_subclass_is_refused():
    from torch.testing._internal.two_tensor import TwoTensor

    with pytest.raises(ValueError, match="a TwoTensor wraps others"):
        gemmscope.matmul(SMALL, TwoTensor(SMALL, SMALL))


def test_it_compiles_into_one_graph(on_the_cpu):
    a, b = (torch.randn(4, 4, requires_grad=True) for _ in range(2))
    compiled = torch.compile(lambda a, b: gemmscope.matmul(a.sin(), b).sum(), fullgraph=True, backend="aot_eager")
    gradients = (torch.autograd.grad(loss, (a, b)) for loss in (compiled(a, b), (a.sin() @ b).sum()))
    torch.testing.assert_close(*gradients)
