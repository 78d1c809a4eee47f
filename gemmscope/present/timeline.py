"""Kernel executions as bars against time."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import plotly.graph_objects as go

from gemmscope.core.intervals import Interval
from gemmscope.core.kernel import KernelInfo
from gemmscope.core.wording import duration
from gemmscope.present.exported import kernel_details
from gemmscope.present.frame import lines
from gemmscope.present.style import BLUE, GREY, HIGHLIGHT, TENSOR_COLOURS, tensor_label

# Above this, outlines would hide the bars themselves.
_MOST_OUTLINED = 150


class Execution(NamedTuple):
    row: float
    start_us: float
    end_us: float
    kernel: KernelInfo | None
    """None for an event bracket."""


def time_unit(span_us: float) -> tuple[str, float]:
    """The unit for a time axis, and the microseconds in one of it."""
    return ("µs", 1.0) if span_us < 1000 else ("ms", 1e3) if span_us < 1e6 else ("s", 1e6)


def add_executions(figure: go.Figure, executions: Sequence[Execution], unit_us: float, **axes: str) -> None:
    """Bars coloured by tensor-core use. Plotly slows down above some 2,000 of them."""
    about = {kernel: _about(kernel) for kernel in {execution.kernel for execution in executions}}
    groups: dict[tuple[str, str], list[Execution]] = {}
    for execution in executions:
        if execution.kernel and execution.kernel.copied_bytes:
            key = "copy", BLUE
        elif execution.kernel:
            key = tensor_label(execution.kernel.tensor), TENSOR_COLOURS[execution.kernel.tensor.answer]
        else:
            key = "event bracket: includes queueing", GREY
        groups.setdefault(key, []).append(execution)
    order = [*TENSOR_COLOURS.values(), BLUE]
    for (label, colour), group in sorted(groups.items(), key=lambda item: order.index(item[0][1])):
        figure.add_bar(
            name=label,
            orientation="h",
            y=[execution.row for execution in group],
            base=[execution.start_us / unit_us for execution in group],
            x=[(execution.end_us - execution.start_us) / unit_us for execution in group],
            width=0.66,
            marker={"color": colour, "line": outline(len(executions))},
            hovertext=[f"{about[kernel]}<br>{when(start, end - start)}" for _, start, end, kernel in group],
            hoverinfo="text",
            **axes,
        )
    figure.update_layout(barmode="overlay")


def outline(bars: int) -> dict[str, object]:
    return {"color": "rgba(255,255,255,0.75)", "width": 0.7 if bars <= _MOST_OUTLINED else 0}


def add_overlap(figure: go.Figure, spans: Sequence[Interval], rows: tuple[float, float], unit_us: float) -> None:
    """Shade the overlapped spans behind the rows from rows[0] to rows[1]."""
    if not spans:
        return
    x = [moment for start, end in spans for moment in (*[start / unit_us] * 2, *[end / unit_us] * 2, None)]
    y = [rows[0], rows[1], rows[1], rows[0], None] * len(spans)
    shade = {"mode": "none", "fill": "toself", "fillcolor": HIGHLIGHT, "hoverinfo": "skip", "zorder": -1}
    figure.add_scatter(name="overlapped", x=x, y=y, **shade)


def when(start_us: float, length_us: float) -> str:
    unit, unit_us = time_unit(start_us)
    # To a tenth of a microsecond, so that neighbours late in a long trace differ.
    decimals = 1 + round(math.log10(unit_us))
    return f"{duration(length_us)}, from {start_us / unit_us:.{decimals}f} {unit}"


def _about(kernel: KernelInfo | None) -> str:
    if kernel is None:
        return "From CUDA events, since CUPTI was unavailable"
    if kernel.copied_bytes:
        return lines(kernel.name[:280], f"{kernel.copied_bytes:,} bytes")
    return lines(kernel.name[:280], *(f"{name}: {value}" for name, value in kernel_details(kernel).items()))
