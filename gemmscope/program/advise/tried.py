"""What the trace explains about the trials."""

from gemmscope.core.gemm import Gemm
from gemmscope.core.wording import duration, listed, some_of
from gemmscope.program.advise.verdict import Advice
from gemmscope.program.shapes import padding
from gemmscope.program.trials import text
from gemmscope.program.trials.results import Trial, Trials

# Of the step. Unaligned GEMMs that take less cannot undo what a lower precision gains elsewhere.
_LEAST_UNALIGNED = 0.05
_16_BYTES_OF_BF16 = 8


def as_text(advice: Advice, *, with_cautions: bool = True) -> str:
    """Empty where there were no trials."""
    if not (trials := advice.spec.trials):
        return ""
    in_vain = [trial for trial in trials.trials if trial.lowers_precision and trial.outcome in ("slower", "no_gain")]
    reasons = _waiting_for_launches(trials, in_vain) or _odd_sizes(advice, in_vain), _more_than_the_optimizer(advice)
    return text.as_text(trials, [*filter(None, reasons)], with_cautions=with_cautions)


def _waiting_for_launches(trials: Trials, in_vain: list[Trial]) -> str:
    """Where the host sets the pace, no faster GEMM shortens the step, padded or not."""
    if not (in_vain and trials.everything and "cuda_graphs" in trials.everything.on):
        return ""
    return (
        f"{listed([trial.title for trial in in_vain])} may pay on top of CUDA graphs: without them the GPU waits "
        "for launches, and faster GEMMs gain nothing"
    )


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
