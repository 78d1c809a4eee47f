"""I set a cuBLAS math mode: what really ran, how fast, how accurate?"""

from typing import Annotated, Literal, Self, get_args

from pydantic import Field, model_validator

from gemmscope.core import notation
from gemmscope.core.base import Refusal
from gemmscope.core.conditions import Method
from gemmscope.core.gemm import COMPUTE_TYPES, Gemm, Mode
from gemmscope.core.kernel import Timing
from gemmscope.core.matrices import Matrices, Source
from gemmscope.core.run import Run, Spec

DEFAULT_GEMM = "cublas:f64:4096"


class ModesSpec(Spec):
    gemm: Gemm
    """cuBLAS with no toggle set."""
    method: Method = Method()
    matrices: Matrices | None = None

    @classmethod
    def parse(cls, gemm: str | None, method: Method, a: Source | None = None, b: Source | None = None) -> Self:
        if a is None and b is None:
            return cls(gemm=Gemm.parse(gemm or DEFAULT_GEMM), method=method)
        if a is None or b is None:
            raise Refusal("give both of your matrices, A and B")
        dtype = (gemm or "").lower().removeprefix("cublas:")
        if ":" in dtype:
            raise Refusal("your matrices set the size, so give only the precision, as in cublas:f32")
        return cls.on_matrices(Matrices.read(a, b), notation.precision(dtype) if dtype else None, method)

    @classmethod
    def on_matrices(cls, matrices: Matrices, dtype: str | None = None, method: Method | None = None) -> Self:
        """Without `dtype`, in the precision that they were saved in."""
        method = method or Method()
        if method.fill == "zeros":
            raise Refusal("zero inputs do not go with your own matrices")
        # TF32 is one of the modes of f32.
        dtype = "f32" if dtype == "tf32" else dtype or matrices.dtype
        sizes = matrices.model_dump(include=set("mnk"))
        matrices.require_range(dtype)
        gemm = Gemm(kernel="cublas", dtype=dtype, layout="NN", **sizes)
        return cls(gemm=gemm, method=method.model_copy(update={"fill": "own"}), matrices=matrices)

    @model_validator(mode="after")
    def _check_untouched(self) -> Self:
        if (self.gemm.kernel, self.gemm.mode, self.gemm.compute) != ("cublas", "default", "auto"):
            raise ValueError("modes sets every mode and compute type itself: give a plain one, such as cublas:f32:4096")
        if (self.method.fill == "own") != bool(self.matrices):
            raise ValueError("your own inputs need both matrices")
        return self

    def variants(self) -> tuple[Gemm, ...]:
        """The default first, then each toggle by itself, then our SIMT kernel and, for f32, hybrid."""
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
        if self.matrices:
            files = ["--a", self.matrices.a, "--b", self.matrices.b]
            return [f"cublas:{self.gemm.dtype}", *files, *self.method.arguments()]
        return [str(self.gemm), *self.method.arguments()]


class ModesRun(Run[ModesSpec, Timing]):
    experiment: Literal["modes"] = "modes"
    results: Annotated[tuple[Timing, ...], Field(max_length=32)] = ()
