"""What the catalog holds of a trace. It is here because a trace is shown with the advice that needs no replay."""

from gemmscope.catalog import QuestionParts
from gemmscope.program.advise import trace_figures
from gemmscope.program.trace.spec import TraceRun

QUESTION = QuestionParts(TraceRun, None, trace_figures, trace_figures.slices)
