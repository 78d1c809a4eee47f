"""`gemmscope.trace()`: the kernels that a block of the user's own code launches."""

import importlib
import os
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path
from types import ModuleType, TracebackType
from typing import Self

import pandas as pd
import plotly.graph_objects as go

from gemmscope.core import paths
from gemmscope.core.base import MeasurementError
from gemmscope.program.trace import figures, gemm_table
from gemmscope.program.trace.spec import TraceRun, TraceSpec
from gemmscope.runs import saved, store


class Recording:
    """Its results are there once the block has ended, with an exception or without."""

    def __init__(self, spec: TraceSpec) -> None:
        self._spec = spec
        self._outcome: TraceRun | str = "The trace has no results until its `with` block has ended."
        load_own_tracer().watch()

    def __enter__(self) -> Self:
        self._stack, self._process = ExitStack(), os.getpid()
        self._processes = self._stack.enter_context(load_own_tracer().recorded())
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        # A forked child leaves the block too, and must not touch its parent's CUDA.
        if os.getpid() != self._process:
            return
        self._stack.close()
        tracer, processes = load_own_tracer(), self._processes
        del self._processes
        if why := tracer.why_nothing(processes):
            self._outcome = f"{why} A block covers this process only: `gemmscope trace` also follows its children."
            return
        trace = tracer.trace_from(processes, _ending(error))
        conditions = tracer.conditions(trace.streams[trace.stream[0]].device, processes)
        self._outcome = TraceRun(
            created=datetime.now(UTC),
            spec=self._spec,
            results=(trace,),
            conditions=conditions,
            readings=(tracer.block_reading(conditions.card),),
            complete=True,
        )
        saved.keep_and_tell(self._outcome)

    @property
    def verdict(self) -> str:
        return figures.verdict(self._run)

    @property
    def table(self) -> pd.DataFrame:
        """A row for each kernel name, the most GPU time first."""
        return figures.table(self._run)

    @property
    def gemms(self) -> pd.DataFrame:
        """A row for each GEMM whose shape is known, the most GPU time first."""
        return gemm_table.of_trace(self._run).frame

    @property
    def timeline(self) -> go.Figure:
        return figures.whole_timeline(self._run)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the run file, which the Trace page and `gemmscope report` open."""
        store.save(self._run, Path(paths.expanded(path)))

    def __repr__(self) -> str:
        return self._outcome if isinstance(self._outcome, str) else figures.as_text(self._outcome)

    @property
    def _run(self) -> TraceRun:
        if isinstance(self._outcome, str):
            raise MeasurementError(self._outcome)
        return self._outcome


def _ending(error: BaseException | None) -> str:
    if isinstance(error, SystemExit):
        return f"exit status {error.code if isinstance(error.code, int) else 1}" if error.code else ""
    return type(error).__name__[:200] if error else ""


def load_tracer() -> ModuleType:
    return _loaded("tracer")


def load_own_tracer() -> ModuleType:
    return _loaded("this_process")


def _loaded(name: str) -> ModuleType:
    try:
        return importlib.import_module(f"gemmscope.program.record.{name}")
    except ImportError as error:
        raise MeasurementError(f"cannot trace: {error}. `gemmscope doctor` says what to install") from None
