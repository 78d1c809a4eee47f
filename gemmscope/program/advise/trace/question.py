"""What the catalog holds of a trace."""

from gemmscope.catalog import QuestionParts
from gemmscope.program.advise.trace import figures
from gemmscope.program.trace.spec import TraceRun

QUESTION = QuestionParts(TraceRun, None, figures, figures.slices)
