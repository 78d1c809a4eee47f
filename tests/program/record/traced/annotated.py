"""PyTorch: five steps in NVTX ranges, each with a GEMM, its two gradients on the backward thread, and a wait."""

import os

import torch

assert torch.cuda.is_available()
if not os.fork():
    os._exit(0)
os.wait()
x, w = (torch.ones(size, device="cuda", requires_grad=True) for size in ((256, 512), (512, 1024)))
for _ in range(5):
    with torch.cuda.nvtx.range("step"):
        (x @ w).square().sum().backward()
        x.grad.sum().item()
