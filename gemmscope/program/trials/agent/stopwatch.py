"""Times the program's steps under one set of remedies, in lockstep on all ranks."""

from __future__ import annotations

from collections.abc import Callable, Generator
from typing import Any, NamedTuple

from . import device, outputs, ranks, timing
from .program import Program
from .session import Step
from .switching import Attempt, Failure
from .timing import Timing

_FEWEST_SAMPLES, _MOST_SAMPLES, _ROUND_MS, _USUAL_ROUNDS = 4, 16, 200, 3
# Steps that vary by more, as with batches of different lengths, are timed for longer.
_ROUGH_ERROR, _MOST_STEPS, _LONGEST_MS = 0.015, 128, 20_000
_MOST_WARM_UP_STEPS = 60
# The host is ahead if the GPU needs this share of a step to catch up with it.
_AHEAD = 0.25


class Measured(NamedTuple):
    timing: Timing | None
    failure: Failure | None = None
    gpu_is_behind: bool = False


class Stopwatch:
    def __init__(self, program: Program, usual: Step, patience_seconds: float) -> None:
        self._program, self._usual, self._patience = program, usual, patience_seconds
        own = usual.host_ms, program.workers, program.prefetched, not program.has_fixed_shapes
        step_ms, workers, prefetched, varies = map(max, zip(*self.gather(own)))  # noqa: B905
        self._window = max(workers, 1)
        fewest = 2 * _FEWEST_SAMPLES if varies and not workers else _FEWEST_SAMPLES
        samples = min(max(round(_ROUND_MS / step_ms / self._window), fewest), _MOST_SAMPLES)
        self._round_steps = samples * self._window
        # Batches pile up while a remedy is switched on, and hide a slow DataLoader until they are used up.
        self._draining_steps = 2 * prefetched

    @property
    def steps_of_a_trial(self) -> int:
        return 2 + self._draining_steps + self._round_steps

    def gather(self, value: Any) -> list[Any]:
        return ranks.gather(value, self._patience)

    def measure(
        self, attempt: Attempt, before: Timing | None, so_far: Callable[[Timing], None] | None = None
    ) -> Generator[None, Step, Measured]:
        if failure := (yield from self._warm_up(attempt)):
            return Measured(None, failure)
        samples: list[list[float]] = [[] for _ in range(ranks.count())]
        measured = Measured(None, ("raised", "no step could be timed, since each compiled or evaluated"))
        for number in range(max(_MOST_STEPS // self._round_steps, _USUAL_ROUNDS)):
            if number:
                # The host has waited for the GPU, and needs a step to get ahead again.
                yield
            report = yield from self._round()
            reports = self.gather({**report, "failure": attempt.failure or self._nan(attempt)})
            if failure := _first([report["failure"] for report in reports]):
                return Measured(None, failure)
            for own, report in zip(samples, reports):  # noqa: B905
                own += report["samples"]
            if min(map(len, samples)) < 2 * self._window:
                continue
            slowest = max(timing.summarize(own, self._window) for own in samples)
            slowest = slowest._replace(peak_bytes=max(report["peak_bytes"] for report in reports))
            measured = Measured(slowest, None, min(report["lag_ms"] for report in reports) > _AHEAD * slowest.ms)
            if so_far:
                so_far(slowest)
            if timing.is_settled(before, slowest) if before else timing.is_precise(slowest):
                break
            is_enough = slowest.error_ms <= _ROUGH_ERROR * slowest.ms or slowest.steps * slowest.ms >= _LONGEST_MS
            if is_enough and number + 1 >= _USUAL_ROUNDS:
                break
        return measured

    def _warm_up(self, attempt: Attempt) -> Generator[None, Step, Failure | None]:
        left = max((remedy.warm_up_steps for remedy in attempt.on), default=1) + self._draining_steps
        for _ in range(_MOST_WARM_UP_STEPS + self._draining_steps):
            step = yield
            attempt.check_gradients = not attempt.begun
            reports = self.gather((attempt.failure, step.compiled or not attempt.begun))
            if failure := _first([failure for failure, _ in reports]):
                return failure
            left -= 1
            if any(unsettled for _, unsettled in reports):
                left = max(left, 1 + self._draining_steps)
            if not left:
                return None
        return "timed_out", f"it was still compiling after {_MOST_WARM_UP_STEPS} steps"

    def _round(self) -> Generator[None, Step, dict[str, Any]]:
        device.reset_peak()
        spans, began = [], device.mark()
        for _ in range(self._round_steps):
            step = yield
            ended = device.mark()
            if step.is_like(self._usual):
                spans.append((began, ended))
            began = ended
        lag_ms = device.wait_for(began)
        samples = [device.ms_between(*span) for span in spans]
        return {"samples": samples, "lag_ms": lag_ms, "peak_bytes": device.peak_bytes()}

    def _nan(self, attempt: Attempt) -> Failure | None:
        return None if not attempt.on or outputs.all_finite(self._program.weights()) else WEIGHTS_LOST


WEIGHTS_LOST = ("nan", "the weights became NaN, so the trials stopped")


def _first(failures: list[Any]) -> Failure | None:
    return next(((failure[0], failure[1]) for failure in failures if failure), None)
