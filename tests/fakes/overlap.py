"""Hand-made results of overlap: each stream takes 100 µs, and together each starts halfway through the one before."""

import numpy as np

from gemmscope.core.timestamps import StreamTimestamps, Tiles
from gemmscope.questions.overlap.spec import Bar, Counters, OverlapResult, StreamResult, Timestamps
from tests.fakes import made_up


def result(specs, *, scale=1.0, concurrent_us=None, fastest_us=None, source="cupti"):
    count = len(specs)
    stream_results = [
        StreamResult(
            spec=slot,
            error=1e-6,
            kernels=(made_up.kernel(f"kernel_of_{slot.kernel}", "no" if slot.kernel == "simt" else "yes"),),
            alone_us=made_up.samples(100),
            together_us=made_up.samples(100 + 50 * index),
            fastest=slot.gemm.replace(kernel="cublas") if fastest_us else slot.work.unlimited(),
        )
        for index, slot in enumerate(specs)
    ]
    return OverlapResult(
        scale=scale,
        streams=stream_results,
        serial_us=made_up.samples(100 * count),
        concurrent_us=made_up.samples(concurrent_us or 50 * count + 50),
        fastest_serial_us=made_up.samples(fastest_us or 100 * count),
        source=source,
        serial=[Bar(slot, 0, 100 * slot, 100 * slot + 100) for slot in range(count)],
        concurrent=[Bar(slot, 0, 50 * slot, 50 * slot + 100) for slot in range(count)],
    )


def tiles(sms=range(132), start_us=0, waves=4, tile_us=25, mhz=1800):
    """Tiles of one length, each starting as the one before it on its SM ends."""
    wave, sm = (grid.ravel() for grid in np.meshgrid(range(waves), sms, indexing="ij"))
    length_ns = np.full(len(sm), round(1000 * tile_us))
    return Tiles(sm, 1000 * start_us + wave * length_ns, length_ns, length_ns * mhz // 1000)


def stamps(*specs):
    """From each stream's tiles, or None for cuBLAS."""
    spans = [(tiles.start_ns.min() / 1000, tiles.end_ns.max() / 1000) if tiles else (0, 100) for tiles in specs]
    return Timestamps(
        streams=[tiles and StreamTimestamps.pack(tiles, alone_mhz=1980) for tiles in specs],
        bars=[Bar(slot, 0, *span) for slot, span in enumerate(spans)],
    )


def counters(count):
    """The tensor pipe is 80% active while the first stream runs."""
    edges = range(-10, 50 * count + 70, 10)
    tensor = [80 * (0 <= edge < 100) for edge in edges[:-1]]
    issue = [50 * (0 <= edge < 50 * count + 50) for edge in edges[:-1]]
    return Counters(
        bars=[Bar(slot, 0, 50 * slot, 50 * slot + 100) for slot in range(count)],
        edges_us=edges,
        percent={"tensor": tensor, "issue": issue},
        tensor_alone=[80, *[0] * (count - 1)],
    )
