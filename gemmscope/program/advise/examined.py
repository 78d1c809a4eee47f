"""A program as the remedies see it: its steady step, or the GEMMs of a log."""

import functools
import re
from typing import Literal

import numpy as np
import pandas as pd

from gemmscope.core.conditions import Card
from gemmscope.core.gemm import Gemm
from gemmscope.core.registry import why_unavailable
from gemmscope.program.account.ledger import Account, account_of
from gemmscope.program.advise.spec import AdviseSpec
from gemmscope.program.trace import gemms
from gemmscope.program.trace.called import Called
from gemmscope.program.trace.frames import launches
from gemmscope.program.trace.spec import NO_GEMM, Trace

LEAST_SHARE = 0.01
"""Of the step. A smaller saving is left out."""
HOST_BOUND_BELOW = 0.7
FEWEST_OF_A_LOG = 64
"""A log's order is not kept, so any GEMM that is called this often may run in a row."""
_FEWEST_LAUNCHES = 30

Framework = Literal["PyTorch", "JAX", "CuPy", ""]
_FRAMEWORKS: dict[Framework, str] = {
    "PyTorch": r"at::native|^triton_(poi|red|per|tem)_|at_cuda_detail",
    "JAX": r"^(loop|input|gemm)_\w*fusion|^wrapped_|^fusion_\d",
    "CuPy": r"^cupy_",
}
_NARROW = re.compile(r"bf16|bfloat16|half|(?<!t)fp?16|e4m3|_h\d{3}|hgemm|nvjet_(sm\d+_)?[th]", re.IGNORECASE)
_FP32 = re.compile(r"float\b|float32|f32|sgemm|scudnn|s1688")


class Program:
    """`replayed_on` is the GPU of the replays, if there are any."""

    def __init__(self, spec: AdviseSpec, replayed_on: Card | None = None) -> None:
        self.spec = spec
        self.card = spec.traced.conditions.card if spec.traced else replayed_on
        self._planned_for = replayed_on or self.card

    @property
    def trace(self) -> Trace:
        assert self.spec.traced
        return self.spec.traced.results[0]

    @functools.cached_property
    def account(self) -> Account:
        assert self.spec.traced
        return account_of(self.spec.traced, self.spec.untraced_us)

    @property
    def nvidia(self) -> bool:
        return not self.spec.traced or self.account.nvidia

    @property
    def steps(self) -> int:
        """The steady steps, in all of which `called` counts its calls."""
        return self.account.steps.count if self.spec.traced else 1

    @property
    def steps_run(self) -> float:
        """With those of the warm-up, going by how often most kernels ran."""
        if not self.spec.traced:
            return 1
        runs = (launches(self.trace)["function"].value_counts() / self.work["function"].value_counts()).dropna()
        return self.steps * float(runs.median()) if len(runs) else self.steps

    @property
    def step_us(self) -> float:
        """What a change must be a large enough share of. For a log, a rough guess at the time of its GEMMs."""
        return self.account.step_us - self.start_up_us if self.spec.traced else self.weight_us(self.called)

    @property
    def idle_us(self) -> float:
        return self.account.parts["idle"].us - self.start_up_us if self.spec.traced else 0.0

    @property
    def start_up_us(self) -> float:
        """Where nothing repeats, the long gaps. They load code and data, and would hide every change to a kernel."""
        if not self.spec.traced or self.account.steps.repeats:
            return 0.0
        return self.account.idle["host"] + self.account.idle["data_loading"]

    @property
    def has_loop(self) -> bool:
        """The gaps between a few launches are start-up."""
        if not self.spec.traced:
            return False
        is_marked = self.account.steps.source in ("marks", "ranges")
        return is_marked or self.account.launches * self.steps >= _FEWEST_LAUNCHES

    @property
    def host_bound(self) -> bool:
        return self.has_loop and 1 - (self.idle_us - self.account.idle["queued"]) / self.step_us < HOST_BOUND_BELOW

    @functools.cached_property
    def work(self) -> pd.DataFrame:
        """The account's rows, with `precision`: f32, narrow for 16 bits or fewer, or empty for other or unknown."""
        rows = self.account.work[self.account.work["step"] >= 0]
        by_name = {name: _precision(str(name)) for name in rows["name"].unique()}
        precision = rows["name"].astype(object).map(by_name)
        for column, known in (
            ("inputs", {inputs: _precision(str(inputs).partition(" ")[0]) for inputs in rows["inputs"].unique()}),
            ("gemm", {index: _precision(traced.gemm.dtype) for index, traced in enumerate(self.trace.gemms)}),
        ):
            found = rows[column].map(known).astype(object).fillna("")
            precision = precision.where(found == "", found)
        return rows.assign(precision=precision)

    @functools.cached_property
    def one_step(self) -> pd.DataFrame:
        """The middle one, for patterns in the order of its kernels. Here `us` is a row's whole time."""
        steps = self.work["step"].unique()
        rows = self.work[self.work["step"] == steps[len(steps) // 2]] if len(steps) else self.work
        return rows.assign(us=rows["us"] * self.steps).reset_index(drop=True)

    def of_kind(self, *kinds: str) -> pd.DataFrame:
        return self.work[self.work["kind"].isin(kinds)]

    @functools.cached_property
    def called(self) -> list[Called]:
        """The costliest first. Without those inside a convolution or a solver, which the user does not call."""
        if self.spec.traced:
            found = list(self.by_index.values())
        else:
            found = [
                Called(shape.gemm, shape.count, in_a_row=FEWEST_OF_A_LOG if shape.count >= FEWEST_OF_A_LOG else 1)
                for shape in self.spec.shapes
            ]
        return sorted(found, key=lambda call: -call.weight_us)

    @functools.cached_property
    def by_index(self) -> dict[int, Called]:
        """By its place among the trace's GEMMs."""
        rows = self.of_kind("gemm")
        rows = rows[rows["gemm"] != NO_GEMM]
        if rows.empty:
            return {}
        lengths = (rows["end"] - rows["start"]).groupby([rows["gemm"], rows["function"]])
        typical_us = (lengths.size() * lengths.median()).groupby("gemm").sum()
        spent_us = lengths.sum().groupby("gemm").sum()
        times, found = gemms.times(self.trace), {}
        for index in typical_us.index:
            traced, calls = self.trace.gemms[index], max(1, round(self.steps * self.account.calls_per_step(index)))
            if traced.routine:
                continue
            time_us = max(float(typical_us[index]) / calls, 0.001)
            # An autotuner runs each GEMM many times in a row.
            in_a_row = round(min(times["in_a_row"][index], np.inf if len(typical_us) == 1 else calls / self.steps))
            found[index] = Called(
                traced.gemm, calls, time_us, max(1, in_a_row), traced.remarks, spent_us=float(spent_us[index])
            )
        return found

    def weight_us(self, called: list[Called]) -> float:
        """In one step."""
        return sum(call.weight_us for call in called) / self.steps

    def at_stake_us(self, called: list[Called]) -> float:
        """Their part of a traced step, which is less than the sum of their times where they overlap. 0 for a log."""
        if not self.spec.traced:
            return 0.0
        return min(self.weight_us(called), float(self.rows_of({call.gemm for call in called})["us"].sum()))

    def rows_of(self, wanted: set[Gemm]) -> pd.DataFrame:
        rows = self.of_kind("gemm")
        return rows[rows["gemm"].isin([index for index, call in self.by_index.items() if call.gemm in wanted])]

    @functools.cached_property
    def framework(self) -> Framework:
        if not self.spec.traced:
            return ""
        if self.spec.traced.spec.profile or self.trace.origins:
            return "PyTorch"
        names = [function.name for function in self.trace.functions]
        return next((name for name, mark in _FRAMEWORKS.items() if any(re.search(mark, it) for it in names)), "")

    @property
    def is_a_model(self) -> bool:
        return self.framework in ("PyTorch", "JAX")

    def runs(self, gemm: Gemm) -> bool:
        """True where the GPU is unknown."""
        card = self._planned_for
        return card is None or not why_unavailable(gemm.kernel, gemm.precision, card.capability)

    def advice_for(self, **by_framework: str) -> str:
        """`other` is for a framework that is not named. A log, whose framework is unknown, gets PyTorch's too."""
        if self.framework in by_framework:
            return by_framework[self.framework]
        in_pytorch = f"In PyTorch: {by_framework['PyTorch']}" if not self.spec.traced else ""
        return " ".join(filter(None, [by_framework.get("other"), in_pytorch]))


def places(rows: pd.DataFrame) -> tuple[str, ...]:
    """The user's lines behind these rows, each with its costliest module."""
    rows = rows[rows["line"] != ""]
    times = rows.groupby(["line", "module"], observed=True)["us"].sum().sort_values(ascending=False)
    modules: dict[str, list[str]] = {}
    for line, module in times.index:
        modules.setdefault(line, []).extend([module] if module else [])
    return tuple(
        f"{line} ({found[0]}{' and others' if found[1:] else ''})" if found else line for line, found in modules.items()
    )


def named(rows: pd.DataFrame, pattern: str) -> pd.Series:
    """Whether each row's kernel or operator matches."""
    hits = pd.Series(False, rows.index)
    for column in ("name", "operator"):
        hits |= rows[column].isin([it for it in rows[column].unique() if re.search(pattern, str(it), re.IGNORECASE)])
    return hits


def _precision(text: str) -> str:
    return "narrow" if _NARROW.search(text) or text in ("fp8", "i8") else "f32" if _FP32.search(text) else ""
