"""Released functions whose successors take other arguments. Only the table in _moved.py leads here."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from gemmscope.model.conditions import Method
from gemmscope.model.gemm import Gemm
from gemmscope.model.kernel import Timing

TRACE_SETTINGS = {"allow_interspersed_args": False}


def method_line(method: Method, timings: Sequence[Timing]) -> str:
    from gemmscope.figures.timings import samples_line

    return f"Conditions: {method}. {samples_line(timings)}"


def unlimited(gemm: Gemm) -> Gemm:
    return gemm.unlimited()


def confined(gemm: Gemm, sms: int | None) -> Gemm:
    return gemm.confined(sms)


def question(run_type: Any) -> Any:
    from gemmscope.catalog import QUESTIONS

    return QUESTIONS[run_type.model_fields["experiment"].default]


@contextlib.contextmanager
def gpu_lock(uuid: str, keep_waiting: Callable[[], bool]) -> Iterator[None]:
    from gemmscope.runner import lock, worker

    with contextlib.ExitStack() as held:
        while True:
            try:
                held.enter_context(lock.hold_gpu(uuid, ""))
                break
            except lock.Busy:
                if not keep_waiting():
                    raise worker.Abandoned from None
        yield


@contextlib.contextmanager
def recording() -> Iterator[Any]:
    from gemmscope.gpu import cubins, cupti, tracer

    tracer.stop_watching()
    cubins.watch()
    try:
        with cupti.capture() as records:
            yield records
    finally:
        cubins.stop_watching()


def digest(records: Any, ending: str) -> Any:
    import numpy as np

    from gemmscope.gpu import tracer
    from gemmscope.gpu.digest import trace_of
    from gemmscope.gpu.records import KERNEL, Recorded

    kernels = np.zeros(len(records), KERNEL)
    for index, record in enumerate(records):
        when = record.start_ns, record.end_ns, record.device, record.stream
        kernels[index] = record.registers, *when, record.grid, record.block, (record.shared_bytes, 0), 0, index, 0, 0
    symbols = {index: record.symbol for index, record in enumerate(records)}
    gaps = {name: getattr(records, name) for name in ("dropped", "taken_over", "faulted")}
    return trace_of([Recorded(kernels, symbols, ended=True, **gaps)], tracer.describe, [], ending)


def stamped(each: Any, launches: int, place: Any) -> Any:
    from gemmscope.experiments.timestamps import with_timestamps

    return with_timestamps(each, launches, place)


def check(gemm: Gemm, operands: Any, implementation: Any, stream: Any) -> Any:
    from gemmscope.work import ready

    return ready.check(gemm, _work(gemm, operands, implementation), stream)


def checked(
    gemm: Gemm, operands: Any, implementation: Any, error: float, records: Any, main_kernel: int, rough_us: float
) -> Any:
    from gemmscope.work import ready

    return ready.Checked(gemm, _work(gemm, operands, implementation), error, records, main_kernel, rough_us)


def _work(gemm: Gemm, operands: Any, implementation: Any) -> Any:
    from gemmscope.work import own, product

    if not gemm.entry.ours:
        return product.GemmWork(gemm, operands, lambda operands: implementation)
    work = own.OwnWork(gemm, operands)
    work.implementation = implementation
    return work
