"""Occupancy: what blocks take of one SM, and which of them fit on it together."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from gemmscope.core.conditions import Card
from gemmscope.core.integers import rounded_up
from gemmscope.core.kernel import KernelInfo

SCHEDULERS = 4
"""Per SM, on every GPU since Volta. Each issues at most one warp's instruction per clock."""


Resource = Literal["registers", "shared memory", "threads", "block slots"]

_WARP = 32
_REGISTER_STEP = 256
_SHARED_STEP = 128
# The sizes that an SM can give to shared memory; the rest of that array is its L1 cache.
_CARVE_OUTS_KIB = (8, 16, 32, 64, 100, 132, 164, 196, 228)


class Block(NamedTuple):
    """What one block of a kernel takes, rounded up as the GPU grants it."""

    warps: int
    registers_per_warp: int
    shared_bytes: int

    @classmethod
    def of(cls, kernel: KernelInfo, card: Card) -> "Block":
        x, y, z = kernel.block
        return cls(
            rounded_up(x * y * z, _WARP) // _WARP,
            rounded_up(kernel.registers * _WARP, _REGISTER_STEP),
            rounded_up(kernel.shared_bytes + card.reserved_shared_bytes_per_block, _SHARED_STEP),
        )


def capacity(card: Card) -> dict[Resource, int]:
    """Registers are those of one scheduler: a warp takes all of its own from the one that it runs on."""
    return {
        "registers": card.registers_per_sm // SCHEDULERS,
        "shared memory": card.shared_bytes_per_sm,
        "threads": card.threads_per_sm,
        "block slots": card.blocks_per_sm,
    }


def use(blocks: Sequence[Block]) -> dict[Resource, int]:
    """Registers are those of the fullest scheduler, with each warp placed on the emptiest."""
    schedulers = [0] * SCHEDULERS
    for block in blocks:
        for _ in range(block.warps):
            schedulers[schedulers.index(min(schedulers))] += block.registers_per_warp
    return {
        "registers": max(schedulers),
        "shared memory": sum(block.shared_bytes for block in blocks),
        "threads": _WARP * sum(block.warps for block in blocks),
        "block slots": len(blocks),
    }


def lacking(blocks: Sequence[Block], card: Card) -> list[Resource]:
    """What one SM has too little of for these blocks. Empty if they fit."""
    return [resource for resource, taken in use(blocks).items() if taken > capacity(card)[resource]]


def most_blocks(block: Block, card: Card) -> int:
    """On an SM that the kernel has to itself."""
    warps = min(
        card.threads_per_sm // _WARP, SCHEDULERS * (capacity(card)["registers"] // max(block.registers_per_warp, 1))
    )
    by_shared_memory = card.shared_bytes_per_sm // max(block.shared_bytes, 1)
    return max(1, min(card.blocks_per_sm, warps // max(block.warps, 1), by_shared_memory))


def carve_out(block: Block, card: Card) -> int:
    """The shared memory that the driver asks of an SM for a kernel: the least that holds as many blocks as can fit."""
    needed = most_blocks(block, card) * block.shared_bytes
    return min([1024 * size for size in _CARVE_OUTS_KIB if 1024 * size >= needed] + [card.shared_bytes_per_sm])
