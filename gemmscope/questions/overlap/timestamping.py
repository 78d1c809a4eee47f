"""One more run, with builds of our kernels that write in-kernel timestamps for each tile."""

from collections.abc import Sequence

from gemmscope.core.stream import Bar, StreamSpec
from gemmscope.core.timestamps import StreamTimestamps, Tiles
from gemmscope.gpu.current import current
from gemmscope.measuring import streams
from gemmscope.measuring.residency import clock_mhz
from gemmscope.measuring.rounds import interleave
from gemmscope.measuring.timestamps import read, with_timestamps
from gemmscope.questions.overlap.spec import Timestamps
from gemmscope.work.ready import Checked, checked


def measure(specs: Sequence[StreamSpec]) -> Timestamps:
    """The run that is kept is one whose results were checked."""
    where, plain = streams.prepare(specs)
    shared = [with_timestamps(work, spec.repeat, place) for work, spec, place in zip(plain, specs, where, strict=True)]
    whole = [
        with_timestamps(checked(spec.work.unlimited(), slot), spec.repeat, streams.Place(current().stream(slot)))
        for slot, spec in enumerate(specs)
    ]
    concurrent = streams.together(specs, where, shared)
    interleave({"serial": streams.back_to_back(specs, whole), "concurrent": concurrent}, rounds=1)
    with streams.verifying(shared):
        _, bars = streams.traced(specs, concurrent, shared)
    tiles = read(shared)
    lead_ns = _lead_ns(shared, tiles, bars)
    return Timestamps(
        streams=tuple(
            StreamTimestamps.pack(together._replace(start_ns=together.start_ns + lead_ns), clock_mhz([alone]))
            if alone and together
            else None
            for alone, together in zip(read(whole), tiles, strict=True)
        ),
        bars=bars,
    )


def _lead_ns(gemms: Sequence[Checked], tiles: Sequence[Tiles | None], bars: Sequence[Bar]) -> int:
    """When the first tile began on the timeline's clock, whose zero is not the timestamps'.

    A stream's last tile ends with its last product. The least shift that any stream asks for keeps all in their bars.
    """
    shifts = []
    for slot, (ready, own) in enumerate(zip(gemms, tiles, strict=True)):
        if own:
            products = [
                at for at, kernel in enumerate(ready.kernels) if kernel.name.startswith(f"{ready.spec.kernel}_")
            ]
            product = ready.main_kernel if ready.main_kernel in products or not products else products[0]
            ends = [bar.end for bar in bars if (bar.stream, bar.kernel) == (slot, product)]
            shifts.append(round(1000 * ends[-1]) - int(own.end_ns.max()))
    return max(0, min(shifts))
