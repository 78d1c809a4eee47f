"""The GEMMs in one of gemmscope's own run files."""

from gemmscope.core.base import Refusal
from gemmscope.core.run import Run
from gemmscope.program.advise.spec import AdviseRun
from gemmscope.program.read.tally import Tally, Understood
from gemmscope.program.shapes.spec import ShapesRun
from gemmscope.program.trace import gemms
from gemmscope.program.trace.spec import Trace, TraceRun


def understood(run: Run) -> Understood:
    if isinstance(run, TraceRun) and run.results:
        return _of_trace(run.results[0])
    if isinstance(run, AdviseRun) and run.spec.traced:
        return _of_trace(run.spec.traced.results[0])
    if isinstance(run, ShapesRun | AdviseRun):
        return Understood(f"a run of {run.experiment}", run.spec.shapes, (), run.spec.notes)
    raise Refusal(f"it is a run of {run.experiment}, which holds no program's GEMMs: `gemmscope report` opens it")


def _of_trace(trace: Trace) -> Understood:
    if not trace.gemms:
        raise Refusal("it is a trace in which no GEMM has a known shape. Traces of gemmscope 0.2 have none")
    tally = Tally("shape")
    for traced in trace.gemms:
        tally.add(traced.gemm, traced.executions, remarks=traced.remarks)
    return tally.understood("a gemmscope trace", *gemms.unshaped_note(trace), *trace.notes)
