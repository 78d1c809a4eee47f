"""What the catalog holds of this folder."""

from gemmscope.catalog import QuestionParts
from gemmscope.questions.bench import figures, measure
from gemmscope.questions.bench.spec import BenchRun

QUESTION = QuestionParts(BenchRun, measure, figures)
