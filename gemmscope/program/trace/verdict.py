"""Where a traced program's GPU time went, and how much of it overlapped."""

import numpy as np
import pandas as pd

from gemmscope.core.wording import call_label, counted, duration, listed, percent
from gemmscope.program.trace import sharing
from gemmscope.program.trace.frames import activity, busy, copies, launches, overlapped
from gemmscope.program.trace.spec import NO_GEMM, Trace, TraceRun, TraceSpec


def overlapped_share(trace: Trace) -> float:
    """Of the time in which any kernel or copy ran."""
    return float(np.diff(overlapped(trace)).sum() / (np.diff(busy(activity(trace))).sum() or 1))


def share(trace: Trace, answer: str) -> float:
    """Of the kernels' summed time, the part of those with this answer on tensor cores."""
    rows = launches(trace)
    return float(rows["length"][rows["answer"] == answer].sum() / (rows["length"].sum() or 1))


def subject(run: TraceRun) -> str:
    return run.spec.name[:60] or "The traced block"


def program_name(spec: TraceSpec) -> str:
    return spec.name[:60] or "the traced block"


def verdict(run: TraceRun) -> str:
    trace = run.results[0]
    # A profiler trace has no SASS, and the names of cuBLAS's kernels say nothing of tensor cores.
    use = _time_in_gemms(run) if run.spec.profile and trace.gemms else _time_on_tensor_cores(run)
    warning = [shared.sentence] if (shared := sharing.of(run)) else []
    return " ".join(f"{sentence}." for sentence in (*warning, use, overlap(trace), *_copied(trace), *gaps_in(trace)))


def overlap(trace: Trace) -> str:
    """A sentence without its full stop."""
    if len(trace.streams) == 1:
        return "All ran on one stream"
    if len(trace.streams) == len(trace.processes):
        return f"Its {len(trace.processes)} processes used one stream each"
    if len(overlapped(trace)):
        return f"Its {len(trace.streams)} streams overlapped for {percent(overlapped_share(trace))} of the busy time"
    return f"Its {len(trace.streams)} streams never overlapped{_where_apart(trace)}"


def gemm_share(trace: Trace) -> float:
    """Of the kernels' summed time, the part in GEMMs of a known shape."""
    rows = launches(trace)
    return float(rows["length"][rows["gemm"] != NO_GEMM].sum() / (rows["length"].sum() or 1))


def _time_in_gemms(run: TraceRun) -> str:
    trace = run.results[0]
    rows = launches(trace)
    by_gemm = rows.groupby("gemm")["length"].sum().drop(NO_GEMM, errors="ignore")
    costliest = trace.gemms[by_gemm.index[int(by_gemm.argmax())]]
    total = f"{duration(rows['length'].sum())} of GPU time"
    share = percent(gemm_share(trace))
    return f"{subject(run)} spent {share} of its {total} in GEMMs, led by {call_label(costliest.gemm)}"


def _time_on_tensor_cores(run: TraceRun) -> str:
    trace = run.results[0]
    answers = set(launches(trace)["answer"].unique())
    total = f"{duration(launches(trace)['length'].sum())} of GPU time"
    if answers == {"unknown"}:
        return f"Tensor-core use is unknown for all {total} of {program_name(run.spec)}"
    sources = sorted({function.tensor.source for function in trace.functions} - {"none"})
    part = percent(share(trace, "yes")) if "yes" in answers else "none"
    unknown = f"; {percent(share(trace, 'unknown'))} is unknown" if "unknown" in answers else ""
    return f"{subject(run)} spent {part} of its {total} in tensor-core kernels (from the {listed(sources)}){unknown}"


def _where_apart(trace: Trace) -> str:
    if trace.processes:
        return f" within any of its {len(trace.processes)} processes"
    return " on one GPU" if len({stream.device for stream in trace.streams}) > 1 else ""


def _copied(trace: Trace) -> list[str]:
    length_us = copies(trace)["length"].sum()
    matters = length_us >= 0.01 * launches(trace)["length"].sum() and length_us
    return [f"Copies and memsets took another {duration(length_us)}"] if matters else []


def unread(trace: Trace) -> list[str]:
    """Why SASS is missing, and for how many kernels."""
    causes = pd.Series([function.unread for function in trace.functions if function.unread], dtype=str).value_counts()
    return [f"No SASS for {counted(count, 'kernel')}: {cause!s:.200}" for cause, count in causes[:3].items()]


def gaps_in(trace: Trace) -> list[str]:
    found = {
        f"It ended with {trace.ending}": trace.ending,
        f"Incomplete: {counted(trace.dropped, 'kernel record')} dropped": trace.dropped,
        "Incomplete: another profiler took CUPTI during the trace": trace.taken_over,
        "Incomplete: a CUDA fault loses the last records": trace.faulted,
    }
    return [sentence for sentence, applies in found.items() if applies] + list(trace.notes)
