"""What every reader fills: equal shapes counted together, and what was skipped or changed on the way."""

import collections
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from pydantic import ValidationError

from gemmscope.core.base import Refusal, explain
from gemmscope.core.conditions import Method
from gemmscope.core.gemm import Gemm
from gemmscope.core.notation import known_entry
from gemmscope.core.registry import Kernel
from gemmscope.core.wording import counted, layer_name, printable, shortened
from gemmscope.program.shapes.spec import (
    LEFT_OUT,
    LONGEST_NAME,
    LONGEST_NOTE,
    MOST_CALLS,
    MOST_NOTES,
    MOST_SHAPES,
    SKIPPED,
    FileSource,
    PresetSource,
    Shape,
    ShapesSpec,
)

MOST_SKIPPED = 5000


class Skipped(NamedTuple):
    line: int
    """0 in a file that is not read by lines."""
    reason: str
    times: int = 1
    """In a log, how many calls from that line on had this reason."""

    def __str__(self) -> str:
        if not self.line:
            return f"{counted(self.times, 'call')}: {self.reason}"
        more = f" and {counted(self.times - 1, 'later call')}" if self.times > 1 else ""
        return f"line {self.line}{more}: {self.reason}"


class Understood(NamedTuple):
    kind: str
    shapes: tuple[Shape, ...]
    skipped: tuple[Skipped, ...]
    notes: tuple[str, ...]
    bias_is_optional: bool = False
    """For a model's layers, which are no recorded calls: a kernel that takes no bias gets the bare products."""

    @property
    def summary(self) -> str:
        calls = counted(sum(shape.count for shape in self.shapes), "call")
        return f"Read as {self.kind}: {counted(len(self.shapes), 'distinct shape')} in {calls}"

    def on(self, kernel: Kernel) -> "Understood":
        """The same calls in another kernel, without those that it lacks."""
        if kernel == "cublas":
            return self
        entry = known_entry(kernel)
        shapes: dict[Gemm, Shape] = {}
        bare = self.bias_is_optional and "epilogue" not in entry.keys
        for shape in self.shapes:
            if gemm := shape.gemm.on(kernel, dtype=shape.gemm.precision, **{"epilogue": "none"} if bare else {}):
                earlier = shapes[gemm].count if gemm in shapes else 0
                shapes[gemm] = shape.model_copy(update={"gemm": gemm, "count": earlier + shape.count})
        lost = sum(shape.count for shape in self.shapes) - sum(shape.count for shape in shapes.values())
        if not shapes:
            raise Refusal(f"{kernel} lacks the precision or a setting of every one of these GEMMs")
        notes = [f"{LEFT_OUT} {counted(lost, 'call')} whose precision or settings {kernel} lacks"] if lost else []
        if bare and any(shape.gemm.epilogue != "none" for shape in self.shapes):
            notes.append(f"The layers' biases are left out, since {kernel} takes none")
        return self._replace(shapes=tuple(shapes.values()), notes=(*notes, *self.notes)[:MOST_NOTES])

    def spec(self, source: FileSource | PresetSource, method: Method) -> ShapesSpec:
        return ShapesSpec(source=source, method=method, notes=self.notes, shapes=self.shapes)


class Tally:
    def __init__(self, unit: str = "row") -> None:
        self._unit = unit
        self._counts: dict[Gemm, int] = {}
        self._names: dict[Gemm, dict[str, None]] = collections.defaultdict(dict)
        self._skipped: dict[object, Skipped] = {}
        self._notes: collections.Counter[str] = collections.Counter()

    def add(self, gemm: Gemm, count: int = 1, name: str = "", remarks: Iterable[str] = (), rows: int = 1) -> None:
        """`remarks` say what was assumed or changed for this call, or these `rows`."""
        for remark in remarks:
            self._notes[remark] += rows
        self._counts[gemm] = total = self._counts.get(gemm, 0) + count
        if len(self._counts) > MOST_SHAPES:
            raise Refusal(f"it holds more than {MOST_SHAPES:,} distinct shapes, which is the limit: split it")
        if total > MOST_CALLS:
            raise Refusal(f"the counts of {gemm} add up to more than {MOST_CALLS:.0e}, which is the limit")
        # More names than this never fit.
        if name and len(names := self._names[gemm]) < LONGEST_NAME // 3:
            names[printable(layer_name(name, LONGEST_NAME))] = None

    def skip(self, line: int, reason: str) -> None:
        """A log repeats itself, so its calls are listed once for each reason. A table's rows are all listed."""
        key = line if self._unit == "row" else reason
        earlier = self._skipped.get(key)
        self._skipped[key] = earlier._replace(times=earlier.times + 1) if earlier else Skipped(line, reason)
        if len(self._skipped) > MOST_SKIPPED:
            first = next(iter(self._skipped.values()))
            raise Refusal(f"more than {MOST_SKIPPED:,} of its {self._unit}s cannot be read, the first at {first}")

    def understood(self, kind: str, *remarks: str) -> Understood:
        skipped = tuple(self._skipped.values())
        if not self._counts:
            reasons = f" ({'; '.join(map(str, skipped[:3]))})" if skipped else ""
            raise Refusal(f"it is {kind} with no GEMM that can be measured{reasons}")
        shapes = tuple(
            Shape(gemm=gemm, count=count, name=shortened(", ".join(self._names[gemm]), LONGEST_NAME))
            for gemm, count in self._counts.items()
        )
        notes = [f"{SKIPPED} {counted(sum(skip.times for skip in skipped), self._unit)}"] if skipped else []
        notes += [f"{remark} ({counted(times, self._unit)})" for remark, times in self._notes.most_common()]
        kept = [shortened(printable(note), LONGEST_NOTE) for note in (*notes, *remarks)][:MOST_NOTES]
        return Understood(kind, shapes, skipped, tuple(kept))


def gemm_of(fields: Mapping[str, Any], *, column_major: bool) -> Gemm:
    """The row-major GEMM for fields named as Gemm's. Raises Refusal, in the terms that they were given in."""
    for name in ("m", "n", "k", "batch"):
        if fields.get(name, 1) < 1:
            raise Refusal(f"{name} is {fields[name]}, and must be at least 1")
    given = {"kernel": "cublas", **fields}
    if column_major:
        # The same memory, read by rows, holds Cᵀ = op(B)ᵀ op(A)ᵀ.
        swapped = {"m": "n", "n": "m", "lda": "ldb", "ldb": "lda", "offset": "offsetb", "offsetb": "offset"}
        given = {swapped.get(name, name): value for name, value in given.items()}
        if "layout" in given:
            given["layout"] = given["layout"][::-1]
        if given.get("broadcast") in ("a", "b"):
            given["broadcast"] = "b" if given["broadcast"] == "a" else "a"
    try:
        gemm = Gemm.model_validate(given)
    except ValidationError as error:
        raise Refusal(("in row-major terms, " if column_major else "") + explain(error)) from None
    rows = zip(("lda", "ldb", "ldc"), gemm.storage, strict=True)
    return gemm.model_copy(update={name: None for name, (_, columns, stride) in rows if stride == columns})
