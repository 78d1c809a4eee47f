"""The trials in words."""

import textwrap
from collections.abc import Sequence

from gemmscope.program.trials.results import StepTime, Trial, Trials

_WIDTH, _VISIBLE_ERROR = 120, 0.02
# Rounding to bf16 alone moves a deep model's outputs by about 1%.
_LARGE_CHANGE = 0.05
_FAILURES = {"raised": "raised", "nan": "gave NaN", "timed_out": "timed out", "crashed": "crashed the program"}
_INTERRUPTIONS = {
    "signal": "Ctrl-C or a signal ended the program before the last trial. Let it run longer for the rest",
    "duration": "--duration ended the program before the last trial. Raise it or leave it out for the rest",
}


def ms(value: float) -> str:
    return f"{value:,.0f}" if value >= 1000 else f"{value:.1f}" if value >= 10 else f"{value:#.3g}"


def headline(trials: Trials) -> str:
    """Empty where no remedy was kept."""
    best = trials.everything
    if not (best and best.after and trials.baseline):
        return ""
    before, after = trials.baseline.ms, best.after.ms
    return (
        f"A step goes from {ms(before)} to {ms(after)} ms ({before / after:.2f}× as fast) with {titles(trials, best)}."
    )


def titles(trials: Trials, total: Trial) -> str:
    known = {trial.remedy: trial.title for trial in trials.trials}
    *others, last = (known[key] for key in total.on if key in known)
    return f"{', '.join(others)} and {last}" if others else last


def name(trials: Trials, trial: Trial) -> str:
    return titles(trials, trial) if trial.remedy == "together" else trial.title


def outcome(trial: Trial) -> str:
    if trial.after and trial.before_ms:
        return f"{ms(trial.before_ms)} → {ms(trial.after.ms)} ms, {_verdict(trial)}"
    if trial.outcome in _FAILURES:
        return f"{_FAILURES[trial.outcome]}: {trial.detail}"
    return trial.detail or "not reached"


def as_text(trials: Trials, reasons: Sequence[str] = (), *, with_cautions: bool = True) -> str:
    """The table, the two totals and their lines, without the headline. `reasons` explain rows of the table."""
    parts = []
    if trials.baseline:
        ranks = f", on the slowest of {trials.ranks} ranks" if trials.ranks > 1 else ""
        parts.append(_wrap(f"Tried in the program, each on top of those kept. A step ends with {trials.step}{ranks}."))
        parts[-1] += f"\n{_table(trials)}"
        parts[-1] += "".join(f"\n{_wrap(f'{note}.')}" for note in (*reasons, *_on_the_outputs(trials)))
        parts += _totals(trials)
    if closing := [*_not_tried(trials), *(f"{caution}." for caution in cautions(trials) if with_cautions)]:
        parts.append("\n".join(map(_wrap, closing)))
    return "\n\n".join(parts)


def cautions(trials: Trials) -> list[str]:
    """Sentences without their full stops."""
    found = list(trials.notes)
    change = trials.everything.total_output_change or 0 if trials.everything else 0
    if change > _LARGE_CHANGE:
        found.append(f"The outputs moved by {change:.0%}: check the loss or accuracy before you keep all the lines")
    if trials.steps_needed:
        found.append(
            f"The program ended before the trials did. Give it about {trials.steps_needed} more steps for the rest"
        )
    if trials.interrupted:
        found.append(_INTERRUPTIONS[trials.interrupted])
    return found


def moved(total: Trial) -> str:
    """How far all of a trial's remedies move the outputs. Empty where that is not known."""
    if total.total_output_change is None:
        return ""
    return _change(total.total_output_change) + (" before compiling" if total.uncompared == "compiled" else "")


def _on_the_outputs(trials: Trials) -> list[str]:
    why = {
        "compiled": "Compiled code is not compared, since it draws random numbers of its own",
        "random": "Outputs are not compared, since an operator in the model draws random numbers of its own",
        "one_call": "Outputs are not compared, since no model could be called twice on one batch",
        "noise": f"Two calls of the unchanged model differ by {trials.output_noise:.1e}, so a change of about that "
        "size is not compared",
    }
    found = [why[trial.uncompared] for trial in trials.trials if trial.uncompared]
    if any(trial.without_dropout for trial in trials.trials):
        found.insert(0, "Outputs are compared with dropout off, and steps are timed with it on")
    return list(dict.fromkeys(found))


def _table(trials: Trials) -> str:
    assert trials.baseline
    rows = [
        ("", "ms a step", "peak GiB", "outputs moved", ""),
        ("As it is", _with_error(trials.baseline), _gib(trials.baseline.peak_bytes), "", ""),
    ]
    tried = [trial for trial in trials.trials if trial.was_tried]
    for series in ("everything", "same_precision"):
        members = [trial for trial in tried if trial.series == series]
        if members and series == "same_precision":
            rows.append(("Again, with the precision unchanged:", "", "", "", ""))
        for place, trial in enumerate(members):
            again = ", again" if any(earlier.remedy == trial.remedy for earlier in members[:place]) else ""
            rows.append(_row(f"+ {name(trials, trial)}{again}", trial))
    width = max(len(row[0]) for row in rows)
    return "\n".join(f"  {a:<{width}}  {b:>11}  {c:>8}  {d:>13}  {e}".rstrip() for a, b, c, d, e in rows)


def _row(label: str, trial: Trial) -> tuple[str, str, str, str, str]:
    if not trial.after:
        return label, "", "", "", outcome(trial)
    verdict = f"saves {ms(abs(trial.saved_ms))} ms" if trial.outcome == "kept" else _verdict(trial)
    compiling = f", compiled in {trial.compile_seconds:.0f} s" if trial.compile_seconds >= 1 else ""
    figures = _with_error(trial.after), _gib(trial.after.peak_bytes), _change(trial.output_change)
    return label, *figures, verdict + compiling


def _verdict(trial: Trial) -> str:
    said = trial.outcome if trial.outcome in ("kept", "slower") else "no measurable gain"
    return f"{said} ({trial.detail})" if trial.detail else said


def _totals(trials: Trials) -> list[str]:
    everything, same = trials.everything, trials.same_precision
    if not everything:
        return []
    if everything == same:
        return [_total(trials, "With everything, and the precision unchanged", everything)]
    unchanged, is_cut_short = "With the precision unchanged", trials.steps_needed or trials.interrupted
    nothing = f"{unchanged}: {'not measured yet' if is_cut_short else 'no remedy that was tried gains'}."
    return [_total(trials, "With everything", everything), _total(trials, unchanged, same) if same else nothing]


def _total(trials: Trials, label: str, total: Trial) -> str:
    assert trials.baseline and total.after
    outputs = moved(total) and f", outputs moved by {moved(total)}"
    place = trials.paste_before or "the loop"
    head = f"{label}: {ms(trials.baseline.ms)} → {ms(total.after.ms)} ms{outputs}. Paste before {place}:"
    return "\n".join([_wrap(head), *(f"    {line}" for line in total.all_lines)])


def _not_tried(trials: Trials) -> list[str]:
    reasons: dict[str, list[str]] = {}
    first = {trial.remedy: trial for trial in reversed(trials.trials)}
    for trial in trials.trials:
        if not trial.was_tried and first[trial.remedy] is trial:
            reasons.setdefault(outcome(trial), []).append(trial.title)
    listed = "; ".join(f"{', '.join(names)} ({reason})" for reason, names in reasons.items())
    return [f"Not tried: {listed}."] if listed else []


def _with_error(time: StepTime) -> str:
    decimals = len(ms(time.ms).partition(".")[2])
    return f"{ms(time.ms)} ± {time.error_ms:.{decimals}f}" if time.error_ms > _VISIBLE_ERROR * time.ms else ms(time.ms)


def _gib(size: int) -> str:
    return f"{size / 2**30:.2f}" if size else ""


def _change(value: float | None) -> str:
    return "not compared" if value is None else f"{value:.1e}" if value else "0"


def _wrap(paragraph: str) -> str:
    return textwrap.fill(paragraph, _WIDTH, break_on_hyphens=False)
