"""The point that most questions share: GEMMs that are checked, then timed interleaved."""

from gemmscope.core.base import Frozen
from gemmscope.core.conditions import Method
from gemmscope.core.gemm import Gemm
from gemmscope.core.kernel import Timing
from gemmscope.core.matrices import Matrices
from gemmscope.core.run import Failure
from gemmscope.measuring import timing


class Group(Frozen):
    gemms: tuple[Gemm, ...]
    method: Method = Method()
    rounds: int = 7
    both_l2: bool = True
    """Also take a few samples with L2 in its other state, where that can matter."""
    matrices: Matrices | None = None

    def __str__(self) -> str:
        return " ".join(map(str, self.gemms))


def measure(group: Group) -> list[Timing | Failure]:
    return timing.measure(group.gemms, group.method, group.rounds, both_l2=group.both_l2, matrices=group.matrices)
