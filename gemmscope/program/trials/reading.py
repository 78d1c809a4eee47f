"""Makes a result of the agents' reports, however the program ended."""

from typing import Any

from gemmscope.program.trials import events
from gemmscope.program.trials.agent import timing
from gemmscope.program.trials.events import Event
from gemmscope.program.trials.results import LONGEST_TEXT, MOST_LINES, Interruption, StepTime, Trial, Trials

_USUAL_STEPS_IN_ALL, _MOST_NOTES = 150, 4


def trials(reports: list[Event], ending: str = "", interrupted: Interruption = "") -> Trials:
    """`ending` says how the program failed, if it did."""
    found, plan, baseline = (events.last(reports, kind) for kind in ("found", "plan", "baseline"))
    finished = [trial_of(event) for event in events.of_kind(reports, "trial")]
    is_done = bool(events.last(reports, "done"))
    if not interrupted and events.last(reports, "raised").get("text", "").startswith("KeyboardInterrupt"):
        interrupted = "signal"
    unfinished = _unfinished(reports, "" if interrupted else ending)
    begun = {trial.remedy for trial in (*finished, *unfinished)}
    waiting = [
        Trial(**remedy, outcome="not_reached") for remedy in plan.get("remedies", ()) if remedy["remedy"] not in begun
    ]
    every = (*finished, *unfinished, *waiting)
    stopped = is_done or not found or any(trial.outcome in ("crashed", "timed_out") for trial in unfinished)
    return Trials(
        step=found.get("step", "")[:LONGEST_TEXT],
        baseline=StepTime.model_validate(_fields(baseline, StepTime)) if baseline else None,
        trials=every,
        paste_before=plan.get("paste_before", "")[:LONGEST_TEXT],
        output_noise=max((event.get("output_noise") or 0 for event in reports), default=0),
        ranks=plan.get("ranks", 1),
        steps_needed=0 if stopped or interrupted else _steps_needed(plan, bool(baseline), every),
        interrupted="" if is_done else interrupted,
        notes=notes(reports) if found or interrupted else (*notes(reports), _why_no_step(reports)),
    )


def notes(reports: list[Event]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(event["text"][:LONGEST_TEXT] for event in events.of_kind(reports, "note")))[:_MOST_NOTES]


def untraced_step(reports: list[Event]) -> StepTime | None:
    """Under a plain `advise`, the steps that ran while the recorder was paused."""
    samples = events.last(reports, "timed").get("samples", ())
    return StepTime(**timing.summarize(samples)._asdict()) if len(samples) >= 2 and min(samples) > 0 else None


def trial_of(event: Event) -> Trial:
    fields = _fields(event, Trial)
    for name in ("lines", "all_lines"):
        fields[name] = [line[:LONGEST_TEXT] for line in fields.get(name, ())][:MOST_LINES]
    return Trial.model_validate(fields | {"detail": fields.get("detail", "")[:LONGEST_TEXT]})


def _fields(event: Event, model: type[Trial | StepTime]) -> dict[str, Any]:
    return {name: value for name, value in event.items() if name in model.model_fields}


def _unfinished(reports: list[Event], ending: str) -> list[Trial]:
    """The trial that was running when the program ended."""
    latest = next((event for event in reversed(reports) if event["event"] in ("trying", "trial")), None)
    if not latest or latest["event"] == "trial":
        return []
    if events.last(reports, "stuck"):
        return [trial_of(latest | {"outcome": "timed_out", "detail": "compiling could not be interrupted"})]
    if ending:
        cause = events.last(reports, "raised").get("text", ending)
        return [trial_of(latest | {"outcome": "crashed", "detail": cause})]
    return [trial_of(latest | {"outcome": "not_reached"})]


def _why_no_step(reports: list[Event]) -> str:
    if not reports:
        return "Remedies can be tried only in PyTorch, and no process of the program imported it"
    return (
        "No step was found to try remedies in: no optimizer stepped twice, and no model on the GPU was called 3 times"
    )


def _steps_needed(plan: Event, has_baseline: bool, every: tuple[Trial, ...]) -> int:
    if not plan:
        return _USUAL_STEPS_IN_ALL
    left = sum(trial.outcome == "not_reached" for trial in every) + (not has_baseline)
    # The series with the precision unchanged has up to three trials, and CUDA graphs are tried in both.
    if any(trial.lowers_precision and trial.outcome in ("kept", "not_reached") for trial in every):
        left += 3 - sum(trial.series == "same_precision" for trial in every)
    # A trial whose steps vary is timed for longer.
    return 2 * max(left + 1, 1) * plan["steps_each"]
