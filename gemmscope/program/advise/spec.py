"""What should I change in my program, and what does that save?"""

from typing import Annotated, Literal, Self

from pydantic import Field, PositiveInt, ValidationInfo, model_validator

from gemmscope.core.base import Frozen
from gemmscope.core.conditions import Method
from gemmscope.core.kernel import Samples, Timing
from gemmscope.core.run import Run, Spec
from gemmscope.program.shapes.spec import LONGEST_NOTE, MOST_NOTES, MOST_SHAPES, FileSource, Shape
from gemmscope.program.trace.spec import TraceRun, TraceSpec
from gemmscope.program.trials.results import StepTime, Trials

MOST_VARIANTS = 24


class AdviseSpec(Spec):
    """A trace, or else the GEMMs of a log or table."""

    source: TraceSpec | FileSource
    """What was run or read."""
    traced: TraceRun | None = None
    shapes: Annotated[tuple[Shape, ...], Field(max_length=MOST_SHAPES)] = ()
    notes: Annotated[tuple[Annotated[str, Field(max_length=LONGEST_NOTE)], ...], Field(max_length=MOST_NOTES)] = ()
    trials: Trials | None = None
    """What `--try` measured in the program. It only holds results: nothing in a run file starts a trial."""
    untraced_step: StepTime | None = None
    """The program's step while nothing was recorded."""

    @classmethod
    def of_trace(cls, run: TraceRun) -> Self:
        return cls(source=run.spec, traced=run)

    @property
    def untraced_us(self) -> float | None:
        step = (self.trials and self.trials.baseline) or self.untraced_step
        return 1000 * step.ms if step else None

    @model_validator(mode="after")
    def _check_program(self, info: ValidationInfo) -> Self:
        outline = info.context and info.context["outline"]
        if bool(self.traced and (self.traced.results or outline)) == bool(self.shapes) or (self.traced and self.shapes):
            raise ValueError("give either a trace or shapes")
        return self

    def safe(self) -> Self:
        traced = {"traced": self.traced.safe()} if self.traced else {}
        return self.model_copy(update={"source": self.source.safe()} | traced)

    def arguments(self) -> list[str]:
        if isinstance(self.source, TraceSpec):
            return [*(["--try"] if self.trials else []), *self.source.arguments()]
        file, *options = self.source.arguments()
        return [*options, file]


class Replayed(Frozen):
    """One of the program's GEMMs, timed in turn with what the remedies make of it."""

    timing: Timing
    variants: Annotated[tuple[Timing, ...], Field(max_length=MOST_VARIANTS)] = ()
    method: Method = Method()


class ReplayedCopy(Frozen):
    kind: Literal["h2d", "d2h"]
    size: PositiveInt
    pageable_us: Samples
    pinned_us: Samples


class NotReplayed(Frozen):
    """The only result of advice that rests on the trace and the trials alone."""

    replayed: Literal[False]


class AdviseRun(Run[AdviseSpec, Replayed | ReplayedCopy | NotReplayed]):
    experiment: Literal["advise"] = "advise"

    @classmethod
    def without_replays(cls, spec: AdviseSpec) -> Self | None:
        """None for a log or a table, which names no GPU."""
        if not spec.traced:
            return None
        created, conditions, results = spec.traced.created, spec.traced.conditions, (NotReplayed(replayed=False),)
        return cls(created=created, spec=spec.safe(), conditions=conditions, results=results, complete=True)
