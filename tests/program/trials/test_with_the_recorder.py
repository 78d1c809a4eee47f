"""The agent beside the real recorder, in a PyTorch program that launches on the stand-ins for CUDA's libraries."""

import pytest

from gemmscope.program import following
from gemmscope.program.account.ledger import account_of
from gemmscope.program.record import tracer
from tests.fakes import made_up
from tests.program.record import stand_ins

torch = pytest.importorskip("torch")
pytestmark = [pytest.mark.torch, pytest.mark.skipif(bool(torch.version.cuda), reason="needs PyTorch's CPU build")]

# By the program's clock a step takes 50 ms, however busy the machine is.
SCRIPT = """import ctypes, time, torch; step, time.perf_counter = 0, lambda: step / 20
cuda = ctypes.CDLL("libcublasLt.so")
cuda.cuInit(), cuda.create_context()
class Product(torch.autograd.Function):
    forward = backward = staticmethod(lambda context, x: (cuda.cublasDgemm_v2(128), x + 1)[1])
class Net(torch.nn.Linear):
    def forward(self, x):
        return Product.apply(super().forward(x))
net = Net(4, 4)
optimizer = torch.optim.SGD(net.parameters(), lr=0)
for step in range(20):
    net(torch.ones(4)).sum().backward()
    time.sleep(0.05)
    optimizer.step()
time.sleep(1.5)
cuda.cublasDgemm_v2(64)
"""


def test_steady_steps_get_their_lines_and_later_work_is_recorded_again(tmp_path, monkeypatch):
    libraries = stand_ins.built(tmp_path)
    monkeypatch.setattr(tracer, "environment", lambda folder, sampled: libraries.environment(folder))
    monkeypatch.setattr(tracer, "_cards", lambda: [made_up.card()])
    monkeypatch.setattr(tracer, "conditions", lambda gpu, processes: made_up.conditions())
    (tmp_path / "job.py").write_text(SCRIPT)
    followed = following.run([str(tmp_path / "job.py")])
    trace, account = followed.ran.run.results[0], account_of(followed.ran.run)
    assert (account.steps.name, account.launches) == ("SGD.step() at job.py:14", 2)
    assert set(account.work[["operator", "phase", "module", "line"]].itertuples(index=False, name=None)) == {
        ("Product", "", "Net", "job.py:5"),
        ("ProductBackward", "backward", "Net", "job.py:8"),
    }
    assert followed.untraced_step.ms == pytest.approx(50)
    assert len(trace.pauses) == 1 and {traced.gemm.m for traced in trace.gemms} == {128, 64}
