"""The user's kernels and workloads."""

import contextlib
import functools
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

from gemmscope.core.base import MeasurementError, Refusal
from gemmscope.core.declaring import MARK, Declaration
from gemmscope.core.gemm import Gemm
from gemmscope.core.stream import WorkSpec
from gemmscope.gpu.current import current
from gemmscope.gpu.protocol import Step, Stream
from gemmscope.gpu.timer import NotQueued
from gemmscope.work import user_code, views
from gemmscope.work.operands import shared_operands
from gemmscope.work.patches import Patches
from gemmscope.work.product import GemmWork
from gemmscope.work.protocol import Work

# A function that waits for the GPU is still at that line after this long, and before the blocking kernel gives up.
_STUCK_SECONDS = 1
_MARKER_US = 300
# An autotuner drives the GPU into its power limit, and the clock takes this long to recover.
_RECOVERY_SECONDS = 0.5


class Call(Work):
    """A function that launches on whichever stream is current, for CuPy and for PyTorch."""

    def __init__(self, launch: Callable[[], Any], function: Callable[..., Any]) -> None:
        self._launch = launch
        self._function = function

    def launch(self, stream: Stream) -> None:
        try:
            with stream, views.in_torch(stream):
                self._launch()
        except (Exception, SystemExit) as error:
            failure = user_code.failure_of(error, self._function)
            if stream.ptr and stream.is_capturing():
                raise Refusal(f"to keep the GPU busy, a sustained run captures it in a CUDA graph: {failure}") from None
            raise failure from None

    def poison(self) -> None:
        """A workload has no result that gemmscope knows of."""

    def verify(self) -> None:
        return None


def prepare(spec: WorkSpec, slot: int) -> Work:
    function, declaration = _declared(spec)
    stream = current().stream(slot)
    work: Work
    if isinstance(spec, Gemm):
        operands = shared_operands(spec, slot)
        user_code.first_call(lambda: views.library(declaration.arrays), function)
        work = GemmWork(
            spec,
            operands,
            lambda operands: Call(functools.partial(function, *views.of(spec, operands, declaration.arrays)), function),
        )
    else:
        launch = user_code.first_call(function, function)
        if not callable(launch):
            raise Refusal(f"{user_code.defined_at(function)}: a workload must return the function that launches it")
        work = Call(launch, function)
    # The first call may tune and compile. The second may still allocate, as it meets what the first left.
    began = time.monotonic()
    with _keeping_inputs(work, function):
        user_code.first_call(lambda: work.launch(stream), function)
    time.sleep(min(2 * (time.monotonic() - began), _RECOVERY_SECONDS))
    current().warm([Step(stream, work.launch)])
    _require_timeable(Step(stream, work.launch), function)
    return work


def _declared(spec: WorkSpec) -> tuple[Callable[..., Any], Declaration]:
    functions = user_code.functions()
    if spec.kernel not in functions:
        offered = f"It has {', '.join(functions)}" if functions else "Decorate one with @gemmscope.kernel"
        raise Refusal(f"{user_code.defined_at(None)} has no kernel or workload called {spec.kernel}. {offered}")
    function = functions[spec.kernel]
    declaration: Declaration = getattr(function, MARK)
    where = f"{user_code.defined_at(function)}: {spec.kernel}"
    if isinstance(spec, Gemm) and not declaration.dtypes:
        raise Refusal(f"{where} is a workload. Give it to overlap by its name alone")
    if not isinstance(spec, Gemm) and declaration.dtypes:
        raise Refusal(f"{where} is a GEMM kernel. Write it as {spec.kernel}:{declaration.dtypes[0]}:4096")
    if isinstance(spec, Gemm) and spec.dtype not in declaration.dtypes:
        raise Refusal(f"{where} has no {spec.dtype}; it has {', '.join(declaration.dtypes)}")
    return function, declaration


@contextlib.contextmanager
def _keeping_inputs(work: Work, function: Callable[..., Any]) -> Iterator[None]:
    """The reference is computed from A and B after the launch, and other kernels share them."""
    if not isinstance(work, GemmWork):
        yield
        return
    inputs = {"a": work.operands.a, "b": work.operands.b}

    def sampled() -> dict[str, bytes]:
        return {name: Patches(array.nbytes).read(array.data.ptr).tobytes() for name, array in inputs.items()}

    before = sampled()
    try:
        yield
    except MeasurementError:
        work.fill("random")
        raise
    if changed := [name for name, contents in sampled().items() if contents != before[name]]:
        work.fill("random")
        raise MeasurementError(f"{user_code.defined_at(function)}: it changes its input {' and '.join(changed)}")


def _require_timeable(step: Step, function: Callable[..., Any]) -> None:
    """The timer sees only what is queued ahead on its stream. Two marker kernels show whether anything got past it."""
    gpu, caller, where = current(), threading.current_thread(), [user_code.defined_at(function)]
    marker = Step(step.stream, gpu.spin(_MARKER_US))
    gpu.warm([marker])
    watch = threading.Timer(_STUCK_SECONDS, lambda: where.append(user_code.running_at(caller, function)))
    watch.start()
    try:
        executions = gpu.trace([marker, step, marker])
    except NotQueued:
        raise MeasurementError(
            f"{where[-1]}: this waits for the GPU, so it cannot be queued ahead and timed. Move it out of the "
            "function that launches: synchronize(), .item(), a copy to the host, freeing memory "
            "and over 1,000 launches all wait"
        ) from None
    finally:
        watch.cancel()
    if executions is None:
        raise Refusal("your own code needs CUPTI, which shows on which stream it runs: see `gemmscope doctor`")
    opening, *own, closing = executions
    if not own:
        raise MeasurementError(f"{where[0]}: it launches nothing on the GPU")
    for execution in own:
        between_markers = opening.end_ns <= execution.start_ns and execution.end_ns <= closing.start_ns
        if execution.stream != opening.stream and not between_markers:
            raise MeasurementError(
                f"{where[0]}: it launches {gpu.describe(execution).name[:80]} on a stream of its own, which the timer "
                "cannot see. Launch on the current stream, or fork from it and join it again with events"
            )
