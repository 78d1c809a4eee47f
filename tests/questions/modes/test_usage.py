"""The code that the ladder offers for each setting, run as a user would paste it."""

import os
import subprocess
import sys

import numpy as np
import pytest

import gemmscope
from gemmscope.core.conditions import Method
from gemmscope.core.matrices import Matrices
from gemmscope.measuring import timing
from gemmscope.questions.modes import precisions
from gemmscope.questions.modes.ladder import usage

M, N, K = 256, 384, 512
A, WEIGHT = (np.random.default_rng(rows).standard_normal((rows, K), np.float32) for rows in (M, N))
MATRICES = Matrices.read(A, WEIGHT.T)
GEMMS = {precisions.name(gemm): gemm for gemm in precisions.settings(MATRICES)}
FLAGS = {
    "allow_tf32": "TF32",
    "allow_fp16_accumulation": "FP16, FP16 accumulators",
    "allow_fp16_reduced_precision_reduction": "FP16, full reduction",
    "allow_bf16_reduced_precision_reduction": "BF16, full reduction",
}
BLOCKS = {"tensor": [(M, K), (N, K)], "row": [(1, K), (1, K)], "block": [(1, 128), (128, 128)]}


@pytest.fixture
def torch():
    """With its flags put back afterwards."""
    torch = pytest.importorskip("torch")
    flags = torch.backends.cuda.matmul
    before = {flag: getattr(flags, flag) for flag in FLAGS}
    yield torch
    for flag, value in before.items():
        if getattr(flags, flag) != value:
            setattr(flags, flag, value)


def quantized(torch, matrix, block):
    rows, columns = block
    blocks = matrix.view(-1, rows, K // columns, columns)
    scales = blocks.abs().amax((1, 3), keepdim=True) / 448
    return (blocks / scales).view(matrix.shape).to(torch.float8_e4m3fn), scales[:, 0, :, 0]


def pasted(torch, gemm, device):
    """FP8's operands are as `usage.pytorch_remarks` describes them."""
    a, weight = (torch.from_numpy(matrix).to(device) for matrix in (A, WEIGHT))
    names = {"torch": torch, "os": os, "gemmscope": gemmscope, "a": a, "b": weight.T}
    if gemm.scaling in BLOCKS:
        of_a, of_weight = BLOCKS[gemm.scaling]
        (a8, scale_a), (weight8, scale_weight) = quantized(torch, a, of_a), quantized(torch, weight, of_weight)
        scale_a = scale_a.T.contiguous().T if gemm.scaling == "block" else scale_a
        names |= {"a8": a8, "b8": weight8.T, "scale_a": scale_a, "scale_b": scale_weight.T}
    elif gemm.dtype == "fp8":
        one, fp8 = torch.ones((), device=device), torch.float8_e4m3fn
        names |= {"a8": a.to(fp8), "b8": weight.to(fp8).T, "scale_a": one, "scale_b": one}
    exec(usage.pytorch_line(gemm), names)
    return names["c"]


def test_no_two_settings_get_the_same_code():
    in_pytorch = {(usage.pytorch_line(gemm), *usage.pytorch_remarks(gemm)) for gemm in GEMMS.values()}
    assert len(in_pytorch) == len({usage.cublas_call(gemm) for gemm in GEMMS.values()}) == len(GEMMS)


@pytest.mark.torch
@pytest.mark.parametrize("name", [name for name in GEMMS if name != "hybrid"])
def test_pytorch_takes_the_line_and_changes_only_the_setting_s_flag(torch, name, monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    flags, gemm = torch.backends.cuda.matmul, GEMMS[name]
    before = {flag: getattr(flags, flag) for flag in FLAGS}
    c = pasted(torch, gemm, "meta")
    types = {"f64": torch.float64, "f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}
    assert (c.shape, c.dtype) == ((M, N), types[gemm.output_type])
    changed = [flag for flag in FLAGS if getattr(flags, flag) != before[flag]]
    assert changed == [flag for flag, setting in FLAGS.items() if name.startswith(setting)]
    assert ("CUBLAS_WORKSPACE_CONFIG" in os.environ) == name.endswith("no workspace")


# PyTorch allocates its workspace once, and FP64 would be its own reference here.
@pytest.mark.gpu(only=(9, 0))
@pytest.mark.parametrize("name", [name for name, gemm in GEMMS.items() if gemm.workspace is None and name != "FP64"])
def test_the_line_has_the_error_that_the_ladder_measured(torch, name):
    (measured,) = timing.measure([GEMMS[name]], Method(fill="own"), rounds=1, matrices=MATRICES)
    exact = A.astype(np.float64) @ WEIGHT.T
    c = pasted(torch, GEMMS[name], "cuda").double().cpu().numpy()
    # With another workspace cuBLAS may split K otherwise, which moves the error of accumulating.
    assert 1 / 3 < np.linalg.norm(c - exact) / np.linalg.norm(exact) / measured.error < 3


@pytest.mark.gpu(only=(9, 0))
@pytest.mark.parametrize("name", ["BF16", "FP16, FP16 accumulators"])
def test_the_line_for_a_model_gives_a_linear_layer_the_same_result(torch, name):
    model, a = torch.nn.Linear(K, N, bias=False, device="cuda"), torch.from_numpy(A).cuda()
    model.weight.data.copy_(torch.from_numpy(WEIGHT))
    exec(usage.for_a_model(GEMMS[name]), names := {"torch": torch, "model": model, "a": a})
    assert torch.equal(names["c"], pasted(torch, GEMMS[name], "cuda"))


@pytest.mark.gpu(only=(9, 0))
@pytest.mark.usefixtures("torch")
def test_the_line_without_a_workspace_keeps_a_row_s_bits_in_pytorch():
    """In a process of its own, since PyTorch allocates its workspace once."""
    program = f"""
import os, torch
a_rows, b = torch.randn(1024, 14336, device="cuda"), torch.randn(4096, 14336, device="cuda").T
firsts = []
for a in (a_rows[:rows] for rows in (8, 64, 128, 1024)):
    {usage.pytorch_line(GEMMS["BF16, no workspace"])}
    firsts.append(c[0])
print([int((first != firsts[0]).sum()) for first in firsts])
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[0, 0, 0, 0]"
