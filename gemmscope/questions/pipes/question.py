"""What the catalog holds of this folder."""

from gemmscope.catalog import QuestionParts
from gemmscope.questions.pipes import figures, measure
from gemmscope.questions.pipes.spec import PipesRun

QUESTION = QuestionParts(PipesRun, measure, figures)
