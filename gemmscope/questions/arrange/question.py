"""What the catalog holds of this folder."""

from gemmscope.catalog import QuestionParts
from gemmscope.questions.arrange import figures, measure
from gemmscope.questions.arrange.spec import ArrangeRun

QUESTION = QuestionParts(ArrangeRun, measure, figures)
