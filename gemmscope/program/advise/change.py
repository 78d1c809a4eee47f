"""One line of advice."""

from dataclasses import dataclass
from typing import Literal

from gemmscope.core.gemm import Gemm
from gemmscope.core.wording import call_label, capitalised, counted, duration, percent, some_of

Evidence = Literal["trial", "replay", "none"]
GPU_TIME, GEMM_TIME = "GPU time only", "GEMM time"


@dataclass(frozen=True)
class Change:
    """Times are for one step, or for all of a log. Text is plain, and `detail`, `price` and `how` are sentences."""

    kind: str
    """The key of its remedy."""
    action: str
    """As in the middle of a sentence, such as `use channels_last`."""
    detail: str
    price: str = ""
    how: str = ""
    gemms: tuple[Gemm, ...] = ()
    where: tuple[str, ...] = ()
    """The user's lines, the costliest first."""
    evidence: Evidence = "none"
    saved_us: float | None = None
    """None where nothing is promised."""
    at_stake_us: float = 0.0
    """The time that it acts on, which is more than it saves."""
    cause: str = ""
    """What takes `at_stake_us`, such as `batch norm and layout conversions`."""
    rank_us: float = 0.0
    """The saving, or for a lead a guess at it. It orders the list, and is never shown."""
    condition: str = ""
    """What the saving depends on, which no replay can show. Such a change ranks behind those that are sure."""
    accuracy: str = ""
    """A sentence on the accuracy that it costs, for a verdict that stands without the price."""
    frees_host: bool = False
    """It shortens the GPU's idle time, and not its kernels."""
    is_limit: bool = False
    """It names what takes the time, with nothing to switch on."""
    host_bound: bool = False
    """It is the first change for a program that is bound by the host."""
    whole_us: float = 0.0
    """What the saving is a share of."""
    before_us: float | None = None
    """The step from which the saving starts. None where the saving is not sure to shorten it."""
    scope: str = ""
    """What kind of time is saved, unless it is the step's wall time."""

    @property
    def title(self) -> str:
        return f"Bound by the host: {self.action}" if self.host_bound else capitalised(self.action)

    @property
    def share(self) -> float | None:
        return None if self.saved_us is None else self.saved_us / self.whole_us

    @property
    def saved_ms_per_step(self) -> float | None:
        return None if self.saved_us is None or self.scope == GEMM_TIME else self.saved_us / 1000

    @property
    def step_ms_after(self) -> float | None:
        """After a trial, with the trials kept before it. After a replay, with this change alone."""
        return None if self.saved_us is None or self.before_us is None else (self.before_us - self.saved_us) / 1000

    @property
    def touches(self) -> str:
        return some_of(map(call_label, self.gemms)) if self.gemms else ""

    @property
    def saving(self) -> str:
        if self.saved_us is None or self.share is None:
            return ""
        amount = f"{duration(self.saved_us)} of {duration(self.whole_us)} ({percent(self.share)})"
        return ", ".join(filter(None, [amount, self.scope and f"in {self.scope}", self.condition]))

    @property
    def amount(self) -> str:
        if self.saving:
            return f"saves {self.saving}"
        if not (self.at_stake_us and self.whole_us):
            return ""
        taken = f"{duration(self.at_stake_us)} of {duration(self.whole_us)}"
        share = percent(min(1.0, self.at_stake_us / self.whole_us))
        return f"{taken} ({share})" if self.is_limit else f"{taken} ({share}) at stake, not measured"

    @property
    def paragraphs(self) -> list[str]:
        """What stands under its line."""
        parts = [
            self.touches and f"GEMMs: {self.touches}.",
            self.where and f"At {some_of(self.where)}.",
            self.detail,
            self.how and f"How: {self.how}",
            self.price and f"Price: {self.price}",
        ]
        return [part for part in parts if isinstance(part, str) and part]

    def __str__(self) -> str:
        touched = f" ({counted(len(self.gemms), 'GEMM')})" if self.gemms else ""
        return f"{self.title}{touched}: {self.amount}" if self.amount else f"{self.title}{touched}"
