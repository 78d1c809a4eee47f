"""How fast is each kernel against problem size?"""

import itertools
import re
from collections.abc import Sequence
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from gemmscope.core.base import Refusal
from gemmscope.core.conditions import Method
from gemmscope.core.gemm import MAX_DIMENSION, Dimension, Gemm
from gemmscope.core.kernel import Timing
from gemmscope.core.run import Run, Spec

DEFAULT_SIZES = "128..8192"

MOST_SIZES = 256
MOST_SERIES = 12

_THOUSANDS = "[1-9][0-9]{0,2}(,[0-9]{3})+"

Axis = Literal["square", "m", "n", "k"]


class SweepSpec(Spec):
    series: Annotated[tuple[Gemm, ...], Field(min_length=1, max_length=MOST_SERIES)]
    """Each gives the dimensions that stay fixed."""
    axis: Axis = "square"
    sizes: Annotated[tuple[Dimension, ...], Field(min_length=1, max_length=MOST_SIZES)]
    method: Method = Method()

    @classmethod
    def parse(cls, series: Sequence[str], sizes: str, axis: str, method: Method) -> Self:
        fields = {"series": tuple(map(parse_series, series)), "sizes": parse_sizes(sizes), "axis": axis.lower()}
        return cls.model_validate(fields | {"method": method})

    @model_validator(mode="after")
    def _check_series(self) -> Self:
        if self.axis == "square" and any(not gemm.m == gemm.n == gemm.k for gemm in self.series):
            raise ValueError("a square sweep varies M, N and K together: to hold two of them, choose the one to vary")
        # A leading dimension must hold at the largest size too.
        if len(set(self.gemms_at(max(self.sizes)))) < len(self.series):
            raise ValueError("two of the series are the same GEMM")
        return self

    def gemms_at(self, size: int) -> tuple[Gemm, ...]:
        varied = dict.fromkeys("mnk" if self.axis == "square" else self.axis, size)
        return tuple(gemm.replace(**varied) for gemm in self.series)

    def size_of(self, gemm: Gemm) -> int:
        return getattr(gemm, "m" if self.axis == "square" else self.axis)

    def arguments(self) -> list[str]:
        if self.axis == "square":
            # Without its size a series reads back as 4096, which a leading dimension may be too short for.
            series = [
                str(gemm) if gemm.lda or gemm.ldb or gemm.ldc else ":".join([gemm.kernel, gemm.dtype, *gemm.options])
                for gemm in self.series
            ]
        else:
            series = [*map(str, self.series), "--axis", self.axis]
        return [*series, "--sizes", format_sizes(self.sizes), *self.method.arguments()]


class SweepRun(Run[SweepSpec, Timing]):
    experiment: Literal["sweep"] = "sweep"


def parse_series(notation: str, fixed: str = "4096") -> Gemm:
    """A GEMM whose size may be left out, as in `cublas:f32:mode=tf32`."""
    parts = notation.split(":")
    if len(parts) == 2 or (len(parts) > 2 and "=" in parts[2]):
        parts.insert(2, fixed)
    return Gemm.parse(":".join(parts))


def parse_sizes(text: str) -> tuple[int, ...]:
    """Sizes from a list such as `1, 100, 256..8192, 4000..4200+8`. A range without a step doubles."""
    sizes: set[int] = set()
    for item in re.split("[,;]", _without_thousands_separators(text.strip(" ,;"))):
        match = re.fullmatch(r"\s*([0-9]{1,10})\s*(?:\.\.\s*([0-9]{1,10})\s*(?:\+\s*([0-9]{1,10})\s*)?)?", item)
        if not match:
            raise Refusal(f"the sizes hold {item.strip()!r:.40}, which is not SIZE, FIRST..LAST or FIRST..LAST+STEP")
        if re.fullmatch("0[0-9]+", match[1]):
            raise Refusal(f"the size {match[1]} starts with 0: write sizes without thousands separators")
        first, last = int(match[1]), int(match[2] or match[1])
        if match[3] and not int(match[3]):
            raise Refusal(f"the step of {item.strip()} must be at least 1")
        if not 1 <= first <= last <= MAX_DIMENSION:
            raise Refusal(f"the sizes {item.strip()} must rise, within 1 to {MAX_DIMENSION:,}")
        doubling = [first << shift for shift in range((last // first).bit_length())]
        sizes.update((range(first, last + 1, int(match[3])) if match[3] else doubling)[: MOST_SIZES + 1])
        if len(sizes) > MOST_SIZES:
            raise Refusal(f"a sweep takes at most {MOST_SIZES} sizes")
    return tuple(sorted(sizes))


def _without_thousands_separators(text: str) -> str:
    """A comma between digits parts two sizes in `64,128`, and none in `8,192, 16,384`. In doubt it is refused."""
    joined = re.findall("(?<![0-9])[0-9]+(?:,[0-9]+)+", text)
    doubtful = [run for run in joined if _may_hold_thousands(run)]
    if not doubtful:
        return text
    numbers = re.findall("(?<![+0-9])[0-9]{1,10}", text)
    padded = any(number.startswith("0") for number in numbers)
    reads_as_list = not padded and all(int(low) < int(high) for low, high in itertools.pairwise(numbers))
    if all(re.fullmatch(_THOUSANDS, run) for run in joined) and not reads_as_list and (padded or joined != [text]):
        return re.sub("(?<=[0-9]),(?=[0-9])", "", text)
    if reads_as_list and all(run.count(",") > 1 for run in doubtful):
        return text
    raise Refusal(
        f"{doubtful[0]:.40} may hold thousands separators or part several sizes: "
        "write each size without commas, and a space after each comma between sizes"
    )


def _may_hold_thousands(run: str) -> bool:
    """Not so where it starts with two powers of two, one of 64 or more, or two sizes that lie close together."""
    if not re.fullmatch(f"{_THOUSANDS}(,[1-9][0-9]?,[0-9]{{3}}(,[0-9]{{3}})*)*", run):
        return False
    first, second = run.split(",")[:2]
    low, high = int(first), int(second)
    usual_start = low.bit_count() == 1 and (low >= 64 or high.bit_count() == 1)
    return second.startswith("0") or not (usual_start or low < high <= 4 * low)


def format_sizes(sizes: Sequence[int]) -> str:
    steps = {after - before for before, after in itertools.pairwise(sizes)}
    if len(sizes) > 2 and all(after == 2 * before for before, after in itertools.pairwise(sizes)):
        return f"{sizes[0]}..{sizes[-1]}"
    if len(sizes) > 2 and len(steps) == 1:
        return f"{sizes[0]}..{sizes[-1]}+{steps.pop()}"
    listed = ",".join(map(str, sizes))
    return listed.replace(",", ", ") if _may_hold_thousands(listed) else listed
