"""One GEMM that keeps the GPU busy until clock and power have settled."""

import math
import statistics

from gemmscope.core.kernel import Load
from gemmscope.gpu.current import current
from gemmscope.gpu.protocol import Step, elapsed
from gemmscope.measuring import rounds
from gemmscope.measuring.bursts import Burst
from gemmscope.work.ready import Checked

HEAT_US = 1e6
_SAMPLE_US = 5e4
# Python cannot launch shorter GEMMs as fast as they run, so those go into a CUDA graph, as does a slow launch.
_SHORTEST_LAUNCHED_US = 100


def sample(burst: Burst, ready: Checked, wanted_rounds: int) -> tuple[tuple[float, ...], Load | None]:
    """Microseconds per GEMM, a sample per round, and the GPU's state meanwhile."""
    gpu, rough_us = current(), ready.rough_us
    if burst.evicts:
        # These operands are cold only after an eviction, so the GEMM cannot run without a break.
        heating = elapsed(gpu.run(burst.versions[0]))
        for _ in range(int(HEAT_US / 4 / heating)):
            gpu.run(burst.versions[0])
        return tuple(burst.per_launch_us(gpu.run(burst.versions[0])) for _ in range(wanted_rounds)), None
    steps, per_launch = [version[-1] for version in burst.versions], 1
    if rough_us < max(_SHORTEST_LAUNCHED_US, 2 * ready.host_us):
        steps, per_launch = [Step(step.stream, gpu.graph(step)) for step in steps], burst.launches
        gpu.warm(steps)
    repeat = math.ceil(_SAMPLE_US / (rough_us * per_launch))
    loads: list[Load] = []
    # Read after the last launch, while the GPU still works through the queue.
    reading = Step(steps[0].stream, lambda stream: loads.append(gpu.load()))

    def run(turn: int) -> float:
        step = steps[turn % len(steps)]
        # The launch in front keeps the GPU from waiting for the first timed one.
        lead = [step._replace(repeat=1)] if repeat > 1 else []
        *_, span, _ = gpu.run([*lead, step._replace(repeat=repeat), reading], gated=False)
        return span.end - span.start

    heated_us = 0.0
    while heated_us < HEAT_US:
        heated_us += run(0)
    loads.clear()
    times = [run(turn) for turn in range(rounds.affordable(wanted_rounds, rough_us))]
    clocks = [load.clock_mhz for load in loads if load.clock_mhz]
    # NVML averages power over the last second, so the latest reading is the one that is all this GEMM's.
    load = Load(clock_mhz=statistics.median_low(clocks) if clocks else None, power_w=loads[-1].power_w)
    return tuple(round(time / (repeat * per_launch), 4) for time in times), load
