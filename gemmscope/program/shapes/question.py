"""What the catalog holds of this folder."""

from gemmscope.catalog import QuestionParts
from gemmscope.program.shapes import figures, measure
from gemmscope.program.shapes.spec import ShapesRun

QUESTION = QuestionParts(ShapesRun, measure, figures)
