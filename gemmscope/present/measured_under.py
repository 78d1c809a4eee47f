"""The last columns of a CSV, which say under which conditions each row was measured."""

from collections.abc import Sequence

import pandas as pd

from gemmscope.core import stats
from gemmscope.core.conditions import Method
from gemmscope.core.kernel import Load, Timing
from gemmscope.present.tables import Column

LOAD_COLUMNS = [
    Column("clock_mhz", "Clock (MHz)", "%.0f"),
    Column("power_w", "Power (W)", "%.0f"),
    Column("pj_per_flop", "pJ/FLOP"),
]


def of_method(method: Method) -> dict[str, str]:
    return {"pace": method.pace, "l2": method.l2, "inputs": method.fill}


def of_timings(timings: Sequence[Timing], method: Method) -> pd.DataFrame:
    """The same columns for every run, so that files can be joined. What was not measured is empty."""
    frame = pd.DataFrame(of_method(method) | _measured(timing) for timing in timings)
    return frame.astype({"other_l2_time_us": float, "clock_mhz": "Int64", "power_w": float, "pj_per_flop": float})


def other_l2_column(method: Method) -> Column:
    return Column("other_l2_time_us", "Cold L2 (µs)" if method.l2 == "warm" else "Warm L2 (µs)")


def _measured(timing: Timing) -> dict[str, float | None]:
    load, tflops = timing.load or Load(), stats.tflops(timing.gemm, stats.median(timing.samples_us))
    return {
        "other_l2_time_us": round(stats.median(timing.other_l2_us), 3) if timing.other_l2_us else None,
        "clock_mhz": load.clock_mhz,
        "power_w": round(load.power_w, 1) if load.power_w else None,
        # Watts over TFLOP/s are picojoules per FLOP.
        "pj_per_flop": float(f"{load.power_w / tflops:.3g}") if load.power_w else None,
    }
