"""The distinct GEMMs of a program, from its trace or from a list of shapes."""

from typing import NamedTuple

from gemmscope.core.gemm import Gemm
from gemmscope.program.shapes import padding
from gemmscope.program.trace import gemms
from gemmscope.program.trace.spec import Trace

# Rough rates in FLOP and bytes per µs, only to choose what to replay of a log, which has no times.
_ROUGH_FLOP, _ROUGH_SLOW_FLOP, _ROUGH_BYTES, _ROUGH_LAUNCH_US = 4e8, 5e7, 2e6, 3


class Called(NamedTuple):
    """One distinct GEMM of the program."""

    gemm: Gemm
    calls: int
    traced_us: float | None = None
    """One execution in the trace. None for a log."""
    in_a_row: int = 1
    remarks: tuple[str, ...] = ()
    routine: str = ""
    """The library routine that it is a part of. Nobody can change such a GEMM."""
    spent_us: float | None = None
    """All its executions in the trace, the slow ones too."""

    @property
    def weight_us(self) -> float:
        """All its calls, in the trace or by a rough guess, which is never shown."""
        gemm = self.gemm
        slow = not padding.is_aligned(gemm) or (gemm.widths[0] >= 4 and not gemm.trades_accuracy)
        rough = max(gemm.flop / (_ROUGH_SLOW_FLOP if slow else _ROUGH_FLOP), gemm.moved_bytes / _ROUGH_BYTES)
        return self.calls * (rough + _ROUGH_LAUNCH_US if self.traced_us is None else self.traced_us)


def in_trace(trace: Trace) -> list[Called]:
    times = gemms.times(trace)
    return [
        Called(
            traced.gemm,
            traced.executions,
            max(time_us, 0.001),
            round(in_a_row),
            traced.remarks,
            traced.routine,
            total_us,
        )
        for traced, time_us, in_a_row, total_us in zip(
            trace.gemms, times["time_us"], times["in_a_row"], times["total_us"], strict=True
        )
    ]
