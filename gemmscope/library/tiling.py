"""How a block covers its tile of C."""

from dataclasses import dataclass
from typing import Literal

_BAND_ROWS = 2048
_MOST_TMA_STAGES = 12

Cuts = tuple[Literal["split", "stream"], ...]


@dataclass(frozen=True)
class Tiling:
    m: int
    n: int
    k: int
    warps_m: int
    warps_n: int
    """The grid of warps that multiply; a kernel that uses TMA has a producer warpgroup besides."""
    stages: int
    """K tiles in shared memory."""
    registers: int
    """The most that a thread may have at launch."""
    rate: int
    """Rough FLOP per clock of one Hopper SM. It only weighs one tiling against another."""
    cluster: int = 1
    """Blocks of a cluster along M, which share their tile of B."""
    lone_rate: int | None = None
    """The rate of a block that has no other on its SM, where that is much lower."""
    cluster_n: int = 1
    """Blocks of a cluster along N, which share their tile of A."""
    cuts: Cuts = ("split",)
    """Which of split-K and stream-K it is built for."""
    tma_source: str = ""
    """A file of its own, which loads through TMA and so needs Hopper."""

    @property
    def cluster_blocks(self) -> int:
        return self.cluster * self.cluster_n

    @property
    def band(self) -> int:
        """Rows of clusters that are taken column by column; `locate_tile` in kernels/common/problem.cuh says why."""
        return _BAND_ROWS // (self.m * self.cluster)


def warpgroup_tiling(m: int, n: int, cluster: int = 1, cluster_n: int = 1, cuts: Cuts = (), k: int = 64) -> Tiling:
    """A warpgroup for each 64 rows, or each 128 of the highest tiles. The registers are an even share of the SM's."""
    warps, registers = {64: (4, 255), 128: (8, 168), 192: (12, 128), 256: (8, 168)}[m]
    return Tiling(
        m=m, n=n, k=k, warps_m=warps, warps_n=1, stages=_MOST_TMA_STAGES, registers=registers, rate=4000,
        cluster=cluster, cluster_n=cluster_n, cuts=cuts,
    )  # fmt: skip
