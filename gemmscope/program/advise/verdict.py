"""The advice on a program, its first change in a sentence or two, and what limits it."""

from collections.abc import Iterator, Sequence
from pathlib import PurePath
from typing import NamedTuple

from gemmscope.core.conditions import Card
from gemmscope.core.wording import call_label, counted, duration, gpu_name, percent, some_of
from gemmscope.present.tables import Table
from gemmscope.program.account import text as account_text
from gemmscope.program.account.kinds import PRODUCTS
from gemmscope.program.account.ledger import Account
from gemmscope.program.advise import ranking, replays
from gemmscope.program.advise.change import Change
from gemmscope.program.advise.examined import Program
from gemmscope.program.advise.remedies.host import recording_effect
from gemmscope.program.advise.replays import TOLERANCE, Measured, Replay
from gemmscope.program.advise.spec import AdviseRun, AdviseSpec, NotReplayed
from gemmscope.program.trace import gemm_table
from gemmscope.program.trace import verdict as trace_analysis
from gemmscope.program.trace.called import Called
from gemmscope.program.trace.spec import TraceRun, TraceSpec
from gemmscope.program.trials import text as trial_text

_MOST_REMARKS, _MUCH_START_UP = 4, 0.2


class Advice(NamedTuple):
    program: Program
    changes: list[Change]
    """Never empty."""
    replays: dict[Called, Replay]
    step_us: float
    """For a log, the time of the GEMMs that were replayed."""
    measured_on: Card | None
    cublas: str = ""
    """The version that the replays ran on."""
    contended: bool = False
    """Another process was busy on the GPU during the replays."""

    @property
    def spec(self) -> AdviseSpec:
        return self.program.spec

    @property
    def account(self) -> Account | None:
        """None for a log or a table."""
        return self.program.account if self.spec.traced else None

    @property
    def called(self) -> list[Called]:
        return self.program.called

    @property
    def untried(self) -> list[Change]:
        return [change for change in self.changes if change.evidence != "trial" and change.kind != "nothing"]

    @property
    def waterfall(self) -> list[Change]:
        return ranking.adding_up(self.changes)

    def gemm_table(self) -> Table:
        """Its calls and shares are those of the steady steps."""
        steady_us = self.program.steps * self.step_us if self.spec.traced else None
        return gemm_table.table_of(self.called, self.spec.traced, self.replays, steady_us)


def subject(spec: AdviseSpec) -> str:
    source = spec.traced.spec if spec.traced else spec.source
    return trace_analysis.program_name(source) if isinstance(source, TraceSpec) else PurePath(str(source)).name[:60]


def of_run(run: AdviseRun | TraceRun) -> Advice:
    if isinstance(run, TraceRun):
        return advise(AdviseSpec.of_trace(run))
    results = [result for result in run.results if not isinstance(result, NotReplayed)]
    advice = advise(run.spec, results, run.conditions.card if results else None)
    contended = any(reading.contended for reading in run.readings)
    return advice._replace(cublas=run.conditions.versions.get("cuBLAS", ""), contended=contended)


def advise(spec: AdviseSpec, results: Sequence[object] = (), measured_on: Card | None = None) -> Advice:
    """Without results it gives what needs no measurement."""
    program = Program(spec, measured_on)
    if spec.traced and (ending := program.trace.ending) and not _got_going(program):
        nothing = Change("nothing", "no change was found", f"It ended with {ending} before its first GEMM.")
        return Advice(program, [nothing], {}, program.account.step_us, None)
    found = replays.closest(program.called, results)
    whole_us = program.step_us if spec.traced else sum(replay.total_us for replay in found.values())
    changes = ranking.ranked(program, Measured(results, found, program.steps, whole_us))
    return Advice(program, changes, found, whole_us + program.start_up_us, measured_on)


def verdict(advice: Advice) -> str:
    """Another process on the GPU comes first, since it changes every figure after it."""
    if advice.account and advice.account.shared:
        return f"{advice.account.shared.sentence}. {_first_change(advice)}"
    if advice.contended:
        return f"Another process was busy on the GPU during the replays, so savings may be off. {_first_change(advice)}"
    return _first_change(advice)


def _first_change(advice: Advice) -> str:
    top, name, program = advice.changes[0], subject(advice.spec), advice.program
    tried = trial_text.headline(advice.spec.trials) if advice.spec.trials else ""
    if top.evidence == "trial":
        return f"{name}: {tried[0].lower()}{tried[1:]}"
    if top.kind == "nothing":
        return f"{top.title} in {name}. {top.detail}"
    unit = "step" if advice.account and advice.account.steps.repeats else "run"
    whole = f"its {duration(advice.step_us)} {unit}"
    if top.host_bound:
        busy = percent(1 - program.account.share("idle"))
        found = f"{name} is bound by the host: the GPU is busy for {busy} of {whole}. First {top.action}."
        found += recording_effect(program)
    elif top.saved_us and top.share:
        amount = top.saving if top.scope else f"{duration(top.saved_us)} of {whole} ({percent(top.share)})"
        condition = f", {top.condition}" if top.condition and not top.scope else ""
        found = f"{top.title} in {name}: that saves {amount}{condition}. {top.accuracy}"
    elif top.at_stake_us:
        share = percent(min(1.0, top.at_stake_us / advice.step_us))
        found = f"{top.title} in {name}: {duration(top.at_stake_us)} of {whole} ({share}) go to {top.cause}."
        found += " The saving is not measured."
    else:
        found = f"{top.title} in {name}. The saving is not measured."
    return f"{found.strip()} {tried}".strip()


def cautions(advice: Advice) -> Iterator[str]:
    """What limits the advice, as sentences without their full stops."""
    traced = advice.spec.traced
    if off := [replay for replay in advice.replays.values() if not replay.matches]:
        examples = (f"{call_label(replay.call.gemm)} ({replay.deviation:+.0%})" for replay in off)
        differs = f"The replay differs from the trace by over {TOLERANCE:.0%}"
        yield f"{differs}, so nothing is promised for {some_of(examples)}"
    if traced and advice.measured_on and advice.measured_on.name != traced.conditions.card.name:
        yield f"Traced on {gpu_name(traced.conditions.card)} and replayed on {gpu_name(advice.measured_on)}"
    theirs = traced.conditions.versions.get("cuBLAS") if traced else None
    if advice.replays and theirs and advice.cublas not in ("", theirs):
        yield f"The program ran on cuBLAS {theirs} and the replays on {advice.cublas}, which may choose other kernels"
    if traced:
        yield from trace_analysis.gaps_in(traced.results[0])
        yield from account_text.cautions(advice.program.account)
        if (start_up_us := advice.program.start_up_us) >= _MUCH_START_UP * advice.step_us:
            yield f"Nothing repeats, so shares are of a run that has {duration(start_up_us)} of start-up and pauses"
        if not advice.program.nvidia:
            yield "This GPU is not NVIDIA's, so its GEMMs are not replayed, and get no advice on sizes or types"
    elif advice.replays and len(advice.replays) < len(advice.called):
        yield f"Shares are of the {len(advice.replays):,} GEMMs that were replayed, out of {len(advice.called):,}"
    remarks = [remark for call in advice.replays for remark in call.remarks]
    for remark in list(dict.fromkeys(remarks))[:_MOST_REMARKS]:
        yield f"{remark} ({counted(remarks.count(remark), 'GEMM')})"
    yield from advice.spec.notes


def _got_going(program: Program) -> bool:
    return bool(program.trace.gemms) or not program.of_kind(*PRODUCTS).empty
