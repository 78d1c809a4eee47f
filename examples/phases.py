"""A program that passes through several phases, for `gemmscope monitor` to tell apart from another terminal."""

import time

import torch


def repeat(seconds, step):
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        step()
        torch.cuda.synchronize()


def train(in_bf16):
    with torch.autocast("cuda", torch.bfloat16, enabled=in_bf16):
        loss = mlp(batch).square().mean()
    loss.backward()


mlp = torch.nn.Sequential(torch.nn.Linear(4096, 16384), torch.nn.GELU(), torch.nn.Linear(16384, 4096)).cuda()
batch = torch.randn(8192, 4096, device="cuda")
features = torch.randn(2**28, device="cuda")
samples = torch.randn(6144, 6144, device="cuda", dtype=torch.float64)
cell, state = torch.nn.GRUCell(64, 64).cuda(), torch.randn(1, 64, device="cuda")

repeat(1.6, lambda: (features - features.mean()) / 2)
repeat(1.8, lambda: train(in_bf16=False))
for _epoch in range(3):
    repeat(0.9, lambda: train(in_bf16=True))
    time.sleep(0.45)  # As a data loader would, between epochs.
repeat(1.2, lambda: train(in_bf16=True))
repeat(1.6, lambda: samples @ samples.T)
repeat(1.8, lambda: [cell(state, state) for _ in range(100)])
