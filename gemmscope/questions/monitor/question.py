"""Monitor, as the catalog lists it."""

from gemmscope.catalog import QuestionParts
from gemmscope.questions.monitor import figures
from gemmscope.questions.monitor.spec import MonitorRun

QUESTION = QuestionParts(MonitorRun, None, figures)
