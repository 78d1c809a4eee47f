"""What the catalog holds of this folder."""

from gemmscope.catalog import QuestionParts
from gemmscope.questions.overlap import figures, measure
from gemmscope.questions.overlap.spec import OverlapRun

QUESTION = QuestionParts(OverlapRun, measure, figures, figures.slices)
