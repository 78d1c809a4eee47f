"""Prints the microseconds that a warm call of gemmscope.matmul, and of torch.matmul, takes on the host."""

import json
import time

import torch

import gemmscope


def microseconds(multiply, dtype, **options):
    pairs = [torch.randn(2, 256, 256, device="cuda").to(dtype).unbind() for _ in range(100)]
    seconds = []
    for _ in range(100):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for a, b in pairs:
            multiply(a, b, **options)
        seconds.append((time.perf_counter() - start) / len(pairs))
    return round(1e6 * min(seconds), 1)


if __name__ == "__main__":
    found = {
        "float16": microseconds(gemmscope.matmul, torch.float16),
        "float32 by hybrid": microseconds(gemmscope.matmul, torch.float32, kernel="hybrid"),
        "float32 by PyTorch": microseconds(torch.matmul, torch.float32),
    }
    print(json.dumps(found))
