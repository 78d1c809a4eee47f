"""What the catalog holds of this folder."""

from gemmscope.catalog import QuestionParts
from gemmscope.questions.experts import figures, measure
from gemmscope.questions.experts.spec import ExpertsRun

QUESTION = QuestionParts(ExpertsRun, measure, figures)
