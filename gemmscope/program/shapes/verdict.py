"""The user's shapes ranked by count × time, with what bounds each and what padding saves."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from gemmscope.core import roofline, stats
from gemmscope.core.conditions import Card
from gemmscope.core.gemm import Gemm
from gemmscope.core.kernel import Timing
from gemmscope.core.peaks import peak_tflops
from gemmscope.core.wording import counted, dtype_label, duration, fine_percent, percent, shortened, with_method
from gemmscope.present.throughput import rate, rate_with_limit
from gemmscope.program.shapes import padding
from gemmscope.program.shapes.spec import SKIPPED, FileSource, Shape, ShapesRun


class Ranked(NamedTuple):
    shape: Shape
    timing: Timing
    padded: tuple[Timing, ...]
    time_us: float
    advice: padding.Padding | None
    column_major: bool = False
    """The user wrote the shape in cuBLAS's own terms."""

    @property
    def change(self) -> str:
        """What to pad, by the user's letters. Empty without advice."""
        if not self.advice:
            return ""
        return padding.change(self.shape.gemm, self.advice.padded.gemm, column_major=self.column_major)

    @property
    def total_us(self) -> float:
        return self.shape.count * self.time_us

    @property
    def saved_us(self) -> float:
        """Over all its calls."""
        return self.shape.count * self.advice.saved_us if self.advice else 0.0


def rank(run: ShapesRun) -> list[Ranked]:
    shapes, card = {shape.gemm: shape for shape in run.spec.shapes}, run.conditions.card
    rows = [
        Ranked(
            shapes[result.timing.gemm],
            result.timing,
            result.padded,
            stats.median(result.timing.samples_us),
            padding.advise(result.timing, result.padded, card),
            isinstance(run.spec.source, FileSource) and run.spec.source.column_major,
        )
        for result in run.results
    ]
    return sorted(_agreed(rows, card), key=lambda row: -row.total_us)


def _agreed(rows: Sequence[Ranked], card: Card) -> list[Ranked]:
    """A size of a model is padded once for all its GEMMs, so each size gets the largest padding advised for it."""
    targets: dict[int, int] = {}
    for row in rows:
        for size, target in _padded_sizes(row.shape.gemm, row.advice.padded.gemm) if row.advice else ():
            targets[size] = max(target, targets.get(size, 0))

    def agreed(row: Ranked) -> Ranked:
        fitting = [
            timing
            for timing in row.padded
            if all(targets.get(size) == target for size, target in _padded_sizes(row.shape.gemm, timing.gemm))
        ]
        return row._replace(advice=padding.advise(row.timing, row.padded, card, among=fitting) or row.advice)

    return [agreed(row) if row.advice else row for row in rows]


def _padded_sizes(gemm: Gemm, padded: Gemm) -> list[tuple[int, int]]:
    return [(old, new) for old, new in ((gemm.m, padded.m), (gemm.n, padded.n), (gemm.k, padded.k)) if old != new]


def cliffs(rows: Sequence[Ranked]) -> list[Ranked]:
    """The shapes that padding speeds up, the largest saving first."""
    return sorted((row for row in rows if row.advice), key=lambda row: -row.saved_us)


def share_of_peak(card: Card, timing: Timing) -> float | None:
    peak = _peak(card, timing)
    return rate(timing) / peak if peak else None


def limit(card: Card, timing: Timing) -> roofline.Limit:
    return roofline.limit(card, timing, _peak(card, timing))


def bound(card: Card, timing: Timing) -> Literal["arithmetic", "memory", "unknown"]:
    return limit(card, timing).bound


def described(gemm: Gemm) -> str:
    """Such as `bf16 8192×50257×768 NN batch=2`."""
    options = [option.removeprefix("layout=") for option in gemm.options if option != f"mode={dtype_label(gemm)}"]
    return " ".join([dtype_label(gemm), gemm.size_label, *options])


def verdict(run: ShapesRun) -> str:
    rows, card = rank(run), run.conditions.card
    top, total_us = rows[0], sum(row.total_us for row in rows)
    speed = rate_with_limit(top.timing, limit(card, top.timing))
    asked = len(run.spec.shapes)
    if asked == 1:
        calls = f" in {top.shape.count:,} calls" if top.shape.count > 1 else ""
        text = f"{_title(top.shape)} takes {duration(total_us)}{calls}, at {speed}."
    else:
        among = counted(asked, "shape") if len(rows) == asked else f"{len(rows):,} of {asked:,} shapes"
        share = f"{percent(top.total_us / total_us)} of the {duration(total_us)} that {among} take"
        text = f"{_title(top.shape)} takes the most time: {share}, at {speed}."
    partial = " That is not all of the input." if run.spec.omissions else ""
    return with_method(f"{text}{partial} {padding_verdict(rows, unnamed=top)}", run.spec.method)


def left_out(run: ShapesRun) -> list[str]:
    """What the shares do not cover: rows that were not read, and shapes that got no result."""
    found = [f"{note} of {run.spec.source}" if note.startswith(SKIPPED) else note for note in run.spec.omissions]
    measured = {result.timing.gemm for result in run.results}
    missing = sorted((shape for shape in run.spec.shapes if shape.gemm not in measured), key=_flop, reverse=True)
    if missing and run.complete:
        share = percent(sum(map(_flop, missing)) / sum(map(_flop, run.spec.shapes)))
        why = next((f": {failure.message}" for failure in run.failures if failure.subject == str(missing[0].gemm)), "")
        which = f"{counted(len(missing), 'shape')} with {share} of the FLOP"
        found.append(
            f"No result for {which}, {'above all ' if missing[1:] else ''}{_title(missing[0])}{shortened(why, 160)}"
        )
    return [*found, "The total and the shares cover only what was measured"] if found else []


def _flop(shape: Shape) -> int:
    return shape.count * shape.gemm.flop


def padding_verdict(rows: Sequence[Ranked], unnamed: Ranked | None = None) -> str:
    """`unnamed` is a shape that the sentence before has named."""
    found, total_us = cliffs(rows), sum(row.total_us for row in rows)
    if not found or not (advice := found[0].advice):
        if any(row.padded for row in rows):
            return f"No padding that was tried gains {padding.LEAST_GAIN - 1:.0%} or more."
        untried = any(padding.neighbours(row.shape.gemm) for row in rows)
        return "No padded size could be measured." if untried else "Nothing needs padding."
    first = found[0]
    subject = "it" if first is unnamed else _title(first.shape)
    saving = f"{duration(first.saved_us)} ({fine_percent(first.saved_us / total_us)} of all)"
    cause = "alignment to 16 bytes" if advice.cause == "alignment" else advice.cause
    text = f"Padding {first.change} makes {subject} {advice.gain} as fast and saves {saving}; the cause is {cause}."
    if len(found) > 1:
        saved = fine_percent(sum(row.saved_us for row in found) / total_us)
        text += f" Padding the {len(found):,} shapes that gain saves {saved}."
    return text


def _title(shape: Shape) -> str:
    return f"{shape.name} ({described(shape.gemm)})" if shape.name else described(shape.gemm)


def _peak(card: Card, timing: Timing) -> float | None:
    """Of the fastest unit that the precision allows, so that a shape which misses the tensor cores stands out."""
    gemm, seen = timing.gemm, timing.tensor.answer == "yes"
    tensor_peak = peak_tflops(card, gemm, tensor=True) if seen or gemm.allows_tensor_cores else None
    return tensor_peak or (None if seen else peak_tflops(card, gemm, tensor=False))
