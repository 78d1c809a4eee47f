"""Runs the kernels of kernels/probes/, and times their loops in the SM's own clocks."""

import functools
import math
from collections.abc import Mapping, Sequence

import cupy
import numpy as np

from gemmscope.core.base import MeasurementError
from gemmscope.core.occupancy import SCHEDULERS
from gemmscope.gpu import timer
from gemmscope.gpu.loader import load_kernel, sm_count
from gemmscope.probes.spec import Clocked, Probe, Trial, defines
from gemmscope.probes.timestamps import STAMP, span

_SAMPLES = 5
# Long beside a loop's start, and too short for the power limit.
_CLOCKS_PER_SAMPLE = 500_000
_SIZING_STEPS = 1024
_INPUT_ROWS = 96
_MOST_SMS = 1024


def measure(source: str, trials: Sequence[Trial], constants: Mapping[str, np.ndarray] | None = None) -> list[Clocked]:
    """The clocks that each whole trial takes, per step of its first operation on one scheduler.

    `constants` gives an operation the rows of words that it reads first. All other inputs are random.
    """
    return [_measure(source, trial, constants or {}) for trial in trials]


def permute(source: str, operation: str, constants: np.ndarray, tiles: np.ndarray) -> np.ndarray:
    """Send tiles of 16-bit patterns, [tile, place], through a route."""
    entry = f"gemmscope_permute_{operation}"
    kernel = load_kernel(source, entry, {"ROUTE": operation, "ENTRY": entry})
    on_gpu = cupy.asarray(tiles)
    kernel((len(tiles),), (32,), (cupy.asarray(constants, order="C"), on_gpu))
    return on_gpu.get()


def _measure(source: str, trial: Trial, constants: Mapping[str, np.ndarray]) -> Clocked:
    launches = [_Launch(load_kernel(source, probe.entry, defines(probe)), probe, constants) for probe in trial]
    lead = trial[0].roles[0]
    steps = lead.loop.groups * lead.loop.terms[0].steps * lead.rounds * lead.warps
    # One kernel at a time, which also warms them.
    scale = math.ceil(_SIZING_STEPS / steps)
    longest = max(_run([launch], scale)[0] for launch in launches)
    scale = math.ceil(scale * _CLOCKS_PER_SAMPLE / longest)
    clocks, mhz = zip(*_sample(launches, scale), strict=True)
    return Clocked(clocks=tuple(round(count / scale / steps, 4) for count in clocks), clock_mhz=round(np.median(mhz)))


class _Launch:
    def __init__(self, kernel: cupy.RawKernel, probe: Probe, constants: Mapping[str, np.ndarray]) -> None:
        self._kernel, self._roles = kernel, probe.roles
        # Two kernels share an SM only if they agree on how its shared memory is carved out.
        kernel.preferred_shared_memory_carveout = 100
        self._warps = SCHEDULERS * sum(role.warps for role in probe.roles)
        self._stamps = cupy.empty(sm_count() * self._warps * STAMP.itemsize, np.uint8)
        self._inputs = [_inputs(constants.get(role.loop.terms[0].operation)) for role in probe.roles]

    def __call__(self, scale: int, arrivals: cupy.ndarray, kernels: int, stream: cupy.cuda.Stream) -> None:
        first, last = self._roles[0], self._roles[-1]
        arguments = (
            *(self._inputs[0], np.int32(scale * first.rounds)),
            *(self._inputs[-1], np.int32(scale * last.rounds)),
            *(np.int32(SCHEDULERS * first.warps), arrivals, np.uint32(kernels), self._stamps),
        )
        self._kernel((sm_count(),), (32 * self._warps,), arguments, stream=stream)

    def stamps(self) -> np.ndarray:
        return self._stamps.get().view(STAMP).reshape(sm_count(), self._warps)


def _sample(launches: Sequence[_Launch], scale: int) -> list[tuple[float, float]]:
    """A sample in which the kernels missed each other is taken again."""
    samples: list[tuple[float, float]] = []
    misses = 0
    while len(samples) < _SAMPLES:
        try:
            samples.append(_run(launches, scale))
        except MeasurementError:
            misses += 1
            if misses > _SAMPLES:
                raise
    return samples


def _run(launches: Sequence[_Launch], scale: int) -> tuple[float, float]:
    arrivals = cupy.zeros(_MOST_SMS, np.uint32)
    cupy.cuda.get_current_stream().synchronize()
    for slot, launch in enumerate(launches):
        launch(scale, arrivals, len(launches), timer.plain_stream(slot))
    cupy.cuda.Device().synchronize()
    return span([launch.stamps() for launch in launches])


def _inputs(constants: np.ndarray | None) -> cupy.ndarray:
    return cupy.asarray(_random_rows() if constants is None else np.vstack([constants, _random_rows()]))


@functools.cache
def _random_rows() -> np.ndarray:
    """Pairs of f16 below 1 in size. As f32 or f64 they are small too, so no chain overflows."""
    random = np.random.default_rng(0)
    values = random.uniform(0.25, 0.95, (_INPUT_ROWS, 64)) * random.choice([-1, 1], (_INPUT_ROWS, 64))
    return values.astype(np.float16).view(np.uint32)
