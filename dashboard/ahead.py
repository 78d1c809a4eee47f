"""Compiling the kernels for the size slider's other positions, in a spare worker, before the slider gets there."""

import contextlib
import functools
import math
import threading

from dashboard.widgets import SLIDER_SIZES
from gemmscope.core.base import MeasurementError, Refusal
from gemmscope.core.conditions import Card
from gemmscope.core.gemm import Gemm
from gemmscope.core.stream import StreamSpec
from gemmscope.runner.worker import Worker

_USUAL_SIZE = 3072
_worker, _turn = Worker(), threading.Lock()


def compile_for(specs: tuple[StreamSpec, ...], card: Card) -> None:
    kinds = (stream.gemm.replace(m=1, n=1, k=1) for stream in specs if stream.work.entry.ours and stream.work.flop)
    _start(tuple(kinds), card)


@functools.cache
def _start(kinds: tuple[Gemm, ...], card: Card) -> None:
    sizes = sorted(SLIDER_SIZES, key=lambda size: abs(math.log(size / _USUAL_SIZE)))
    gemms = [kind.replace(m=size, n=size, k=size) for size in sizes for kind in kinds]

    def compile_all() -> None:
        # Whatever fails here fails again, with its message, if it is ever measured.
        with _turn, contextlib.suppress(Refusal, MeasurementError):
            _worker.call("compile_ahead", gemms, card)

    if gemms:
        threading.Thread(target=compile_all, name="compile-ahead", daemon=True).start()
