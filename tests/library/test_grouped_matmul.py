"""`matmul` with offsets."""

import pytest

import gemmscope
from gemmscope.core.base import Refusal
from gemmscope.library.strided import Strided, gemm_of, grouped_shape

on_hopper = pytest.mark.gpu(only=(9, 0))
SIZES = (40, 0, 1, 130, 77)


def test_the_weights_of_linear_layers_are_read_where_they_lie():
    a, c = Strided.contiguous("a", (100, 64)), Strided.contiguous("out", (100, 32))
    stored_as_linear = Strided("b", (8, 64, 32), (2048, 1, 64))
    assert str(gemm_of("wgmma", "bf16", a, stored_as_linear, c, grouped=True)).startswith(
        "wgmma:bf16:100x32x64:groups=8:lda"
    )
    one = gemm_of("wgmma", "bf16", a, Strided.contiguous("b", (1, 64, 32)), c, grouped=True)
    assert (one.layout, one.groups, one.batch) == ("NN", 1, 1)
    with pytest.raises(Refusal, match="a needs contiguous rows"):
        gemm_of("wgmma", "bf16", Strided("a", (100, 64), (1, 100)), stored_as_linear, c, grouped=True)


@pytest.mark.parametrize(
    ("shapes", "cause"),
    [
        (((64, 100), (100, 32), (8,)), "cannot cut up K or N"),
        (((100, 64), (8, 64, 32), (9,)), "no leading 0"),
        (((100, 64), (8, 32, 64), (8,)), "pass their .mT"),
        (((100, 64), (2000, 64, 32), (2000,)), "at most 1,024"),
    ],
)
def test_shapes_that_are_refused(shapes, cause):
    with pytest.raises(Refusal, match=cause):
        grouped_shape(*shapes)


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def layer(torch, sizes=SIZES, rows=256):
    torch.manual_seed(0)
    x, w = (torch.randn(shape, device="cuda").bfloat16() for shape in ((rows, 136), (len(sizes), 264, 136)))
    return x, w, torch.tensor(sizes, device="cuda").cumsum(0, dtype=torch.int32)


def in_a_loop(torch, x, b, sizes=SIZES):
    *groups, rest = x.double().split([*sizes, len(x) - sum(sizes)])
    products = [rows @ matrix for rows, matrix in zip(groups, b.double(), strict=True)]
    return torch.cat([*products, rest.new_zeros(len(rest), b.shape[2])])


def assert_close(torch, found, expected):
    torch.testing.assert_close(found.double(), expected.double(), rtol=2**-7, atol=0.1)


@on_hopper
def test_it_agrees_with_torch(torch):
    x, w, ends = layer(torch)
    for b in (w.mT, w.mT.contiguous()):
        found = gemmscope.matmul(x, b, offsets=ends)
        assert_close(torch, found, in_a_loop(torch, x, b))
        assert_close(torch, found[: sum(SIZES)], torch._grouped_mm(x, b, ends)[: sum(SIZES)])
        assert torch.equal(gemmscope.matmul(x, b, torch.empty_like(found), offsets=ends.clone()), found)


@on_hopper
def test_a_graph_follows_the_offsets_of_each_replay(torch):
    x, w, ends = layer(torch)
    graph = torch.cuda.CUDAGraph()
    gemmscope.matmul(x, w.mT, offsets=ends)
    with torch.cuda.graph(graph):
        found = gemmscope.matmul(x, w.mT, offsets=ends + 0)
    for sizes in (SIZES, (0, 256, 0, 0, 0), (1, 1, 1, 1, 1)):
        ends.copy_(layer(torch, sizes)[2])
        graph.replay()
        assert_close(torch, found, in_a_loop(torch, x, w.mT, sizes))


@on_hopper
def test_a_layer_of_many_waves_again_and_again(torch):
    """Its blocks claim their tiles from a counter, which each call and each replay must find at zero."""
    sizes = (70000, 0, 129, 40000, 9871)
    x, w, ends = layer(torch, sizes, sum(sizes))
    expected, graph = in_a_loop(torch, x, w.mT, sizes), torch.cuda.CUDAGraph()
    for _ in range(2):
        assert_close(
            torch, gemmscope.matmul(x, w.mT, torch.full_like(expected, 9, dtype=x.dtype), offsets=ends), expected
        )
        assert_close(torch, gemmscope.matmul(x, w.mT, offsets=ends), expected)
    with torch.cuda.graph(graph):
        found = gemmscope.matmul(x, w.mT, offsets=ends)
    for _ in range(2):
        found.zero_()
        graph.replay()
        assert_close(torch, found, expected)


@on_hopper
@pytest.mark.parametrize("how", ["eager", "stored as [K, N]", "compiled"])
def test_gradients(torch, how):
    x, w, ends = layer(torch)
    inputs = x.requires_grad_(), (w.mT.contiguous() if how == "stored as [K, N]" else w.mT).requires_grad_()

    def product(x, b):
        return gemmscope.matmul(x, b, offsets=ends)

    found = (torch.compile(product, backend="aot_eager", fullgraph=True) if how == "compiled" else product)(*inputs)
    seed = torch.randn_like(found)
    expected = torch.autograd.grad(in_a_loop(torch, *inputs), inputs, seed.double())
    for ours, exact in zip(torch.autograd.grad(found, inputs, seed), expected, strict=True):
        assert_close(torch, ours, exact)


@on_hopper
def test_arrays_that_are_refused(torch):
    x, w, ends = layer(torch)
    for arguments, offsets, cause in (
        ((x, w.mT), ends.long(), "must be int32"),
        ((x, w.mT), ends.cpu(), "on an NVIDIA GPU"),
        ((x, w.mT), list(SIZES), "builtins.list"),
        ((x, w.mT), ends.repeat_interleave(2)[::2], "gaps"),
        ((x.float(), w.mT.float()), ends, "float16 and bfloat16"),
    ):
        with pytest.raises(ValueError, match=cause):
            gemmscope.matmul(*arguments, offsets=offsets)


@on_hopper
def test_cupy():
    import cupy

    x, w = cupy.ones((5, 64), "float16"), cupy.arange(1, 4, dtype="float16").repeat(64 * 8).reshape(3, 64, 8)
    found = gemmscope.matmul(x, w, offsets=cupy.array([1, 1, 4], "int32"))
    assert found.get().tolist() == [[value] * 8 for value in (64, 192, 192, 192, 0)]
