"""Which is the best way to run two GEMMs?"""

from typing import Annotated, Literal, get_args

from pydantic import Field, field_validator

from gemmscope.core.base import Frozen, saved_as
from gemmscope.core.gemm import Gemm
from gemmscope.core.kernel import Samples
from gemmscope.core.run import Run, Spec
from gemmscope.core.stream import StreamSpec

Pair = tuple[StreamSpec, StreamSpec]
Stage = Literal["streams", "priorities", "splits", "slim", "final"]


class ArrangeSpec(Spec):
    streams: Annotated[Pair, saved_as("lanes")]
    match: bool = False
    """Raise the repeat counts until the streams are about equally long."""
    rounds: Annotated[int, Field(ge=3, le=50)] = 7

    @field_validator("streams")
    @classmethod
    def _check_bare(cls, streams: Pair) -> Pair:
        for stream in streams:
            if not isinstance(stream.work, Gemm):
                raise ValueError(f"arrange takes two GEMMs. To run {stream.work} beside one, use overlap")
            if stream != stream.bare:
                raise ValueError(f"arrange chooses the controls on sharing itself, so write {stream} as {stream.bare}")
        return streams

    def arguments(self) -> list[str]:
        rounds = [] if self.rounds == 7 else ["--rounds", str(self.rounds)]
        return [*map(str, self.streams), *(["--match"] if self.match else []), *rounds]


class Trial(Frozen):
    streams: Annotated[Pair, saved_as("lanes")]
    samples_us: Samples
    granted_sms: tuple[int, int] | None = None
    eager_us: Samples | None = None
    """In the final heat: launched by a plain Python loop with nothing queued ahead."""


class Heat(Frozen):
    """Some ways to run the pair together, interleaved with both baselines."""

    stage: Stage
    asked: Trial
    """The user's kernels back to back."""
    fastest: Trial
    """The fastest kernels for the same work back to back."""
    trials: Annotated[tuple[Trial, ...], Field(min_length=1, max_length=16)]


class ArrangeRun(Run[ArrangeSpec, Heat]):
    experiment: Literal["arrange"] = "arrange"
    results: Annotated[tuple[Heat, ...], Field(max_length=len(get_args(Stage)))] = ()
