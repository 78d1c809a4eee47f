"""A grouped GEMM as a loop with one cuBLAS call for each group, on one stream or on several."""

import copy
from collections.abc import Callable
from typing import Any

import cupy
import numpy as np

from gemmscope.core.base import Refusal
from gemmscope.core.conditions import MOST_LAUNCHES
from gemmscope.core.gemm import MOST_LOOP_STREAMS, Gemm
from gemmscope.core.integers import rounded_up
from gemmscope.core.scales import BLOCK_SCALED_ROWS
from gemmscope.core.stream import STREAM_NAMES
from gemmscope.gpu.current import current
from gemmscope.gpu.protocol import Stream
from gemmscope.work.operands import Operands


class GroupLoop:
    """`make` gives the call for one group's GEMM, operands and slot."""

    def __init__(self, make: Callable[[Gemm, Operands, int], Any], gemm: Gemm, operands: Operands, slot: int) -> None:
        if gemm.filled_groups > MOST_LAUNCHES:
            raise Refusal(f"a loop over {gemm.filled_groups:,} groups cannot be queued ahead: at most {MOST_LAUNCHES}")
        step = BLOCK_SCALED_ROWS if gemm.scaling == "block" else 1
        if any(size % step for size in gemm.group_sizes) and (gemm.streams > 1 or gemm.beta):
            raise Refusal(
                f"cuBLAS scales by block only multiples of {step} rows, so a group's call runs on into the next "
                "group. That needs one stream, and no beta"
            )
        # Each stream needs a slot of its own, for its handle and workspace.
        slots = [slot, *(len(STREAM_NAMES) + MOST_LOOP_STREAMS * slot + index for index in range(1, gemm.streams))]
        self._others = [(current().stream(other), cupy.cuda.Event(disable_timing=True)) for other in slots[1:]]
        self._forked = cupy.cuda.Event(disable_timing=True)
        self._calls: list[Any] = []
        factors = [scales.get() for scales in operands.scales or ()]
        for group, (rows, end) in enumerate(zip(gemm.group_sizes, gemm.group_ends, strict=True)):
            if rows:
                member = gemm.ungrouped(m=rounded_up(rows, step))
                own = _operands_of(member, gemm, operands, factors, group, end - rows)
                self._calls.append(make(member, own, slots[len(self._calls) % len(slots)]))

    def launch(self, stream: Stream) -> None:
        streams = [stream]
        if self._others:
            self._forked.record(stream)
        for other, _ in self._others:
            other.wait_event(self._forked)
            streams.append(other)
        for turn, call in enumerate(self._calls):
            call.launch(streams[turn % len(streams)])
        for other, finished in self._others:
            finished.record(other)
            stream.wait_event(finished)


def _operands_of(
    member: Gemm, gemm: Gemm, operands: Operands, factors: list[np.ndarray], group: int, first_row: int
) -> Operands:
    own = copy.copy(operands)
    own.a, own.b, own.c = (
        array[start:]
        for array, start in zip((operands.a, operands.b, operands.c), gemm.byte_offsets(group, first_row), strict=True)
    )
    if factors:
        # Copies, since cuBLASLt wants a call's factors to start on 16 bytes and to follow one another.
        of_a, of_b = factors
        (whole, one_b), (part, _) = gemm.scale_layouts, member.scale_layouts
        k_block, row = np.divmod(np.arange(part.size), part.k_step or part.size)
        places = (first_row + row) * whole.line_step + k_block * whole.k_step
        own.scales = [cupy.asarray(of_a.take(places, mode="clip")), cupy.asarray(of_b.reshape(-1, one_b.size)[group])]
    return own
