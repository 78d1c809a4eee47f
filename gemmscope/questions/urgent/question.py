"""What the catalog holds of this folder."""

from gemmscope.catalog import QuestionParts
from gemmscope.questions.urgent import figures, measure
from gemmscope.questions.urgent.spec import UrgentRun

QUESTION = QuestionParts(UrgentRun, measure, figures)
