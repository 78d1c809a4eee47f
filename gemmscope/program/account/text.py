"""A step's account in words."""

import textwrap
from collections.abc import Iterator

import numpy as np

from gemmscope.core.wording import duration, figures, listed, percent
from gemmscope.present.tables import TERMINAL_COLUMNS
from gemmscope.program.account import table
from gemmscope.program.account.idle import Cause
from gemmscope.program.account.kinds import Kind
from gemmscope.program.account.ledger import Account
from gemmscope.program.trace import verdict as trace_analysis

_NOUNS: dict[Kind, str] = {
    "gemm": "GEMMs",
    "convolution": "convolutions",
    "solver": "solvers",
    "elementwise": "elementwise kernels",
    "optimizer": "the optimizer",
    "other": "other kernels",
    "idle": "idle time",
}
_OWNERS_PRINTED = 10
_NOTABLE, _DIFFERENT, NEARLY_ALL = 0.05, 0.02, 0.95


def noun(kind: Kind) -> str:
    return _NOUNS.get(kind, table.LABELS[kind].lower())


def sentence(account: Account, subject: str) -> str:
    """The step as a verdict, without its last full stop."""
    parts = [account.shared and account.shared.sentence, by_kind(account, subject), _on_tensor_cores(account)]
    return ". ".join(filter(None, parts))


def by_kind(account: Account, subject: str) -> str:
    """Such as `A step of train.py takes 70.9 ms: 35% in normalization, …`, without its full stop."""
    kinds = sorted(account.parts, key=account.share, reverse=True)[:3]
    shares = [
        f"{percent(account.share(kind))} " + ("with the GPU idle" if kind == "idle" else f"in {noun(kind)}")
        for kind in kinds
        if account.share(kind) >= _NOTABLE
    ]
    opening = f"A step of {subject}" if account.steps.repeats else subject
    return f"{opening} takes {duration(account.step_us)}" + (f": {listed(shares)}" if shares else "")


def _on_tensor_cores(account: Account) -> str:
    """With the whole trace's share, which `trace` prints, where that differs. Empty where too much is unknown."""
    if (
        not account.nvidia
        or account.work["us"][account.work["answer"] == "unknown"].sum() >= _NOTABLE * account.step_us
    ):
        return ""
    part = percent(account.tensor_share) if account.tensor_share else "none"
    found = f"Tensor-core kernels take {part} of the {'step' if account.steps.repeats else 'run'}"
    whole = trace_analysis.share(account.trace, "yes")
    if abs(whole - account.tensor_share) >= _DIFFERENT and trace_analysis.share(account.trace, "unknown") < _DIFFERENT:
        found += f", and {percent(whole)} of the whole trace's GPU time"
    return found


def method(account: Account) -> str:
    """How the step was found."""
    steps, place = account.steps, f" of {account.place}, the busiest" if account.place else ""
    if not steps.repeats:
        loading_us = float(np.diff(steps.loading).sum())
        without = f", without {duration(loading_us)} of set-up and loading" if loading_us else ""
        return f"Nothing repeats, so the whole trace{place and place + ','} is one step{without}"
    mean = "One step" if steps.count == 1 else f"Mean of {steps.count:,} steady steps"
    found = f"{mean}{place}, marked by {steps.name or 'the program'}"
    if abs(account.recorded_us / account.step_us - 1) > 0.02:
        found += f". While recorded, a step took {duration(account.recorded_us)}"
    return found


def rate(account: Account) -> str:
    """Empty where no arithmetic is known."""
    if not account.tflops:
        return ""
    peak = (
        f", {percent(account.peak_share or 0)} of the {account.peak.precision} tensor-core peak" if account.peak else ""
    )
    covered = f"FLOPs are known for {percent(account.rated_share)} of the matrix kernels' time"
    least = "at least " if account.rated_share < NEARLY_ALL else ""
    return f"The step reaches {least}{figures(account.tflops)} TFLOP/s{peak} ({covered})"


def cause(account: Account, cause: Cause) -> str:
    if cause == "launches":
        return f"between {account.launches:,.0f} launches" + (" a step" if account.steps.repeats else "")
    if cause == "waits":
        worst = account.waits.iloc[0] if len(account.waits) else dict.fromkeys(("operator", "call", "line"), "")
        what = worst["operator"].removeprefix("aten::") or worst["call"]
        place = f" at {worst['line']}" if worst["line"] else ""
        return (
            f"after the host waited for the GPU (most in {what}{place})"
            if what
            else "after the host waited for the GPU"
        )
    if cause == "queued":
        is_sure = account.shared and account.shared.is_sure
        return f"with launched kernels held up{'' if is_sure else ', as'} by another process on the GPU"
    return "in data loading" if cause == "data_loading" else "in other work on the host"


def idle(account: Account) -> str:
    """Why the GPU ran nothing, or only a collective. Empty where that is little of the step."""
    sentences = []
    if account.share("idle") >= _NOTABLE:
        causes = sorted(account.idle.items(), key=lambda pair: -pair[1])
        total_us = account.parts["idle"].us
        parts = [f"{duration(us)} {cause(account, name)}" for name, us in causes if us >= _NOTABLE * total_us]
        sentences.append(f"The GPU is idle for {duration(total_us)}: {listed(parts)}")
    collectives = account.parts["communication"]
    if collectives.us + collectives.hidden_us >= _NOTABLE * account.step_us:
        whole = duration(collectives.us + collectives.hidden_us)
        sentences.append(f"Of {whole} of communication, {duration(collectives.us)} overlaps no other work")
    return ". ".join(sentences)


def cautions(account: Account) -> Iterator[str]:
    if account.shared:
        yield account.shared.caution
    if account.steps.share < 0.9:
        outside = percent(1 - account.steps.share)
        yield f"{outside} of the kernels' time lies outside the steps, and so outside the account"


def findings(account: Account) -> list[str]:
    return [f"{words}." for words in (idle(account), rate(account), method(account)) if words]


def as_text(account: Account) -> str:
    """For a terminal."""
    parts = [table.by_kind(account).text(), *(textwrap.fill(line, TERMINAL_COLUMNS) for line in findings(account))]
    if account.trace.origins:
        parts += ["", table.costliest(account, _OWNERS_PRINTED).text()]
    return "\n".join(parts)
