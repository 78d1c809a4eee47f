"""A stream's work, and the controls on how it shares the GPU."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import AfterValidator, Field, NonNegativeInt, model_serializer, model_validator

from gemmscope.core.base import Refusal
from gemmscope.core.conditions import MOST_LAUNCHES
from gemmscope.core.gemm import Gemm
from gemmscope.core.notation import Notated, known_entry, parts_of, read_options
from gemmscope.core.operation import Operation
from gemmscope.core.registry import KERNELS, OPERATIONS, PEERS

STREAM_NAMES = "ABCDEFGH"
LONGEST_DELAY_US = 50_000

WorkSpec = Gemm | Operation
Track = Literal["tensor", "issue", "fp32", "fp64"]
"""A pipe whose activity the hardware counters sample."""


class StreamSpec(Notated):
    """Work on a stream of its own. In the notation and in run files, the work's fields stand beside the controls."""

    POSITIONAL = ("work",)

    work: WorkSpec
    repeat: Annotated[int, Field(ge=1, le=MOST_LAUNCHES)] = 1
    priority: Literal["normal", "high"] = "normal"
    order: Annotated[int, Field(ge=1, le=len(STREAM_NAMES))] | None = None
    """Its place in the launch order. Streams without one take the free places as they are listed."""
    delay: Annotated[int, Field(ge=0, le=LONGEST_DELAY_US)] = 0
    """Microseconds from the common start to its launch."""
    green: Annotated[int, Field(ge=1, le=1024)] | None = None
    """SMs of its own, in a green context. Streams without any share the SMs that are left."""
    stream: Literal["own", "legacy"] = "own"
    """With work on the legacy default stream, the others get blocking streams, as cudaStreamCreate makes them."""

    @model_validator(mode="before")
    @classmethod
    def _gather_work(cls, fields: Any) -> Any:
        if not isinstance(fields, dict) or "work" in fields:
            return fields
        controls = {key: value for key, value in fields.items() if key in cls.model_fields}
        work = {key: value for key, value in fields.items() if key not in controls}
        kind = Gemm if "dtype" in work else Operation
        return controls | {"work": kind.model_validate(work)}

    @model_serializer(mode="wrap")
    def _spread_work(self, serialize: Any) -> Any:
        fields = serialize(self)
        return fields.pop("work", {}) | fields

    @classmethod
    def parse(cls, notation: str) -> Self:
        with parts_of(notation) as parts:
            known_entry(parts[0])
            has_dtype = parts[0] not in OPERATIONS and len(parts) > 1 and "=" not in parts[1]
            kind: type[WorkSpec] = Gemm if parts[0] in KERNELS | PEERS or has_dtype else Operation
            fields, options = kind.split(parts)
            return cls.model_validate(fields | read_options(options, [*kind.notation_keys(), *cls.notation_keys()]))

    def __str__(self) -> str:
        return ":".join([str(self.work), *super().options])

    def replace(self, **changes: Any) -> Self:
        """A validated copy with other work, other controls, or some fields of its work changed."""
        fields = dict(self) if "work" in changes else self.model_dump()
        return self.model_validate(fields | changes)

    @property
    def options(self) -> list[str]:
        return [*self.work.options, *super().options]

    @property
    def kernel(self) -> str:
        return self.work.kernel

    @property
    def size_label(self) -> str:
        return self.work.size_label

    @property
    def slim(self) -> bool:
        return isinstance(self.work, Gemm) and self.work.slim

    @property
    def gemm(self) -> Gemm:
        """For what only a GEMM can do."""
        if not isinstance(self.work, Gemm):
            raise Refusal(f"{self.work} is not a GEMM")
        return self.work

    @property
    def bare(self) -> "StreamSpec":
        """The same work in the same kernel, without the controls on what it takes."""
        return StreamSpec(work=self.work.unlimited(), repeat=self.repeat)


def _check_controls(streams: tuple[StreamSpec, ...]) -> tuple[StreamSpec, ...]:
    places = [spec.order for spec in streams if spec.order]
    if len(set(places)) < len(places) or max(places, default=0) > len(streams):
        raise ValueError(f"order runs from 1 to the number of streams, {len(streams)}, and no two have the same")
    if any(spec.stream == "legacy" for spec in streams) and any(spec.green for spec in streams):
        raise ValueError("stream=legacy does not go with green, whose streams never wait for the legacy stream")
    if any(isinstance(spec.work, Gemm) and spec.work.streams > 1 for spec in streams):
        raise ValueError("a stream's work stays on that stream, so a loop over groups takes no streams here")
    if any(spec.stream == "legacy" and spec.priority == "high" for spec in streams):
        raise ValueError("the legacy default stream has no priority to set")
    return streams


StreamSpecs = Annotated[
    tuple[StreamSpec, ...], Field(min_length=2, max_length=len(STREAM_NAMES)), AfterValidator(_check_controls)
]


def launch_order(specs: Sequence[StreamSpec]) -> list[int]:
    """The streams' indices, from the first to be launched to the last."""
    placed = {spec.order - 1: index for index, spec in enumerate(specs) if spec.order}
    others = (index for index, spec in enumerate(specs) if not spec.order)
    queued = [placed[place] if place in placed else next(others) for place in range(len(specs))]
    return sorted(queued, key=lambda index: specs[index].delay)


class Bar(NamedTuple):
    """One execution of a kernel or copy, in microseconds since the first of its timeline started."""

    stream: NonNegativeInt
    kernel: NonNegativeInt
    """Which of its stream's kernels."""
    start: float
    end: float
