"""A program's GEMMs by shape, with their replays where there are any."""

from collections.abc import Mapping, Sequence
from typing import Protocol

import pandas as pd

from gemmscope.core import roofline, stats
from gemmscope.core.gemm import Gemm
from gemmscope.core.wording import call_label, figures, rate_unit, some_of
from gemmscope.gpu.names import short_name
from gemmscope.present.tables import Column, Table, readable
from gemmscope.program.shapes import padding
from gemmscope.program.trace import gemms
from gemmscope.program.trace.called import Called, in_trace
from gemmscope.program.trace.frames import launches
from gemmscope.program.trace.spec import NO_GEMM, Trace, TraceRun

LAYER_NUMBER = r"(?<=[._])\d+(?=\.|$)"
"""In a module's name."""
_ROW_MAJOR = {"CuPy", "PyTorch", "JAX"}


class Replayed(Protocol):
    @property
    def time_us(self) -> float: ...

    @property
    def conditions(self) -> str: ...


def of_trace(run: TraceRun) -> Table:
    """It has no rows where no GEMM has a known shape."""
    return table_of(in_trace(run.results[0]), run, {})


def table_of(
    called: Sequence[Called], run: TraceRun | None, replays: Mapping[Called, Replayed], span_us: float | None = None
) -> Table:
    """`span_us` is the time in which the calls were counted, unless that is the whole trace."""
    frame = pd.DataFrame(_row(call, replays.get(call)) for call in called)
    if frame.empty:
        return Table(frame, {})
    # By the medians, a share would differ from that of the same kernels in the other tables.
    spent_us = pd.Series([call.spent_us for call in called], dtype=float)
    totals_us = spent_us.fillna(frame["calls"] * frame["time_us"].astype(float))
    whole_us = totals_us.sum()
    if run:
        trace = run.results[0]
        whole_us = span_us or launches(trace)["length"].sum()
        main = zip(trace.gemms, gemms.times(trace)["function"], strict=True)
        names = {(traced.gemm, traced.routine): short_name(trace.functions[function].name) for traced, function in main}
        frame["kernel"] = [names[call.gemm, call.routine] for call in called]
        callers = _callers(trace)
        frame["caller"] = [callers.get(call.gemm, "") for call in called]
    frame["share"] = 100 * totals_us / (whole_us or 1)
    columns = [
        Column("shape", "GEMM (M×N×K)"),
        Column("routine", "Inside"),
        Column("calls", "Calls"),
        Column("time_us", "Time (µs)", "%.1f"),
        Column("replay_us", "Replay (µs)", "%.1f"),
        Column("share", "Share (%)", "%.1f"),
        Column("tflops", rate_unit(call.gemm for call in called), "%.1f"),
        Column("caller", "Called by"),
        Column("gb_per_s", "GB/s", "%.0f"),
        Column("aligned", "Aligned"),
        Column("kernel", "Kernel"),
        Column("conditions", "Replayed with"),
    ]
    return readable(frame.sort_values("share", ascending=False, kind="stable", ignore_index=True), columns)


def order_note(run: TraceRun | None, called: Sequence[Called]) -> str:
    """For a program that calls cuBLAS itself, and would not know its own arguments again. Otherwise empty."""
    if not run or run.spec.profile or not _ROW_MAJOR.isdisjoint(run.conditions.versions):
        return ""
    own = (call.gemm for call in sorted(called, key=lambda call: -call.weight_us) if not call.routine)
    if not (swapped := [gemm for gemm in own if gemm.m != gemm.n or gemm.layout != gemm.layout[::-1]]):
        return ""
    gemm = max(swapped, key=lambda gemm: (gemm.m != gemm.n, gemm.layout != gemm.layout[::-1]))
    return (
        "Sizes are row-major, which swaps cuBLAS's m with n, and transa with transb:\n"
        f"{gemm.m}×{gemm.n}×{gemm.k} {gemm.layout} is a call with "
        f"transa={gemm.layout[1]}, transb={gemm.layout[0]}, m={gemm.n}, n={gemm.m}, k={gemm.k}."
    )


def by_kernel(trace: Trace) -> pd.DataFrame:
    """By a kernel's full name: the GEMMs in which it is the longest kernel, and their rates together."""
    times = gemms.times(trace)
    rows = times.assign(
        name=[trace.functions[function].name for function in times["function"]],
        label=[call_label(traced.gemm) for traced in trace.gemms],
        flop=[float(traced.executions * traced.gemm.flop) for traced in trace.gemms],
        bytes=[float(traced.executions * traced.gemm.moved_bytes) for traced in trace.gemms],
    )
    groups = rows.astype({"name": object}).sort_values("total_us", ascending=False).groupby("name")
    time_us = groups["total_us"].sum().clip(lower=0.001)
    rates = {"tflops": groups["flop"].sum() / time_us / 1e6, "gb_per_s": groups["bytes"].sum() / time_us / 1000}
    return pd.DataFrame({"gemms": groups["label"].agg(some_of).astype(object)} | rates).round(2)


def details(gemm: Gemm, time_us: float) -> dict[str, object]:
    """For a hover label or a Perfetto slice. `time_us` is a typical execution."""
    time_us = max(time_us, 0.001)
    rates = {rate_unit([gemm]): stats.tflops(gemm, time_us), "GB/s": roofline.gb_per_s(gemm, time_us)}
    return {"GEMM (M×N×K)": call_label(gemm)} | {unit: figures(rate) for unit, rate in rates.items()}


def _callers(trace: Trace) -> dict[Gemm, str]:
    """For each GEMM, the line and module that spent most time in it."""
    if not (trace.origin and trace.gemms):
        return {}
    modules = pd.Series([*(origin.module for origin in trace.origins), ""]).str.replace(LAYER_NUMBER, "*", regex=True)
    labels = pd.Series([*(f"{origin.line} " for origin in trace.origins), ""]) + modules.str.replace(
        r".*\.(?=(.+\.){3})", "…", regex=True
    )
    rows = launches(trace).assign(caller=labels.str.strip().to_numpy()[list(trace.origin)])
    times = rows[(rows["gemm"] != NO_GEMM) & (rows["caller"] != "")].groupby(["gemm", "caller"])["length"].sum()
    others = times.groupby("gemm").size() - 1
    return {
        trace.gemms[gemm].gemm: f"{caller} and {others[gemm]} more" if others[gemm] else caller
        for gemm, caller in times.sort_values().index
    }


def _row(call: Called, replay: Replayed | None) -> dict[str, object]:
    gemm = call.gemm
    time_us = call.traced_us or (replay.time_us if replay else None)
    return {
        "shape": call_label(gemm),
        "routine": call.routine,
        "calls": call.calls,
        "time_us": time_us,
        "replay_us": replay.time_us if replay and call.traced_us else None,
        "tflops": time_us and stats.tflops(gemm, time_us),
        "gb_per_s": time_us and roofline.gb_per_s(gemm, time_us),
        "aligned": "yes" if padding.is_aligned(gemm) else "no",
        "conditions": replay.conditions if replay else "",
    }
