"""What to change in a program, in order: what the remedies find, with the trials in place of those that were tried."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from gemmscope.core.gemm import Gemm
from gemmscope.program.advise import unexplained
from gemmscope.program.advise.change import GEMM_TIME, GPU_TIME, Change
from gemmscope.program.advise.examined import Program
from gemmscope.program.advise.remedies.every import REMEDIES
from gemmscope.program.advise.replays import Measured
from gemmscope.program.trials import text
from gemmscope.program.trials.results import Trials

# What shorter kernels are worth while the GPU waits for the host.
_WORTH_IF_HOST_BOUND = 0.3
# Of the step. A lead saves only part of its time.
_LEAST_LEAD = 0.025


def ranked(program: Program, measured: Measured) -> list[Change]:
    """Never empty."""
    found = [change for remedy in REMEDIES if remedy.suits(program) for change in remedy.changes(program, measured)]
    if program.spec.traced:
        found = [change for change in found if change.saved_us or change.at_stake_us >= _least_us(change, program)]
    kinds = {change.kind for change in found}
    superseded = {key for remedy in REMEDIES if remedy.key in kinds for key in remedy.supersedes}
    trials = program.spec.trials or Trials()
    superseded |= _settled(trials)
    changes = [_in_context(change, program, measured) for change in found if change.kind not in superseded]
    # A GEMM that a change speeds up is not yet at its limit.
    improved = {gemm for change in changes if not change.is_limit for gemm in change.gemms}
    limits = [change for change in changes if change.is_limit and not improved.issuperset(change.gemms)]
    changes = [*_of_trials(trials), *(change for change in changes if not change.is_limit)]
    changes.sort(key=lambda change: (bool(change.condition), -change.rank_us))
    first, *rest = changes or [unexplained.nothing(program, measured)]
    return [replace(first, host_bound=first.frees_host and program.host_bound), *rest, *limits]


def adding_up(changes: Sequence[Change]) -> list[Change]:
    """The measured changes whose savings add up: the kept trials, or else replays of different GEMMs."""
    if tried := [change for change in changes if change.evidence == "trial"]:
        return tried
    chosen: list[Change] = []
    touched: set[Gemm] = set()
    for change in changes:
        if change.step_ms_after is not None and touched.isdisjoint(change.gemms):
            chosen.append(change)
            touched.update(change.gemms)
    return chosen


def _least_us(change: Change, program: Program) -> float:
    return _LEAST_LEAD * (program.step_us - (0 if change.frees_host else program.idle_us))


def _in_context(change: Change, program: Program, measured: Measured) -> Change:
    scope = GEMM_TIME if not program.spec.traced else GPU_TIME if program.host_bound else ""
    worth = _WORTH_IF_HOST_BOUND if program.host_bound and not change.frees_host else 1
    whole_us = measured.whole_us + program.start_up_us
    return replace(
        change,
        whole_us=whole_us,
        before_us=None if scope or change.condition else whole_us,
        scope=scope,
        rank_us=worth * change.rank_us,
    )


def _settled(trials: Trials) -> set[str]:
    """A remedy that had no trial keeps its lead, unless those that were kept may have made it needless."""
    untried = ("not_reached",) if trials.everything else ("not_reached", "not_applicable")
    return {trial.remedy for trial in trials.trials if trial.outcome not in untried}


def _of_trials(trials: Trials) -> Iterator[Change]:
    """They rank alike, by their total, so that they stay together and in their order."""
    for trial in trials.waterfall:
        assert trials.baseline and trial.before_ms
        yield Change(
            trial.remedy,
            f"use {text.name(trials, trial)}",
            f"Tried in the program: {text.outcome(trial)}.",
            how="; ".join(trial.lines),
            evidence="trial",
            saved_us=1000 * trial.saved_ms,
            rank_us=1000 * sum(kept.saved_ms for kept in trials.waterfall),
            whole_us=1000 * trials.baseline.ms,
            before_us=1000 * trial.before_ms,
        )
