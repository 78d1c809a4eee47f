"""The CSV's columns for each setting."""

import pandas as pd

from gemmscope.core.gemm import Gemm
from gemmscope.core.kernel import Timing
from gemmscope.present import measured_under, timings
from gemmscope.questions.modes import element_errors, precisions
from gemmscope.questions.modes.spec import ModesRun
from gemmscope.questions.modes.verdict import asked, default_of, effect

_PROBLEM = {"dtype", "m", "n", "k", "layout", "batch"}
_LEADING = ["tflops", "error", "tensor_cores", "evidence", "kernel_name", "time_us", "noise_percent"]


def of(run: ModesRun) -> pd.DataFrame:
    frame = timings.table(run.results, run.conditions.card)[_LEADING]
    frame.insert(0, "asked", [_asked(run, timing.gemm) for timing in run.results])
    frame.insert(1, "effect", [effect(timing, default_of(run)) for timing in run.results])
    frame.insert(frame.columns.tolist().index("kernel_name"), "instruction", [*map(instruction, run.results)])
    frame = frame.join(measured_under.of_timings(run.results, run.spec.method)).join(element_errors.table(run))
    frame = frame.join(pd.DataFrame(timing.gemm.model_dump(include=_PROBLEM) for timing in run.results))
    shares = [timing.fallback_share for timing in run.results]
    if any(share is not None for share in shares):
        frame["fallback_percent"] = (100 * pd.Series(shares, dtype=float)).round(3)
    return frame


def instruction(timing: Timing) -> str:
    return next(iter(timing.tensor.instructions), "")


def _asked(run: ModesRun, gemm: Gemm) -> str:
    """In a ladder too, a mode of the type that the matrices were saved in goes by its toggle."""
    is_a_mode = gemm.on("cublas") == run.spec.gemm and gemm.workspace is None and gemm.reduction == "any"
    return precisions.name(gemm) if run.spec.ladder and not is_a_mode else asked(gemm)
