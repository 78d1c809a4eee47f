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
    parts = sorted(program.account.parts.items(), key=lambda pair: -pair[1].us)
    shares = [(noun(kind), part.us / program.step_us) for kind, part in parts]
    largest = listed(f"{percent(share)} in {name}" for name, share in shares[:3] if share >= _LEAST_NAMED)
    account = f"{duration(program.step_us)}: {largest}."
    rest = _not_examined(program, measured)
    if rest["us"].sum() + program.idle_us <= (1 - _LEAST_EXAMINED) * program.step_us:
        return Change("nothing", "nothing worth changing", f"No remedy saves 1% or more of its {account}")
    detail = f"It takes {account}"
    if rest["us"].sum() >= _LEAST_NAMED * program.step_us:
        times = rest.groupby("name", observed=True)["us"].sum()
        costliest = f"{short_name(str(times.idxmax()), 50) or 'copies'} ({duration(times.max())})"
        detail += f" No remedy was tried on {duration(times.sum())} of that, led by {costliest}."
    return Change("nothing", "no change was found", detail)


def _not_examined(program: Program, measured: Measured) -> pd.DataFrame:
    """All but the GEMMs whose replay matches, and kernels that are fused already or 16-bit on the tensor cores."""
    work = program.work
    matching = {call for call, replay in measured.replays.items() if replay.matches}
    replayed = work["gemm"].isin([index for index, call in program.by_index.items() if call in matching])
    fast = work["kind"].isin(("attention", "convolution")) & (work["answer"] == "yes") & (work["precision"] == "narrow")
    fused = work["detail"].isin(("fused", "compiled")) & (work["kind"] != "gemm")
    return work[~(replayed | fast | fused)]
