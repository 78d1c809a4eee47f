"""Each of our kernels against the cuBLAS GEMM that it was timed with."""

from collections.abc import Sequence
from statistics import geometric_mean
from typing import NamedTuple

from gemmscope.core import stats
from gemmscope.core.conditions import Method
from gemmscope.core.gemm import Gemm
from gemmscope.core.kernel import Timing
from gemmscope.core.registry import why_unavailable
from gemmscope.core.wording import counted
from gemmscope.questions.bench.spec import BenchRun, baseline

_FIXED_METHOD = Method()
_LADDER = ("naive:f32:4096:layout=NN", "simt:f32:4096", "wmma:f16:4096", "mma:f16:4096", "wgmma:f16:4096")


class Match(NamedTuple):
    ours: Timing
    cublas: Timing
    family: str = ""
    method: Method = _FIXED_METHOD
    torch: Timing | None = None
    """torch._grouped_mm's, if it was asked for."""

    @property
    def speed_over_torch(self) -> float | None:
        return stats.ratio(self.torch.samples_us, self.ours.samples_us).value if self.torch else None

    @property
    def speed(self) -> stats.Ratio:
        """Above 1 where ours is faster."""
        return stats.ratio(self.cublas.samples_us, self.ours.samples_us)

    @property
    def label(self) -> str:
        gemm = self.ours.gemm
        scaling = "" if gemm.scaling == "none" else f" by {gemm.scaling}"
        return f"{gemm.kernel} {gemm.dtype}{scaling} {self.size} {gemm.layout}"

    @property
    def size(self) -> str:
        gemm = self.ours.gemm
        return f"{gemm.size_label} in {counted(gemm.groups, 'group')}" if gemm.groups else gemm.size_label


class FamilyResult(NamedTuple):
    name: str
    matches: list[Match]

    @property
    def mean(self) -> float:
        return geometric_mean(match.speed.value for match in self.matches)

    @property
    def worst(self) -> Match:
        return min(self.matches, key=lambda match: match.speed.value)

    def __str__(self) -> str:
        return (
            f"{self.name}, cold L2: {self.mean:.2f}× cuBLAS's speed over {counted(len(self.matches), 'shape')} "
            f"(geometric mean); the worst is {self.worst.size}, at {self.worst.speed.value:.2f}×."
            f"{self._against_torch}"
        )

    @property
    def _against_torch(self) -> str:
        speeds = [speed for match in self.matches if (speed := match.speed_over_torch)]
        if not speeds:
            return ""
        return f" Against torch._grouped_mm the mean is {geometric_mean(speeds):.2f}× and the worst {min(speeds):.2f}×."


def matches(run: BenchRun) -> list[Match]:
    """The fixed cases, in the order of the spec. A case is left out unless both sides have a number."""
    return _matches(run, run.spec.cases)


def family_results(run: BenchRun) -> list[FamilyResult]:
    results = (
        FamilyResult(family.name, _matches(run, family.cases, family.name, family.method))
        for family in run.spec.families
    )
    return [result for result in results if result.matches]


def all_matches(run: BenchRun) -> list[Match]:
    return matches(run) + [match for result in family_results(run) for match in result.matches]


def ladder(run: BenchRun) -> list[Timing]:
    """Each step of docs/kernels.md at one size, from the first."""
    timed = {str(timing.gemm): timing for timing in run.results}
    return [timed[step] for step in _LADDER if step in timed]


def _matches(run: BenchRun, cases: Sequence[Gemm], family: str = "", method: Method = _FIXED_METHOD) -> list[Match]:
    timed = {timing.gemm: timing for timing in run.results}
    peers = {baseline(gemm): timing for gemm, timing in timed.items() if gemm.kernel == "torch"}
    return [
        Match(timed[gemm], timed[baseline(gemm)], family, method, peers.get(baseline(gemm)))
        for gemm in cases
        if {gemm, baseline(gemm)} <= timed.keys()
    ]


def standing(found: list[Match]) -> str:
    if not found:
        return "No case has a time for both our kernel and cuBLAS."
    ahead = sum(match.speed.measurably_above_one for match in found)
    level = sum(not match.speed.measurable for match in found)
    best = max(found, key=lambda match: match.speed.value)
    return (
        f"Of {counted(len(found), 'case')}, gemmscope's kernels are faster than cuBLAS in {ahead}, "
        f"level in {level} and slower in {len(found) - ahead - level}; "
        f"the best is {best.label}, at {best.speed} its speed."
    )


def left_out(run: BenchRun) -> list[str]:
    """The kernels that this GPU cannot run, with the reasons."""
    reasons = (why_unavailable(case.kernel, case.dtype, run.conditions.card.capability) for case in run.spec.cases)
    return [f"Left out: {reason}" for reason in dict.fromkeys(reasons) if reason]
