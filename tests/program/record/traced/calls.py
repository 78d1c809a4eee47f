"""PyTorch: GEMMs with everything that changes their time, and copies. An argument names a profiler trace to write."""

import contextlib
import sys

import torch


def tensor(*size, dtype=torch.bfloat16):
    return torch.randn(size, device="cuda").to(dtype)


x, w, c, bias = tensor(6144, 512), tensor(5120, 512), tensor(6144, 5120), tensor(5120)
shifted = tensor(6144 * 512 + 1)[1:].view(6144, 512)
singles, complexes = tensor(2048, 2048, dtype=torch.float32), tensor(512, 512, dtype=torch.complex128)
heads, deep = tensor(12, 128, 64, dtype=torch.float16), tensor(64, 65536)
eights, scale = tensor(4096, 4096, dtype=torch.float8_e4m3fn), torch.ones((), device="cuda")
host = torch.ones(2**22)

with torch.profiler.profile(record_shapes=True) if sys.argv[1:] else contextlib.nullcontext() as profiler:
    for _ in range(10):
        x @ w.T
        c.addmm_(x, w.T, beta=0.5)
        torch.mm(x, w.T, out_dtype=torch.float32)
        torch._addmm_activation(bias, x, w.T, use_gelu=True)
        shifted @ w.T
        singles @ singles
        singles @ singles[0]
        complexes @ complexes
        heads @ heads.mT
        deep @ deep.T
        if torch.cuda.get_device_capability() >= (8, 9):
            torch._scaled_mm(eights, eights.T, scale, scale, out_dtype=torch.bfloat16, use_fast_accum=True)
        host.cuda()
    torch.cuda.synchronize()
if profiler:
    profiler.export_chrome_trace(sys.argv[1])
