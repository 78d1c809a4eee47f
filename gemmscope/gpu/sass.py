"""NVIDIA's SASS, as cuobjdump lists it: instructions, tensor opcodes and the inner loop."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

_LINE = re.compile(r"^\s*/\*([0-9a-f]{4,})\*/\s+(?:(@!?\w+)\s+)?([A-Z][\w.]*)\s*(.*?)\s*;", re.MULTILINE)
# The letter names the type: bit, double, half (also bf16 and tf32), integer, 4-bit float, 8-bit float. Hopper's
# warpgroup forms add a G, and Blackwell's tcgen05 forms start with UTC. HFMA2.MMA is an ordinary FMA.
_TENSOR = re.compile(r"(UTC)?(MX)?[BDHIOQ]G?MMA")
_MULTIPLY_ADDS = frozenset({"FFMA", "FFMA2", "DFMA", "HFMA2", "IDP"})


class Instruction(NamedTuple):
    address: int
    predicate: str
    """Such as `@!P0`, or empty."""
    opcode: str
    """With its modifiers, such as `HMMA.16816.F32.BF16`."""
    operands: str

    @property
    def mnemonic(self) -> str:
        """The opcode without its modifiers, such as `HMMA`."""
        return self.opcode.partition(".")[0]

    @property
    def is_tensor(self) -> bool:
        # The compiler ends some groups of wgmma with an empty one, which has no operands and multiplies nothing.
        return bool(_TENSOR.fullmatch(self.mnemonic)) and "gdesc[URZ]" not in self.operands

    def __str__(self) -> str:
        return " ".join(filter(None, (self.predicate, self.opcode, self.operands)))


def instructions(listing: str) -> list[Instruction]:
    return [Instruction(int(address, 16), *rest) for address, *rest in _LINE.findall(listing)]


def registers(listing: str) -> int:
    """Per thread, of the listing's first function."""
    found = re.search(r"\bREG:(\d+)", listing)
    return int(found[1]) if found else 0


def tensor_opcodes(code: Sequence[Instruction]) -> tuple[str, ...]:
    """The distinct tensor instructions, the most frequent first."""
    return tuple(
        opcode
        for opcode, _ in Counter(instruction.opcode for instruction in code if instruction.is_tensor).most_common()
    )


def loops(code: Sequence[Instruction]) -> list[Sequence[Instruction]]:
    """For each backward branch of one function, the instructions from its target up to it."""
    index_of = {instruction.address: index for index, instruction in enumerate(code)}
    found = []
    for last, instruction in enumerate(code):
        target = re.search(r"0x[0-9a-f]+$", instruction.operands) if instruction.mnemonic == "BRA" else None
        body = code[index_of.get(int(target[0], 16), last) : last + 1] if target else ()
        # Rare paths, such as a barrier's retries, lie past the function's exit and jump back without looping.
        if len(body) > 1 and (instruction.predicate or not any(str(one) == "EXIT" for one in body)):
            found.append(body)
    return found


def arithmetic(code: Sequence[Instruction]) -> list[Instruction]:
    """The tensor instructions or, where there are none, the multiply-adds."""
    return [instruction for instruction in code if instruction.is_tensor] or [
        instruction for instruction in code if instruction.mnemonic in _MULTIPLY_ADDS
    ]


def inner_loop(code: Sequence[Instruction]) -> Sequence[Instruction]:
    """Of one function's innermost loops with arithmetic, the one with the most. Empty if it has no loop.

    Where no loop has arithmetic, the longest of the innermost ones.
    """
    work = set(arithmetic(code))
    every = loops(code)
    candidates = [loop for loop in every if not work.isdisjoint(loop)] or every
    innermost = [loop for loop in candidates if not any(_holds(loop, other) for other in candidates)]
    return max(innermost, key=lambda loop: (len(work.intersection(loop)), len(loop)), default=())


def _holds(outer: Sequence[Instruction], inner: Sequence[Instruction]) -> bool:
    return len(inner) < len(outer) and outer[0].address <= inner[0].address <= inner[-1].address <= outer[-1].address
