"""What the trace explains about the trials."""

from gemmscope.core.gemm import Gemm
from gemmscope.core.wording import duration, listed, some_of
from gemmscope.program.advise.verdict import Advice
from gemmscope.program.shapes import padding
from gemmscope.program.trials import text
from gemmscope.program.trials.plan import COMPILING
from gemmscope.program.trials.results import Trial, Trials

# Of the step. Unaligned GEMMs that take less cannot undo what a lower precision gains elsewhere.
_LEAST_UNALIGNED = 0.05
_16_BYTES_OF_BF16 = 8


def as_text(advice: Advice, *, with_cautions: bool = True) -> str:
    """Empty where there were no trials."""
    if not (trials := advice.spec.trials):
        return ""
    reasons = _odd_sizes(advice, _lowered_in_vain(trials)), _more_than_the_optimizer(advice)
    return text.as_text(trials, [*filter(None, reasons)], with_cautions=with_cautions)


def _lowered_in_vain(trials: Trials) -> list[Trial]:
    """Before compiling was kept the host may have set the pace, and then no faster GEMM gains, padded or not."""
    compiled = set(trials.everything.on if trials.everything else ()).intersection(COMPILING)
    lowered = (trial for trial in trials.trials if trial.lowers_precision and compiled.issubset(trial.on))
    return [trial for trial in lowered if trial.outcome in ("slower", "no_gain")]


def _odd_sizes(advice: Advice, in_vain: list[Trial]) -> str:
    in_16_bits = any(trial.remedy == "bf16" for trial in in_vain)
    odd = {call: sizes for call in advice.called if (sizes := _unaligned_rows(call.gemm, in_16_bits))}
    time_us = advice.program.weight_us(list(odd))
    if not (in_vain and odd and time_us >= _LEAST_UNALIGNED * advice.step_us):
        return ""
    lengths = some_of(map(str, dict.fromkeys(size for sizes in odd.values() for size in sorted(sizes))))
    return (
        f"{listed([trial.title for trial in in_vain])} may pay after padding: GEMMs with rows of {lengths} elements "
        f"take {duration(time_us)} a step, and the fast tensor-core kernels need multiples of 16 bytes"
    )


def _unaligned_rows(gemm: Gemm, in_16_bits: bool) -> set[int]:
    """A row that is aligned in FP32 need not be in bf16."""
    if not in_16_bits:
        return padding.odd_sizes(gemm)
    return {length for rows, length, _ in gemm.storage if length % _16_BYTES_OF_BF16 and min(rows, length) > 1}


def _more_than_the_optimizer(advice: Advice) -> str:
    assert advice.spec.trials
    kept = (trial for trial in advice.spec.trials.trials if trial.outcome == "kept")
    saved_ms = max((trial.saved_ms for trial in kept if trial.remedy == "fused_optimizer"), default=0)
    part = advice.account.parts.get("optimizer") if advice.account else None
    if not (part and 0 < part.us < 1000 * saved_ms):
        return ""
    return (
        f"A fused optimizer saves more than the {duration(part.us)} that the optimizer's kernels take. The rest is "
        "time on the host, which varies from run to run"
    )
