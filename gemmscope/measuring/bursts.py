"""The launches that make one sample of a GEMM, with its operands in L2 or not."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from gemmscope.core.gemm import Gemm
from gemmscope.gpu.current import current
from gemmscope.gpu.protocol import Launch, Span, Step, Stream
from gemmscope.work.protocol import Product, Work
from gemmscope.work.ready import Checked

BURST_US = 4000
_MOST_PER_BURST = 128
# L2 does not always evict its oldest line, so a rotation passes this many times its size.
_ROTATED_L2S = 3
_MOST_COPIES = 48
# Operands beyond this many times L2 take the same time wherever they lie.
_PLACED_L2S = 2


class Burst(NamedTuple):
    versions: Sequence[Sequence[Step]]
    """Rounds take these in turn. The last step is the timed one."""
    launches: int
    evicts: bool = False

    def per_launch_us(self, spans: Sequence[Span]) -> float:
        return round((spans[-1].end - spans[-1].start) / self.launches, 4)


def l2_matters(gemm: Gemm) -> bool:
    return gemm.moved_bytes < _ROTATED_L2S * current().card.l2_bytes


def warm(ready: Checked, placements: int, burst_us: float = BURST_US) -> Burst:
    """On the same operands again and again. Where they lie in memory changes the time, so each round has its own."""
    gpu = current()
    launches = _launches(ready, burst_us)
    if sum(gemm_of(ready).operand_bytes) > _PLACED_L2S * gpu.card.l2_bytes:
        return Burst([[ready.step(gpu.stream(0), launches)]], launches)
    places = [ready.work, *product_of(ready).relocated(placements - 1)]
    # The first launch, which is not timed, brings the operands into L2.
    versions = [[Step(gpu.stream(0), work.launch, count) for count in (1, launches)] for work in places]
    return Burst(versions, launches)


def cold(ready: Checked, evict: Launch, burst_us: float = BURST_US) -> Burst:
    """On copies of the operands in rotation, as a model meets its layers' weights: each has left L2 before its turn."""
    gpu, gemm = current(), gemm_of(ready)
    if not l2_matters(gemm):
        return warm(ready, 1, burst_us)
    needed = math.ceil(_ROTATED_L2S * gpu.card.l2_bytes / gemm.moved_bytes)
    launches = _launches(ready, burst_us)
    if needed > _MOST_COPIES:
        # So few copies would stay in L2. It is emptied first, and each is used once.
        launches = min(launches, _MOST_COPIES)
        rotation = Step(gpu.stream(0), _rotating(product_of(ready).relocated(launches)), launches)
        return Burst([[Step(gpu.stream(0), evict), ready.step(gpu.stream(0)), rotation]], launches, evicts=True)
    launch = _rotating([ready.work, *product_of(ready).relocated(needed - 1)])
    launches = max(launches - launches % needed, min(needed, launches))
    return Burst([[Step(gpu.stream(0), evict), *(Step(gpu.stream(0), launch, n) for n in (1, launches))]], launches)


def gemm_of(ready: Checked) -> Gemm:
    assert isinstance(ready.spec, Gemm)
    return ready.spec


def product_of(ready: Checked) -> Product:
    assert isinstance(ready.work, Product)
    return ready.work


def _launches(ready: Checked, burst_us: float) -> int:
    return max(1, min(int(burst_us / ready.rough_us), _MOST_PER_BURST, ready.most_queued))


def _rotating(copies: Sequence[Work]) -> Launch:
    turns = itertools.cycle(copies)

    def launch(stream: Stream) -> None:
        next(turns).launch(stream)

    return launch
