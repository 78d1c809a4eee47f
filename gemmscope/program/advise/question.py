"""What the catalog holds of this folder."""

from gemmscope.catalog import QuestionParts
from gemmscope.program.advise import figures, measure
from gemmscope.program.advise.spec import AdviseRun

QUESTION = QuestionParts(AdviseRun, measure, figures, figures.slices)
