"""One process of a trace, as a run of its own."""

import collections

import numpy as np

from gemmscope.core.base import Refusal
from gemmscope.program.trace.frames import launches
from gemmscope.program.trace.spec import NO_GEMM, TraceRun

_COLUMNS = ("shape", "start_ns", "duration_ns", "graphed", "queued_ns", "origin", "routine")


def of_process(run: TraceRun, index: int) -> TraceRun:
    """One of its processes, on the same time axis. Raises Refusal for one that launched no kernel."""
    trace = run.results[0]
    streams = {stream: place for place, stream in enumerate(trace.processes[index].streams)}
    every = launches(trace)
    rows = every[every["stream"].isin(streams)]
    if rows.empty:
        raise Refusal(f"{trace.processes[index].name} launched no kernel")
    own, all_counts = (collections.Counter(part["gemm"].tolist()) for part in (rows, every))
    del own[NO_GEMM]
    executions = {gemm: max(1, round(trace.gemms[gemm].executions * own[gemm] / all_counts[gemm])) for gemm in own}
    gemms = {gemm: place for place, gemm in enumerate(own)} | {NO_GEMM: NO_GEMM}
    changes = {
        **{name: tuple(np.array(column)[rows.index].tolist()) for name in _COLUMNS if (column := getattr(trace, name))},
        "stream": tuple(rows["stream"].map(streams).tolist()),
        "gemm": tuple(rows["gemm"].map(gemms).tolist()) if own else (),
        "gemms": tuple(
            trace.gemms[gemm].model_copy(update={"executions": count}) for gemm, count in executions.items()
        ),
        "streams": tuple(trace.streams[stream] for stream in streams),
        "copies": tuple(copy._replace(stream=streams[copy.stream]) for copy in trace.copies if copy.stream in streams),
        **{
            name: tuple(entry._replace(process=0) for entry in getattr(trace, name) if entry.process == index)
            for name in ("waits", "ranges", "steps", "pauses")
        },
        "processes": (),
    }
    return run.model_copy(update={"results": (trace.model_copy(update=changes),)})
