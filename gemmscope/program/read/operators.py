"""Whose a launch is: the operator, module and line that PyTorch's profiler saw on the host at that moment."""

import bisect
import json
import re
import sys
from collections.abc import Container, Hashable, Iterator, Sequence
from pathlib import PurePosixPath
from typing import Any, Literal, NamedTuple

import pandas as pd

from gemmscope.core.wording import shortened
from gemmscope.program.read import aten, operator_flop
from gemmscope.program.read.stacks import BACKWARD, Autograd, Span, Thread
from gemmscope.program.trace.spec import LONGEST_NAME, Origin

Moments = Sequence[tuple[int, str]]
"""From each time on, in order, a module's name or a line."""

# These say what is computed, while the operators that they call only name a library or a part.
_TELLING = re.compile(
    r"aten::(convolution(_backward)?$|_scaled_dot_product_(?!attention_math)|_?linalg_(?!vector|matmul|cross|norm)"
    r"|cholesky|(layer|rms|group|batch|instance)_norm$)"
)
_MODULE = "nn.Module: "
# Older releases list these among the operators.
_ANNOTATIONS = ("ProfilerStep#", "Optimizer.", "enumerate(DataLoader)")
_FRAME = re.compile(r"(.*\.py)\((\d+)\): ")
# The profiler cuts each path down to the part below its entry in sys.path.
_LIBRARIES = {"torch", "torchvision", "triton", "transformers", "timm", "peft", "accelerate", "diffusers", "deepspeed"}
_LIBRARIES |= {"lightning", "pytorch_lightning", "tqdm", "numpy", "einops", "site-packages", *sys.stdlib_module_names}


class Launch(NamedTuple):
    thread: Hashable
    time_ns: int
    length: float
    """A kernel's. 0 for a copy or a wait."""
    external_id: int | None = None
    """The operator's, for a launch whose own call is not in the trace."""


class HostCalls:
    """Takes the host's events of a Chrome trace one at a time."""

    def __init__(self) -> None:
        self._spans: dict[Hashable, list[Span]] = {}
        self._places: dict[str, int] = {}
        self._inputs: list[tuple[Any, ...]] = []
        self._described: dict[tuple[str, int], tuple[str, float]] = {}

    def take(self, category: str, thread: Hashable, event: dict[str, Any]) -> None:
        name, arguments = event["name"], event.get("args") or {}
        if category == "user_annotation" or (category in ("cpu_op", "operator") and name.startswith(_ANNOTATIONS)):
            span = Span(*times_ns(event), sys.intern(name), "range")
        elif category in ("cpu_op", "operator"):
            recorded = aten.inputs_of(arguments)
            if (inputs := self._places.setdefault(repr(recorded), len(self._inputs))) == len(self._inputs):
                self._inputs.append(recorded)
            ids = int(arguments.get("Sequence number", -1)), external_id(arguments)
            span = Span(*times_ns(event), sys.intern(name), "operator", inputs, *ids)
        elif category == "python_function" and name.startswith(_MODULE):
            span = Span(*times_ns(event), sys.intern(name.removeprefix(_MODULE)), "module")
        elif category == "python_function" and (line := _users_line(name)):
            span = Span(*times_ns(event), sys.intern(line), "frame")
        else:
            return
        self._spans.setdefault(thread, []).append(span)

    @property
    def has_operators(self) -> bool:
        return bool(self._inputs)

    def calls_of(self, operators: Container[str]) -> Iterator[tuple[Hashable, Span]]:
        """Each with its thread."""
        for thread, spans in self._spans.items():
            yield from ((thread, span) for span in spans if span.role == "operator" and span.name in operators)

    def inputs_of(self, operator: Span) -> tuple[Any, ...]:
        """As `aten.inputs_of` gives them."""
        return self._inputs[operator.inputs]

    def ranges(self) -> Iterator[Span]:
        """What may mark a step: annotations, and the calls of outermost modules."""
        for spans in self._spans.values():
            until_ns = -(2**63)
            for span in sorted((span for span in spans if span.role in ("range", "module")), key=lambda span: span[0]):
                if span.role == "range" or span.start_ns >= until_ns:
                    yield span
                if span.role == "module":
                    until_ns = max(until_ns, span.end_ns)

    def origins(
        self, launches: Sequence[Launch], lines: Moments = (), modules: Moments = (), main: Hashable = None
    ) -> list[Origin | None]:
        """`lines` and `modules` are those of the thread `main`. They say more than the profiler's own frames."""
        threads = {thread: Thread(spans) for thread, spans in self._spans.items()}
        autograd = Autograd(threads)
        by_id = {span.external_id: (thread, span.start_ns) for thread in threads for span in threads[thread].spans}
        every = (span for spans in self._spans.values() for span in spans)
        backward_ends = sorted(span.end_ns for span in every if span.name.startswith(BACKWARD))

        def caller(thread: Hashable, time_ns: int, stack: list[Span]) -> tuple[str, str]:
            module, line = ((_at(moments, time_ns) if thread == main else "") for moments in (modules, lines))
            return module or _module_path(stack), line or next((s.name for s in stack if s.role == "frame"), "")

        found: list[Origin | None] = []
        longest: dict[tuple[Hashable, Span], tuple[float, int]] = {}
        for index, (thread, time_ns, length, operator_id) in enumerate(launches):
            if thread is None and operator_id and operator_id in by_id:
                thread, time_ns = by_id[operator_id]
            stack = threads[thread].stack(time_ns) if thread in threads else []
            operator = _operator(stack, is_kernel=length > 0)
            backward = next((span for span in stack if span.name.startswith(BACKWARD)), None)
            if backward and (forward := autograd.forward_call(stack)):
                forward_thread, forward_ns = forward[0], forward[1].start_ns
                module, line = caller(forward_thread, forward_ns, threads[forward_thread].stack(forward_ns))
            else:
                module, line = caller(main if backward and main is not None else thread, time_ns, stack)
            name, inputs = (operator.name, self._describe(operator)[0]) if operator else ("", "")
            words = (shortened(text, LONGEST_NAME) for text in (name, inputs, module, line))
            phase = "backward" if backward else _phase(stack, time_ns, backward_ends)
            origin = Origin(next(words), next(words), 0, phase, *words)
            found.append(origin if any(origin) else None)
            if operator and length and self._describe(operator)[1]:
                longest[thread, operator] = max(longest.get((thread, operator), (0, 0)), (length, index))
        for (_, operator), (_, index) in longest.items():
            found[index] = (found[index] or Origin())._replace(flop=self._describe(operator)[1])
        return found

    def _describe(self, operator: Span) -> tuple[str, float]:
        key = operator.name, operator.inputs
        if key not in self._described:
            self._described[key] = operator_flop.described(operator.name, self.inputs_of(operator))
        return self._described[key]


def origins(
    profile: bytes, launches: pd.DataFrame, lines: Moments = (), modules: Moments = (), thread: int | None = None
) -> list[Origin | None]:
    """For a profile of the CPU alone. `launches` has `launched_ns` as time.time_ns() counts, `thread` and `length`."""
    calls = HostCalls()

    def take(event: dict[str, Any]) -> dict[str, Any] | None:
        if event.get("ph") == "X":
            calls.take(event.get("cat", "").lower(), event.get("tid"), event)
        return None if "ph" in event else event

    header = json.loads(profile.decode("utf-8", "replace"), object_hook=take, strict=False)
    base_ns = header.get("baseTimeNanoseconds", 0)
    rows = zip(*(launches[name].tolist() for name in ("thread", "launched_ns", "length")), strict=True)
    lines, modules = ([(time_ns - base_ns, name) for time_ns, name in moments] for moments in (lines, modules))
    return calls.origins(
        [Launch(own, time_ns - base_ns, length) for own, time_ns, length in rows], lines, modules, thread
    )


def times_ns(event: dict[str, Any]) -> tuple[int, int]:
    """Its start and end."""
    start_ns = round(float(event.get("ts", 0)) * 1000)
    end_ns = start_ns + round(float(event.get("dur", 0)) * 1000)
    if not max(abs(start_ns), abs(end_ns)) < 2**62:
        raise OverflowError
    return start_ns, end_ns


def external_id(arguments: dict[str, Any]) -> int | None:
    return int(arguments.get("External id", arguments.get("external id", 0))) or None


def _operator(stack: list[Span], *, is_kernel: bool) -> Span | None:
    """A wait or a copy goes by the operator that the program called, such as `aten::item`."""
    operators = [span for span in stack if span.role == "operator" and not span.name.startswith(BACKWARD)]
    if not is_kernel:
        operators = [span for span in reversed(operators) if span.name.startswith("aten::")] or operators
    elif operators and operators[0].name != "aten::copy_":
        operators = [span for span in reversed(operators) if _TELLING.match(span.name)] or operators
    return operators[0] if operators else None


def _phase(stack: list[Span], time_ns: int, backward_ends: list[int]) -> Literal["", "backward", "optimizer", "data"]:
    for span in stack:
        if span.name.startswith("Optimizer."):
            # An optimizer may first run the whole model in a closure, as under Lightning.
            in_closure = bisect.bisect(backward_ends, span.end_ns) > bisect.bisect(backward_ends, time_ns)
            return "" if in_closure else "optimizer"
        if span.name.startswith("enumerate(DataLoader)"):
            return "data"
    return ""


def _module_path(stack: list[Span]) -> str:
    """The profiler numbers the modules of each class, and does not know their names."""
    return ".".join([span.name for span in stack if span.role == "module"][:2][::-1])


def _users_line(frame: str) -> str:
    found = _FRAME.match(frame)
    if not found:
        return ""
    path = PurePosixPath(found[1])
    is_library = path.parts[0].removesuffix(".py") in _LIBRARIES or re.search("-packages|torchinductor", found[1])
    return "" if is_library else f"{path.name}:{found[2]}"


def _at(moments: Moments, time_ns: int) -> str:
    after = bisect.bisect_right(moments, time_ns, key=lambda moment: moment[0])
    return moments[after - 1][1] if after else ""
