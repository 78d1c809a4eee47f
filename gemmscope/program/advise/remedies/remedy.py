"""What every remedy gives."""

from collections.abc import Iterator
from typing import ClassVar

from gemmscope.core.gemm import Gemm
from gemmscope.program.advise.change import Change
from gemmscope.program.advise.examined import Program
from gemmscope.program.advise.replays import Measured


class Remedy:
    key: ClassVar[str]
    """A trial of the same key takes its place."""
    supersedes: ClassVar[tuple[str, ...]] = ()
    """The remedies that are beside the point, or would fail, where this one applies."""
    needs_trace: ClassVar[bool] = True
    needs_nvidia: ClassVar[bool] = True

    def suits(self, program: Program) -> bool:
        return (bool(program.spec.traced) or not self.needs_trace) and (program.nvidia or not self.needs_nvidia)

    def gemms_to_replay(self, program: Program) -> Iterator[tuple[Gemm, ...]]:
        """Each is a GEMM, then the variants that are timed in turn with it."""
        return iter(())

    def copies_to_replay(self, program: Program) -> Iterator[tuple[str, int]]:
        """The kind and size of each."""
        return iter(())

    def changes(self, program: Program, measured: Measured) -> Iterator[Change]:
        """None where it does not apply."""
        raise NotImplementedError
