"""The host's calls in a PyTorch profile: which enclose which, and which forward call a backward one goes back to."""

import bisect
import collections
import sys
from collections.abc import Hashable, Iterator, Mapping
from typing import NamedTuple

BACKWARD = "autograd::engine::evaluate_function"


class Span(NamedTuple):
    """A call on the host."""

    start_ns: int
    end_ns: int
    name: str
    role: str
    """operator, range, module or frame."""
    inputs: int = -1
    sequence: int = -1
    """Autograd's number, which a backward call shares with its forward call."""
    external_id: int | None = None


class Thread:
    """One thread's calls in order of their starts, each with the call that encloses it."""

    def __init__(self, spans: list[Span]) -> None:
        self.spans = sorted(spans, key=lambda span: (span.start_ns, -span.end_ns))
        self._starts = [span.start_ns for span in self.spans]
        self._parents: list[int] = []
        running: list[int] = []
        for index, span in enumerate(self.spans):
            while running and self.spans[running[-1]].end_ns <= span.start_ns:
                running.pop()
            self._parents.append(running[-1] if running else -1)
            running.append(index)

    def stack(self, time_ns: int) -> list[Span]:
        """The innermost first."""
        index, found = bisect.bisect_right(self._starts, time_ns) - 1, []
        for _ in range(sys.getrecursionlimit()):
            if index < 0:
                break
            if self.spans[index].end_ns >= time_ns:
                found.append(self.spans[index])
            index = self._parents[index]
        return found


Call = tuple[Hashable, Span]
"""With its thread."""


class Autograd:
    """A backward node has the sequence number of its forward call. Checkpointing also repeats calls inside a node."""

    def __init__(self, threads: Mapping[Hashable, Thread]) -> None:
        self._forward: dict[int, Call] = {}
        self._originals: dict[Span, Call] = {}
        self._repeated: dict[tuple[Span, int], Span] = {}
        alike: dict[tuple[Hashable, str, int], list[Span]] = collections.defaultdict(list)
        inside: dict[Span, list[Span]] = collections.defaultdict(list)
        for thread, calls in threads.items():
            for span, node in _with_outermost_node(calls.spans):
                if node is None:
                    alike[thread, span.name, span.inputs].append(span)
                    if span.sequence >= 0:
                        # Calls that make no node repeat the number, so the last one made it.
                        self._forward[span.sequence] = thread, span
                elif span.sequence >= 0 and span.name.startswith("aten::"):
                    inside[node].append(span)
                    self._repeated[node, span.sequence] = span
        for node, repeated in inside.items():
            if node.sequence in self._forward:
                self._match(repeated, self._forward[node.sequence], alike)

    def forward_call(self, stack: list[Span]) -> Call | None:
        """For a stack in the backward pass."""
        if original := next((self._originals[span] for span in stack if span in self._originals), None):
            return original
        inner, *outer = (span for span in stack if span.name.startswith(BACKWARD))
        if outer and (repeated := self._repeated.get((outer[-1], inner.sequence))):
            return self._originals.get(repeated)
        return None if outer else self._forward.get(inner.sequence)

    def _match(self, repeated: list[Span], last: Call, alike: Mapping[tuple[Hashable, str, int], list[Span]]) -> None:
        """A block is repeated up to the call whose node needs it, so like calls pair off backwards from there."""
        thread, seen = last[0], collections.Counter[tuple[str, int]]()
        for span in reversed(repeated):
            seen[span.name, span.inputs] += 1
            calls = alike.get((thread, span.name, span.inputs), [])
            place = bisect.bisect(calls, last[1].end_ns, key=lambda call: call.start_ns) - seen[span.name, span.inputs]
            if place >= 0:
                self._originals[span] = thread, calls[place]


def _with_outermost_node(spans: list[Span]) -> Iterator[tuple[Span, Span | None]]:
    """Each operator, with the backward node that it runs in."""
    node = None
    for span in spans:
        if node and span.start_ns > node.end_ns:
            node = None
        if span.name.startswith(BACKWARD):
            node = node or span
        elif span.role == "operator":
            yield span, node
