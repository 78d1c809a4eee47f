"""What the catalog holds of this folder."""

from gemmscope.catalog import QuestionParts
from gemmscope.questions.gemm import figures, measure
from gemmscope.questions.gemm.spec import GemmListRun

QUESTION = QuestionParts(GemmListRun, measure, figures)
