"""Which of my GEMMs matter, and what do I pad them to?"""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from gemmscope.core import paths
from gemmscope.core.base import Frozen
from gemmscope.core.conditions import Method
from gemmscope.core.gemm import Dimension, Gemm
from gemmscope.core.kernel import Timing
from gemmscope.core.registry import Dtype
from gemmscope.core.run import Run, Spec

MOST_SHAPES = 5000
MOST_CALLS = 10**15
LONGEST_NAME = 80
MOST_NOTES = 12
LONGEST_NOTE = 300
SKIPPED, LEFT_OUT = "Skipped:", "Left out"
"""How a note starts that says what the shapes lack of their source."""
DEFAULT_DTYPE: Dtype = "f16"
DEFAULT_TOKENS = 8192


class Shape(Frozen):
    gemm: Gemm
    count: Annotated[int, Field(ge=1, le=MOST_CALLS)] = 1
    name: Annotated[str, Field(max_length=LONGEST_NAME)] = ""


class FileSource(Frozen):
    """A table, a log, a trace or a config.json. The name is only ever shown, never opened."""

    file: Annotated[str, Field(min_length=1, max_length=255)]
    column_major: bool = False
    dtype: Dtype = DEFAULT_DTYPE
    """For the rows of a table that name no precision."""
    cast: bool = False
    """`dtype` also replaces the precision that a config.json names."""
    tokens: Dimension | None = None
    """For a config.json, as is `backward`."""
    backward: bool = False

    def __str__(self) -> str:
        return "standard input" if self.file == "-" else paths.shown(self.file)

    def safe(self) -> Self:
        return self.model_copy(update={"file": paths.shown(self.file)})

    def arguments(self) -> list[str]:
        file = paths.shown(self.file)
        file = f"./{file}" if file.startswith("-") and file != "-" else file
        options = {
            ("--column-major",): self.column_major,
            ("--dtype", self.dtype): self.cast or self.dtype != DEFAULT_DTYPE,
            ("--tokens", str(self.tokens)): self.tokens,
            ("--backward",): self.backward,
        }
        return [file, *(word for words, chosen in options.items() if chosen for word in words)]


class PresetSource(Frozen):
    preset: Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9.-]{0,39}$")]
    tokens: Dimension = DEFAULT_TOKENS
    backward: bool = False
    dtype: Dtype = "bf16"

    def __str__(self) -> str:
        passes = "forward and backward" if self.backward else "forward"
        tokens = f"{self.tokens:,} tokens" if self.tokens > 1 else "1 token"
        return f"the linear layers of {self.preset}, {passes}, at {tokens}"

    def arguments(self) -> list[str]:
        tokens = ["--tokens", str(self.tokens)] if self.tokens != DEFAULT_TOKENS else []
        dtype = ["--dtype", self.dtype] if self.dtype != "bf16" else []
        backward = ["--backward"] if self.backward else []
        return ["--preset", self.preset, *tokens, *backward, *dtype]


class ShapesSpec(Spec):
    source: FileSource | PresetSource
    method: Method = Method()
    notes: Annotated[tuple[Annotated[str, Field(max_length=LONGEST_NOTE)], ...], Field(max_length=MOST_NOTES)] = ()
    """Where the shapes differ from their source, such as rows that were skipped."""
    shapes: Annotated[tuple[Shape, ...], Field(min_length=1, max_length=MOST_SHAPES)]

    @model_validator(mode="after")
    def _check_distinct(self) -> Self:
        if len({shape.gemm for shape in self.shapes}) < len(self.shapes):
            raise ValueError("two of the shapes are the same GEMM")
        return self

    def safe(self) -> Self:
        return self.model_copy(update={"source": self.source.safe()}) if isinstance(self.source, FileSource) else self

    @property
    def omissions(self) -> list[str]:
        return [note for note in self.notes if note.startswith((SKIPPED, LEFT_OUT))]

    def arguments(self) -> list[str]:
        kernel = self.shapes[0].gemm.kernel
        return [
            *self.source.arguments(),
            *([] if kernel == "cublas" else ["--kernel", kernel]),
            *self.method.arguments(),
        ]


class ShapeResult(Frozen):
    timing: Timing
    padded: Annotated[tuple[Timing, ...], Field(max_length=8)] = ()
    """Its padded neighbours, smallest first, timed interleaved with it."""


class ShapesRun(Run[ShapesSpec, ShapeResult]):
    experiment: Literal["shapes"] = "shapes"
