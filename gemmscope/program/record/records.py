"""Reads the file that a recorder wrote for one process."""

import marshal
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from gemmscope.gpu import libcupti
from gemmscope.gpu.cupti import CopyActivity, CopyRecord, KernelActivity
from gemmscope.program.trace.gemm_calls import Call

_KERNEL_FIELDS = {
    "registers": "u2",
    "start": "i8",
    "end": "i8",
    "device": "u4",
    "stream": "u4",
    "grid": "3i4",
    "block": "3i4",
    "shared": "2i4",
    "correlation": "u4",
    "name": "u8",
    "queued": "i8",
    "graph_node": "u8",
}
KERNEL = np.dtype(
    {
        "names": list(_KERNEL_FIELDS),
        "formats": list(_KERNEL_FIELDS.values()),
        "offsets": [getattr(KernelActivity, name).offset for name in _KERNEL_FIELDS],
    }
)
# CUpti_ActivityAPI
LAUNCH = np.dtype({"names": ["start", "thread", "correlation"], "formats": ["i8", "u4", "u4"], "offsets": [8, 28, 32]})


@dataclass
class Recorded:
    """Times are those of time.time_ns()."""

    kernels: np.ndarray = field(default_factory=lambda: np.empty(0, KERNEL))
    symbols: dict[int, str] = field(default_factory=dict)
    """By the kernels' `name`."""
    launches: np.ndarray = field(default_factory=lambda: np.empty(0, LAUNCH))
    first_thread: int = 0
    """The first to call cuBLAS."""
    one_thread_until: float = 0
    """Until then all launches count as that thread's, and `launches` has no records."""
    copies: list[CopyRecord] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    messages: dict[int, bytes] = field(default_factory=dict)
    """cuBLASLt's log lines, by the calls' `message`."""
    nodes: dict[int, tuple[int, int]] = field(default_factory=dict)
    """When and on which thread each node of a CUDA graph was captured."""
    clones: dict[int, int] = field(default_factory=dict)
    """The node that each was copied from. A graph runs copies of the nodes that were captured."""
    pid: int = 0
    rank: str = ""
    versions: dict[str, str] = field(default_factory=dict)
    gpu_uuids: list[str] = field(default_factory=list)
    dropped: int = 0
    ended: bool = False
    """False where the process was killed, crashed, or still runs."""
    taken_over: bool = False
    faulted: bool = False
    raised: str = ""
    """The exception that ended the process."""


def read(path: Path, keep_cubin: Callable[[bytes, str], None], from_ns: int = 0) -> Recorded:
    """The last trace in the file, from `from_ns` on. Code and graphs from before that are still known."""
    found = Recorded()
    kernels, launches = [found.kernels], [found.launches]
    for kind, *values in _frames(path):
        if kind == "start":
            found.pid, found.rank, _ = values
            del kernels[1:], launches[1:], found.copies[:]
            found.dropped, found.ended = 0, False
        elif kind == "activity":
            content, offsets = np.frombuffer(values[0], np.uint8), np.frombuffer(values[1], np.uint32)
            kinds = _gather(content, offsets, np.dtype("u4"))
            kernels.append(_gather(content, offsets[kinds == libcupti.CONCURRENT_KERNEL], KERNEL))
            launches.append(_gather(content, offsets[np.isin(kinds, (libcupti.DRIVER, libcupti.RUNTIME))], LAUNCH))
            copies = (CopyActivity.from_buffer_copy(values[0], at) for at in offsets[np.isin(kinds, libcupti.COPIES)])
            found.copies += [copy.record() for copy in copies if from_ns < copy.start <= copy.end]
            found.symbols |= {name: symbol.decode(errors="replace") for name, symbol in values[2].items()}
        elif kind == "events":
            _add_events(found, values[0])
        elif kind == "cubin":
            keep_cubin(*values)
        elif kind == "software":
            found.versions, found.gpu_uuids = values
        elif kind == "dropped":
            found.dropped += values[0]
        elif kind == "end":
            lost, found.taken_over, found.faulted, found.raised = values
            found.dropped, found.ended = found.dropped + lost, True
    every = np.concatenate(kernels)
    timed = (every["start"] > 0) & (every["start"] <= every["end"])
    found.dropped += int((~timed).sum())
    found.kernels, found.launches = every[timed & (every["start"] >= from_ns)], np.concatenate(launches)
    return found


def _frames(path: Path) -> Iterator[tuple[Any, ...]]:
    with path.open("rb") as file:
        while True:
            try:
                yield marshal.load(file)
            except EOFError:
                # Also where a killed process left half a frame.
                return


def _gather(content: np.ndarray, offsets: np.ndarray, record: np.dtype) -> np.ndarray:
    return content[offsets[:, None] + np.arange(record.itemsize)].view(record).ravel()


def _add_events(found: Recorded, events: list[tuple[Any, ...]]) -> None:
    for kind, *values in events:
        if kind == "call":
            found.calls.append(Call(*values))
        elif kind == "message":
            found.messages[values[0]] = values[1]
        elif kind == "one thread":
            found.first_thread, found.one_thread_until = values[0], math.inf
        elif kind == "more threads":
            found.one_thread_until = values[0]
        elif kind == "node":
            found.nodes[values[2]] = values[0], values[1]
        elif kind == "clone":
            found.clones[values[0]] = values[1]
