"""The events of a PyTorch profiler trace, taken one at a time as its JSON is parsed."""

import re
import sys
from typing import Any, NamedTuple

from gemmscope.core.base import Refusal
from gemmscope.core.kernel import MOST_RECORDS, CopyKind
from gemmscope.program.read import operators
from gemmscope.program.read.operators import HostCalls, Launch

KIND = "a PyTorch profiler trace"
_COPIES: dict[str, CopyKind] = {"HtoD": "h2d", "DtoH": "d2h", "PtoP": "p2p", "HtoH": "h2h", "Memset": "memset"}
_WAITS = re.compile(r"(cuda|cu|hip)(\w*Synchronize|Memcpy(?!\w*Async))")
_QUEUES = re.compile(r"Launch|Memcpy|Memset")


class Work(NamedTuple):
    """A kernel, a copy or a memset."""

    start_ns: int
    end_ns: int
    gpu: int
    stream: int
    what: tuple[Any, ...]
    """A kernel's function, grid, block and shared memory. A copy's kind, bytes and whether it is pageable."""
    external_id: int | None
    """Its operator's."""
    correlation: int | None
    """Its launch call's."""


class Wait(NamedTuple):
    start_ns: int
    end_ns: int
    call: str
    thread: str


class Events:
    """Keeps the little that is needed of each."""

    def __init__(self) -> None:
        self.functions: dict[tuple[str, int], int] = {}
        """By name and registers."""
        self.kernels: list[Work] = []
        self.copies: list[Work] = []
        self.waits: list[Wait] = []
        self.host = HostCalls()
        self.graph_launches: set[int] = set()
        self.dropped = 0
        self._launches: dict[int | None, tuple[str, int]] = {}
        self._configs: dict[tuple[int, ...], tuple[int, ...]] = {}

    def take(self, event: dict[str, Any]) -> dict[str, Any] | None:
        """As json's object_hook. An event becomes None, and any other object stays."""
        if "ph" not in event:
            return event
        try:
            if event["ph"] == "X":
                self._take(event.get("cat", "").lower(), event["name"] + "", event, event.get("args") or {})
        except (AttributeError, KeyError, OverflowError, TypeError, ValueError):
            raise Refusal(f"it is {KIND} with a damaged event, {event.get('name', 'unnamed')!r:.60}") from None
        return None

    def launch_of(self, work: Work, length: float = 0) -> Launch:
        thread, time_ns = self._launches.get(work.correlation, (None, 0))
        return Launch(thread, time_ns, length, work.external_id)

    def _take(self, category: str, name: str, event: dict[str, Any], arguments: dict[str, Any]) -> None:
        thread = sys.intern(f"{event.get('pid')} {event.get('tid')}")
        self.host.take(category, thread, event)
        if category == "kernel" and len(self.kernels) == MOST_RECORDS:
            self.dropped += 1
        elif category == "kernel":
            key = name, int(arguments.get("registers per thread", 0))
            (gx, gy, gz), (bx, by, bz) = (arguments.get(size, (0, 0, 0)) for size in ("grid", "block"))
            function = self.functions.setdefault(key, len(self.functions))
            config = tuple(map(_bounded, (function, gx, gy, gz, bx, by, bz, arguments.get("shared memory", 0))))
            self.kernels.append(_work(event, arguments, self._configs.setdefault(config, config)))
        elif category.removeprefix("gpu_") in ("memcpy", "memset") and len(self.copies) < MOST_RECORDS:
            kind = next((kind for word, kind in _COPIES.items() if word in name), "d2d")
            self.copies.append(_work(event, arguments, (kind, _bounded(arguments.get("bytes", 0)), "Pageable" in name)))
        elif category in ("cuda_runtime", "cuda_driver", "runtime") and "correlation" in arguments:
            correlation, (start_ns, end_ns) = int(arguments["correlation"]), operators.times_ns(event)
            if "GraphLaunch" in name:
                self.graph_launches.add(correlation)
            if _QUEUES.search(name):
                self._launches[correlation] = thread, start_ns
            if _WAITS.match(name):
                self.waits.append(Wait(start_ns, end_ns, sys.intern(name), thread))


def _work(event: dict[str, Any], arguments: dict[str, Any], what: tuple[Any, ...]) -> Work:
    if float(event["dur"]) < 0 or "ts" not in event:
        raise ValueError("it has no time")
    place = _bounded(arguments.get("device", 0)), _bounded(arguments.get("stream", event.get("tid", 0)))
    correlation = int(arguments["correlation"]) if "correlation" in arguments else None
    return Work(*operators.times_ns(event), *place, what, operators.external_id(arguments), correlation)


def _bounded(value: Any) -> int:
    if not abs(number := int(value)) < 2**53:
        raise OverflowError
    return number
