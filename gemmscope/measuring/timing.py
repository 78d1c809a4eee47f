"""Checked GEMMs timed one at a time."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

from gemmscope.core.base import MeasurementError, Refusal
from gemmscope.core.conditions import Method
from gemmscope.core.gemm import Gemm
from gemmscope.core.kernel import Timing
from gemmscope.core.matrices import Matrices
from gemmscope.core.operation import Operation
from gemmscope.core.run import Failure
from gemmscope.gpu.current import current
from gemmscope.gpu.protocol import elapsed
from gemmscope.measuring import bursts, sustained
from gemmscope.measuring.bursts import Burst, gemm_of, product_of
from gemmscope.measuring.rounds import interleave, take_turns
from gemmscope.work.protocol import Inputs
from gemmscope.work.ready import Checked, checked, keep_only, require_time

# The other state of L2 has only to show a difference of 10%.
_OTHER_ROUNDS = 3
_OTHER_BURST_US = 500


def measure(
    gemms: Sequence[Gemm],
    method: Method | None = None,
    rounds: int = 7,
    *,
    both_l2: bool = False,
    matrices: Matrices | None = None,
) -> list[Timing | Failure]:
    """A timing for each GEMM, or the reason why it has none. With `both_l2`, also a few samples in L2's other state."""
    method = method or Method()
    keep_only((gemm, 0) for gemm in gemms)
    ready: list[Checked] = []
    outcomes: dict[Gemm, Timing | Failure] = {}
    for gemm in dict.fromkeys(gemms):
        with _failing(gemm, outcomes):
            if ready:
                require_time(gemm, *(earlier.spec for earlier in ready))
            ready.append(checked(gemm))
    # Zeros would hide a wrong result, and the user's data may make a right one look wrong: both go in after the check.
    with _filled(ready, matrices or ("random" if method.fill == "own" else method.fill)):
        found: dict[Gemm, dict[str, Any]] = {gemm_of(subject): {"error": subject.error} for subject in ready}
        quantizing: list[Checked] = []
        for subject in ready if matrices or method.fill == "uneven" else ():
            with _failing(gemm_of(subject), outcomes):
                subject.work.poison()
                current().warm([subject.step(current().stream(0))])
                accuracy = product_of(subject).accuracy() if matrices else None
                error = accuracy.norm if accuracy else subject.work.verify()
                found[gemm_of(subject)] = {"accuracy": accuracy, "error": error}
        # Only now, since it replaces the A that other GEMMs share with one that was rounded twice.
        for subject in ready if matrices else ():
            if gemm_of(subject).dtype == "fp8" and subject.spec not in outcomes:
                with _failing(gemm_of(subject), outcomes):
                    quantizing.append(_quantizing(subject))
        ready = [subject for subject in ready if subject.spec not in outcomes]
        sampled = _sample([*ready, *quantizing], method, rounds)
        for subject, fields in zip(ready, sampled, strict=False):
            found[gemm_of(subject)] |= fields | {"fallback_share": product_of(subject).fallback_share()}
        for subject, fields in zip(quantizing, sampled[len(ready) :], strict=True):
            found[gemm_of(subject)]["quantizing_us"] = fields["samples_us"]
        if both_l2 and method.pace == "burst":
            for gemm, samples in _in_other_state(ready, method.l2).items():
                found[gemm]["other_l2_us"] = samples
    for subject in ready:
        gemm = gemm_of(subject)
        outcomes[gemm] = Timing(gemm=gemm, kernels=subject.kernels, main_kernel=subject.main_kernel, **found[gemm])
    return [outcomes[gemm] for gemm in gemms]


def operation_samples(operations: Sequence[Operation], rounds: int = 7) -> list[tuple[float, ...]]:
    """Microseconds for each copy or other operation, checked and interleaved. Raises Refusal."""
    keep_only((operation, 0) for operation in operations)
    steps = {index: [checked(operation).step(current().stream(0))] for index, operation in enumerate(operations)}
    return [tuple(round(elapsed(spans), 3) for spans in runs) for runs in interleave(steps, rounds).values()]


def _quantizing(subject: Checked) -> Checked:
    """The FP8 GEMM behind up to two kernels that quantize A, whose result `accuracy` checks."""
    work = product_of(subject).quantizing()
    both = dataclasses.replace(subject, work=work, most_queued=max(1, subject.most_queued // 3))
    current().warm([both.step(current().stream(0))])
    work.accuracy()
    return dataclasses.replace(both, host_us=3 * subject.host_us)


def _sample(ready: Sequence[Checked], method: Method, rounds: int) -> list[dict[str, Any]]:
    planned = _bursts(ready, method.l2, rounds, bursts.BURST_US)
    if method.pace == "sustained":
        # Each GEMM must run at the clock that its own power draw leads to, so these are not interleaved.
        found = [sustained.sample(burst, subject, rounds) for burst, subject in zip(planned, ready, strict=True)]
    else:
        found = [(samples, None) for samples in _interleaved(planned, rounds)]
    return [
        {"samples_us": samples, "load": load, "placements": min(len(burst.versions), len(samples))}
        for burst, (samples, load) in zip(planned, found, strict=True)
    ]


def _in_other_state(ready: Sequence[Checked], l2: str) -> dict[Gemm, tuple[float, ...]]:
    small = [subject for subject in ready if bursts.l2_matters(gemm_of(subject))]
    # Nobody asked for these samples, so a GPU without room for the copies goes without.
    with contextlib.suppress(Refusal):
        planned = _bursts(small, "cold" if l2 == "warm" else "warm", _OTHER_ROUNDS, _OTHER_BURST_US)
        return dict(zip(map(gemm_of, small), _interleaved(planned, _OTHER_ROUNDS), strict=True))
    return {}


def _bursts(ready: Sequence[Checked], l2: str, rounds: int, burst_us: float) -> list[Burst]:
    gpu = current()
    gpu.warm([subject.step(gpu.stream(0)) for subject in ready])
    if l2 == "warm" or not ready:
        return [bursts.warm(subject, rounds, burst_us) for subject in ready]
    evict = gpu.l2_evictor()
    return [bursts.cold(subject, evict, burst_us) for subject in ready]


def _interleaved(planned: Sequence[Burst], rounds: int) -> list[tuple[float, ...]]:
    runs = take_turns({index: burst.versions for index, burst in enumerate(planned)}, rounds)
    return [tuple(map(burst.per_launch_us, runs[index])) for index, burst in enumerate(planned)]


@contextlib.contextmanager
def _failing(gemm: Gemm, outcomes: dict[Gemm, Timing | Failure]) -> Iterator[None]:
    try:
        yield
    except (Refusal, MeasurementError) as error:
        outcomes[gemm] = Failure(subject=str(gemm), message=str(error), refused=isinstance(error, Refusal))


@contextlib.contextmanager
def _filled(ready: Sequence[Checked], inputs: Inputs) -> Iterator[None]:
    changed = [] if inputs == "random" else [product_of(subject) for subject in ready]
    try:
        for product in changed:
            product.fill(inputs)
        yield
    finally:
        for product in changed:
            product.fill("random")
