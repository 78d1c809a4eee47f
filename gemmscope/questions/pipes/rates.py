"""Each instruction by itself: its latency, its issue interval and the peak that follows."""

from typing import NamedTuple

from gemmscope.core.conditions import Card
from gemmscope.core.occupancy import SCHEDULERS
from gemmscope.core.peaks import flop_per_clock
from gemmscope.core.stats import median
from gemmscope.core.wording import figures
from gemmscope.questions.pipes.instructions import INSTRUCTIONS, Instruction, Kind
from gemmscope.questions.pipes.spec import Alone, PipesRun

# A latency this many times the interval means that an instruction starts well before the last has ended.
_PIPELINED_FROM = 1.25
NEAR_BEST = 0.05


class Rate(NamedTuple):
    chained: Alone
    """One dependent chain in one warp."""
    fastest: Alone

    @property
    def instruction(self) -> Instruction:
        return INSTRUCTIONS[self.fastest.kind]

    @property
    def latency(self) -> float:
        return median(self.chained.clocks)

    @property
    def interval(self) -> float:
        return median(self.fastest.clocks)

    @property
    def in_flight(self) -> float:
        """On one scheduler, at the full rate."""
        return self.latency / self.interval

    @property
    def flop_per_clock(self) -> float:
        """Per SM."""
        return SCHEDULERS * self.instruction.flop / self.interval

    def is_reached_by(self, result: Alone) -> bool:
        return median(result.clocks) <= (1 + NEAR_BEST) * self.interval


def alone(run: PipesRun, kind: Kind) -> list[Alone]:
    return [result for result in run.results if isinstance(result, Alone) and result.kind == kind]


def rates(run: PipesRun) -> dict[Kind, Rate]:
    return {
        kind: Rate(
            chained=min(results, key=lambda result: result.chains * result.warps),
            fastest=min(results, key=lambda result: median(result.clocks)),
        )
        for kind in run.spec.kinds
        if (results := alone(run, kind))
    }


def intervals(run: PipesRun) -> dict[Kind, float]:
    return {kind: rate.interval for kind, rate in rates(run).items()}


def listed_flop_per_clock(card: Card, instruction: Instruction) -> int | None:
    """What the table of peak rates gives for the unit that runs it."""
    return flop_per_clock(card, instruction.unit, f16_sums=instruction.f16_sums)


def leading(run: PipesRun) -> Rate:
    """The instruction that a verdict speaks of: the first MMA, if there is one."""
    return min(rates(run).values(), key=lambda rate: rate.instruction.family != "mma")


def pipelining(rate: Rate) -> str:
    unit = "The tensor core" if rate.instruction.family == "mma" else "The unit"
    timing = f"{rate.instruction} takes {figures(rate.latency)} clocks in a dependent chain"
    if rate.in_flight < _PIPELINED_FROM:
        return f"{timing}, and independent ones gain little: a scheduler starts one every {figures(rate.interval)}."
    return f"{unit} is pipelined: {timing}, yet a scheduler starts an independent one every {figures(rate.interval)}."


def caveats(run: PipesRun) -> list[str]:
    """Where a probe is not quite the one instruction that it is named for."""
    if "hfma2" not in run.spec.kinds or run.conditions.card.capability not in ((8, 0), (9, 0)):
        return []
    return [
        "Alone, every other HFMA2 is compiled to HFMA2.MMA, which runs on the tensor pipe. Interleaved with an MMA "
        "none is, so its share there reads low"
    ]


def missing(run: PipesRun) -> list[str]:
    """Why an instruction that was asked for cannot have a result on this GPU."""
    reasons = (INSTRUCTIONS[kind].why_unavailable(run.conditions.card.capability) for kind in run.spec.kinds)
    return [reason for reason in reasons if reason]
