"""The GPU's clock and memory. PyTorch's CPU build has no GPU, and there the host's clock stands in."""

from __future__ import annotations

import time
from typing import Any

import torch

TYPE = "cuda" if torch.version.cuda else "cpu"


def in_use() -> bool:
    return TYPE == "cpu" or torch.cuda.is_initialized()


def capturing() -> bool:
    """Whether the program is capturing a CUDA graph, which would take in whatever we launch."""
    return TYPE == "cuda" and torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()


def mark() -> Any:
    """The moment at which the GPU gets here. The host does not wait for it."""
    if TYPE == "cpu":
        return time.perf_counter()
    event = torch.cuda.Event(enable_timing=True)
    event.record()
    return event


def reached(moment: Any) -> bool:
    return TYPE == "cpu" or moment.query()


def wait_for(moment: Any) -> float:
    """Returns how long that took, in ms."""
    began = time.perf_counter()
    if TYPE == "cuda":
        moment.synchronize()
    return (time.perf_counter() - began) * 1e3


def ms_between(earlier: Any, later: Any) -> float:
    return (later - earlier) * 1e3 if TYPE == "cpu" else earlier.elapsed_time(later)


def reset_peak() -> None:
    if TYPE == "cuda":
        torch.cuda.reset_peak_memory_stats()


def peak_bytes() -> int:
    if TYPE == "cpu":
        return 0
    # A CUDA graph's activations lie in a pool of its own, and do not count as allocated while it is replayed.
    pools = [segment for segment in torch.cuda.memory_snapshot() if any(segment.get("segment_pool_id", ()))]
    in_pools = sum(segment["total_size"] - segment["allocated_size"] for segment in pools)
    return max(torch.cuda.max_memory_allocated(), torch.cuda.memory_allocated() + in_pools)


def same_random_numbers_afterwards() -> Any:
    return torch.random.fork_rng(devices=[torch.cuda.current_device()] if TYPE == "cuda" else [])
