"""What to change in a program, ranked."""

from collections.abc import Iterator, Sequence
from pathlib import PurePath
from typing import NamedTuple

from gemmscope.core.conditions import Card
from gemmscope.core.wording import call_label, counted, duration, gpu_name, percent, some_of
from gemmscope.program.advise.remedies import candidates, gemm_changes, host_changes, replays
from gemmscope.program.advise.remedies.change import Change
from gemmscope.program.advise.remedies.replays import TOLERANCE, Replay
from gemmscope.program.advise.spec import AdviseRun, AdviseSpec, NotReplayed
from gemmscope.program.trace import gemms, host
from gemmscope.program.trace import verdict as trace_analysis
from gemmscope.program.trace.called import Called
from gemmscope.program.trace.spec import Trace, TraceRun, TraceSpec

_MOST_REMARKS = 4


class Advice(NamedTuple):
    spec: AdviseSpec
    changes: list[Change]
    """Never empty."""
    called: list[Called]
    replays: dict[Called, Replay]
    whole_us: float
    """The program's time. For a log, that of the GEMMs which were replayed."""
    measured_on: Card | None


def subject(spec: AdviseSpec) -> str:
    source = spec.traced.spec if spec.traced else spec.source
    return trace_analysis.program_name(source) if isinstance(source, TraceSpec) else PurePath(str(source)).name[:60]


def of_run(run: AdviseRun | TraceRun) -> Advice:
    if isinstance(run, TraceRun):
        return advise(AdviseSpec.of_trace(run))
    results = [result for result in run.results if not isinstance(result, NotReplayed)]
    return advise(run.spec, results, run.conditions.card)


def advise(spec: AdviseSpec, results: Sequence[object] = (), measured_on: Card | None = None) -> Advice:
    """Without results it gives what needs no measurement."""
    traced = spec.traced
    if traced and (ending := traced.results[0].ending) and not _reached_a_gemm(traced.results[0]):
        nothing = Change("nothing", "No change was found", f"It ended with {ending} before its first GEMM.")
        return Advice(spec, [nothing], [], {}, host.program_us(traced.results[0]), None)
    card = traced.conditions.card if traced else measured_on
    planned_for = measured_on or card
    plan = candidates.plan(spec, planned_for.capability if planned_for else None)
    found = replays.closest(plan.called, results)
    whole_us = host.program_us(traced.results[0]) if traced else sum(replay.total_us for replay in found.values())
    first = list(host_changes.host_bound(traced)) if traced else []
    changes = [
        change for choice in plan.choices if (change := gemm_changes.of_choice(choice, found, whole_us, bool(first)))
    ]
    # A GEMM with a slow kernel is not yet at its memory's limit.
    fixable = {gemm for change in changes if change.kind in ("pad", "align", "batch") for gemm in change.gemms}
    fixable |= {gemm for change in changes if change.saved_us for gemm in change.gemms}
    last = list(gemm_changes.memory_bound(plan.called, fixable, found, card))
    if traced:
        changes += host_changes.pinning(traced.results[0], results)
        changes += host_changes.overlapping(traced.results[0], results)
    scope = "GPU time only" if first else "" if traced else "GEMM time"
    changes = [change._replace(scope=scope) for change in changes]
    changes.sort(
        key=lambda change: (not change.saved_us, bool(change.condition), -(change.saved_us or 0), -change.at_stake_us)
    )
    ranked = first + changes or [_nothing(spec, bool(found))]
    return Advice(spec, ranked + last, plan.called, found, whole_us, measured_on if results else None)


def verdict(advice: Advice) -> str:
    top, name = advice.changes[0], subject(advice.spec)
    if top.kind == "host" and advice.spec.traced:
        busy = percent(host.pace(advice.spec.traced.results[0]).busy_share)
        remedy = top.title.partition(": ")[2]
        doubt = host_changes.recording_effect(advice.spec.traced)
        return f"{name} is bound by the host: the GPU is busy {busy} of the time. First {remedy}.{doubt}"
    if top.kind == "nothing":
        return f"{top.title} in {name}. {top.detail}"
    if top.saving:
        return f"{top.title} in {name}: that saves {top.saving}. {top.accuracy}".strip()
    unmeasured = "No saving is promised for it" if advice.measured_on else "Its saving has not been measured"
    return f"{top.title} in {name}. {unmeasured}."


def cautions(advice: Advice) -> Iterator[str]:
    """What limits the advice, as sentences without their full stops."""
    traced = advice.spec.traced
    if off := [replay for replay in advice.replays.values() if not replay.matches]:
        examples = (f"{call_label(replay.call.gemm)} ({replay.deviation:+.0%})" for replay in off)
        differs = f"The replay differs from the trace by over {TOLERANCE:.0%}"
        yield f"{differs}, so nothing is promised for {some_of(examples)}"
    if traced and advice.measured_on and advice.measured_on.name != traced.conditions.card.name:
        yield f"Traced on {gpu_name(traced.conditions.card)} and replayed on {gpu_name(advice.measured_on)}"
    if traced:
        yield from trace_analysis.gaps_in(traced.results[0])
        yield from gemms.unshaped_note(traced.results[0])
    elif advice.replays and len(advice.replays) < len(advice.called):
        yield f"Shares are of the {len(advice.replays):,} GEMMs that were replayed, out of {len(advice.called):,}"
    remarks = [remark for call in advice.replays for remark in call.remarks]
    for remark in list(dict.fromkeys(remarks))[:_MOST_REMARKS]:
        yield f"{remark} ({counted(remarks.count(remark), 'GEMM')})"
    yield from advice.spec.notes


def _reached_a_gemm(trace: Trace) -> bool:
    return bool(trace.gemms) or not gemms.unshaped(trace).empty


def _nothing(spec: AdviseSpec, measured: bool) -> Change:
    title, found = "Nothing worth changing", "No remedy saves 1% or more."
    if not measured:
        title, found = "No change was found", "No remedy is known to apply, and nothing was replayed."
    if spec.traced:
        trace = spec.traced.results[0]
        gemms_us, unshaped_us = gemms.times(trace)["total_us"].sum(), gemms.unshaped(trace).sum()
        if unshaped_us > gemms_us:
            why = f"No shape is known for {duration(unshaped_us)} of GEMM kernels, so no remedy could be tried on them."
            return Change("nothing", "No change was found", why)
        share = min(1.0, (gemms_us + unshaped_us) / host.program_us(trace))
        found += f" GEMMs take {percent(share)} of the time"
        pace = host.pace(trace)
        found += (
            f", and the GPU is busy for {percent(pace.busy_share)}." if pace.known else " in which the GPU is busy."
        )
    return Change("nothing", title, found)
