"""Launches once what the Math modes page launches: every precision under every toggle, at the page's size.

A spin kernel marks the start of each GEMM.
"""

import sys

import cupy

from gemmscope.core.base import Refusal
from gemmscope.core.gemm import COMPUTE_TYPES, Gemm
from gemmscope.gpu import timer
from gemmscope.questions.modes.spec import ModesSpec
from gemmscope.work.ready import prepare

for dtype in COMPUTE_TYPES:
    plain = Gemm.parse(f"cublas:{dtype}:4096")
    # It holds the operands that the variants share.
    default = prepare(plain, 0)
    for gemm in ModesSpec(gemm=plain).variants():
        timer.spin(1)(cupy.cuda.Stream.null)
        try:
            prepare(gemm, 0).launch(cupy.cuda.Stream.null)
        except Refusal as refusal:
            print(f"{gemm}: {refusal}"[:100], file=sys.stderr)
        cupy.cuda.Device().synchronize()
