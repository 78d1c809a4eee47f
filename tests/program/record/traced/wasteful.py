"""PyTorch: a loop with a pageable copy, an FP32 product, a misaligned slice, and small products in a row."""

import torch


def tensor(*size, dtype=torch.bfloat16):
    return torch.randn(size, dtype=dtype, device="cuda")


host, singles = torch.ones(2**22), tensor(4096, 4096, dtype=torch.float32)
shifted, weights = tensor(8192 * 2048 + 1)[1:].view(8192, 2048), tensor(4096, 2048)
heads = tensor(128, 128, 64).unbind()

for _ in range(20):
    host.cuda()
    singles @ singles
    shifted @ weights.T
    for head in heads:
        head @ head.T
torch.cuda.synchronize()
