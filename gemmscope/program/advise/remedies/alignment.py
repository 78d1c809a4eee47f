"""Sizes, pointers and leading dimensions that keep a GEMM from the fast kernels."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from gemmscope.core.gemm import Gemm
from gemmscope.core.wording import capitalised, duration, fine_percent, listed, some_of
from gemmscope.program.advise.change import Change
from gemmscope.program.advise.examined import Program
from gemmscope.program.advise.remedies.experts import of_fixed_shape
from gemmscope.program.advise.remedies.replayed import GemmRemedy, Option
from gemmscope.program.advise.replays import Measured, Saving
from gemmscope.program.shapes import padding
from gemmscope.program.trace.called import Called
from gemmscope.program.trace.spec import NO_GEMM

_MOST_PADDINGS, _MOST_JOINED = 6, 60
_LEAST_UNSHAPED = 0.1
_AFTER_TRIALS = "Pad first, and then try the lower precisions again."


class Pad(GemmRemedy):
    key, usual_gain = "pad", 0.7

    def choices(self, program: Program) -> Iterator[Sequence[Option]]:
        """A size is padded wherever it occurs, as it is when the model changes: forward and backward alike."""
        called = of_fixed_shape(program)
        touched: dict[int, list[Called]] = {}
        for call in called:
            for size in padding.sizes_of(call.gemm):
                touched.setdefault(size, []).append(call)
        groups = [{size} for size in touched if padding.targets(size, 1)]
        # Aligning one size gains nothing while another size of the same GEMM is odd.
        for call in called[:_MOST_JOINED]:
            if odd := padding.odd_sizes(call.gemm):
                joined = odd.union(*(group for group in groups if group & odd))
                groups = [*(group for group in groups if not group & odd), joined]
        members = [
            sorted({call for size in group for call in touched[size]}, key=lambda it: (-it.weight_us, str(it.gemm)))
            for group in groups
        ]
        ranked = sorted(
            zip(groups, members, strict=True),
            key=lambda pair: (-_is_odd(*pair), -program.weight_us(pair[1]), min(pair[0])),
        )
        return filter(None, (_padded(sorted(group, reverse=True), calls) for group, calls in ranked[:_MOST_PADDINGS]))

    def is_certain(self, option: Option) -> bool:
        return bool(_odd_sizes(option)) and _needs_alignment(option)

    def changes(self, program: Program, measured: Measured) -> Iterator[Change]:
        """The replays are in the program's own precision, so they miss what an odd size costs in the one tried."""
        found = list(super().changes(program, measured))
        yield from found
        trials = program.spec.trials
        if not (trials and any(trial.lowers_precision and trial.after for trial in trials.trials)):
            return
        advised = {gemm for change in found for gemm in change.gemms}
        for options in self._worth_a_look(program):
            option = next(filter(_is_aligned_in_16_bits, options), options[-1])
            if _odd_sizes(option) and advised.isdisjoint(call.gemm for call in option.variants):
                change = self._change(option, measured.saving({}), program, measured)
                yield replace(change, detail=f"{change.detail} {_AFTER_TRIALS}")

    def explain(self, option: Option, saving: Saving, program: Program) -> Change:
        growth = max(gemm.flop / call.gemm.flop for call, gemm in option.variants.items()) - 1
        why = "These GEMMs fill their tiles and waves better at the rounder size."
        if odd := _odd_sizes(option):
            lengths = some_of(map(str, odd))
            why = f"Rows of {lengths} elements are not multiples of 16 bytes"
            if saving.pairs or _needs_alignment(option):
                why += ", so these GEMMs get slow kernels."
            else:
                why += ", which costs little in FP32 but much in TF32 and bf16."
            if unshaped_us := _unshaped_us(program):
                why += f" Other GEMMs, whose shapes are not known, take {duration(unshaped_us)} and may gain too."
        price = f"{capitalised(fine_percent(growth))} more arithmetic, and extra outputs to ignore."
        return Change(
            self.key,
            option.action,
            why,
            price,
            "Pad the size in the model, not at each call.",
            cause="GEMMs with unaligned rows" if odd else "",
        )


class Align(GemmRemedy):
    key, usual_gain = "align", 0.7

    def variant(self, call: Called, program: Program) -> Gemm | None:
        gemm = call.gemm
        return None if padding.is_aligned(gemm) or padding.odd_sizes(gemm) else padding.realigned(gemm)

    def is_certain(self, option: Option) -> bool:
        return _needs_alignment(option)

    def explain(self, option: Option, saving: Saving, program: Program) -> Change:
        faults = (fault for call in option.variants for fault in padding.misalignments(call.gemm))
        why = "A pointer or leading dimension that is no multiple of 16 bytes, as a slice can have, gets slow kernels."
        how = "Copy the slice once, or start slices and rows at multiples of 16 bytes."
        return Change(self.key, f"align {some_of(faults)} to 16 bytes", why, how=how, cause="misaligned GEMMs")


def _needs_alignment(option: Option) -> bool:
    """cuBLAS's kernels for the CUDA cores are about as fast on unaligned rows."""
    return any(call.gemm.allows_tensor_cores for call in option.variants)


def _unshaped_us(program: Program) -> float:
    """A compiler's own GEMMs, such as XLA's, have the same sizes but no replay. 0 where they are a small part."""
    if not program.spec.traced:
        return 0
    rows = program.of_kind("gemm")
    time_us = float(rows["us"][rows["gemm"] == NO_GEMM].sum())
    return time_us if time_us >= _LEAST_UNSHAPED * program.step_us else 0


def _is_odd(sizes: set[int], called: Sequence[Called]) -> bool:
    return any(sizes & padding.odd_sizes(call.gemm) for call in called)


def _is_aligned_in_16_bits(option: Option) -> bool:
    new = (padding.sizes_of(gemm) - padding.sizes_of(call.gemm) for call, gemm in option.variants.items())
    return all(size % 8 == 0 for size in set().union(*new))


def _padded(sizes: Sequence[int], called: Sequence[Called]) -> list[Option]:
    step = {size: math.lcm(*(padding.step_of(call.gemm, size) for call in called)) for size in sizes}
    ladders = {size: padding.targets(size, step[size]) for size in sizes}
    options = []
    for place in range(max(map(len, ladders.values()))):
        new = {size: ladder[min(place, len(ladder) - 1)] for size, ladder in ladders.items() if ladder}
        variants = {call: variant for call in called if (variant := padding.with_sizes(call.gemm, new))}
        changes = [f"{size} to {target}" for size, target in new.items()]
        named = changes if len(changes) <= 4 else [*changes[:3], f"{len(changes) - 3} more sizes likewise"]
        options.append(Option(variants, f"pad {listed(named)}"))
    return options


def _odd_sizes(option: Option) -> list[int]:
    changed = (padding.odd_sizes(call.gemm) - padding.sizes_of(gemm) for call, gemm in option.variants.items())
    return sorted(set().union(*changed), reverse=True)
