"""A program's GEMMs as it called them, each interleaved with what the remedies make of it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

from gemmscope.core.base import Frozen
from gemmscope.core.conditions import Method
from gemmscope.core.gemm import Gemm
from gemmscope.core.kernel import Timing
from gemmscope.core.operation import Operation
from gemmscope.core.run import Failure
from gemmscope.measuring import group
from gemmscope.measuring.timing import operation_samples
from gemmscope.program.advise import replays
from gemmscope.program.advise.examined import LEAST_SHARE, Program
from gemmscope.program.advise.remedies.every import REMEDIES
from gemmscope.program.advise.spec import MOST_VARIANTS, AdviseRun, AdviseSpec, Replayed, ReplayedCopy

_MOST_CHECKED, _MOST_OF_A_LOG = 16, 60
# Small GEMMs share a point, whose kernels are disassembled in parallel.
_MOST_GEMMS, _MOST_BYTES, _MOST_FLOP = 10, 2**31, 2**41
# A program that keeps the GPU at its power limit runs at a lower clock than a burst does.
_SLOWER_IN_THE_TRACE, _SHORTEST_SUSTAINED_US, _MOST_SUSTAINED = 0.12, 30, 8


class Point(Frozen):
    families: tuple[tuple[Gemm, ...], ...]
    """Each is a GEMM of the program, then its variants."""
    method: Method = Method()

    def __str__(self) -> str:
        return " ".join(str(family[0]) for family in self.families)

    @property
    def gemms(self) -> tuple[Gemm, ...]:
        """The program's own come first, and so get the memory first."""
        every = (gemm for family in self.families for gemm in family)
        return tuple(dict.fromkeys([*(family[0] for family in self.families), *every]))


class CopyPoint(Frozen):
    kind: Literal["h2d", "d2h"]
    size: int

    def __str__(self) -> str:
        return f"{self.kind}:{self.size}"


def points(run: AdviseRun) -> list[Point | CopyPoint]:
    program = Program(run.spec, run.conditions.card)
    families = _families(program)
    bursts = [result for result in run.results if isinstance(result, Replayed) and result.method.pace == "burst"]
    too_fast = [
        call
        for call, replay in replays.closest(program.called, bursts).items()
        if replay.deviation < -_SLOWER_IN_THE_TRACE and replay.time_us >= _SHORTEST_SUSTAINED_US
    ]
    too_fast.sort(key=lambda call: (not families.get(call.gemm), -call.weight_us))
    again = {call.gemm: families.get(call.gemm, []) for call in too_fast[:_MOST_SUSTAINED]}
    return [*_grouped(families, Method()), *_copies(program), *_grouped(again, Method(pace="sustained"))]


def has_points(spec: AdviseSpec) -> bool:
    program = Program(spec)
    return bool(_families(program) or _copies(program))


def _families(program: Program) -> dict[Gemm, list[Gemm]]:
    """The costliest GEMMs and those that a remedy asks for, each with its variants."""
    if not program.nvidia:
        return {}
    called = program.called[:_MOST_OF_A_LOG]
    if program.spec.traced:
        least_us = LEAST_SHARE * sum(call.weight_us for call in program.called)
        called = [call for call in called[:_MOST_CHECKED] if call.weight_us >= least_us]
    families: dict[Gemm, list[Gemm]] = {call.gemm: [] for call in called}
    for remedy in REMEDIES:
        for gemm, *variants in remedy.gemms_to_replay(program) if remedy.suits(program) else ():
            families[gemm] = list(dict.fromkeys([*families.get(gemm, ()), *variants]))[:MOST_VARIANTS]
    return families


def _copies(program: Program) -> list[CopyPoint]:
    asked = (copy for remedy in REMEDIES if remedy.suits(program) for copy in remedy.copies_to_replay(program))
    return [CopyPoint.model_validate({"kind": kind, "size": size}) for kind, size in dict.fromkeys(asked)]


def _grouped(variants: Mapping[Gemm, Sequence[Gemm]], method: Method) -> Iterator[Point]:
    families: list[tuple[Gemm, ...]] = []
    for own, others in variants.items():
        gemms = [own, *others, *(gemm for family in families for gemm in family)]
        fits = (
            len(gemms) <= _MOST_GEMMS
            and sum(sum(gemm.operand_bytes) for gemm in gemms) <= _MOST_BYTES
            and sum(gemm.flop for gemm in gemms) <= _MOST_FLOP
        )
        if families and not fits:
            yield Point(families=tuple(families), method=method)
            families = []
        families.append((own, *others))
    if families:
        yield Point(families=tuple(families), method=method)


def measure(point: Point | CopyPoint) -> Sequence[Replayed | ReplayedCopy | Failure]:
    if isinstance(point, CopyPoint):
        return [_measure_copy(point)]
    return gather(point, group.measure(group.Group(gemms=point.gemms, method=point.method)))


def gather(point: Point, outcomes: Sequence[Timing | Failure]) -> list[Replayed | Failure]:
    """A variant that is refused is left out. A wrong result is always reported."""
    found = dict(zip(point.gemms, outcomes, strict=True))
    own = [family[0] for family in point.families]
    failures = [out for gemm, out in found.items() if isinstance(out, Failure) and (gemm in own or not out.refused)]
    results = [
        Replayed(
            timing=timing,
            variants=tuple(variant for other in others if isinstance(variant := found[other], Timing)),
            method=point.method,
        )
        for gemm, *others in point.families
        if isinstance(timing := found[gemm], Timing)
    ]
    return [*results, *failures]


def _measure_copy(point: CopyPoint) -> ReplayedCopy:
    copies = [Operation(kernel=point.kind, size=point.size, host=host) for host in ("pageable", "pinned")]
    pageable_us, pinned_us = operation_samples(copies)
    return ReplayedCopy(kind=point.kind, size=point.size, pageable_us=pageable_us, pinned_us=pinned_us)
