"""Instruction pipes: a run is one of three parts, each drawn by a module of its own."""

from dataclasses import replace

import pandas as pd

from gemmscope.core.wording import run_title
from gemmscope.present.exported import Metric
from gemmscope.present.summary import Summary
from gemmscope.questions.pipes import mix_figures, pair_figures, rate_figures
from gemmscope.questions.pipes.instructions import INSTRUCTIONS
from gemmscope.questions.pipes.mixes import mixes
from gemmscope.questions.pipes.rates import missing, rates
from gemmscope.questions.pipes.spec import Part, PipesRun


def title(run: PipesRun) -> str:
    if run.spec.part == "mix":
        mma, fma = (INSTRUCTIONS[kind].name for kind in run.spec.kinds)
        return run_title(run.conditions.card, f"{fma}s beside {mma}")
    return run_title(run.conditions.card, "Issue rates and latencies" if run.spec.part == "rates" else "Shared pipes")


def summary(run: PipesRun, fmas: int | None = None) -> Summary:
    """`fmas` is the number per MMA to mark in a mix."""
    if _answered(run) == "mix":
        return mix_figures.summary(run, title(run), fmas)
    if _answered(run) == "pairs":
        return pair_figures.summary(run, title(run))
    singles = rate_figures.summary(run, title(run))
    if run.spec.part == "rates":
        return singles
    cause = (missing(run) or ["only the single rates are in"])[0]
    return replace(singles, verdict=f"No two instructions were measured together: {cause}.", main=(), others=())


def verdict(run: PipesRun) -> str:
    return summary(run).verdict


def table(run: PipesRun) -> pd.DataFrame:
    return {"rates": rate_figures.table, "mix": mix_figures.table, "pairs": pair_figures.table}[_answered(run)](run)


def metrics(run: PipesRun) -> list[Metric]:
    singles = [
        Metric(quantity, str(rate.instruction), "clocks", timed.clocks, higher_is_better=False)
        for rate in rates(run).values()
        for quantity, timed in (("latency", rate.chained), ("issue interval", rate.fastest))
    ]
    if run.spec.part == "rates":
        return singles
    return singles + (mix_figures.metrics(run) if run.spec.part == "mix" else pair_figures.metrics(run))


def _answered(run: PipesRun) -> Part:
    """Every part begins with the single rates."""
    return run.spec.part if mixes(run) else "rates"
