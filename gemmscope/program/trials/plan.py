"""Which trials may still come, from the agent's reports so far."""

from gemmscope.program.trials import events
from gemmscope.program.trials.events import Event

_AGAIN = "again"
"""The second trial of a lower precision, on top of compiling."""
COMPILING = ("compile", "cuda_graphs", _AGAIN)


def still_possible(reports: list[Event]) -> list[str]:
    """The remedies after the one that was last begun. Fewer are tried where some are not kept."""
    planned = events.last(reports, "plan").get("remedies", ())
    outcomes = {
        trial["remedy"]: trial["outcome"] for trial in events.of_kind(reports, "trial") if not _is_second(trial)
    }
    dropped = {remedy for remedy, outcome in outcomes.items() if outcome != "kept"}
    lowering = [outcomes.get(remedy["remedy"]) for remedy in planned if remedy.get("lowers_precision")]
    may_be_in_vain = outcomes.get("bf16") != "kept" and not {None, "no_gain", "slower"}.isdisjoint(lowering)
    hopeful = {remedy["remedy"]: remedy for remedy in planned if remedy["remedy"] not in dropped}
    exact = [key for key, remedy in hopeful.items() if not remedy.get("lowers_precision")]
    lowered, compiles = len(exact) < len(hopeful), any(remedy["remedy"] == "compile" for remedy in planned)
    order = {(False, remedy["remedy"]): True for remedy in planned} | {
        (True, "together"): lowered and any(key not in COMPILING for key in exact),
        (True, "hybrid"): "tf32" in hopeful,
        (True, "compile"): lowered and "compile" in hopeful,
        (False, "cuda_graphs"): compiles,
        (True, "cuda_graphs"): lowered and compiles and "cuda_graphs" not in dropped,
        # With one lower precision, this trial comes in place of the second series, which is longer.
        (False, _AGAIN): compiles and may_be_in_vain and (len(lowering) > 1 or not lowered),
    }
    places, start = list(order), 0
    if latest := events.last(reports, "trying"):
        place = _is_second(latest), _AGAIN if latest.get("again") else latest["remedy"]
        # The second series opens under a remedy's own name where it has only one.
        start = 1 + places.index(place if place in order else (True, "together"))
    return [remedy for second, remedy in places[start:] if order[second, remedy]]


def _is_second(trial: Event) -> bool:
    return trial.get("series") == "same_precision"
