"""A traced program: its timeline by stream, and its GPU time by kernel."""

import pandas as pd
import plotly.graph_objects as go

from gemmscope.core.kernel import TensorUse
from gemmscope.core.wording import counted, listed, percent, printable, run_title
from gemmscope.gpu.names import short_name
from gemmscope.present import timeline
from gemmscope.present.cautions import provenance
from gemmscope.present.frame import finish, lines, text
from gemmscope.present.rows import label_rows
from gemmscope.present.style import TENSOR_COLOURS, tensor_label
from gemmscope.present.tables import Column, Table, readable
from gemmscope.program.trace import frames, gemm_table, timeline_figure
from gemmscope.program.trace import verdict as analysis
from gemmscope.program.trace.called import in_trace
from gemmscope.program.trace.gemms import unshaped_note
from gemmscope.program.trace.spec import NO_GEMM, NO_ROUTINE, Trace, TraceRun
from gemmscope.program.trace.verdict import verdict
from gemmscope.program.trace.view import view

_KERNELS_CHARTED, _KERNELS_PRINTED = 12, 25
_GEMMS_PRINTED, _PROCESSES_PRINTED = 10, 16

slices = timeline_figure.slices


def table(run: TraceRun) -> pd.DataFrame:
    trace = run.results[0]
    sums = frames.launches(trace).groupby("function")["length"].agg(launches="size", time_us="sum")
    functions = pd.DataFrame(
        {
            "tensor_cores": function.tensor.answer,
            "evidence": function.tensor.evidence,
            "instructions": " ".join(function.tensor.instructions),
            "library": function.library,
            "full_name": function.name,
        }
        for function in trace.functions
    )
    rows = functions.join(sums, how="inner").groupby(list(functions), as_index=False).sum()
    rows = rows.sort_values("time_us", ascending=False, kind="stable", ignore_index=True)
    rows["kernel_name"] = rows["full_name"].map(short_name)
    rows["percent"] = (100 * rows["time_us"] / (rows["time_us"].sum() or 1)).round(2)
    rows["time_us"] = rows["time_us"].round(3)
    rows = rows[["kernel_name", "launches", "time_us", "percent", *functions]]
    return rows.join(gemm_table.by_kernel(trace), on="full_name").fillna({"gemms": ""})


def title(run: TraceRun) -> str:
    return run_title(run.conditions.card, f"Trace of {run.spec.name[:60] or 'a traced block'}")


def kernel_table(run: TraceRun) -> Table:
    frame = table(run)
    columns = [
        Column("kernel_name", "Kernel"),
        Column("launches", "Launches"),
        Column("time_us", "Total (µs)", "%.1f"),
        Column("percent", "Share (%)", "%.1f"),
        Column("tensor_cores", "Tensor cores"),
        Column("instructions", "SASS instructions"),
        Column("library", "Library"),
        Column("tflops", "TFLOP/s", "%.1f"),
        Column("gb_per_s", "GB/s", "%.0f"),
        Column("gemms", "GEMMs (M×N×K)"),
        Column("full_name", "Full name"),
    ]
    return readable(frame.assign(kernel_name=[short_name(name, 48) for name in frame["full_name"]]), columns)


def as_text(run: TraceRun) -> str:
    """For a terminal."""
    trace = run.results[0]
    rows, formats = kernel_table(run)
    parts = [verdict(run), timeline_figure.as_text(view(trace))]
    if trace.processes:
        parts.append(_leading(_process_table(trace), _PROCESSES_PRINTED))
    if trace.gemms:
        note = gemm_table.order_note(run, in_trace(trace))
        parts.append(f"{_leading(gemm_table.of_trace(run), _GEMMS_PRINTED)}\n{note}".rstrip())
    parts.append(_leading(Table(rows.drop(columns="Full name"), formats), _KERNELS_PRINTED))
    hint = ["`gemmscope advise` on the program or this trace says what to change"] if trace.gemms else []
    return printable("\n\n".join([*parts, "\n".join([*_details(run), *hint, provenance(run)])]))


def _leading(whole: Table, most: int) -> str:
    rest = len(whole.frame) - most
    more = f"\nand {rest:,} more, which the Trace page lists" if rest > 0 else ""
    return Table(whole.frame[:most], whole.formats).text() + more


def _process_table(trace: Trace) -> Table:
    rows = frames.launches(trace)
    members = [rows[rows["stream"].isin(process.streams)] for process in trace.processes]
    frame = pd.DataFrame(
        {
            "Process": [process.name for process in trace.processes],
            "Launches": [len(own) for own in members],
            "Total (µs)": [own["length"].sum() for own in members],
            "In GEMMs (µs)": [own["length"][own["gemm"] != NO_GEMM].sum() for own in members],
        }
    )
    return Table(frame, dict.fromkeys(frame.columns[2:], "%.1f"))


def _details(run: TraceRun) -> list[str]:
    trace = run.results[0]
    rows = table(run)
    launches = f"{len(trace.shape):,} launches" if len(trace.shape) > 1 else "1 launch"
    count = f"{launches} of {counted(len(rows), 'kernel')}"
    by_library = rows[rows["library"] != ""].groupby("library")["percent"].sum().nlargest(6)
    libraries = [f"{name!s:.40} {percent(part / rows['percent'].sum())}" for name, part in by_library.items() if part]
    packages = [
        f"{name} {number}" for name, number in run.conditions.versions.items() if name in ("CuPy", "PyTorch", "JAX")
    ]
    return [
        "; ".join([f"{run.command:.200}", count, *packages]),
        *([f"GPU time by the library that launched it: {listed(libraries)}"] if libraries else []),
        *_in_routines(trace),
        *unshaped_note(trace),
        *analysis.unread(trace),
    ]


def _in_routines(trace: Trace) -> list[str]:
    if not trace.routine:
        return []
    lengths = frames.launches(trace)["length"]
    shares = lengths.groupby(list(trace.routine)).sum().drop(NO_ROUTINE, errors="ignore") / (lengths.sum() or 1)
    named = [f"{trace.routines[index]:.40} {percent(shares[index])}" for index in shares.nlargest(6).index]
    return [f"GPU time inside library routines: {listed(named)}"]


def whole_timeline(run: TraceRun, zoom: tuple[float, float] | None = None, cut_idle: bool = True) -> go.Figure:
    """`zoom` is the part of its axis that is drawn."""
    shown = view(run.results[0], cut_idle=cut_idle)
    axis = "Time after the warm-up" if shown.warm_up_us else "Time"
    if len(shown.gaps):
        axis += " without the long idle gaps"
    heading = f"The whole trace of {analysis.program_name(run.spec)}. {analysis.overlap(run.results[0])}."
    return timeline_figure.chart(run, shown, zoom, heading, axis, [*filter(None, [shown.cuts]), *_details(run)])


def by_kernel(run: TraceRun) -> go.Figure:
    every = table(run)
    rows = every[:_KERNELS_CHARTED]
    unit, unit_us = timeline.time_unit(rows["time_us"].max())
    figure = go.Figure()
    for (answer, evidence), group in reversed(list(rows.groupby(["tensor_cores", "evidence"]))):
        use = TensorUse.model_validate({"answer": answer, "evidence": evidence})
        figure.add_bar(
            name=tensor_label(use),
            orientation="h",
            y=group.index,
            x=group["time_us"] / unit_us,
            width=0.7,
            marker_color=TENSOR_COLOURS[use.answer],
            hovertext=[lines(name[:400]) for name in group["full_name"]],
            hoverinfo="text",
        )
    for place, row in enumerate(rows.to_dict("records")):
        opcode = row["instructions"].partition(" ")[0][:32]
        words = f"<b>{percent(row['percent'] / 100)}</b> ×{row['launches']:,} {text(opcode)}"
        where = {"x": row["time_us"] / unit_us, "y": place, "xanchor": "left", "xshift": 3}
        figure.add_annotation(text=words, showarrow=False, font_size=11, **where)
    label_rows(figure, [text(short_name(name, 46)) for name in rows["full_name"]], font_size=11)
    figure.update_xaxes(title=f"GPU time ({unit})", rangemode="tozero")
    figure.update_layout(barmode="overlay")
    rest = every[_KERNELS_CHARTED:]
    note = "Beside each bar: its share of the GPU time, its launches and its commonest tensor instruction"
    left_out = [f"Not shown: {counted(len(rest), 'kernel')} with {percent(rest['percent'].sum() / 100)} of the time"]
    details = [note, *left_out[: len(rest)], *_details(run)]
    heading = f"GPU time by kernel, over the whole trace of {analysis.program_name(run.spec)}."
    return finish(figure, run, heading, details, height=20 + 24 * len(rows), left=300)
