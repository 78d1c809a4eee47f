"""Training whose step takes as long as the remedies say, and which fails in the ways that its arguments name."""

import os
import sys
import time

import torch
from torch import distributed, nn

DEVICE = "cuda" if torch.version.cuda else "cpu"
FAULTS = sys.argv[2:]


class Clock:
    """Only the steps move it, so they take the same time on a busy machine."""

    seconds = 0.0

    def advance(self, seconds):
        self.seconds += seconds


if DEVICE == "cpu":
    clock = Clock()
    time.perf_counter, pass_time = lambda: clock.seconds, clock.advance
else:
    pass_time = time.sleep


compiled_calls = []


def compile_at_once(mode):
    def wrap(forward):
        def compiled(x):
            compiled_calls.append(mode)
            return forward(x)

        return compiled

    return wrap


if "launches" in FAULTS:
    torch.compile = compile_at_once


class Poison(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x.clone()

    @staticmethod
    def backward(context, gradient):
        return gradient * float("nan")


def _layout(weight):
    return torch.contiguous_format if weight.is_contiguous() else torch.channels_last


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4), nn.Flatten(), nn.Linear(64, 64))

    def forward(self, x):
        in_bf16 = torch.is_autocast_enabled(DEVICE)
        if in_bf16 and "raise_on_rank_1" in FAULTS and distributed.get_rank() == 1:
            raise ValueError("no bf16 here")
        if "dropout" in FAULTS:
            x = nn.functional.dropout(x.to(memory_format=_layout(self.body[0].weight)), 0.5, self.training)
        y = self.body(x)
        if in_bf16 and "nan_gradients" in FAULTS:
            return Poison.apply(y)
        return y * float("nan") if torch.backends.cuda.matmul.allow_tf32 and "nan" in FAULTS else y


def seconds(net, optimizer):
    tf32, bf16 = torch.backends.cuda.matmul.allow_tf32, bool(net._forward_hooks)
    channels_last, fused = not net.body[0].weight.is_contiguous(), bool(optimizer.param_groups[0]["fused"])
    if fused and "crash" in FAULTS:
        os.abort()
    if fused and "end" in FAULTS:
        sys.exit()
    if "launches" in FAULTS and not compiled_calls:
        return 0.3
    return 0.2 - 0.04 * tf32 - 0.05 * bf16 - 0.06 * channels_last + 0.06 * fused


def main():
    torch.manual_seed(0)
    net = model = Net().to(DEVICE)
    if "RANK" in os.environ:
        distributed.init_process_group("gloo")
        model = nn.parallel.DistributedDataParallel(net)
    if "channels_last" in FAULTS:
        net.to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(net.parameters())
    x = torch.randn(8, 2, 6, 6, device=DEVICE)
    try:
        for _ in range(int(sys.argv[1])):
            began = time.perf_counter()
            compiled_calls.clear()
            loss = nn.functional.mse_loss(model(x), x.flatten(1)[:, :64])
            loss.backward()
            assert loss.isfinite() and net.body[1].running_mean.isfinite().all()
            pass_time(max(0, began + seconds(net, optimizer) / 2 - time.perf_counter()))
            optimizer.step()
            optimizer.zero_grad()
        print(f"{seconds(net, optimizer) * 500:.0f} ms")
    finally:
        torch.save(net.state_dict(), "final.pt")


main()
