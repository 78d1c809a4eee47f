"""Prints the microseconds that a warm call of gemmscope.matmul, and of torch.matmul, takes on the host."""

import json
import time

import torch

import gemmscope


def timer(multiply, dtype, **options):
    pairs = [torch.randn(2, 256, 256, device="cuda").to(dtype).unbind() for _ in range(100)]

    def microseconds():
        torch.cuda.synchronize()
        start = time.perf_counter()
        for a, b in pairs:
            multiply(a, b, **options)
        return 1e6 * (time.perf_counter() - start) / len(pairs)

    return microseconds


if __name__ == "__main__":
    timers = {
        "float16": timer(gemmscope.matmul, torch.float16),
        "float32 by hybrid": timer(gemmscope.matmul, torch.float32, kernel="hybrid"),
        "float32 by PyTorch": timer(torch.matmul, torch.float32),
    }
    # In turn, so that drift in the host's speed falls on all alike.
    rounds = [{name: microseconds() for name, microseconds in timers.items()} for _ in range(100)]
    print(json.dumps({name: round(min(times[name] for times in rounds), 1) for name in timers}))
