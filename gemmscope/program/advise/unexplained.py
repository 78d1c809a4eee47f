"""The answer where no remedy applies. It says that nothing is worth changing only of a step that was examined whole."""

import pandas as pd

from gemmscope.core.wording import duration, listed, percent
from gemmscope.gpu.names import short_name
from gemmscope.program.account.text import noun
from gemmscope.program.advise.change import Change
from gemmscope.program.advise.examined import Program
from gemmscope.program.advise.replays import Measured

_LEAST_EXAMINED, _LEAST_NAMED = 0.9, 0.05


def nothing(program: Program, measured: Measured) -> Change:
    if not program.spec.traced:
        done = (
            "No remedy saves 1% or more" if measured.replays else "No remedy is known to apply, and none was replayed"
        )
        return Change("nothing", "no change was found", f"{done}. The file shows only the GEMMs of the program.")
    times = {noun(kind): part.us for kind, part in program.account.parts.items()} | {noun("idle"): program.idle_us}
    shares = sorted(((name, us / program.step_us) for name, us in times.items()), key=lambda pair: -pair[1])
    named = [shares[0], *(pair for pair in shares[1:3] if pair[1] >= _LEAST_NAMED)]
    largest = listed(f"{percent(share)} in {name}" for name, share in named)
    apart = ", start-up and pauses aside" if program.start_up_us else ""
    account = f"{duration(program.step_us)}{apart}: {largest}."
    rest = _not_examined(program, measured)
    examined = 1 - (rest["us"].sum() + program.idle_us) / program.step_us
    if examined * program.account.steps.share >= _LEAST_EXAMINED:
        return Change("nothing", "nothing worth changing", f"No remedy saves 1% or more of its {account}")
    detail = f"It takes {account}"
    if rest["us"].sum() >= _LEAST_NAMED * program.step_us:
        kernels = rest.groupby("name", observed=True)["us"].sum()
        costliest = f"{short_name(str(kernels.idxmax()), 50) or 'copies'} ({duration(kernels.max())})"
        detail += f" No remedy was tried on {duration(kernels.sum())} of that, led by {costliest}."
    return Change("nothing", "no change was found", detail)


def _not_examined(program: Program, measured: Measured) -> pd.DataFrame:
    """All but the GEMMs whose replay matches, and kernels that are fused already or 16-bit on the tensor cores."""
    work = program.work
    matching = {call for call, replay in measured.replays.items() if replay.matches}
    replayed = work["gemm"].isin([index for index, call in program.by_index.items() if call in matching])
    fast = work["kind"].isin(("attention", "convolution")) & (work["answer"] == "yes") & (work["precision"] == "narrow")
    fused = work["detail"].isin(("fused", "compiled")) & (work["kind"] != "gemm")
    return work[~(replayed | fast | fused)]
