"""How do our own kernels stand beside cuBLAS?"""

from typing import Annotated, Literal, Self

from pydantic import Field

from gemmscope.core.gemm import Gemm
from gemmscope.core.kernel import Timing
from gemmscope.core.run import Run, Spec
from gemmscope.questions.bench import shape_families as families
from gemmscope.questions.bench.shape_families import Family

_SQUARES = ("2048", "4096", "8192")
# Beyond the squares: the other layouts, unaligned rows, a language model's head, and small and skinny sizes.
_SIZES = {
    "wgmma:bf16": (
        *_SQUARES,
        *(f"4096:layout={layout}" for layout in ("NN", "TN", "TT")),
        "8192x50257x768",
        "512",
        "1024",
        "16x4096x4096",
    ),
    "wgmma:f16": (*_SQUARES, "4095"),
    **dict.fromkeys(("mma:f16", "wmma:f16", "mma:tf32", "mma:f64", "simt:f32", "simt:f64"), _SQUARES),
    "hybrid:f32": ("1024", *_SQUARES, "4096:layout=NN"),
    "naive:f32": ("2048", "4096:layout=NN"),
    "wgmma:fp8": (
        *(f"{size}:scaling=block" for size in _SQUARES),
        *(f"4096:scaling={scaling}" for scaling in ("tensor", "row")),
        "8192x14336x4096:groups=8:scaling=block",
    ),
}
CASES = tuple(Gemm.parse(f"{family}:{size}") for family, sizes in _SIZES.items() for size in sizes)
# A run's id leaves out what is at its default, so the default stays the list of 0.3.0.
_FIRST_CASES = tuple(case for case in CASES if case.dtype != "fp8")


def baseline(gemm: Gemm) -> Gemm:
    """The same product by cuBLAS in its default mode, or in TF32 mode for tf32."""
    same = gemm.model_dump(include={"dtype", "m", "n", "k", "layout", "groups", "skew", "scaling", "out"})
    return Gemm.model_validate(same | {"kernel": "cublas"})


class BenchSpec(Spec):
    cases: Annotated[tuple[Gemm, ...], Field(min_length=1)] = _FIRST_CASES
    """A run keeps its own list, so that it still opens when the benchmark has changed."""
    families: Annotated[tuple[Family, ...], Field(max_length=20)] = ()
    seed: int | None = None
    """What the families' shapes were drawn from."""

    @classmethod
    def drawn(cls, seed: int, torch: bool = False) -> Self:
        return cls(cases=CASES, families=families.drawn(seed, CASES, torch), seed=seed)

    def arguments(self) -> list[str]:
        torch = ["--torch"] if any(family.torch for family in self.families) else []
        return [] if self.seed is None else ["--seed", str(self.seed), *torch]


class BenchRun(Run[BenchSpec, Timing]):
    experiment: Literal["bench"] = "bench"
