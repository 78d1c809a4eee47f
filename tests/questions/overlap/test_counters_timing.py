"""The counters see the whole GPU, so these need it to themselves."""

import pytest

from gemmscope.core.base import Refusal
from gemmscope.questions.overlap.counters import mean_percent
from gemmscope.questions.overlap.spec import StreamSpec

pytestmark = [pytest.mark.gpu(at_least=(8, 0)), pytest.mark.alone]
DENIALS = ("INSUFFICIENT_PRIVILEGES", "NOT_SUPPORTED", "chip cannot sample", "libcupti is too old")


@pytest.mark.parametrize("size", ["512:repeat=50", "2048"])
def test_counters_tell_a_tensor_stream_from_a_simt_stream(size):
    from gemmscope.questions.overlap import sampling

    try:
        counters = sampling.measure([StreamSpec.parse(f"cublas:{dtype}:{size}") for dtype in ("f16", "f32")])
    except Refusal as refusal:
        if not any(denial in str(refusal) for denial in DENIALS):
            raise
        pytest.skip(f"no counters: {refusal}")
    assert counters.tensor_alone[0] > 0.1 > counters.tensor_alone[1]
    assert counters.edges_us[0] <= 0 < max(bar.end for bar in counters.bars) <= counters.edges_us[-1]
    assert 0 < mean_percent(counters, "tensor") < mean_percent(counters, "issue") < 100
    # The samples lie on the kernels' clock: the tensor pipe rests once the tensor stream has ended.
    ended = max(bar.end for bar in counters.bars if bar.stream == 0)
    samples = zip(counters.edges_us, counters.percent["tensor"], strict=False)
    assert not any(value > 0.5 for start, value in samples if start > ended + 5)
