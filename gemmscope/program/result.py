"""What the Python functions return for a program."""

import functools

import pandas as pd

from gemmscope.core.base import Refusal
from gemmscope.core.run import Run
from gemmscope.program.account import table
from gemmscope.program.advise.examined import Program
from gemmscope.program.advise.spec import AdviseRun, AdviseSpec
from gemmscope.program.trace.spec import TraceRun
from gemmscope.runs.result import Result


class ProgramResult(Result):
    @functools.cached_property
    def account(self) -> pd.DataFrame:
        """The step's time by kind of work, with the columns of `gemmscope report --account`."""
        spec = AdviseSpec.of_trace(self._run) if isinstance(self._run, TraceRun) else self._run.spec
        if not spec.traced:
            raise Refusal("a log or a table has no step to account for: give a program or a trace")
        return table.table(Program(spec).account)


def result_of(run: Run) -> Result:
    return ProgramResult(run) if isinstance(run, TraceRun | AdviseRun) else Result(run)
