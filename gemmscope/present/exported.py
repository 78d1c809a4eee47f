"""What a question hands to the exports: its timelines as slices, and its numbers for a comparison."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from gemmscope.core.base import Refusal
from gemmscope.core.drift import Drift
from gemmscope.core.kernel import KernelInfo

Role = Literal["point", "whole", "part"]
"""A whole is a program's step: where that is faster, no loss counts. Its parts only show where it changed."""


class Slice(NamedTuple):
    group: str
    """Which timeline, such as "Back to back"."""
    track: str
    name: str
    start_us: float
    end_us: float
    details: Mapping[str, object]


class Metric(NamedTuple):
    """One measured quantity. Two runs are compared where series, x and unit agree."""

    series: str
    x: float | str
    """A size on a curve, or a label."""
    unit: str
    samples: Sequence[float]
    higher_is_better: bool = True
    axis: str = "Size"
    """What x is, where it is a number."""
    drift: Drift = Drift()
    required: bool = True
    """Whether a run that lacks it has fallen short. Not so where the run itself decides what is measured."""
    full_name: str = ""
    """Tells apart quantities whose shortened labels agree."""
    role: Role = "point"


def kernel_details(kernel: KernelInfo) -> dict[str, object]:
    return {
        "grid": "×".join(map(str, kernel.grid)),
        "block": "×".join(map(str, kernel.block)),
        "registers per thread": kernel.registers,
        "shared memory per block": f"{kernel.shared_bytes:,} bytes",
        "tensor cores": str(kernel.tensor),
    }


@contextlib.contextmanager
def consistent(doing: str) -> Iterator[None]:
    """A file can pass validation and still contradict itself: a missing entry, or a number that cannot be used.

    Those errors become a Refusal. Any other kind is a bug of ours, and passes.
    """
    try:
        yield
    except Refusal:
        raise
    except (LookupError, StopIteration, ArithmeticError, ValueError) as error:
        absent = isinstance(error, LookupError | StopIteration)
        cause = "a result that it needs is missing" if absent else "a number in the run cannot be used"
        raise Refusal(f"cannot {doing}: {cause}. Unless the file was edited, this is a bug in gemmscope") from error
