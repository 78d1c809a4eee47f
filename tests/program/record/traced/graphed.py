"""PyTorch: a small GEMM that a CUDA graph runs 300 times, and a larger one that runs 5 times outside it."""

import torch

x, w, big = (
    torch.randn(size, dtype=torch.bfloat16, device="cuda") for size in ((2048, 1024), (4096, 1024), (4096,) * 2)
)
with torch.cuda.stream(stream := torch.cuda.Stream()):
    x @ w.T
stream.synchronize()
with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
    (x @ w.T).relu()
for _ in range(5):
    big @ big
for _ in range(300):
    graph.replay()
torch.cuda.synchronize()
