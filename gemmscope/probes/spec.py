"""The timed loops of kernels/probes/, and the ways to place them on an SM."""

from dataclasses import dataclass
from typing import NamedTuple

from pydantic import PositiveFloat

from gemmscope.core.base import Frozen
from gemmscope.core.kernel import Samples
from gemmscope.core.occupancy import SCHEDULERS


class Term(NamedTuple):
    operation: str
    """Its name in the kernel's source."""
    chains: int
    steps: int = 1
    """In each group of the loop."""


class Loop(NamedTuple):
    groups: int
    """In one round."""
    terms: tuple[Term, ...]


class Role(NamedTuple):
    """What some of a block's warps do."""

    loop: Loop
    warps: int
    """On each scheduler."""
    rounds: int = 1
    """Relative to the other roles of the trial."""


@dataclass(frozen=True)
class Probe:
    """A kernel with a block on each SM."""

    roles: tuple[Role, ...]
    most_warps: int = 4
    """On each scheduler. It caps the registers."""

    @property
    def entry(self) -> str:
        loops = ("_".join("{}_{}x{}".format(*term) for term in role.loop.terms) for role in self.roles)
        return f"gemmscope_{'_beside_'.join(loops)}"

    @property
    def declaration(self) -> str:
        """Its entry in the macro PROBES."""
        loops = [
            f"Loop<{groups},{','.join('Term<{},{},{}>'.format(*term) for term in terms)}>"
            for groups, terms in (role.loop for role in self.roles)
        ]
        return f"PROBE({self.entry},{32 * SCHEDULERS * self.most_warps},{','.join(loops)})"


Trial = tuple[Probe, ...]
"""Kernels that start together, on a stream each."""


def defines(*probes: Probe) -> dict[str, str]:
    """The macros of a module that holds these kernels."""
    return {"PROBES": "".join(probe.declaration for probe in probes)}


class Clocked(Frozen):
    """Something timed in the SM's own clocks."""

    clocks: Samples
    clock_mhz: PositiveFloat
    """The clock that it ran at: those clocks over the nanoseconds that they took."""
