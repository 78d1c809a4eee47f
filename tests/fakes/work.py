"""Simulated work behind the Work protocol. Some values of M make it misbehave."""

import os
import signal
import time

import numpy as np

from gemmscope.core.base import MeasurementError, Refusal
from gemmscope.core.gemm import Gemm
from gemmscope.core.kernel import DECADES, Accuracy, KernelInfo
from gemmscope.work.protocol import Product
from tests.fakes import made_up
from tests.fakes.gpu import Kernel

REFUSED, WRONG, FAULTS, DIES, HANGS, SLOW, NO_COUNTERS = 901, 902, 903, 904, 905, 906, 777


def at_fixed_rates(gemm):
    return made_up.kernel(tensor="no" if gemm.kernel == "simt" else "yes"), gemm.flop / (
        50e6 if gemm.kernel == "simt" else 500e6
    )


def with_a_cliff(gemm):
    """Rows that are not aligned cost a factor of 7."""
    if any(stride % 8 for _, _, stride in gemm.storage):
        return made_up.kernel("unaligned_kernel"), gemm.flop / 100e6
    return made_up.kernel(), gemm.flop / 700e6


def all_100_us(spec):
    if spec.entry.module == "copies":
        nothing = {"grid": (1, 1, 1), "block": (1, 1, 1), "registers": 0, "shared_bytes": 0}
        return KernelInfo(name=f"Memcpy {spec.kernel}", copied_bytes=spec.size, **nothing), 100
    on_tensor_cores = isinstance(spec, Gemm) and spec.kernel != "simt"
    return made_up.kernel(f"kernel_of_{spec.kernel}", "yes" if on_tensor_cores else "no"), 100


def with_experts(gemm):
    """500 TFLOP/s, and for cuBLAS's grouped call 250. Each call of a loop adds 4 µs, which its streams share."""
    grouped_call = gemm.groups and gemm.kernel == "cublas" and not gemm.loop
    calls = gemm.filled_groups / gemm.streams if gemm.loop else 0
    return made_up.kernel(), gemm.flop / (250e6 if grouped_call else 500e6) + 4 * calls


def two_ms_at_4096(gemm):
    return made_up.kernel(), 2000 * gemm.flop / (2 * 4096**3)


class FakeWork(Product):
    def __init__(self, spec, cost, place=0):
        self.spec, self.place = spec, place
        self.cost = cost
        self.blocks_host = getattr(spec, "host", None) == "pageable"
        self.inputs = "random"
        self.written = False
        info, us = cost(spec)
        self.kernel = Kernel(info, max(us, 0.01), self)

    def launch(self, stream):
        self.written = True
        stream.launched.append(self.kernel)

    def poison(self):
        self.written = False

    def verify(self):
        if not self.written or getattr(self.spec, "m", 0) == WRONG:
            raise MeasurementError("wrong result")
        if isinstance(self.spec, Gemm):
            return 3e-4 if self.spec.trades_accuracy else 1e-6
        return None if self.spec.entry.module == "user" else 0

    def fill(self, inputs, first_row=0):
        self.inputs = inputs

    def quantizing(self):
        """Quantizing takes half as long as the GEMM."""
        both = FakeWork(self.spec, lambda spec: (self.kernel.info, 1.5 * self.kernel.us))
        both.inputs = self.inputs
        return both

    def result(self):
        """Whether it splits K, as it does up to 64 rows unless it has no workspace."""
        return self.spec.m <= 64 and self.spec.workspace != 0

    def differences(self, earlier, first_row=0):
        return 30 * (earlier != self.result())

    def relocated(self, count):
        return [FakeWork(self.spec, self.cost, place) for place in range(1, count + 1)]

    def accuracy(self):
        decade = {"f16": 4, "bf16": 3, "fp8": 2}.get(self.spec.dtype, 2 if self.spec.trades_accuracy else 6)
        decades = [self.inputs.m * self.inputs.n * (index == decade) for index in range(DECADES)]
        return Accuracy(norm=3 * 10**-decade, worst=9 * 10**-decade, worst_at=(0, 0), decades=decades)


class OurWork(FakeWork):
    """Four waves of tiles on 132 SMs, at 1,800 MHz."""

    tiles = 4 * 132
    launches = 1
    starts_us = (0,)

    def with_timestamps(self, launches):
        build = OurWork(self.spec, self.cost)
        build.launches, build.starts_us = launches, [index * self.kernel.us for index in range(launches)]
        return build

    def began(self, start_us):
        self.starts_us = [*self.starts_us, start_us][-self.launches :]

    def read_timestamps(self):
        start, wave, sm = (grid.ravel() for grid in np.meshgrid(self.starts_us, range(4), range(132), indexing="ij"))
        tile_ns = round(250 * self.kernel.us)
        start_ns = np.int64(1000 * start) + wave * tile_ns + sm // 88 * 1500
        columns = [sm, start_ns, np.int64(1000 * start) + (wave + 1) * tile_ns, np.full(len(sm), tile_ns * 1.8)]
        return np.rec.fromarrays(np.int64(columns), names="sm,start_ns,end_ns,cycles")


def prepare(spec, cost):
    m = getattr(spec, "m", None)
    if m == REFUSED:
        raise Refusal("A, B and C need 999 bytes")
    if m == FAULTS:
        raise RuntimeError("cudaErrorIllegalAddress: an illegal memory access was encountered")
    if m == DIES:
        os.kill(os.getpid(), signal.SIGKILL)
    time.sleep({HANGS: 60, SLOW: 0.2}.get(m, 0))
    return (OurWork if spec.entry.ours else FakeWork)(spec, cost)
