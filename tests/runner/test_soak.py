import random

import pytest

from gemmscope.core.gemm import COMPUTE_TYPES, Gemm
from gemmscope.core.registry import KERNELS
from gemmscope.questions.gemm.spec import GemmListSpec
from gemmscope.questions.overlap.spec import OverlapSpec, StreamSpec
from gemmscope.runner import worker
from gemmscope.runner.gpu_queue import open_queues

MODES = ["default"] * 3 + ["pedantic", "tf32", "tensor-op", "emulated", "no-tensor"]


def random_gemm(dice, kind=Gemm):
    kernel = dice.choice(list(KERNELS))
    dtype = dice.choice(list(COMPUTE_TYPES if kernel == "cublas" else KERNELS[kernel].oldest))
    sizes = {name: dice.choice([1, dice.randint(1, 700), 16 * dice.randint(1, 64)]) for name in "mnk"}
    fields = {"layout": dice.choice(["NN", "NT", "TN", "TT"]), "batch": dice.choice([1, 1, 3])}
    if (kernel, dtype) == ("wgmma", "fp8"):
        fields |= {"layout": "NT", "scaling": dice.choice(["none", "tensor", "row", "block"])}
    if kernel == "cublas":
        fields |= {"mode": dice.choice(MODES), "compute": dice.choice(["auto", *COMPUTE_TYPES[dtype]])}
    return kind(kernel=kernel, dtype=dtype, **sizes, **fields)


def random_spec(dice):
    if dice.random() < 0.1:
        return OverlapSpec(streams=tuple(random_gemm(dice, StreamSpec) for _ in range(dice.randint(2, 3))), rounds=3)
    return GemmListSpec(gemms=(random_gemm(dice),))


def random_specs():
    dice = random.Random(8)
    return [random_spec(dice) for _ in range(250)]


@pytest.mark.gpu
@pytest.mark.alone
def test_five_hundred_random_specs_fail_only_by_refusal_and_leak_nothing(monkeypatch):
    """A first launch loads code that stays loaded, so growth is measured over a second pass through the specs."""
    monkeypatch.setattr(worker, "BACKEND", "tests.fakes.faulty")
    queue = open_queues()[0]
    used, refused = [], 0
    try:
        for _ in range(2):
            for spec in random_specs():
                job = queue.submit(spec)
                assert job.wait(60) and job.error is None
                assert [failure for failure in job.run.failures if not failure.refused] == []
                refused += bool(job.run.failures)
            used.append(queue._worker.call("memory"))
    finally:
        queue.close()
    (host_before, gpu_before), (host_after, gpu_after) = used
    print(f"{refused} refused; bytes gained: host {host_after - host_before:,}, GPU {gpu_after - gpu_before:,}")
    assert refused < 100
    assert host_after - host_before < 16 * 2**20
    assert gpu_after <= gpu_before
