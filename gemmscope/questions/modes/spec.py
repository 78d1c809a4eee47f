"""I set a cuBLAS math mode or choose a precision: what really ran, how fast, how accurate?"""

import itertools
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from gemmscope.core import notation
from gemmscope.core.base import Frozen, Refusal
from gemmscope.core.conditions import Method
from gemmscope.core.gemm import COMPUTE_TYPES, Gemm, Mode
from gemmscope.core.kernel import Timing
from gemmscope.core.matrices import Matrices, Source
from gemmscope.core.run import Run, Spec
from gemmscope.questions.modes import precisions

DEFAULT_GEMM = "cublas:f64:4096"


class ModesSpec(Spec):
    gemm: Gemm
    """cuBLAS with no toggle set. In a ladder, of the type that the matrices were saved in."""
    method: Method = Method()
    matrices: Matrices | None = None
    ladder: bool = False
    """Every precision, in place of every mode of one."""
    tolerance: Annotated[float, Field(gt=0, lt=1)] | None = None
    """The largest relative error in norm that the user accepts."""

    @classmethod
    def parse(
        cls,
        gemm: str | None,
        method: Method,
        a: Source | None = None,
        b: Source | None = None,
        tolerance: float | None = None,
    ) -> Self:
        if a is None and b is None:
            return cls(gemm=Gemm.parse(gemm or DEFAULT_GEMM), method=method, tolerance=tolerance)
        if a is None or b is None:
            raise Refusal("give both of your matrices, A and B")
        dtype = (gemm or "").lower().removeprefix("cublas:")
        if ":" in dtype:
            raise Refusal("your matrices set the size, so give only the precision, as in cublas:f32")
        return cls.on_matrices(Matrices.read(a, b), notation.precision(dtype) if dtype else None, method, tolerance)

    @classmethod
    def on_matrices(
        cls, matrices: Matrices, dtype: str | None = None, method: Method | None = None, tolerance: float | None = None
    ) -> Self:
        """Without `dtype`, in every precision."""
        method = method or Method()
        if method.fill == "zeros":
            raise Refusal("zero inputs do not go with your own matrices")
        # TF32 is one of the modes of f32.
        dtype = "f32" if dtype == "tf32" else dtype
        if dtype:
            matrices.require_range(dtype)
        sizes = matrices.model_dump(include=set("mnk"))
        gemm = Gemm(kernel="cublas", dtype=dtype or matrices.dtype, layout="NN" if dtype else "NT", **sizes)
        method = method.model_copy(update={"fill": "own"})
        return cls(gemm=gemm, method=method, matrices=matrices, ladder=not dtype, tolerance=tolerance)

    @model_validator(mode="after")
    def _check_untouched(self) -> Self:
        if (self.gemm.kernel, self.gemm.mode, self.gemm.compute) != ("cublas", "default", "auto"):
            raise ValueError("modes sets every mode and compute type itself: give a plain one, such as cublas:f32:4096")
        if (self.method.fill == "own") != bool(self.matrices) or (self.ladder and not self.matrices):
            raise ValueError("your own inputs need both matrices")
        return self

    def variants(self) -> tuple[Gemm, ...]:
        """The default first, then each toggle by itself, then our SIMT kernel and, for f32, hybrid. Or the ladder."""
        if self.ladder and self.matrices:
            return precisions.settings(self.matrices)
        gemm = self.gemm
        modes = ("default", "no-tensor") if gemm.dtype == "fp8" else get_args(Mode)
        simt = gemm.on("simt", dtype="f64" if gemm.dtype == "f64" else "f32")
        ours = [] if gemm.is_complex else [simt, gemm.on("hybrid")]
        return (
            *(gemm.replace(mode=mode) for mode in modes),
            *(gemm.replace(compute=compute) for compute in COMPUTE_TYPES[gemm.dtype][1:]),
            *filter(None, ours),
        )

    def arguments(self) -> list[str]:
        flags = [*(["--tolerance", f"{self.tolerance:g}"] if self.tolerance else []), *self.method.arguments()]
        if not self.matrices:
            return [str(self.gemm), *flags]
        dtype = [] if self.ladder else [f"cublas:{self.gemm.dtype}"]
        return [*dtype, "--a", self.matrices.a, "--b", self.matrices.b, *flags]


class Batch(Frozen):
    rows: PositiveInt
    changed: NonNegativeInt = 0
    """Elements that differ from the next smaller batch's, in the rows that both have."""


class Bits(Frozen):
    """How many elements of one setting's product differed in any bit."""

    gemm: Gemm
    between_runs: NonNegativeInt
    when_moved: NonNegativeInt
    """With each row at another place in a batch of the same size."""
    batches: Annotated[tuple[Batch, ...], Field(min_length=2, max_length=32)]
    """The smallest first."""

    @property
    def changes(self) -> list[tuple[int, int]]:
        """The neighbouring batch sizes between which a row's bits change."""
        return [(few.rows, many.rows) for few, many in itertools.pairwise(self.batches) if many.changed]


class ModesRun(Run[ModesSpec, Timing]):
    experiment: Literal["modes"] = "modes"
    results: Annotated[tuple[Timing, ...], Field(max_length=32)] = ()
    bits: Annotated[tuple[Bits, ...], Field(max_length=32)] = ()
    small_batch: Annotated[tuple[Timing, ...], Field(max_length=32)] = ()
    """Some of a ladder's settings with few rows, where keeping the bits costs most."""

    def extended(self, results: tuple[Any, ...]) -> Self:
        if not self.results:
            return super().extended(results)
        if all(isinstance(result, Bits) for result in results):
            return self.model_copy(update={"bits": self.bits + results})
        return self.model_copy(update={"small_batch": results})
