"""What the catalog holds of this folder."""

from gemmscope.catalog import QuestionParts
from gemmscope.questions.sweep import figures, measure
from gemmscope.questions.sweep.spec import SweepRun

QUESTION = QuestionParts(SweepRun, measure, figures)
