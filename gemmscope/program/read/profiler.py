"""The Chrome trace that PyTorch's profiler exports: its kernels and copies, and the GEMMs behind the kernels."""

import bisect
import collections
import itertools
import json
import re
import sys
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any, NamedTuple

from pydantic import ValidationError

from gemmscope.core.base import Refusal, explain
from gemmscope.core.conditions import Card, Conditions
from gemmscope.core.gemm import Gemm
from gemmscope.core.kernel import MOST_RECORDS, CopyKind
from gemmscope.core.version import __version__
from gemmscope.core.wording import counted, shortened
from gemmscope.gpu.names import tensor_use_by_name
from gemmscope.program.read import aten, operators
from gemmscope.program.read.calls import ReadCall
from gemmscope.program.read.operators import HostCalls, Launch
from gemmscope.program.read.tally import Tally, Understood
from gemmscope.program.shapes.spec import MOST_NOTES
from gemmscope.program.trace.spec import (
    LONGEST_NAME,
    NO_GEMM,
    NO_ORIGIN,
    Copy,
    Function,
    LaunchConfig,
    Origin,
    Range,
    Stream,
    Trace,
    TracedGemm,
    TraceRun,
    TraceSpec,
    Wait,
)

KIND = "a PyTorch profiler trace"
HEADER_BYTES = 2**20
"""The list of events starts within this much of the file."""
_COPIES: dict[str, CopyKind] = {"HtoD": "h2d", "DtoH": "d2h", "PtoP": "p2p", "HtoH": "h2h", "Memset": "memset"}
# PyTorch's own kernels copy or scale a GEMM's operands.
_BESIDE_A_GEMM = re.compile(r"elementwise_kernel")
_WAITS = re.compile(r"(cuda|cu|hip)(\w*Synchronize|Memcpy(?!\w*Async))")
_QUEUES = re.compile(r"Launch|Memcpy|Memset")
_BARE_ARRAY = re.compile(rb'(\xef\xbb\xbf)?\s*\[\s*\{(?=.{0,4096}?"ph"\s*:)', re.DOTALL)
_NO_KERNEL = "it launched no kernel while the trace lasted: it ran on the CPU, or was captured in a CUDA graph"
_NO_KERNELS = "it holds no GPU kernel: record it with ProfilerActivity.CUDA among the activities"


class _Operator(NamedTuple):
    thread: tuple[Any, Any]
    start_us: float
    end_us: float
    external_id: int | None
    call: int
    """An index into the distinct calls."""


class _Kernel(NamedTuple):
    shape: int
    stream: Stream
    start_ns: int
    duration_ns: int
    external_id: int | None
    correlation: int | None


class _Copy(NamedTuple):
    stream: Stream
    copy: Copy
    external_id: int | None
    correlation: int | None


def is_trace(content: bytes) -> bool:
    if _BARE_ARRAY.match(content):
        return True
    return bool(re.match(rb"(\xef\xbb\xbf)?\s*\{", content)) and content.find(b'"traceEvents"', 0, HEADER_BYTES) >= 0


def parse(content: bytes) -> "Events":
    # An event's objects are dropped as it is parsed. Anything else takes up to 25 times its bytes.
    if content.count(b"[") + content.count(b"{") > HEADER_BYTES + len(content) // 16:
        raise Refusal(f"it is not {KIND}: it is little but brackets")
    events = Events()
    try:
        # Kernel names and Python's file names are written unescaped.
        header = json.loads(content.decode("utf-8-sig", "replace"), object_hook=events.take, strict=False)
    except Refusal:
        raise
    except (ValueError, RecursionError) as error:
        raise Refusal(f"it is {KIND} that is damaged or cut short ({error})") from None
    events.header = header if isinstance(header, dict) else {}
    return events


class Events:
    """Takes a trace's events one at a time as the JSON is parsed, and keeps the little that is needed of each."""

    def __init__(self) -> None:
        self._functions: dict[tuple[str, int], int] = {}
        self._shapes: dict[LaunchConfig, int] = {}
        self._streams: dict[Stream, Stream] = {}
        self._threads: dict[tuple[Any, Any], tuple[Any, Any]] = {}
        self._calls: dict[str, tuple[int, str, tuple[Any, ...]]] = {}
        self._operators: list[_Operator] = []
        self._kernels: list[_Kernel] = []
        self._copies: list[_Copy] = []
        self._host = HostCalls()
        self._waits: list[tuple[Launch, int, str]] = []
        self._launches: dict[int, tuple[tuple[Any, Any], float]] = {}
        self._graph_launches: set[int] = set()
        self._dropped = 0
        self.header: dict[str, Any] = {}

    @property
    def has_kernels(self) -> bool:
        return bool(self._kernels)

    def take(self, event: dict[str, Any]) -> dict[str, Any] | None:
        """As json's object_hook. An event becomes None, and any other object stays."""
        if "ph" not in event:
            return event
        try:
            if event["ph"] == "X":
                self._take(event.get("cat", "").lower(), event["name"], event, event.get("args") or {})
        except (AttributeError, KeyError, OverflowError, TypeError, ValueError):
            raise Refusal(f"it is {KIND} with a damaged event, {event.get('name', 'unnamed')!r:.60}") from None
        return None

    def _take(self, category: str, name: str, event: dict[str, Any], arguments: dict[str, Any]) -> None:
        self._host.take(category, self._thread(event), event)
        if name in aten.OPERATORS and category in ("cpu_op", "operator"):
            inputs = aten.inputs_of(arguments)
            call = self._calls.setdefault(repr((name, inputs)), (len(self._calls), name, inputs))[0]
            start = float(event.get("ts", 0))
            end = start + float(event.get("dur", 0))
            self._operators.append(_Operator(self._thread(event), start, end, operators.external_id(arguments), call))
        elif category == "kernel" and len(self._kernels) == MOST_RECORDS:
            self._dropped += 1
        elif category == "kernel":
            key = (name + "", int(arguments.get("registers per thread", 0)))
            function = self._functions.setdefault(key, len(self._functions))
            grid, block = (tuple(arguments.get(size, (0, 0, 0))) for size in ("grid", "block"))
            shape = LaunchConfig(function, grid, block, int(arguments.get("shared memory", 0)))
            index = self._shapes.setdefault(shape, len(self._shapes))
            self._kernels.append(_Kernel(index, self._stream(event, arguments), *_span_ns(event), *_ids(arguments)))
        elif category.removeprefix("gpu_") in ("memcpy", "memset") and len(self._copies) < MOST_RECORDS:
            kind: CopyKind = next((kind for word, kind in _COPIES.items() if word in name), "d2d")
            stream, size = self._stream(event, arguments), int(arguments.get("bytes", 0))
            self._copies.append(
                _Copy(stream, Copy(kind, 0, *_span_ns(event), size, "Pageable" in name), *_ids(arguments))
            )
        elif category in ("cuda_runtime", "cuda_driver", "runtime") and "correlation" in arguments:
            if "GraphLaunch" in name:
                self._graph_launches.add(arguments["correlation"])
            if _QUEUES.search(name) and "ts" in event:
                self._launches[arguments["correlation"]] = self._thread(event), float(event["ts"])
            if _WAITS.match(name) and len(self._waits) < MOST_RECORDS:
                start_ns, end_ns = operators.times_ns(event)
                self._waits.append((Launch(self._thread(event), start_ns, 0), end_ns - start_ns, name))

    def _thread(self, event: dict[str, Any]) -> tuple[Any, Any]:
        thread = sys.intern(str(event.get("pid"))), sys.intern(str(event.get("tid")))
        return self._threads.setdefault(thread, thread)

    def _stream(self, event: dict[str, Any], arguments: dict[str, Any]) -> Stream:
        stream = Stream(int(arguments.get("device", 0)), int(arguments.get("stream", event.get("tid", 0))))
        return self._streams.setdefault(stream, stream)

    def understood(self) -> Understood:
        """Its GEMMs, which a trace of the CPU alone has too."""
        if not self._operators:
            raise Refusal(f"it is {KIND} with no aten::mm, addmm, bmm, baddbmm or _scaled_mm{self._why_no_operator()}")
        if not self._has_shapes():
            raise Refusal(aten.NO_SHAPES)
        tally = Tally("call")
        for outcome in self._outcomes(self._owners()):
            if isinstance(outcome, str):
                tally.skip(0, outcome)
            elif outcome:
                tally.add(outcome.gemm, remarks=outcome.remarks)
        return tally.understood(KIND, *self._gaps())

    def run(self, name: str) -> TraceRun:
        if not self._kernels:
            raise Refusal(_NO_KERNELS)
        try:
            zero = min(
                min(kernel.start_ns for kernel in self._kernels),
                *(moved.copy.start_ns for moved in self._copies),
                2**63,
            )
            return TraceRun(
                created=_created(self.header, zero),
                spec=TraceSpec(script=name, profile=True),
                conditions=_conditions(self.header, self._kernels[0].stream.device),
                results=(self._trace(zero),),
                complete=True,
            )
        except ValidationError as error:
            raise Refusal(f"it is {KIND} that is damaged ({explain(error)})") from None

    def _trace(self, zero: int) -> Trace:
        self._kernels.sort(key=lambda kernel: kernel.start_ns)
        kernels, owners = self._kernels, self._owners()
        outcomes = self._outcomes(owners)
        replays = {
            owner: outcome for owner in owners if owner is not None and isinstance(outcome := outcomes[owner], ReadCall)
        }
        executions = collections.Counter(replay.gemm for replay in replays.values())
        remarks: dict[Gemm, dict[str, None]] = {gemm: {} for gemm in executions}
        for replay in set(replays.values()):
            remarks[replay.gemm] |= dict.fromkeys(replay.remarks)
        gemms = {gemm: index for index, gemm in enumerate(executions)}
        column: dict[int | None, int] = {owner: gemms[replay.gemm] for owner, replay in replays.items()}
        streams = {stream: index for index, stream in enumerate(sorted(self._streams))}
        graphed = [int(kernel.correlation in self._graph_launches) for kernel in kernels]
        unknown = collections.Counter(outcomes[owner] for owner in set(owners) - {None} - replays.keys())  # type: ignore[index]
        # The step's account has these, by their operators.
        del unknown[aten.SPARSE], unknown[aten.GROUPED]
        notes = [f"No shape for {counted(times, 'GEMM call')}, since {reason}" for reason, times in unknown.items()]
        return Trace(
            functions=tuple(
                Function(name=name.removeprefix("void "), registers=registers, tensor=tensor_use_by_name(name))
                for name, registers in self._functions
            ),
            shapes=tuple(self._shapes),
            streams=tuple(streams),
            shape=tuple(kernel.shape for kernel in kernels),
            stream=tuple(streams[kernel.stream] for kernel in kernels),
            start_ns=tuple(kernel.start_ns - zero for kernel in kernels),
            duration_ns=tuple(kernel.duration_ns for kernel in kernels),
            dropped=self._dropped,
            gemms=tuple(
                TracedGemm(gemm=gemm, executions=count, remarks=tuple(sorted(remarks[gemm])))
                for gemm, count in executions.items()
            ),
            gemm=tuple(column.get(owner, NO_GEMM) for owner in owners) if gemms else (),
            graphed=tuple(graphed) if any(graphed) else (),
            notes=(*self._gaps(), *notes)[:MOST_NOTES],
            **self._from_the_host(zero, streams),
        )

    def _from_the_host(self, zero: int, streams: dict[Stream, int]) -> dict[str, Any]:
        """The fields that tell when and for whom the work was launched."""
        launches = [self._launch(kernel, kernel.duration_ns or 1) for kernel in self._kernels]
        launches += [self._launch(moved, 0) for moved in self._copies]
        starts = [*(kernel.start_ns for kernel in self._kernels), *(moved.copy.start_ns for moved in self._copies)]
        queued = [
            max(start_ns - launch.time_ns, 1) if launch.thread else 0
            for start_ns, launch in zip(starts, launches, strict=True)
        ]
        origins: dict[Origin, int] = {}
        found = self._host.origins([*launches, *(wait for wait, _, _ in self._waits)])
        indices = [origins.setdefault(origin, len(origins)) if origin else NO_ORIGIN for origin in found]
        count = len(self._kernels)
        copies = zip(self._copies, queued[count:], indices[count : len(launches)], strict=True)
        return {
            "queued_ns": queued[:count] if any(queued[:count]) else (),
            "origins": tuple(origins),
            "origin": indices[:count] if origins else (),
            "copies": [
                copy._replace(stream=streams[stream], start_ns=copy.start_ns - zero, queued_ns=queued_ns, origin=origin)
                for (stream, copy, _, _), queued_ns, origin in copies
            ],
            "waits": [
                Wait(0, wait.time_ns - zero, max(length_ns, 0), shortened(call, LONGEST_NAME), origin)
                for (wait, length_ns, call), origin in zip(self._waits, indices[len(launches) :], strict=True)
            ],
            "ranges": [
                Range(0, span.start_ns - zero, max(span.end_ns - span.start_ns, 0), shortened(span.name, LONGEST_NAME))
                for span in itertools.islice(self._host.ranges(), MOST_RECORDS)
            ],
        }

    def _launch(self, work: _Kernel | _Copy, length_ns: int) -> Launch:
        thread, time_us = self._launches.get(work.correlation or -1, (None, 0))
        return Launch(thread, round(time_us * 1000), length_ns, work.external_id)

    def _has_shapes(self) -> bool:
        return any(inputs[0] for _, _, inputs in self._calls.values())

    def _why_no_operator(self) -> str:
        return (
            ": record it with ProfilerActivity.CPU and record_shapes=True, outside CUDA graphs" if self._kernels else ""
        )

    def _gaps(self) -> Iterator[str]:
        if graphed := sum(kernel.correlation in self._graph_launches for kernel in self._kernels):
            kernels = counted(graphed, "kernel")
            yield f"The profiler gives no shapes in CUDA graphs, which ran {kernels}: `gemmscope trace` does"
        if self._kernels and not self._operators and not self._graph_launches:
            yield f"It has no aten::mm or its kin{self._why_no_operator()}"
        if self._operators and not self._kernels:
            yield "It holds no GPU kernel, so its calls are counted wherever they ran"

    def _owners(self) -> list[int | None]:
        """For each kernel, the operator whose GEMM it computes."""
        self._operators.sort(key=lambda operator: (operator.thread, operator.start_us, -operator.end_us))
        by_id = {operator.external_id: index for index, operator in enumerate(self._operators)} | {None: None}
        names = [name for name, _ in self._functions]
        is_beside = [bool(_BESIDE_A_GEMM.search(names[shape.function])) for shape in self._shapes]
        owners: list[int | None] = []
        for kernel in self._kernels:
            if is_beside[kernel.shape] or kernel.correlation in self._graph_launches:
                owners.append(None)
            # Some releases give no operator's id to a kernel, or repeat the correlation there.
            elif kernel.correlation in self._launches and kernel.external_id in (None, kernel.correlation):
                owners.append(self._running(*self._launches[kernel.correlation]))
            else:
                owners.append(by_id.get(kernel.external_id))
        return owners

    def _running(self, thread: tuple[Any, Any], time_us: float) -> int | None:
        index = bisect.bisect(self._operators, (thread, time_us), key=lambda operator: operator[:2]) - 1
        found = index >= 0 and self._operators[index].thread == thread and time_us <= self._operators[index].end_us
        return index if found else None

    def _outcomes(self, owners: list[int | None]) -> list[ReadCall | str | None]:
        """For each operator: its GEMM, why it has none, or None where another operator counts for it."""
        names, shapes = [name for name, _ in self._functions], list(self._shapes)
        launched: dict[int, tuple[str, ...]] = {}
        for kernel, owner in zip(self._kernels, owners, strict=True):
            if owner is not None and (name := names[shapes[kernel.shape].function]) not in launched.get(owner, ()):
                launched[owner] = (*launched.get(owner, ())[:3], name)
        calls = list(self._calls.values())
        known: dict[tuple[int, tuple[str, ...]], ReadCall | str] = {}
        outcomes: list[ReadCall | str | None] = [None] * len(self._operators)
        for nest in self._nests():
            counted_ones = [index for index in nest if index in launched]
            if launched and not counted_ones:
                outcomes[nest[0]] = _NO_KERNEL
                continue
            for index in counted_ones or nest[:1]:
                key = self._operators[index].call, launched.get(index, ())
                if key not in known:
                    try:
                        known[key] = aten.interpret(*calls[key[0]][1:], key[1])
                    except Refusal as error:
                        known[key] = str(error)
                outcomes[index] = known[key]
        return outcomes

    def _nests(self) -> Iterator[list[int]]:
        """Each operator with those that it called, as a tensor subclass or a dispatch mode has aten::mm call itself."""
        nest: list[int] = []
        for index, operator in enumerate(self._operators):
            outer = self._operators[nest[0]] if nest else None
            if outer and not (outer.thread == operator.thread and outer.start_us < operator.start_us < outer.end_us):
                yield nest
                nest = []
            nest.append(index)
        if nest:
            yield nest


def _ids(arguments: dict[str, Any]) -> tuple[int | None, int | None]:
    """Of the operator and of the launch."""
    return operators.external_id(arguments), int(arguments["correlation"]) if "correlation" in arguments else None


def _span_ns(event: dict[str, Any]) -> tuple[int, int]:
    return round(float(event["ts"]) * 1000), round(float(event["dur"]) * 1000)


def _created(header: dict[str, Any], zero_ns: int) -> datetime:
    base = header.get("baseTimeNanoseconds", 0)
    seconds = (zero_ns + (base if isinstance(base, int) else 0)) // 10**9
    # Some traces count from the machine's start, and have no date.
    return datetime.fromtimestamp(seconds, UTC) if 10**9 < seconds < 7 * 10**9 else datetime.now(UTC)


def _conditions(header: dict[str, Any], device: int) -> Conditions:
    listed = header.get("deviceProperties")
    gpus = [gpu for gpu in listed if isinstance(gpu, dict)] if isinstance(listed, list) else []
    gpu = next((gpu for gpu in gpus if gpu.get("id") == device), {})
    card = Card.described(
        name=gpu.get("name") or "unknown GPU",
        capability=(gpu.get("computeMajor", 0), gpu.get("computeMinor", 0)),
        sm_count=gpu.get("numSms") or 1,
        memory_bytes=gpu.get("totalGlobalMem", 0),
    )
    driver = header.get("cuda_driver_version")
    cuda = f"for CUDA {driver // 1000}.{driver % 1000 // 10}" if isinstance(driver, int) else "unknown"
    return Conditions(card=card, driver=cuda, versions={"gemmscope": __version__})
