"""What the catalog holds of this folder."""

from gemmscope.catalog import QuestionParts
from gemmscope.questions.modes import figures, measure
from gemmscope.questions.modes.spec import ModesRun

QUESTION = QuestionParts(ModesRun, measure, figures)
