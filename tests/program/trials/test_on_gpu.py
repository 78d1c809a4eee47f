import subprocess
import sys

import pytest

from gemmscope.runs import store

pytest.importorskip("torch")
pytestmark = pytest.mark.gpu(at_least=(8, 0))

SCRIPT = """import sys, torch
model = torch.nn.Sequential(torch.nn.Linear(4096, 4096), torch.nn.ReLU(), torch.nn.Linear(4096, 4096)).cuda()
optimizer, x = torch.optim.AdamW(model.parameters()), torch.randn(8192, 4096, device="cuda")
for _ in range(int(sys.argv[1])):
    loss = model(x).square().mean()
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    loss.item()
"""


# Training would drive these outputs to zero, where a relative change says little.
WITH_DROPOUT = SCRIPT.replace("ReLU(),", "ReLU(), torch.nn.Dropout(0.1),").replace("parameters()", "parameters(), 1e-9")


def advise(folder, *words, script=SCRIPT):
    (folder / "job.py").write_text(script)
    command = [sys.executable, "-m", "gemmscope", "advise", "-o", "run.json", *words]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return store.load(folder / "run.json").spec


def test_every_gemm_and_wait_of_a_steady_step_has_its_line(tmp_path):
    spec = advise(tmp_path, "job.py", "20")
    trace = spec.traced.results[0]
    origins = [
        trace.origins[origin] for origin, gemm in zip(trace.origin, trace.gemm, strict=True) if min(origin, gemm) >= 0
    ]
    assert {(origin.operator, origin.phase, origin.module, origin.line) for origin in origins} == {
        (operator, phase, module, "job.py:5")
        for operator, phase in (("aten::addmm", ""), ("aten::mm", "backward"))
        for module in ("0:Linear", "2:Linear")
    }
    assert {trace.origins[wait.origin].line for wait in trace.waits if wait.origin >= 0} == {"job.py:9"}
    assert spec.untraced_step.steps >= 4


@pytest.mark.alone
def test_tf32_and_bf16_are_kept_for_fp32_gemms(tmp_path):
    trials = advise(tmp_path, "--try", "--compile-limit", "1", "job.py", "1000").trials
    assert {"tf32", "bf16"} <= set(trials.everything.on)
    assert trials.everything.after.ms < trials.baseline.ms / 2
    assert 1e-4 < trials.everything.total_output_change < 2e-2
    assert trials.everything.after.peak_bytes > 2 * 4096 * 4096 * 4 * 4


@pytest.mark.alone
def test_with_dropout_a_figure_is_the_remedys_or_is_left_out(tmp_path):
    trials = advise(tmp_path, "--try", "job.py", "3000", script=WITH_DROPOUT).trials
    first = {trial.remedy: trial for trial in trials.trials if trial.series == "everything"}
    assert 1e-5 < first["tf32"].output_change < first["bf16"].output_change < 2e-2
    assert (first["compile"].output_change, first["compile"].uncompared) == (None, "compiled")
    assert 1e-4 < trials.everything.total_output_change < 2e-2
