"""Whether two streams can share an SM, from their kernels' launch records, and whether the timestamps bear that out."""

import collections
import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from gemmscope.core import occupancy
from gemmscope.core.conditions import Card
from gemmscope.core.kernel import KernelInfo
from gemmscope.core.occupancy import Block
from gemmscope.core.stream import STREAM_NAMES, StreamSpec, launch_order
from gemmscope.core.timestamps import Tiles
from gemmscope.measuring.residency import Residency, overlap_ns
from gemmscope.questions.overlap.spec import OverlapResult

Outcome = Literal["together", "hand-over", "apart", "split", "legacy"]
"""The guest's block fits beside all of the host's; only once some have left; never. Or a control parts the streams."""

# Blocks take about this long to arrive, so streams that ran at once for less may have missed each other.
_TELLING_NS = 5000


@dataclass(frozen=True)
class Tenant:
    """A stream's main kernel, as an SM sees it."""

    index: int
    spec: StreamSpec
    kernel: KernelInfo
    card: Card
    sms: int
    """That it may run on."""

    @property
    def name(self) -> str:
        return STREAM_NAMES[self.index]

    @property
    def block(self) -> Block:
        return Block.of(self.kernel, self.card)

    @property
    def grid(self) -> int:
        return math.prod(self.kernel.grid)

    @property
    def resident(self) -> int:
        """Its blocks on the fullest SM when it runs alone."""
        return min(occupancy.most_blocks(self.block, self.card), math.ceil(self.grid / self.sms))

    @property
    def needed_carve_out(self) -> int:
        return occupancy.carve_out(self.block, self.card)

    @property
    def carve_out(self) -> int:
        """What it sets an empty SM to. That stays until the SM is empty again."""
        return self.card.shared_bytes_per_sm if self.spec.slim else self.needed_carve_out

    def obstacles(self, guest: "Tenant", own_blocks: int, guest_blocks: int = 1) -> list[str]:
        """What keeps the guest's blocks off an SM that holds so many of its own. Empty if they fit."""
        blocks = [self.block] * own_blocks + [guest.block] * guest_blocks
        if lacking := occupancy.lacking(blocks, self.card):
            return list(lacking)
        too_small = max(guest.needed_carve_out, occupancy.use(blocks)["shared memory"]) > self.carve_out
        return ["the shared-memory carve-out"] if too_small else []


@dataclass(frozen=True)
class Prediction:
    host: Tenant
    """The stream that is launched first."""
    guest: Tenant

    @property
    def outcome(self) -> Outcome:
        streams = self.host.spec, self.guest.spec
        if any(spec.stream == "legacy" for spec in streams):
            return "legacy"
        if any(spec.green for spec in streams):
            return "split"
        if not self.host.obstacles(self.guest, self.host.resident):
            return "together"
        return "hand-over" if self.allows(1, 1) else "apart"

    @property
    def host_blocks(self) -> int:
        """How many of the host's blocks stand in the way: where one is enough, that one."""
        return 1 if self.outcome == "apart" else self.host.resident

    @property
    def obstacles(self) -> list[str]:
        return self.host.obstacles(self.guest, self.host_blocks)

    @property
    def sms_for_both(self) -> bool:
        """Whether every block of both grids can have an SM to itself."""
        return self.host.grid + self.guest.grid <= self.host.sms

    def allows(self, host_blocks: int, guest_blocks: int) -> bool:
        """Whichever of the two was on the SM first."""
        host, guest = self.host, self.guest
        return not (
            host.obstacles(guest, host_blocks, guest_blocks) and guest.obstacles(host, guest_blocks, host_blocks)
        )

    def agrees(self, host: Tiles, guest: Tiles, seen: Residency) -> bool:
        """No SM held more than was predicted to fit, and streams that fit and had no SMs to spare did share."""
        if self.outcome in ("split", "legacy"):
            return seen.shared_ns == 0
        shared = (seen.blocks > 0).all(axis=0) & (seen.length_ns > 0)
        if not all(self.allows(*counts) for counts in np.unique(seen.blocks[:, shared], axis=1).T.tolist()):
            return False
        must_share = self.outcome == "together" and not self.sms_for_both and overlap_ns(host, guest) > _TELLING_NS
        return seen.shared_ns > 0 or not must_share


def predictions(result: OverlapResult, card: Card) -> list[Prediction]:
    """For each later stream beside the first to be launched. None can be made without CUPTI's records."""
    if result.source != "cupti":
        return []
    # A copy engine takes no place on an SM.
    order = launch_order([stream.spec for stream in result.streams])
    on_sms = [index for index in order if not all(kernel.copied_bytes for kernel in result.streams[index].kernels)]
    if not on_sms:
        return []
    host, *guests = (_tenant(result, index, card) for index in on_sms)
    return [Prediction(host, guest) for guest in guests]


def _tenant(result: OverlapResult, index: int, card: Card) -> Tenant:
    stream = result.streams[index]
    busy_us: dict[int, float] = collections.defaultdict(float)
    for bar in result.concurrent:
        if bar.stream == index and not stream.kernels[bar.kernel].copied_bytes:
            busy_us[bar.kernel] += bar.end - bar.start
    # Of our kernels, the product is the one that writes timestamps, even where repacking takes longer.
    products = [
        place for place, kernel in enumerate(stream.kernels) if kernel.name.startswith(f"{stream.spec.kernel}_")
    ]
    main = max(products or busy_us, key=busy_us.__getitem__)
    return Tenant(index, stream.spec, stream.kernels[main], card, stream.granted_sms or card.sm_count)
