"""What the catalog holds of this folder."""

from gemmscope.catalog import QuestionParts
from gemmscope.program.trace import figures
from gemmscope.program.trace.spec import TraceRun

QUESTION = QuestionParts(TraceRun, None, figures, figures.slices)
