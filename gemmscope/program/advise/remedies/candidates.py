"""Which of a program's GEMMs are worth replaying, and what each remedy makes of them."""

import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from gemmscope.core.gemm import Gemm
from gemmscope.core.registry import Capability, why_unavailable
from gemmscope.core.wording import listed
from gemmscope.program.advise.spec import AdviseSpec
from gemmscope.program.shapes import padding
from gemmscope.program.shapes.spec import Shape
from gemmscope.program.trace import host
from gemmscope.program.trace.called import Called, in_trace
from gemmscope.program.trace.spec import Trace

LEAST_SHARE = 0.01
"""Of the program's time. A smaller saving is left out."""
_MOST_CHECKED, _MOST_OF_A_LOG, _MOST_TOUCHED, _MOST_PADDINGS = 16, 60, 24, 6
# The GEMMs that a remedy touches are replayed up to this share of their time.
_ENOUGH = 0.99
# Larger GEMMs fill the GPU by themselves.
_SMALL_FLOP, _SMALL_BYTES = 2**30, 2**23
_FEWEST_BATCHED, _FEWEST_OF_A_LOG, _LARGEST_BATCH = 8, 64, 256

Kind = Literal["pad", "align", "tf32", "hybrid", "batch"]


class Remedy(NamedTuple):
    kind: Kind
    title: str
    variants: Mapping[Called, Gemm]
    """What it makes of each GEMM that it touches, the costliest first."""


class Candidates(NamedTuple):
    called: list[Called]
    """The costliest first."""
    choices: list[list[Remedy]]
    """Of each list at most one is advised. The likeliest stands first."""
    replays: dict[Called, list[Gemm]]
    """What to measure, with its variants."""


def plan(spec: AdviseSpec, capability: Capability | None) -> Candidates:
    """`capability` is None where the GPU is unknown."""
    return _plan(spec.traced.results[0] if spec.traced else None, spec.shapes, capability)


@functools.lru_cache(maxsize=4)
def _plan(trace: Trace | None, shapes: tuple[Shape, ...], capability: Capability | None) -> Candidates:
    called = sorted(in_trace(trace) if trace else map(_logged, shapes), key=lambda call: -call.weight_us)
    whole_us = host.program_us(trace) if trace else _weight(called)
    choices = _paddings(called)
    for kind, (title, change) in _CHANGES.items():
        variants = {call: variant for call in called if (variant := change(call)) and _runs(variant, capability)}
        choices.append([Remedy(kind, title, variants)])
    # Batching also saves launches, which the GPU's time does not show.
    least_us = {"batch": LEAST_SHARE * _weight(called)}
    choices = [
        remedies
        for remedies in choices
        if remedies[0].variants
        and _weight([*remedies[0].variants]) >= least_us.get(remedies[0].kind, LEAST_SHARE * whole_us)
    ]
    checked = [call for call in called[:_MOST_CHECKED] if call.weight_us >= LEAST_SHARE * _weight(called)]
    replays: dict[Called, list[Gemm]] = {call: [] for call in (checked if trace else called[:_MOST_OF_A_LOG])}
    for remedy in (remedy for remedies in choices for remedy in remedies):
        for call in _leading([*remedy.variants]):
            replays[call] = list(dict.fromkeys([*replays.get(call, ()), remedy.variants[call]]))
    return Candidates(called, choices, replays)


def _logged(shape: Shape) -> Called:
    """A log's order is not kept, so any GEMM that is called often may run in a row."""
    return Called(shape.gemm, shape.count, in_a_row=_FEWEST_OF_A_LOG if shape.count >= _FEWEST_OF_A_LOG else 1)


def _weight(called: Sequence[Called]) -> float:
    return sum(call.weight_us for call in called)


def _leading(called: Sequence[Called]) -> Iterator[Called]:
    left_us = _ENOUGH * _weight(called)
    for call in called[:_MOST_TOUCHED]:
        if left_us > 0:
            yield call
        left_us -= call.weight_us


def _runs(gemm: Gemm, capability: Capability | None) -> bool:
    dtype = "tf32" if gemm.mode == "tf32" else gemm.dtype
    return capability is None or not why_unavailable(gemm.kernel, dtype, capability)


def _paddings(called: Sequence[Called]) -> list[list[Remedy]]:
    """A size is padded wherever it occurs, as it is when the model changes: forward and backward alike."""
    touched: dict[int, list[Called]] = {}
    for call in called:
        for size in padding.sizes_of(call.gemm):
            touched.setdefault(size, []).append(call)
    groups = [{size} for size in touched if padding.targets(size, 1)]
    # Aligning one size gains nothing while another size of the same GEMM is odd.
    for call in called[:_MOST_OF_A_LOG]:
        if odd := padding.odd_sizes(call.gemm):
            groups = [group for group in groups if not group & odd] + [odd.union(*(g for g in groups if g & odd))]
    members = [
        sorted({call for size in group for call in touched[size]}, key=lambda call: (-call.weight_us, str(call.gemm)))
        for group in groups
    ]
    ranked = sorted(
        zip(groups, members, strict=True), key=lambda pair: (-_is_odd(*pair), -_weight(pair[1]), min(pair[0]))
    )
    found = (_padded(sorted(group, reverse=True), calls) for group, calls in ranked[:_MOST_PADDINGS])
    return [remedies for remedies in found if remedies]


def _is_odd(sizes: set[int], called: Sequence[Called]) -> bool:
    return any(sizes & padding.odd_sizes(call.gemm) for call in called)


def _padded(sizes: Sequence[int], called: Sequence[Called]) -> list[Remedy]:
    step = {size: math.lcm(*(padding.step_of(call.gemm, size) for call in called)) for size in sizes}
    ladders = {size: padding.targets(size, step[size]) for size in sizes}
    remedies = []
    for place in range(max(map(len, ladders.values()))):
        new = {size: ladder[min(place, len(ladder) - 1)] for size, ladder in ladders.items() if ladder}
        variants = {call: variant for call in called if (variant := padding.with_sizes(call.gemm, new))}
        changes = [f"{size} to {target}" for size, target in new.items()]
        named = changes if len(changes) <= 4 else [*changes[:3], f"{len(changes) - 3} more sizes likewise"]
        remedies.append(Remedy("pad", f"Pad {listed(named)}", variants))
    return remedies


def _aligned(call: Called) -> Gemm | None:
    gemm = call.gemm
    return None if padding.is_aligned(gemm) or padding.odd_sizes(gemm) else padding.realigned(gemm)


def _on_cuda_cores(gemm: Gemm) -> bool:
    return gemm.dtype == "f32" and not gemm.trades_accuracy and "emulated" not in gemm.mode + gemm.compute


def _in_tf32(call: Called) -> Gemm | None:
    return call.gemm.replace(mode="tf32", compute="auto") if _on_cuda_cores(call.gemm) else None


def _in_hybrid(call: Called) -> Gemm | None:
    return call.gemm.on("hybrid", epilogue="none", beta=0) if _on_cuda_cores(call.gemm) else None


def _batched(call: Called) -> Gemm | None:
    gemm = call.gemm
    small = gemm.flop <= _SMALL_FLOP and gemm.moved_bytes <= _SMALL_BYTES
    if not small or gemm.batch > 1 or gemm.dtype == "fp8" or call.in_a_row < _FEWEST_BATCHED:
        return None
    # A batched call adds a bias as baddbmm does.
    beta = 1 if "bias" in gemm.epilogue else gemm.beta
    return gemm.replace(batch=min(call.in_a_row, _LARGEST_BATCH), epilogue="none", beta=beta)


_CHANGES: dict[Kind, tuple[str, Callable[[Called], Gemm | None]]] = {
    "align": ("Align to 16 bytes", _aligned),
    "tf32": ("Allow TF32 for the FP32 GEMMs", _in_tf32),
    "hybrid": ("Run the FP32 GEMMs with gemmscope's hybrid kernel", _in_hybrid),
    "batch": ("Batch the small GEMMs that run in a row", _batched),
}
