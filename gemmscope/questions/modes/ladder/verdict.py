"""Which precision to use on the user's matrices, and what each loses."""

import itertools
import math
from collections.abc import Sequence

from gemmscope.core import stats
from gemmscope.core.wording import duration, figures, listed, shortened, some_of
from gemmscope.present.throughput import rate_ratio
from gemmscope.present.timings import rate_text
from gemmscope.questions.modes import precisions
from gemmscope.questions.modes.ladder import losses, same_bits, usage
from gemmscope.questions.modes.ladder.losses import in_a_sentence
from gemmscope.questions.modes.ladder.outcomes import (
    Outcome,
    distinct,
    fastest,
    keeper,
    level,
    meeting,
    named,
    outcomes,
    shown,
    within,
)
from gemmscope.questions.modes.own_matrices import files
from gemmscope.questions.modes.spec import ModesRun
from gemmscope.questions.modes.verdict import SAME_ERROR, fallback

# A verdict names the worst flush to zero from this share on. The table and the findings have them all.
_NOTABLE_FLUSH = 0.01
# A verdict also names a precision that has at most this share of the error, in at most this multiple of the time.
_FAR_CLOSER, _NEARLY_AS_FAST = 0.5, 1.1


def verdict(run: ModesRun) -> str:
    found, tolerance = outcomes(run), run.spec.tolerance
    chosen = within(found, tolerance)
    sentences = [f"On {files(run)}, {_choice(found, chosen, tolerance) if tolerance else _errors(found)}."]
    if tolerance and chosen:
        sentences += [f"In PyTorch: `{usage.pytorch_line(chosen.gemm)}`.", *usage.pytorch_remarks(chosen.gemm)]
        if rivals := _as_fast(found, chosen, tolerance):
            sentences.append(f"{listed(rivals)} {'are' if len(rivals) > 1 else 'is'} just as fast.")
        if closer := _closer(found, chosen):
            time = chosen.speed_over(closer).times
            sentences.append(f"{closer.name} takes {time} the time, with an error of {closer.error:.1e}.")
        # Whoever could use FP8 will ask why it lost.
        if (fp8 := best_fp8(found, chosen)) and fp8 is not chosen and fp8.meets(tolerance):
            sentences.append(_fp8(found, fp8))
    sentences += losses.overflow_sentences(distinct(found), most=2)
    sentences += losses.flush_sentences(_flushing(distinct(found), chosen))
    if not tolerance:
        sentences.append("Give a tolerance to get one choice, with its line of PyTorch.")
    return " ".join(sentences)


def best_fp8(found: Sequence[Outcome], chosen: Outcome | None = None) -> Outcome | None:
    """The chosen one, or else the most accurate. Of those that are level, the finest scaling flushes the least."""
    if chosen and chosen.gemm.dtype == "fp8":
        return chosen
    sound = [outcome for outcome in distinct(found) if outcome.gemm.dtype == "fp8" and not outcome.overflows]
    least = min((outcome.error for outcome in sound), default=0)
    return next((outcome for outcome in sound if outcome.error <= SAME_ERROR * least), None)


def speed(found: Sequence[Outcome], outcome: Outcome) -> str:
    fp32 = named(found, "FP32")
    if fp32 is None or fp32 is outcome:
        return rate_text(outcome.timing.model_copy(update={"samples_us": outcome.samples_us}))
    return f"{figures(outcome.speed_over(fp32).value)}× FP32's speed"


def findings(run: ModesRun) -> list[str]:
    found = outcomes(run)
    chosen = within(found, run.spec.tolerance)
    hybrid, fp8 = named(found, "hybrid"), best_fp8(found, chosen)
    changing = [outcome for outcome in shown(found) if outcome.bits and not outcome.keeps_bits]
    subject = same_bits.subject(run, found)
    explained = dict.fromkeys([*(outcome for outcome in changing if "," not in outcome.name), subject])
    advised = [chosen, _closer(found, chosen)] if chosen else _usual(found)
    offered = dict.fromkeys([*advised, subject and keeper(found, subject)])
    return [
        *(line for outcome in offered if outcome for line in _how_to_use(outcome)),
        "The CSV has these lines for every setting.",
        *([_fp8(found, fp8)] if fp8 else []),
        *losses.overflow_sentences(shown(found)),
        *losses.flush_sentences(shown(found)),
        *([fallback(hybrid.timing)] if hybrid and hybrid.timing.fallback_share is not None else []),
        *(same_bits.sentences(found, outcome) for outcome in explained if outcome),
    ]


def cautions(run: ModesRun) -> list[str]:
    found, tolerance = outcomes(run), run.spec.tolerance
    said = []
    chosen = within(found, tolerance)
    if tolerance and chosen and (typical := _least_error_of_half(chosen)) > tolerance:
        said.append(
            f"A few large elements dominate the norm: in {in_a_sentence(chosen.name)}, "
            f"half of the elements are off by {typical:.0e} or more"
        )
    measured = {outcome.name for outcome in found}
    asked = [gemm for gemm in run.spec.variants() if gemm.workspace is None]
    if missing := [gemm for gemm in asked if precisions.name(gemm) not in measured]:
        causes = {failure.subject: failure.message for failure in run.failures}
        cause = precisions.unavailable(missing[0], run.conditions.card.capability) or causes.get(str(missing[0]), "")
        names = some_of(in_a_sentence(precisions.name(gemm)) for gemm in missing)
        said.append(f"No result for {names}" + (f": {shortened(cause, 160)}" if cause else ""))
    uncompared = [outcome for outcome in shown(found) if not (outcome.bits or outcome.accuracy.not_finite)]
    if run.complete and uncompared:
        said.append(f"The bits were not compared for {some_of(in_a_sentence(one.name) for one in uncompared)}")
    return said


def _choice(found: Sequence[Outcome], chosen: Outcome | None, tolerance: float) -> str:
    if chosen:
        return (
            f"the fastest within a relative error of {tolerance:g} is {in_a_sentence(chosen.name)}: "
            f"{speed(found, chosen)}, with an error of {chosen.error:.1e}"
        )
    sound = [outcome for outcome in distinct(found) if not outcome.overflows]
    closest = min(sound, key=lambda outcome: outcome.error, default=None)
    nearest = f". The closest is {in_a_sentence(closest.name)}, with {closest.error:.1e}" if closest else ""
    return f"no precision is within a relative error of {tolerance:g}{nearest}"


def _as_fast(found: Sequence[Outcome], chosen: Outcome, tolerance: float) -> list[str]:
    """Only precisions without further settings, since those are the easiest to switch on."""
    rivals = level(meeting(found, tolerance))
    return [in_a_sentence(one.name) for one in rivals if one.name != chosen.name and "," not in one.name]


def _closer(found: Sequence[Outcome], chosen: Outcome) -> Outcome | None:
    """The fastest precision without further settings that is far more accurate and nearly as fast."""
    plain = [one for one in meeting(found, _FAR_CLOSER * chosen.error) if "," not in one.name]
    near = [one for one in plain if one is not chosen and one.time_us <= _NEARLY_AS_FAST * chosen.time_us]
    return fastest(near) if near else None


def _usual(found: Sequence[Outcome]) -> list[Outcome]:
    """The precisions that most users choose between."""
    usual = [*(named(found, name) for name in ("FP32", "hybrid", "TF32", "FP16", "BF16")), best_fp8(found)]
    sound = [outcome for outcome in usual if outcome and not outcome.overflows]
    return sound or [min(found, key=lambda outcome: outcome.error)]


def _how_to_use(outcome: Outcome) -> list[str]:
    gemm, call = outcome.gemm, usage.cublas_call(outcome.gemm)
    return [
        f"To use {in_a_sentence(outcome.name)}:",
        f"    PyTorch  {usage.pytorch_line(gemm)}",
        *(f"             {remark}" for remark in usage.pytorch_remarks(gemm)),
        *([f"    A model  {model}"] if (model := usage.for_a_model(gemm)) else []),
        *([f"    cuBLAS   {call}"] if call else []),
    ]


def _errors(found: Sequence[Outcome]) -> str:
    sound = _usual(found)
    first, *others = sound
    speeds = [f" ({figures(one.speed_over(first).value)}×{' as fast' if one is others[0] else ''})" for one in others]
    errors = (f"{outcome.error:.1e} in {in_a_sentence(outcome.name)}" for outcome in sound)
    return f"the relative error is {listed(error + more for error, more in zip(errors, ['', *speeds], strict=True))}"


def _fp8(found: Sequence[Outcome], fp8: Outcome) -> str:
    name = in_a_sentence(fp8.name)
    if bf16 := named(found, "BF16") or named(found, "FP16"):
        alone, whole = rate_ratio(fp8.timing, bf16.timing).times, fp8.speed_over(bf16).times
        return f"{name} is {alone} as fast as {bf16.name}, or {whole} with quantizing A."
    alone, whole = duration(stats.median(fp8.timing.samples_us)), duration(fp8.time_us)
    return f"{name} takes {alone}, or {whole} with quantizing A."


def _flushing(found: Sequence[Outcome], chosen: Outcome | None) -> list[Outcome]:
    """The chosen one, and the worst of those that a user might choose. Unscaled FP8 is seldom among them."""

    def share(outcome: Outcome) -> float:
        return max(losses.flushed_shares(outcome).values())

    notable = [outcome for outcome in found if share(outcome) >= _NOTABLE_FLUSH and outcome.name != "FP8 unscaled"]
    worst = max(notable, key=share, default=None)
    return [outcome for outcome in dict.fromkeys((chosen, worst)) if outcome]


def _least_error_of_half(outcome: Outcome) -> float:
    """The power of ten that at least half of the elements' own relative errors reach."""
    counts = outcome.accuracy.decades
    reaching = (decade for decade, count in enumerate(itertools.accumulate(counts[:-1])) if 2 * count >= sum(counts))
    return 10.0 ** -next(reaching, math.inf)


def quickest(found: Sequence[Outcome]) -> Outcome:
    return fastest([outcome for outcome in distinct(found) if not outcome.overflows] or found)
