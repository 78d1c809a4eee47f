"""The GPU's clock and memory. PyTorch's CPU build has no GPU, and there the host's clock stands in."""

from __future__ import annotations

import time
from collections.abc import Iterable
from typing import Any

import torch

TYPE = "cuda" if torch.version.cuda else "cpu"
# A script may name its GPU without making it the current one, which must then be left untouched.
_used = torch.device(TYPE)
_POLL_SECONDS = 1e-4


def follow(weights: Iterable[torch.Tensor]) -> None:
    global _used
    _used = next((weight.device for weight in weights if weight.device.type == TYPE), _used)


def is_before_ampere() -> bool:
    return TYPE == "cuda" and torch.cuda.get_device_capability(_used) < (8, 0)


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
    event.record(torch.cuda.current_stream(_used))
    return event


def reached(moment: Any) -> bool:
    return TYPE == "cpu" or moment.query()


def wait_for(moment: Any) -> float:
    """Returns how long that took, in ms."""
    began = time.perf_counter()
    # The recorder would take a synchronization for one of the program's own.
    while not reached(moment):
        time.sleep(_POLL_SECONDS)
    return (time.perf_counter() - began) * 1e3


def ms_between(earlier: Any, later: Any) -> float:
    return (later - earlier) * 1e3 if TYPE == "cpu" else earlier.elapsed_time(later)


def reset_peak() -> None:
    if TYPE == "cuda":
        torch.cuda.reset_peak_memory_stats(_used)


def peak_bytes() -> int:
    if TYPE == "cpu":
        return 0
    # A CUDA graph's activations lie in a pool of its own, and do not count as allocated while it is replayed.
    pools = [segment for segment in torch.cuda.memory_snapshot() if any(segment.get("segment_pool_id", ()))]
    in_pools = sum(segment["total_size"] - segment["allocated_size"] for segment in pools)
    return max(torch.cuda.max_memory_allocated(_used), torch.cuda.memory_allocated(_used) + in_pools)


def random_states() -> list[torch.Tensor]:
    return [torch.get_rng_state(), *([torch.cuda.get_rng_state(_used)] if TYPE == "cuda" else [])]


def set_random_states(states: list[torch.Tensor]) -> None:
    torch.set_rng_state(states[0])
    if TYPE == "cuda":
        torch.cuda.set_rng_state(states[1], _used)
