"""The account of a step: every moment belongs to one kind of work, or is idle."""

import dataclasses
import functools
import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from gemmscope.core.conditions import Card
from gemmscope.program.account import idle, rates, steps, work
from gemmscope.program.account.idle import Cause
from gemmscope.program.account.kinds import KINDS, Kind
from gemmscope.program.account.steps import Steps
from gemmscope.program.trace import pauses, sharing
from gemmscope.program.trace.sharing import Sharing
from gemmscope.program.trace.spec import Trace, TraceRun

# Where work overlaps, the moment goes to the lowest rank, so a transfer or a collective has only what nothing hides.
_RANKS = {"transfer": 1, "communication": 2}
_OTHER_MAKERS = re.compile(r"\b(AMD|Radeon|Instinct|Intel)\b")


class Part(NamedTuple):
    """One kind's part of a step."""

    us: float = 0
    tensor_us: float = 0
    cuda_us: float = 0
    """The rest is copies, or kernels whose use of tensor cores is unknown."""
    launches: float = 0
    flop: float = 0
    rated_us: float = 0
    """The time of the kernels whose FLOPs are known."""
    hidden_us: float = 0
    """What ran beside other work, which has those moments."""

    @property
    def tflops(self) -> float | None:
        return self.flop / self.rated_us / 1e6 if self.flop and self.rated_us else None


@dataclasses.dataclass(frozen=True, eq=False)
class Account:
    """Of one process on one GPU, the busiest. Times are in µs a step."""

    steps: Steps
    step_us: float
    parts: dict[Kind, Part]
    idle: dict[Cause, float]
    waits: pd.DataFrame
    """By `call`, `line`, `module` and `operator`: `count` and `idle_us`, the costliest first."""
    work: pd.DataFrame
    """A row for each kernel and copy of the steady steps. Its `us`, `calls` and `flop` add up to one step's."""
    peak: rates.Peak | None
    nvidia: bool
    place: str
    """Such as `rank 0`. Empty unless the trace has several processes or GPUs."""
    recorded_us: float
    """The step in the trace. `step_us` differs where the program was also timed with nothing recording."""
    trace: Trace
    shared: Sharing | None
    """None unless another process took turns on the GPU."""

    def share(self, kind: Kind) -> float:
        return self.parts[kind].us / self.step_us

    @property
    def tensor_share(self) -> float:
        return sum(part.tensor_us for part in self.parts.values()) / self.step_us

    @property
    def launches(self) -> float:
        """Kernels a step."""
        return float(self._is_launch.sum() / self.steps.count)

    @property
    def graphed_share(self) -> float:
        return float(self.work["graphed"][self._is_launch].mean())

    @property
    def tflops(self) -> float | None:
        """The known arithmetic over the whole step."""
        return sum(part.flop for part in self.parts.values()) / self.step_us / 1e6 or None

    @property
    def peak_share(self) -> float | None:
        return self.tflops / self.peak.tflops if self.tflops and self.peak else None

    @property
    def rated_share(self) -> float:
        """Of the time in matrix kernels, by their kind or their tensor instructions, the part whose FLOPs are known."""
        products = self.work[self.work["kind"].isin(rates.PRODUCTS) | (self.work["answer"] == "yes")]
        return float(products["us"][products["rated"]].sum() / (products["us"].sum() or 1))

    def calls_per_step(self, gemm: int) -> float:
        """For an index into the trace's GEMMs."""
        return self._calls.get(gemm, 0.0)

    @functools.cached_property
    def _calls(self) -> dict[int, float]:
        return self.work.groupby("gemm")["calls"].sum().to_dict()  # type: ignore[return-value]

    @property
    def _is_launch(self) -> pd.Series:
        return (self.work["function"] != work.NO_FUNCTION) & (self.work["step"] >= 0)


def account_of(run: TraceRun, untraced_us: float | None = None) -> Account:
    """`untraced_us` is the step between the trace's marks, timed with nothing recording."""
    recorded = _recorded(run.results[0], run.conditions.card, run.spec.profile, sharing.of(run))
    return _rescaled(recorded, untraced_us) if untraced_us and recorded.steps.source == "marks" else recorded


@functools.lru_cache(maxsize=4)
def _recorded(trace: Trace, card: Card, is_profile: bool, shared: Sharing | None) -> Account:
    places = work.places(trace)
    place = work.Place(*places.index[0])
    rows = work.rows_of(trace, place)
    found = steps.find(trace, place, rows, from_start=not is_profile)
    steady = _steady_work(trace, rows, found)
    causes, waits = idle.explained(trace, place, rows, found, is_shared=bool(shared))
    parts = _parts(steady, found.count, sum(causes.values()))
    step_us = max(sum(part.us for part in parts.values()), 0.001)
    names = [trace.processes[place.process].name] if trace.processes else []
    if places.index.get_level_values(1).nunique() > 1:
        names.append(f"GPU {place.device}")
    nvidia = not _OTHER_MAKERS.search(card.name) and not any(wait.call.startswith("hip") for wait in trace.waits)
    peak = rates.peak(card, steady)
    account = Account(
        found, step_us, parts, causes, waits, steady, peak, nvidia, ", ".join(names), step_us, trace, shared
    )
    unrecorded_ns = pauses.unrecorded_step_ns(trace, account.launches, place.process)
    return (
        _rescaled(account, unrecorded_ns / 1000)
        if unrecorded_ns and found.repeats and not account.graphed_share
        else account
    )


def _steady_work(trace: Trace, rows: pd.DataFrame, found: Steps) -> pd.DataFrame:
    """A row of another step that reaches into a steady one has the step -1."""
    place = np.arange(len(rows))
    step = np.searchsorted(found.windows[:, 0], place, side="right") - 1
    step[place >= found.windows[step, 1]] = -1
    rows = rows.assign(step=step, us=_own_us(rows, found.spans) / found.count)
    rows = rows[(rows["step"] >= 0) | (rows["us"] > 1e-6)]
    names = np.array([*(function.name for function in trace.functions), ""], dtype=object)
    rows = pd.concat([rows.assign(name=names[rows["function"]]), work.origins_of(trace, rows["origin"])], axis=1)
    return rates.with_arithmetic(trace, rows.reset_index(drop=True), found.count)


def _own_us(rows: pd.DataFrame, spans: np.ndarray) -> np.ndarray:
    """Each row's time within the spans. Kernels that run at once share those moments equally."""
    edges, places = np.unique(np.r_[rows["start"], rows["end"]], return_inverse=True)
    starts, ends = places.reshape(2, -1)
    free = idle.covered_us(spans, edges[:-1], edges[1:])
    ranks, own = rows["kind"].map(_RANKS).fillna(0).to_numpy(), np.zeros(len(rows))
    for rank in np.unique(ranks):
        members = ranks == rank
        opened, closed = (np.bincount(side[members], minlength=len(edges)) for side in (starts, ends))
        running = np.cumsum(opened - closed)[:-1]
        so_far = np.r_[0, np.cumsum(free / np.maximum(running, 1))]
        own[members] = so_far[ends[members]] - so_far[starts[members]]
        free = np.where(running > 0, 0, free)
    return own


def _parts(steady: pd.DataFrame, count: int, idle_us: float) -> dict[Kind, Part]:
    in_a_step = (steady["step"] >= 0) / count
    columns = {
        "us": steady["us"],
        "tensor_us": steady["us"] * (steady["answer"] == "yes"),
        "cuda_us": steady["us"] * (steady["answer"] == "no"),
        "launches": in_a_step,
        "flop": steady["flop"],
        "rated_us": steady["length"] * in_a_step * steady["rated"],
        "hidden_us": (steady["length"] * in_a_step - steady["us"]).clip(lower=0),
    }
    sums = pd.DataFrame(columns).groupby(steady["kind"]).sum().reindex(KINDS, fill_value=0)
    parts = {kind: Part(*row) for kind, row in zip(KINDS, sums.to_numpy(float).tolist(), strict=True)}
    return parts | {"idle": Part(idle_us)}


def _rescaled(account: Account, step_us: float) -> Account:
    """Recording slows the host and not the kernels, so the difference is idle time, as far as there is any."""
    busy_us = account.step_us - account.parts["idle"].us
    idle_us = max(step_us - busy_us, 0)
    busy, waiting = min(step_us / (busy_us or 1), 1), idle_us / (account.parts["idle"].us or np.inf)
    # Steps that were slower with nothing recording lost more time to the other process.
    waiting = min(waiting, 1) if account.shared else waiting
    parts = {
        kind: part._replace(us=part.us * busy, tensor_us=part.tensor_us * busy, cuda_us=part.cuda_us * busy)
        for kind, part in account.parts.items()
    }
    causes = {cause: time_us * waiting for cause, time_us in account.idle.items()}
    causes["queued" if account.shared else "launches"] += max(idle_us - sum(causes.values()), 0)
    return dataclasses.replace(
        account,
        step_us=step_us,
        parts=parts | {"idle": Part(idle_us)},
        idle=causes,
        waits=account.waits.assign(idle_us=account.waits["idle_us"] * waiting),
        work=account.work.assign(us=account.work["us"] * busy),
    )
