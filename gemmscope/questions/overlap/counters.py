"""What the sampled counters say about streams."""

import numpy as np

from gemmscope.core.kernel import TensorUse, tensor_use_of
from gemmscope.core.stream import Track
from gemmscope.core.wording import listed
from gemmscope.questions.overlap.spec import STREAM_NAMES, Counters, OverlapResult
from gemmscope.questions.overlap.verdict import span_us

TRACK_NAMES: dict[Track, str] = {
    "tensor": "tensor pipe",
    "fp32": "FP32 pipe",
    "fp64": "FP64 pipe",
    "issue": "issue slots",
}
# The tensor pipe also runs HFMA2.MMA, an FP16 multiply-add with which compilers even clear registers, and a tiny
# GEMM barely stirs the pipe. So only a clear reading decides, and never against the SASS.
_CLEARLY_IDLE_PERCENT, _CLEARLY_ACTIVE_PERCENT = 0.1, 5


def tensor_use(peak_percent: float, known: TensorUse) -> TensorUse:
    """From the tensor pipe's highest sample, or else what was known without it."""
    if _CLEARLY_IDLE_PERCENT <= peak_percent < _CLEARLY_ACTIVE_PERCENT:
        return known
    counted = TensorUse(answer="no" if peak_percent < _CLEARLY_IDLE_PERCENT else "yes", evidence="counters")
    return known if known.evidence == "machine code" and known.answer != counted.answer else counted


def mean_percent(counters: Counters, track: Track) -> float:
    """Over the run. The first and last samples reach into idle time, which adds to no count."""
    return float(np.diff(counters.edges_us) @ counters.percent[track]) / span_us(counters.bars)


def verdict(result: OverlapResult) -> str:
    """For a result with counters."""
    counters = result.counters
    assert counters
    streams: dict[str, list[str]] = {}
    for name, stream, peak in zip(STREAM_NAMES, result.streams, counters.tensor_alone, strict=False):
        streams.setdefault(str(tensor_use(peak, tensor_use_of(stream.kernels))), []).append(name)
    uses = "; ".join(f"{listed(names)} {use}" for use, names in streams.items())
    tracks = [track for track in TRACK_NAMES if track in counters.percent]
    means = listed(f"{TRACK_NAMES[track]} {mean_percent(counters, track):.0f}%" for track in tracks)
    return f"Tensor cores: {uses}. Mean activity together: {means}."
