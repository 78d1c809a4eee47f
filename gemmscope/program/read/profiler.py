"""The Chrome trace that PyTorch's profiler exports, as a trace or as a list of GEMMs."""

import json
import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

import pandas as pd
from pydantic import ValidationError

from gemmscope.core.base import Refusal, explain
from gemmscope.core.conditions import Card, Conditions
from gemmscope.core.version import __version__
from gemmscope.core.wording import counted
from gemmscope.gpu.names import tensor_use_by_name
from gemmscope.program.read import aten
from gemmscope.program.read.operators import Launch
from gemmscope.program.read.profiled_gemms import GemmCalls
from gemmscope.program.read.profiler_events import KIND, Events, Wait, Work
from gemmscope.program.read.tally import Tally, Understood
from gemmscope.program.trace import builder
from gemmscope.program.trace.spec import Function, Origin, TraceRun, TraceSpec

HEADER_BYTES = 2**20
"""The list of events starts within this much of the file."""
_BARE_ARRAY = re.compile(rb'(\xef\xbb\xbf)?\s*\[\s*\{(?=.{0,4096}?"ph"\s*:)', re.DOTALL)
_NO_KERNELS = "it holds no GPU kernel: record it with ProfilerActivity.CUDA among the activities"


def is_trace(content: bytes) -> bool:
    if _BARE_ARRAY.match(content):
        return True
    return bool(re.match(rb"(\xef\xbb\xbf)?\s*\{", content)) and content.find(b'"traceEvents"', 0, HEADER_BYTES) >= 0


def parse(content: bytes) -> "Profile":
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
    return Profile(events, header if isinstance(header, dict) else {})


class Profile:
    def __init__(self, events: Events, header: dict[str, Any]) -> None:
        events.kernels.sort(key=lambda kernel: kernel.start_ns)
        self._events, self._header, self._calls = events, header, GemmCalls(events)

    @property
    def has_kernels(self) -> bool:
        return bool(self._events.kernels)

    def understood(self) -> Understood:
        """Its GEMMs, which a trace of the CPU alone has too."""
        if not self._calls.operators:
            raise Refusal(f"it is {KIND} with no aten::mm, addmm, bmm, baddbmm or _scaled_mm{self._why_no_operator()}")
        if not self._calls.has_shapes:
            raise Refusal(aten.NO_SHAPES)
        tally = Tally("call")
        for outcome in self._calls.outcomes:
            if isinstance(outcome, str):
                tally.skip(0, outcome)
            elif outcome:
                tally.add(outcome.gemm, remarks=outcome.remarks)
        return tally.understood(KIND, *self._gaps())

    def run(self, name: str) -> TraceRun:
        if not self.has_kernels:
            raise Refusal(_NO_KERNELS)
        first, notes = self._events.kernels[0], [*self._gaps(), *self._calls.notes()]
        try:
            return TraceRun(
                created=_created(self._header, first.start_ns),
                spec=TraceSpec(script=name, profile=True),
                conditions=_conditions(self._header, first.gpu),
                results=(builder.build([self._timeline()], dropped=self._events.dropped, notes=notes),),
                complete=True,
            )
        except ValidationError as error:
            raise Refusal(f"it is {KIND} that is damaged ({explain(error)})") from None

    def _timeline(self) -> builder.Timeline:
        events = self._events
        launches = [events.launch_of(kernel, max(kernel.end_ns - kernel.start_ns, 1)) for kernel in events.kernels]
        launches += map(events.launch_of, events.copies)
        origins = events.host.origins([*launches, *(Launch(wait.thread, wait.start_ns, 0) for wait in events.waits)])
        count, (gemm, gemms) = len(events.kernels), self._calls.traced()
        kernels = _frame(events.kernels, ["function", *builder.LAUNCH_CONFIG], launches[:count], origins[:count])
        graphed = [kernel.correlation in events.graph_launches for kernel in events.kernels]
        return builder.Timeline(
            functions=[
                Function(name=name.removeprefix("void "), registers=registers, tensor=tensor_use_by_name(name))
                for name, registers in events.functions
            ],
            kernels=kernels.assign(gemm=gemm, graphed=graphed),
            gemms=gemms,
            copies=_frame(
                events.copies, ["kind", "bytes", "pageable"], launches[count:], origins[count : len(launches)]
            ),
            waits=pd.DataFrame(events.waits, columns=Wait._fields).assign(origin=_objects(origins[len(launches) :])),
            ranges=pd.DataFrame([span[:3] for span in events.host.ranges()], columns=["start_ns", "end_ns", "name"]),
        )

    def _why_no_operator(self) -> str:
        remedy = ": record it with ProfilerActivity.CPU and record_shapes=True, outside CUDA graphs"
        return remedy if self.has_kernels else ""

    def _gaps(self) -> Iterator[str]:
        events = self._events
        if graphed := sum(kernel.correlation in events.graph_launches for kernel in events.kernels):
            kernels = counted(graphed, "kernel")
            yield f"The profiler gives no shapes in CUDA graphs, which ran {kernels}: `gemmscope trace` does"
        if events.kernels and not events.host.has_operators and not events.graph_launches:
            yield f"It has no aten::mm or its kin{self._why_no_operator()}"
        if self._calls.operators and not events.kernels:
            yield "It holds no GPU kernel, so its calls are counted wherever they ran"


def _frame(
    work: Sequence[Work], columns: list[str], launches: Sequence[Launch], origins: Sequence[Origin | None]
) -> pd.DataFrame:
    """`columns` name the parts of each one's `what`."""
    rows = pd.DataFrame([(*one[:4], *one.what) for one in work], columns=[*Work._fields[:4], *columns])
    return rows.assign(
        launched_ns=[max(launch.time_ns, 1) if launch.thread else 0 for launch in launches], origin=_objects(origins)
    )


def _objects(origins: Sequence[Origin | None]) -> pd.Series:
    return pd.Series(origins, dtype=object)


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
