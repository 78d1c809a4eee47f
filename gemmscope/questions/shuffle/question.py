"""What the catalog holds of this folder."""

from gemmscope.catalog import QuestionParts
from gemmscope.questions.shuffle import figures, measure
from gemmscope.questions.shuffle.spec import ShuffleRun

QUESTION = QuestionParts(ShuffleRun, measure, figures)
