"""gemmscope.use_hybrid on a GPU. hybrid's results are told from SGEMM's by their bits."""

import copy

import pytest

import gemmscope

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.gpu(only=(9, 0))

M, N, K = 1300, 1110, 1000


def numbers(*shape):
    return torch.randn(shape, device="cuda")


@pytest.fixture
def launches(monkeypatch):
    """The plans that ran."""
    from gemmscope.library.calls import Call

    plans, enqueue = [], Call.enqueue

    def counted(call, *arguments, **options):
        enqueue(call, *arguments, **options)
        plans.append(call.plan)

    monkeypatch.setattr(Call, "enqueue", counted)
    return plans


def assert_close(ours, exact):
    assert ours.shape == exact.shape
    assert (ours - exact).abs().max() <= 1e-5 * exact.abs().max()


def test_it_holds_inside_the_block_and_until_closed():
    a, b = numbers(M, K), numbers(K, N)
    sgemm, hybrid = a @ b, gemmscope.matmul(a, b, kernel="hybrid")
    assert not torch.equal(sgemm, hybrid)
    with gemmscope.use_hybrid():
        with gemmscope.use_hybrid():
            assert torch.equal(a @ b, hybrid)
        assert torch.equal(torch.einsum("ik,kj", a, b), hybrid)
    assert torch.equal(a @ b, sgemm)


@pytest.mark.parametrize("spoiled", ["no", "an element", "a row", "everything"])
def test_addends(launches, spoiled):
    a, b = numbers(2, M, K), numbers(2, N, K).mT
    if spoiled == "an element":
        a[:, 9, 17], b[:, 17, 5] = 2.0**45, 0
    elif spoiled == "a row":
        a[:, -1] = torch.eye(1, K)
    elif spoiled == "everything":
        a[:] = torch.eye(K).repeat(2, 1)[:M]
    calls = [
        lambda a, b, c: torch.addmm(c[0, 0], a[0], b[0]),
        lambda a, b, c: torch.addmm(c[1], a[0], b[0], beta=-0.5, alpha=3),
        lambda a, b, c: torch.addmm(c[0] * torch.nan, a[0], b[0], beta=0),
        lambda a, b, c: torch.addmm(c[0, :1].expand(M, N), a[1], b[1], out=c.new_empty(M, N + 1)[:, 1:]),
        lambda a, b, c: c[0].clone().addmm_(a[0], b[0], beta=2),
        lambda a, b, c: torch.baddbmm(c, a, b, alpha=0.25),
        lambda a, b, c: torch.baddbmm(c[:, :1], a, b),
        lambda a, b, c: torch.baddbmm(c[1], a, b),
        lambda a, b, c: torch.bmm(a, b),
    ]
    c = 30 * numbers(2, M, N)
    with gemmscope.use_hybrid():
        for call in calls:
            exact = call(a.double(), b.double(), c.double())
            torch.testing.assert_close(call(a, b, c).double(), exact, atol=1e-3, rtol=1e-5)
    assert len(launches) == len(calls)


def test_other_calls_are_left_to_pytorch(launches, monkeypatch):
    a, b = numbers(M, K), numbers(K, N)
    calls = [
        lambda: a[:100] @ b,
        lambda: a.half() @ b.half(),
        lambda: numbers(4096, 64) @ numbers(64, 8192),
        lambda: numbers(M, 2 * K)[:, ::2] @ b,
        lambda: torch.addmm(a[:, :1], a, b),
        lambda: torch.addmm(b[0], a, b, alpha=0),
        lambda: torch.mm(a, b, out=a.new_empty(0)),
        torch.autocast("cuda")(lambda: a @ b),
    ]
    for call in calls:
        torch.manual_seed(0)
        expected = call()
        torch.manual_seed(0)
        with gemmscope.use_hybrid():
            assert torch.equal(call(), expected)
    with gemmscope.use_hybrid():
        with pytest.raises(RuntimeError, match="cannot be multiplied"):
            a @ a
        with pytest.raises(RuntimeError, match="same dtype"):
            a @ b.double()
        torch.set_float32_matmul_precision("high")
        try:
            a @ b
        finally:
            torch.set_float32_matmul_precision("highest")
    assert not launches


def test_without_room_for_scratch_memory_cublas_runs(launches):
    a, b = numbers(1024, 65536), numbers(65536, 1024)
    expected = a @ b
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + 2**27) / torch.cuda.mem_get_info()[1])
    try:
        with gemmscope.use_hybrid():
            assert torch.equal(a @ b, expected)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert not launches


@pytest.mark.parametrize("way", ["eager", "checkpoint", "compile", "reduce-overhead", "graph", "ddp"])
def test_a_training_step(launches, way, tmp_path):
    model = torch.nn.Sequential(torch.nn.Linear(1024, 2048), torch.nn.GELU(), torch.nn.Linear(2048, 1024)).cuda()
    x, exact = numbers(5000, 1024), copy.deepcopy(model).double()
    exact(x.double()).square().sum().backward()
    with gemmscope.use_hybrid():
        run = model
        if way == "checkpoint":
            run = lambda x: torch.utils.checkpoint.checkpoint(model, x, use_reentrant=False)  # noqa: E731
        elif way in ("compile", "reduce-overhead"):
            run = torch.compile(model, mode=None if way == "compile" else way)
        elif way == "graph":
            run = torch.cuda.make_graphed_callables(model, (torch.zeros_like(x),))
        elif way == "ddp":
            torch.distributed.init_process_group("nccl", f"file://{tmp_path}/store", rank=0, world_size=1)
            run = torch.nn.parallel.DistributedDataParallel(model)
        for _ in range(3):
            model.zero_grad()
            run(x).square().sum().backward()
    if way == "ddp":
        torch.distributed.destroy_process_group()
    for ours, theirs in zip(model.parameters(), exact.parameters(), strict=True):
        assert_close(ours.grad, theirs.grad)
    assert {plan.gemm.layout for plan in launches} == {"NT", "NN", "TN"}


def losses_of_training(linear, seed, width=1024, steps=200):
    """With GELU: ReLU's kink would blow any difference up to the same size."""
    torch.manual_seed(seed)
    layers = torch.nn.ModuleList(torch.nn.Linear(width, width, device="cuda") for _ in range(3))
    batches, labels = numbers(8, width, width), torch.randint(width, (8, width), device="cuda")
    optimizer, losses = torch.optim.AdamW(layers.parameters(), 3e-4), []
    for step in range(steps):
        x = batches[step % 8]
        for layer in layers:
            x = linear(torch.nn.functional.gelu(x), layer.weight, layer.bias)
        loss = torch.nn.functional.cross_entropy(x, labels[step % 8])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.detach())
    return torch.stack(losses).double()


def test_training_follows_sgemms_loss_as_closely_as_another_order_of_summation_does(launches):
    linear = torch.nn.functional.linear

    def rolled(shift):
        """The same layer, with the terms of all three products in another order."""
        there, back = ((by, by) for by in (shift, -shift))
        return lambda x, w, b: linear(x.roll(there, (0, 1)), w.roll(there, (0, 1)), b.roll(shift)).roll(back, (0, 1))

    def over_seeds(linear):
        return torch.stack([losses_of_training(linear, seed) for seed in range(3)])

    def distance(losses):
        return (losses - sgemm).square().mean().sqrt().item()

    sgemm = over_seeds(linear)
    reordered = distance(torch.stack([over_seeds(rolled(shift)) for shift in (171, 700)]))
    with gemmscope.use_hybrid():
        ours = distance(over_seeds(linear))
    print(f"RMS distance from SGEMM's loss: hybrid {ours:.2e}, other orders {reordered:.2e}")
    # Three products to a layer, but the first needs no gradient of its input.
    assert len(launches) == 8 * sgemm.numel()
    assert (sgemm[:, -1] < sgemm[:, 0] / 2).all()
    # One run's distance varies by a tenth, so this leaves three standard errors. Products 4e-8 too small give 2.
    assert ours <= 1.25 * reordered
