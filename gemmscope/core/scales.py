"""Where FP8's scale factors lie in memory. They are FP32, in the layouts that cuBLASLt asks for."""

import math
from typing import Literal, NamedTuple

Scaling = Literal["none", "tensor", "row", "block"]
BLOCK = 128
# cuBLAS scales by block only a multiple of this many rows.
BLOCK_SCALED_ROWS = 4


class ScaleLayout(NamedTuple):
    """The factors of one A or B. A line is a row of A or a column of B.

    An element's factor is at `line // lines_per_factor * line_step + k // BLOCK * k_step`.
    """

    size: int
    lines_per_factor: int = 1
    line_step: int = 0
    k_step: int = 0


def scale_layouts(scaling: Scaling, m: int, n: int, k: int) -> tuple[ScaleLayout, ScaleLayout]:
    """Of A and B. By block, A's are M-major and B's are K-major, each padded to 16 bytes along that side."""
    if scaling == "block":
        k_blocks = math.ceil(k / BLOCK)
        a_step, b_step = (4 * math.ceil(count / 4) for count in (m, k_blocks))
        return ScaleLayout(k_blocks * a_step, 1, 1, a_step), ScaleLayout(
            math.ceil(n / BLOCK) * b_step, BLOCK, b_step, 1
        )
    if scaling == "row":
        return ScaleLayout(m, line_step=1), ScaleLayout(n, line_step=1)
    return ScaleLayout(1), ScaleLayout(1)
