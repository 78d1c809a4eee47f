"""Where and when each tile of our own kernels ran, as the kernels themselves recorded it."""

import base64
import zlib
from typing import Annotated, NamedTuple, Self

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from gemmscope.core.base import Frozen

MOST_TILES = 500_000
_MOST_SMS = 1024
_LATEST_NS = 10**12


class Tiles(NamedTuple):
    """An array each, with an element per tile. Time counts from the start of the run."""

    sm: np.ndarray
    start_ns: np.ndarray
    duration_ns: np.ndarray
    cycles: np.ndarray

    @property
    def end_ns(self) -> np.ndarray:
        return self.start_ns + self.duration_ns


class StreamTimestamps(Frozen):
    count: Annotated[int, Field(ge=1, le=MOST_TILES)]
    """Tiles, over all of the stream's launches."""
    packed: str
    """The four arrays of Tiles as little-endian int64, split into byte planes, deflated, in base64."""
    alone_mhz: PositiveFloat | None = None
    """The clock inside the stream's kernel when the streams ran back to back."""

    @classmethod
    def pack(cls, tiles: Tiles, alone_mhz: float | None = None) -> Self:
        # Most bytes of a plane are alike, which takes a tile from 32 bytes to about 5.
        planes = np.array(tiles, "<i8").view("u1").reshape(len(tiles), -1, 8).transpose(0, 2, 1)
        packed = base64.b64encode(zlib.compress(planes.tobytes())).decode()
        return cls(count=len(tiles.sm), packed=packed, alone_mhz=alone_mhz)

    @property
    def tiles(self) -> Tiles:
        shape = len(Tiles._fields), 8, self.count
        content = zlib.decompressobj().decompress(base64.b64decode(self.packed), int(np.prod(shape)))
        planes = np.frombuffer(content, "u1").reshape(shape)
        return Tiles(*np.ascontiguousarray(planes.transpose(0, 2, 1)).view("<i8")[..., 0])

    @model_validator(mode="after")
    def _check_tiles(self) -> Self:
        try:
            tiles = self.tiles
        except (zlib.error, ValueError):
            raise ValueError("the timestamps cannot be unpacked") from None
        if np.min(tiles) < 0 or np.max(tiles) > _LATEST_NS or tiles.sm.max() >= _MOST_SMS:
            raise ValueError("a timestamp is out of range")
        return self
