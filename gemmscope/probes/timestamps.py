"""From the timestamps that a probe's warps leave to clocks."""

from collections.abc import Sequence

import numpy as np

from gemmscope.core.base import MeasurementError

STAMP = np.dtype(
    [(name, np.int64) for name in ("start_clock", "end_clock", "start_ns", "end_ns")]
    + [("sm", np.uint16), ("met", np.uint16), ("result", np.uint32)]
)


def span(kernels: Sequence[np.ndarray]) -> tuple[float, float]:
    """Clocks from an SM's first start to its last end, and the MHz that it ran at, over the SMs.

    Each kernel's timestamps are [block, warp]. Only an SM that held one block of each, at the same time, counts.
    """
    homes = [timestamps["sm"][:, 0] for timestamps in kernels]
    sms = int(max(home.max() for home in homes)) + 1
    fair = np.logical_and.reduce([np.bincount(home, minlength=sms) == 1 for home in homes])
    blocks = [
        timestamps[fair[home]][np.argsort(home[fair[home]])] for timestamps, home in zip(kernels, homes, strict=True)
    ]
    warps = np.hstack(blocks)
    warps = warps[warps["met"].all(axis=1)]
    if not len(warps):
        raise MeasurementError("no SM held exactly one block of each probe at the same time")
    clocks, ns = (warps[f"end_{unit}"].max(axis=1) - warps[f"start_{unit}"].min(axis=1) for unit in ("clock", "ns"))
    return float(np.median(clocks)), 1000 * float(clocks.sum() / max(1, ns.sum()))
