"""The sizes of a grouped GEMM's groups, as a router might deal tokens to experts."""

import functools
import itertools
import math
import random
from statistics import NormalDist

MOST_GROUPS = 1024
USUAL_SKEW, MOST_SKEW = 0.5, 4


@functools.lru_cache(maxsize=256)
def group_sizes(rows: int, groups: int, skew: float) -> tuple[int, ...]:
    """Log-normal shares of the rows, whose logarithms have the standard deviation `skew`, in a seeded order.

    The shares are quantiles and not draws, so that the same skew is always as uneven.
    """
    shares = [math.exp(skew * NormalDist().inv_cdf((rank + 0.5) / groups)) for rank in range(groups)]
    # Of Python's generator, only random() is promised to stay the same from one version to the next.
    seeded = random.Random(groups)
    reached = list(itertools.accumulate(sorted(shares, key=lambda _: seeded.random())))
    ends = [math.floor(rows * share / reached[-1] + 0.5) for share in reached]
    return tuple(end - start for start, end in itertools.pairwise([0, *ends]))
