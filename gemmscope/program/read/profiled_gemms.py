"""The GEMM calls of a PyTorch profiler trace, and which kernels compute each."""

import bisect
import collections
import re
from collections.abc import Hashable, Iterator

from gemmscope.core.base import Refusal
from gemmscope.core.gemm import Gemm
from gemmscope.core.wording import counted
from gemmscope.program.read import aten
from gemmscope.program.read.calls import ReadCall
from gemmscope.program.read.profiler_events import Events, Work
from gemmscope.program.read.stacks import Span
from gemmscope.program.trace.spec import NO_GEMM, TracedGemm

# PyTorch's own kernels copy or scale a GEMM's operands.
_BESIDE_A_GEMM = re.compile(r"elementwise_kernel")
_NO_KERNEL = "it launched no kernel while the trace lasted: it ran on the CPU, or was captured in a CUDA graph"


class GemmCalls:
    def __init__(self, events: Events) -> None:
        self._events = events
        self.operators: list[tuple[Hashable, Span]] = sorted(
            events.host.calls_of(aten.OPERATORS), key=lambda call: (call[0], call[1].start_ns, -call[1].end_ns)
        )
        self._names = [name for name, _ in events.functions]
        self._owners = self._find_owners()
        self.outcomes = self._find_outcomes()
        """For each operator: its GEMM, why it has none, or None where another operator counts for it."""

    @property
    def has_shapes(self) -> bool:
        return any(self._events.host.inputs_of(span)[0] for _, span in self.operators)

    def traced(self) -> tuple[list[int], list[TracedGemm]]:
        """For each kernel an index into the distinct GEMMs, and those."""
        calls = {owner: outcome for owner, outcome in self._launching() if isinstance(outcome, ReadCall)}
        executions = collections.Counter(call.gemm for call in calls.values())
        remarks: dict[Gemm, set[str]] = {gemm: set() for gemm in executions}
        for call in set(calls.values()):
            remarks[call.gemm].update(call.remarks)
        places = {gemm: place for place, gemm in enumerate(executions)}
        column = [places[calls[owner].gemm] if owner in calls else NO_GEMM for owner in self._owners]
        return column, [
            TracedGemm(gemm=gemm, executions=count, remarks=tuple(sorted(remarks[gemm])))
            for gemm, count in executions.items()
        ]

    def notes(self) -> list[str]:
        unknown = collections.Counter(outcome for _, outcome in self._launching() if isinstance(outcome, str))
        # The step's account has these, by their operators.
        del unknown[aten.SPARSE], unknown[aten.GROUPED]
        return [f"No shape for {counted(times, 'GEMM call')}, since {reason}" for reason, times in unknown.items()]

    def _launching(self) -> list[tuple[int, ReadCall | str | None]]:
        return [(owner, self.outcomes[owner]) for owner in dict.fromkeys(self._owners) if owner is not None]

    def _find_owners(self) -> list[int | None]:
        """For each kernel, the operator whose GEMM it computes."""
        by_id = {span.external_id: index for index, (_, span) in enumerate(self.operators) if span.external_id}
        is_beside = [bool(_BESIDE_A_GEMM.search(name)) for name in self._names]

        def owner(kernel: Work) -> int | None:
            if is_beside[kernel.what[0]] or kernel.correlation in self._events.graph_launches:
                return None
            thread, time_ns, *_ = self._events.launch_of(kernel)
            # Some releases give no operator's id to a kernel, or repeat the correlation there.
            if thread and kernel.external_id in (None, kernel.correlation):
                return self._running(thread, time_ns)
            return by_id.get(kernel.external_id or 0)

        return [*map(owner, self._events.kernels)]

    def _running(self, thread: Hashable, time_ns: int) -> int | None:
        index = bisect.bisect(self.operators, (thread, time_ns), key=lambda call: (call[0], call[1].start_ns)) - 1
        found = index >= 0 and self.operators[index][0] == thread and time_ns <= self.operators[index][1].end_ns
        return index if found else None

    def _find_outcomes(self) -> list[ReadCall | str | None]:
        launched: dict[int, tuple[str, ...]] = {}
        for kernel, owner in zip(self._events.kernels, self._owners, strict=True):
            if owner is not None and (name := self._names[kernel.what[0]]) not in launched.get(owner, ()):
                launched[owner] = (*launched.get(owner, ())[:3], name)
        known: dict[tuple[str, int, tuple[str, ...]], ReadCall | str] = {}
        outcomes: list[ReadCall | str | None] = [None] * len(self.operators)
        for nest in self._nests():
            counted_ones = [index for index in nest if index in launched]
            if launched and not counted_ones:
                outcomes[nest[0]] = _NO_KERNEL
                continue
            for index in counted_ones or nest[:1]:
                span = self.operators[index][1]
                key = span.name, span.inputs, launched.get(index, ())
                if key not in known:
                    try:
                        known[key] = aten.interpret(span.name, self._events.host.inputs_of(span), key[2])
                    except Refusal as error:
                        known[key] = str(error)
                outcomes[index] = known[key]
        return outcomes

    def _nests(self) -> Iterator[list[int]]:
        """Each operator with those that it called, as a tensor subclass or a dispatch mode has aten::mm call itself."""
        nest: list[int] = []
        for index, (thread, span) in enumerate(self.operators):
            outer_thread, outer = self.operators[nest[0]] if nest else (None, span)
            if nest and not (outer_thread == thread and outer.start_ns < span.start_ns < outer.end_ns):
                yield nest
                nest = []
            nest.append(index)
        if nest:
            yield nest
