"""The questions that gemmscope answers, each with its run type, its experiment and its figures.

The protocols describe modules, so mypy checks in each question.py that its parts take that question's runs.
"""

import pkgutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, BinaryIO, Generic, Protocol, TypeVar

import pandas as pd

from gemmscope.core.base import Frozen, Refusal
from gemmscope.core.run import Run, Spec
from gemmscope.present.exported import Metric, Slice
from gemmscope.present.summary import Summary

# By its command's name, the module with each one's QUESTION.
_MODULES = {
    "overlap": "questions.overlap.question",
    "monitor": "questions.monitor.question",
    "gemm": "questions.gemm.question",
    "bench": "questions.bench.question",
    "sweep": "questions.sweep.question",
    "modes": "questions.modes.question",
    "trace": "program.advise.trace_question",
    "advise": "program.advise.question",
    "shapes": "program.shapes.question",
    "arrange": "questions.arrange.question",
    "experts": "questions.experts.question",
    "urgent": "questions.urgent.question",
    "pipes": "questions.pipes.question",
    "shuffle": "questions.shuffle.question",
}

RunT = TypeVar("RunT", bound=Run)
_Taken = TypeVar("_Taken", bound=Run, contravariant=True)


class Experiment(Protocol[_Taken]):
    """A question's measure.py. The worker imports it by its name."""

    __name__: str

    def points(self, run: _Taken, /) -> Sequence[Frozen]:
        """Runs in the server, again whenever its list runs out."""

    def measure(self, point: Any, /) -> Sequence[Frozen]:
        """Runs in the worker."""


class Figures(Protocol[_Taken]):
    """A question's figures.py. All but `title` need a run with at least one result."""

    def title(self, run: _Taken, /) -> str: ...

    def verdict(self, run: _Taken, /) -> str: ...

    def summary(self, run: _Taken, /) -> Summary: ...

    def table(self, run: _Taken, /) -> pd.DataFrame:
        """With the columns of the CSV."""

    def metrics(self, run: _Taken, /) -> Sequence[Metric]: ...


@dataclass(frozen=True)
class QuestionParts(Generic[RunT]):
    run_type: type[RunT]
    measured_by: Experiment[RunT] | None
    """None where the user's own process makes the run."""
    figures: Figures[RunT]
    slices: Callable[[RunT], Sequence[Slice]] | None = None
    """Its timelines, for Perfetto."""

    @property
    def name(self) -> str:
        """Its command, and `experiment` in its run files."""
        return self.run_type.model_fields["experiment"].default

    @property
    def experiment(self) -> Experiment[RunT]:
        if self.measured_by is None:
            raise Refusal(f"{self.name} records a program in its own process, not in the worker")
        return self.measured_by


class _Questions(Mapping[str, QuestionParts[Any]]):
    """Each is imported when it is first asked for: the questions build on the runner, which looks them up here."""

    def __getitem__(self, name: str) -> QuestionParts[Any]:
        return pkgutil.resolve_name(f"gemmscope.{_MODULES[name]}:QUESTION")

    def __iter__(self) -> Iterator[str]:
        return iter(_MODULES)

    def __len__(self) -> int:
        return len(_MODULES)


QUESTIONS = _Questions()


def question_for(spec: Spec) -> QuestionParts[Any]:
    return next(
        question for question in QUESTIONS.values() if question.run_type.model_fields["spec"].annotation is type(spec)
    )


def read_run(file: BinaryIO, name: str) -> Run:
    """A run file, or a trace of PyTorch's profiler as a run. Either may be compressed."""
    return pkgutil.resolve_name("gemmscope.program.read.files:run_in")(file, name)


def figures_for(run: RunT) -> Figures[RunT]:
    return QUESTIONS[run.experiment].figures


def summary(run: Run) -> Summary:
    """For a run with at least one result."""
    return figures_for(run).summary(run)


def title(run: Run) -> str:
    """What was measured and on which GPU, such as `FP16 tensor + FP32 SIMT, 4096³, H100`."""
    return figures_for(run).title(run)
