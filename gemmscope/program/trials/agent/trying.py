"""The script of `advise --try`: which remedy is tried when, which are kept, and the end of the program."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import sys
import time
from collections.abc import Generator, Sequence
from typing import Any, NoReturn

from . import dynamo, hooks, ranks, recorder, timing
from .channel import first_line
from .program import Calls, Program
from .remedies import (
    BF16,
    CHANNELS_LAST,
    COMPILE,
    CUDA_GRAPHS,
    CUDNN_BENCHMARK,
    FUSED_OPTIMIZER,
    HYBRID,
    LAYERS,
    TF32,
    Remedy,
)
from .session import Script, Session, Step
from .stopwatch import WEIGHTS_LOST, Stopwatch
from .switching import Switchboard
from .timing import Timing
from .watching import record_steps

# The largest gains for the least waiting come first, in case the program ends.
_FIRST = (TF32, BF16, CHANNELS_LAST, CUDNN_BENCHMARK, FUSED_OPTIMIZER, COMPILE)
# The host's speed drifts, so where it sets the pace a smaller ratio is checked by switching the remedy off again.
_DRIFT = 2
_PATIENCE_SECONDS = 180


class Series:
    """Each remedy is tried on top of those that were kept."""

    def __init__(self, name: str, baseline: Timing, gpu_is_behind: bool) -> None:
        self.name, self.best, self.gpu_is_behind = name, baseline, gpu_is_behind
        self.kept: list[Remedy] = []
        self.in_vain: list[Remedy] = []
        """Those that worked, and gained nothing."""
        self.host_paced_the_compiled_step = False


def try_remedies(session: Session, compile_limit: float) -> Script:
    session.make_call = calls = Calls()
    try:
        usual = yield from record_steps(session, lambda done: all(ranks.gather(done, _PATIENCE_SECONDS)))
        session.recorder.record(recorder.NONE)
        yield from _Trials(session, Program(session, usual, calls), usual, compile_limit).run()
    except Exception as error:
        session.channel.send("note", text=f"The trials stopped at an error in gemmscope: {first_line(error)}")
    finally:
        session.make_call = hooks.call_unseen
    session.channel.send("done", pid=os.getpid(), is_rank=ranks.count() > 1 or "RANK" in os.environ)
    # Meanwhile gemmscope ends a script that started this process, and the other ranks finish reading rank 0's store.
    time.sleep(1)
    _end_the_program()


class _Trials:
    def __init__(self, session: Session, program: Program, usual: Step, compile_limit: float) -> None:
        self._channel, self._program = session.channel, program
        self._board = Switchboard(program, compile_limit, self._give_up)
        self._stopwatch = Stopwatch(program, usual, compile_limit + _PATIENCE_SECONDS)
        self._weights_lost = False
        session.make_call = self._board.call

    def run(self) -> Script:
        expected = [remedy for remedy in _FIRST if not remedy.obstacle(self._program, [BF16])]
        self._channel.send(
            "plan",
            remedies=[_describe(remedy) for remedy in expected],
            steps_each=self._stopwatch.steps_of_a_trial,
            paste_before=self._program.scope.place,
            ranks=ranks.count(),
        )
        with self._board.guarding_backward():
            baseline = yield from self._stopwatch.measure(self._board.begin((), None), None, self._report_baseline)
            if not baseline.timing:
                self._channel.send("note", text="No step could be timed, since each compiled or evaluated")
                return
            self._report_baseline(baseline.timing, "first")
            self._baseline = baseline.timing
            everything = Series("everything", self._baseline, baseline.gpu_is_behind)
            for remedy in _FIRST:
                yield from self._consider(everything, remedy)
            same = Series("same_precision", self._baseline, baseline.gpu_is_behind)
            if lowered := any(remedy.lowers_precision for remedy in everything.kept):
                yield from self._keep_the_precision(same, everything.kept)
            # These go late, since the script itself raises if it holds on to an output that a graph overwrites.
            yield from self._consider(everything, CUDA_GRAPHS)
            if lowered and CUDA_GRAPHS in everything.kept:
                yield from self._consider(same, CUDA_GRAPHS)
            yield from self._lower_the_precision_again(everything)

    def _lower_the_precision_again(self, series: Series) -> Script:
        """Faster GEMMs gain nothing while the GPU waits for launches, which compiling may have ended."""
        lowering = [remedy for remedy in series.in_vain if remedy.lowers_precision]
        if lowering and BF16 not in series.kept and any(remedy.compiles for remedy in series.kept):
            # Each costs a compilation, so only the lowest precision is tried.
            yield from self._try(series, lowering[-1:], {**_describe(lowering[-1]), "again": True})

    def _keep_the_precision(self, series: Series, kept: Sequence[Remedy]) -> Script:
        if eager := [remedy for remedy in kept if not (remedy.lowers_precision or remedy.compiles)]:
            together = {"remedy": "together", "title": " + ".join(remedy.title for remedy in eager)}
            yield from self._try(series, eager, _describe(eager[0]) if len(eager) == 1 else together)
        if TF32 in kept:
            yield from self._consider(series, HYBRID)
        if COMPILE in kept:
            yield from self._consider(series, COMPILE)

    def _consider(self, series: Series, remedy: Remedy) -> Script:
        self._program.gpu_is_behind = series.gpu_is_behind and not series.host_paced_the_compiled_step
        obstacles = self._stopwatch.gather(remedy.obstacle(self._program, series.kept))
        if any(obstacles):
            detail = next(filter(None, obstacles))
            self._channel.send(
                "trial", **_describe(remedy), series=series.name, outcome="not_applicable", detail=detail
            )
        else:
            yield from self._try(series, [remedy], _describe(remedy))

    def _try(self, series: Series, added: list[Remedy], described: dict[str, Any]) -> Script:
        if self._weights_lost:
            return
        on = [remedy for remedy in series.kept if not (remedy.compiles and CUDA_GRAPHS in added)] + added
        trial = {**described, "series": series.name, "on": [remedy.key for remedy in on], "before_ms": series.best.ms}
        compiles = self._program.is_compiled or any(remedy.compiles for remedy in on)
        self._channel.send("trying", **trial, compiles=compiles)
        breaks, attempt = dynamo.graph_breaks(), self._board.begin(on, series.kept)
        after, failure, gpu_is_behind = yield from self._stopwatch.measure(attempt, series.best)
        if failure or not after:
            outcome, detail = failure or ("raised", "")
            self._weights_lost = failure == WEIGHTS_LOST
            self._channel.send("trial", **trial, outcome=outcome, detail=detail)
            return
        if COMPILE in added:
            self._program.graph_breaks = dynamo.graph_breaks() - breaks
            series.host_paced_the_compiled_step = not gpu_is_behind
        outcome, detail = yield from self._verdict(series, after)
        if outcome != "kept" and series.gpu_is_behind and not gpu_is_behind:
            detail = "the GPU then waits for the host"
        self._channel.send(
            "trial",
            **{**trial, "before_ms": series.best.ms},
            outcome=outcome,
            detail=detail,
            after=after._asdict(),
            **attempt.moved._asdict(),
            output_noise=self._board.output_noise,
            compile_seconds=attempt.compile_seconds,
            lines=self._lines(added),
            all_lines=self._lines(on),
        )
        if outcome == "kept":
            series.kept, series.best, series.gpu_is_behind = on, after, gpu_is_behind
        else:
            series.in_vain += added

    def _verdict(self, series: Series, after: Timing) -> Generator[None, Step, tuple[str, str]]:
        """The outcome, and the reason where the two times alone suggest another."""
        outcome = timing.verdict(series.best, after, paced_by_the_host=not series.gpu_is_behind)
        if outcome == "no_gain" or series.gpu_is_behind or not 1 / _DRIFT < after.ms / series.best.ms < _DRIFT:
            return outcome, ""
        again = yield from self._stopwatch.measure(self._board.begin(series.kept, None), after)
        if not again.timing:
            return "no_gain", "no step could be timed again without it"
        if not series.kept and series.name == "everything" and timing.verdict(series.best, again.timing) == "kept":
            # Something slowed the first baseline, which would make every saving look larger.
            self._baseline = series.best = again.timing
            self._report_baseline(again.timing, "again")
        if timing.verdict(again.timing, after, paced_by_the_host=True) == outcome:
            return outcome, ""
        return "no_gain", f"{again.timing.ms:.3g} ms without it, timed again"

    def _lines(self, remedies: Sequence[Remedy]) -> list[str]:
        lines = [line for remedy in LAYERS if remedy in remedies for line in remedy.lines(self._program)]
        if not self._program.scope.has_torch and any("torch." in line for line in lines):
            lines.insert(0, "import torch")
        return list(dict.fromkeys(lines))

    def _report_baseline(self, baseline: Timing, stage: str = "so far") -> None:
        self._channel.send("baseline", **baseline._asdict(), stage=stage)

    def _give_up(self) -> None:
        self._channel.send("stuck")
        _end_the_program()


def _describe(remedy: Remedy) -> dict[str, Any]:
    return {"remedy": remedy.key, "title": remedy.title, "lowers_precision": remedy.lowers_precision}


def _end_the_program() -> NoReturn:
    """Without unwinding, so that no `finally` or exit handler saves the trials' weights as the finished model."""
    with contextlib.suppress(Exception):
        sys.stdout.flush()
        sys.stderr.flush()
        for child in multiprocessing.active_children():
            child.terminate()
    os._exit(0)
