import numpy as np
import pandas as pd

from gemmscope.program import annotating
from gemmscope.program.trace.spec import Origin


def test_a_step_in_which_one_kernel_changed_keeps_the_modules_of_the_others():
    """As in decoding, where attention takes another kernel once the cache has grown."""
    names = ["gemm", "attention", "gemm", "gemm", "long_attention", "combine", "gemm"]
    rows = pd.DataFrame({"name": names, "launched_ns": range(1, 8), "start_ns": range(1, 8)})
    seen = [Origin("aten::mm", module="q_proj"), Origin("aten::sdpa"), Origin("aten::mm", module="o_proj")]
    origins = np.fromiter([*seen, *[None] * 4], object)
    spread = annotating._spread(rows, "launched_ns", "name", [], origins, np.array([0, 4, 8]), [0])
    assert [origin and origin.module for origin in spread[3:]] == ["q_proj", None, None, "o_proj"]
