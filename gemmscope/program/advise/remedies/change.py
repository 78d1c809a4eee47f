"""One line of advice."""

from typing import NamedTuple

from gemmscope.core.gemm import Gemm
from gemmscope.core.wording import call_label, counted, duration, percent, some_of


class Change(NamedTuple):
    """All its text is plain. `detail` and `price` are whole sentences."""

    kind: str
    title: str
    detail: str
    price: str = ""
    gemms: tuple[Gemm, ...] = ()
    saved_us: float | None = None
    """None where nothing is promised."""
    whole_us: float = 0.0
    """What the saving is a share of."""
    scope: str = ""
    """What kind of time is saved, unless it is the program's wall time."""
    at_stake_us: float = 0.0
    """It ranks the changes that have no saving."""
    condition: str = ""
    """What the saving depends on, which no replay can show. Such a change ranks behind those that are sure."""
    accuracy: str = ""
    """A sentence on the accuracy that it costs, for a verdict that stands without the price."""

    @property
    def share(self) -> float | None:
        return None if self.saved_us is None else self.saved_us / self.whole_us

    @property
    def touches(self) -> str:
        return some_of(map(call_label, self.gemms)) if self.gemms else ""

    @property
    def saving(self) -> str:
        if self.saved_us is None or self.share is None:
            return ""
        amount = f"{duration(self.saved_us)} of {duration(self.whole_us)} ({percent(self.share)})"
        return ", ".join(filter(None, [amount, self.scope and f"in {self.scope}", self.condition]))

    def __str__(self) -> str:
        touched = f" ({counted(len(self.gemms), 'GEMM')})" if self.gemms else ""
        return f"{self.title}{touched}: saves {self.saving}" if self.saving else f"{self.title}{touched}"
